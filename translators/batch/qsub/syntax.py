"""The options of a qsub, in directives and in `batch_extra_submit_args`."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from translators.batch.script_text import typing_slip
from translators.classad.jobad import BATCH_SYSTEMS
from translators.errors import InputError

# By name without the dash; None for a bare flag. Each entry of a list is an option of its own, such as `l h_rt`.
Options: TypeAlias = dict[str, str | None]

_SOFT = "soft "
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"]++|"[^"]*+"?|'[^']*+'?|(?<=\S)#)*+""")
_ENTRY = re.compile(r"""(?:[^,'"]++|"[^"]*+"?|'[^']*+'?)++""")
_OPTION = re.compile(r"-[A-Za-z@]\w*")
_PLAIN = re.compile(r"[\w@%+=:,./$^*!&|\[\]-]+", re.ASCII)
_UNSAYABLE = re.compile(r"""[\x00-\x1f\x7f"'\\#]""")  # each qsub has its own idea of quoting these


class Request(NamedTuple):
    """What some options amount to, in the unit of the Job's field."""

    amount: int
    options: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Syntax:
    target: str
    prefix: str  # of a directive
    flags: frozenset[str]  # the options that take no value
    valued: frozenset[str]  # those that take one
    wordy: frozenset[str] = frozenset()  # those that take several
    lists: frozenset[str] = frozenset({"l", "v"})  # of the valued, those that take NAME=VALUE,...
    pairs: frozenset[str] = frozenset()  # and those that take one NAME=VALUE
    adding_up: frozenset[str] = frozenset()  # repeated, their values are joined, and do not replace each other
    times: tuple[str, str]  # the options for wall time and CPU time
    is_getopt: bool = False  # `-Nname` and `-hV` are allowed
    may_be_indented: bool = False  # a directive
    seconds: Callable[[str | None], int]  # reads those
    sizes: Callable[[Mapping[str, str | None]], dict[str, Request]]  # the other requests

    @property
    def system(self) -> str:
        return BATCH_SYSTEMS[self.target]

    def is_known(self, name: str) -> bool:
        return name.removeprefix(_SOFT).partition(" ")[0] in (*self.flags, *self.valued, *self.wordy)

    def requests(self, options: Mapping[str, str | None]) -> dict[str, Request]:
        """By Job field. Raises InputError."""
        times = zip(("wall_time", "cpu_time"), self.times, strict=True)
        return self.sizes(options) | {
            field: Request(self.seconds(options[name]), (name,)) for field, name in times if name in options
        }

    def read(self, text: str) -> Options:
        options = dict(Parser(self).parse(text))
        self.requests(options)
        if bad := next((name for name, value in options.items() if not is_sayable(f"{name}{value}")), None):
            raise InputError(f"-{bad} has a quote, backslash, # or line break, which a directive can't hold")
        return options

    def spell(self, name: str, value: str | None) -> str:
        if name.startswith(_SOFT):
            return f"-soft {self.spell(name.removeprefix(_SOFT), value)} -hard"
        option, _, entry = name.partition(" ")
        word = entry + "=" * bool(entry and value is not None) + (value or "")
        if not entry and value is None:
            return f"-{option}"
        return f"-{option} {word}" if option in self.wordy or _PLAIN.fullmatch(word) else f'-{option} "{word}"'

    def join(self, options: Mapping[str, str | None]) -> str:
        return " ".join(self.spell(name, value) for name, value in options.items())

    def render(self, options: Mapping[str, str | None]) -> str:
        return "".join(f"{self.prefix} {self.spell(name, value)}\n" for name, value in options.items())


class Parser:
    """Reads the lines of one script, since Grid Engine's `-soft` lasts until the next `-hard`."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._is_soft = False

    def parse(self, text: str) -> Iterator[tuple[str, str | None]]:
        """An unknown option passes with the words after it, since each fork of a system adds some."""
        syntax, waiting = self._syntax, _words(text)[::-1]
        while waiting:
            name, value = self._name(waiting), None
            if name in syntax.valued:
                if not waiting:
                    raise InputError(f"-{name} needs a value")
                value = waiting.pop()
            elif name not in syntax.flags:
                words = []
                while waiting and not _OPTION.fullmatch(waiting[-1]):
                    words.append(waiting.pop())
                value = " ".join(words) or None
            if name in ("soft", "hard"):
                self._is_soft = name == "soft"
            else:
                yield from self._entries(name, value)

    def _name(self, waiting: list[str]) -> str:
        word = waiting.pop()
        if self._syntax.is_getopt and _OPTION.match(word) and len(word) > 2:
            waiting.append("-" * (word[1] in self._syntax.flags) + word[2:])
            return word[1]
        if _OPTION.fullmatch(word):
            return word[1:]
        shown = word if len(word) < 60 else word[:60] + "..."
        cure = "quote a value that has spaces, and put none around = or after a comma"
        cure = "that is how sbatch's options start" if word.startswith("--") else cure
        raise InputError(typing_slip(word, shown) or f"`{shown}` is not an option of qsub; {cure}")

    def _entries(self, name: str, value: str | None) -> Iterator[tuple[str, str | None]]:
        softness = _SOFT * (self._is_soft and name in ("l", "q"))
        if value is None or name not in (*self._syntax.lists, *self._syntax.pairs):
            yield softness + name, value
            return
        for entry in [value] if name in self._syntax.pairs else _ENTRY.findall(value):
            key, equals, amount = entry.strip().partition("=")
            if not re.fullmatch(r"[\w.-]+", key):
                raise InputError(f"-{name} takes NAME=VALUE, and `{entry[:60]}` has no such name")
            is_quoted = len(amount) > 1 and amount[0] == amount[-1] and amount[0] in "'\""
            yield f"{softness}{name} {key}", (amount[1:-1] if is_quoted else amount) if equals else None


def is_sayable(value: str) -> bool:
    return not _UNSAYABLE.search(value)


def count(text: str | None, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text or "") or int(text or 0) < least:
        raise InputError(f"`{text or ''}` is not a count; write a whole number from {least} up")
    return int(text or 0)


def clock(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _words(text: str) -> list[str]:
    uncommented = _BEFORE_COMMENT.match(text)
    try:
        return shlex.split(uncommented[0] if uncommented else "")
    except ValueError:
        raise InputError(
            "a quote is never closed, or the line ends in a backslash; keep an option on one line"
        ) from None
