"""The lines of a submit file: comments, continuations, assignments and blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from translators.errors import InputError
from translators.reasons import Cause, Reason

MAX_LINES = 2_000_000

_INVISIBLE = "\ufeff\u200b\x1a"
_ASSIGNMENT = re.compile(r"([+-]?)\s*+((?:\$\w*+\([^()]*+\)|[\w./])++)[\s\u200b]*+(@?=)(.*)", re.DOTALL)


class Line(NamedTuple):
    text: str
    file: str
    number: int
    parts: tuple[str, ...] = ()  # of a line that was continued, without their backslashes

    def warning(self, text: str, code: Cause = Cause.OTHER) -> Reason:
        return Reason(code, text, file=self.file, line=self.number)

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.file, self.number)


class Assignment(NamedTuple):
    name: str  # as written
    value: str
    line: Line
    doubled: bool = False  # written with `==`

    @property
    def key(self) -> str:
        """The name under which macros find it."""
        return ("my." + self.name[1:] if self.name[0] in "+-" else self.name).lower()


def logical_lines(text: str, file: str, first: int = 1) -> Iterator[Line]:
    """Lines without their margins, joined where one ends in a backslash. Comments and empty lines are left out."""
    if text.count("\n") > MAX_LINES:
        raise InputError(f"the file has more than the limit of {MAX_LINES:,} lines", file)
    parts: list[str] = []
    start = 0
    for number, physical in enumerate(text.split("\n"), first):
        part = physical.strip().strip(_INVISIBLE).strip()
        if part.startswith("#"):
            if not parts or part.endswith("\\"):
                continue
            part = ""  # a comment with no backslash of its own ends a continued line
        if not parts:
            start = number
        parts.append(part.removesuffix("\\"))
        if not part.endswith("\\"):
            if whole := "".join(parts).rstrip():
                yield Line(whole, file, start, tuple(parts) if len(parts) > 1 else ())
            parts.clear()
    if whole := "".join(parts).rstrip():
        yield Line(whole, file, start, tuple(parts))


def assignment(line: Line, following: Iterator[Line]) -> Assignment | None:
    """The assignment that starts at `line`, if one does. `name @=tag` takes lines up to `@tag`."""
    match = _ASSIGNMENT.fullmatch(line.text)
    if not match:
        return None
    sign, name, operator, rest = match.groups()
    value = rest.strip()
    if operator == "@=":
        body: list[str] = []
        for inner in following:
            if inner.text == f"@{value}":
                return Assignment(sign + name, "\n".join(body), line)
            body.append(inner.text)
        raise line.error(f"the value of {name} is never closed; end it with a line `@{value}`")
    return Assignment(sign + name, "" if sign == "-" else value, line, doubled=rest.startswith("="))


def bracketed(line: Line, following: Iterator[Line]) -> list[str]:
    """The lines of an item list, up to the one that starts with `)`."""
    body: list[str] = []
    for inner in following:
        if inner.text.startswith(")"):
            return body
        body.append(inner.text)
    raise line.error("the list of items is never closed; end it with `)` on a line of its own")
