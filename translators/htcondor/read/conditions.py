"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from dataclasses import dataclass

from translators.errors import InputError
from translators.htcondor.read import values
from translators.htcondor.read.lines import Line
from translators.htcondor.read.macros import Macros

MAX_DEPTH = 64
VERSION = (25, 7, 2)  # the HTCondor release whose language this is

_VERSION = re.compile(r"version\s*([<>]=?|[=!]=)\s*v?(\d{1,9}(?:\.\d{1,9}){1,2})", re.IGNORECASE)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass
class _Branch:
    opened: Line
    settled: bool  # no later branch can be taken
    taken: bool = False
    last: bool = False


class Conditions:
    """The open `if` statements of one file."""

    def __init__(self, macros: Macros) -> None:
        self._macros = macros
        self._open: list[_Branch] = []

    @property
    def active(self) -> bool:
        return not self._open or self._open[-1].taken

    def follow(self, keyword: str, condition: str, line: Line) -> None:
        if keyword == "if":
            if len(self._open) >= MAX_DEPTH:
                raise InputError(f"`if` nests deeper than the limit of {MAX_DEPTH}")
            self._open.append(_Branch(line, settled=not self.active))
        elif not self._open:
            raise InputError(f"`{keyword}` has no `if` before it")
        branch = self._open[-1]
        if keyword == "endif":
            self._open.pop()
            return
        if branch.last:
            raise InputError(f"`{keyword}` can't follow `else`")
        branch.last = keyword == "else"
        if branch.last and condition and not condition.startswith("#"):
            raise InputError("`else` takes no condition; use `elif`")
        branch.taken = not branch.settled and (branch.last or self._holds(condition))
        branch.settled |= branch.taken

    def close(self) -> None:
        if self._open:
            raise self._open[-1].opened.error("this `if` has no `endif`")

    def _holds(self, condition: str) -> bool:
        text = self._macros.expand(condition).strip()
        test = text.removeprefix("!").strip()
        word, name = [*test.split(maxsplit=1), "", ""][:2]
        if word.lower() == "defined":
            literal = name.lower() in values.FLAGS or re.fullmatch(r"-?\d+(\.\d*)?", name)
            result = bool(literal or self._macros.values.get(name.lower()))
        elif version := _VERSION.fullmatch(test):
            wanted = tuple(map(int, version[2].split(".")))
            result = _COMPARISONS[version[1]](VERSION[: len(wanted)], wanted)
        elif not test or test.lower() in values.FLAGS:
            result = values.FLAGS.get(test.lower(), False)
        else:
            return values.flag(text)
        return result != text.startswith("!")
