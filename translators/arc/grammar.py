"""xRSL's syntax: text to relations, with substitutions made, and back."""

import bisect
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn, TypeAlias

from translators.errors import InputError
from translators.reasons import Cause, Reason

MAX_DEPTH = 32
MAX_GROWTH = 10_000_000  # characters that substitutions may add to one file

Value: TypeAlias = "str | tuple[Value, ...]"

_BLANK = re.compile(r"(?:\s+|\(\*.*?\*\))*", re.DOTALL)
_BARE = re.compile(r"""[^+&|()=<>!"'^#$\s]+""")
_OPERATOR = re.compile(r"[!<>]?=|[<>]")
_RELATION = re.compile(r"""\(\s*+(?:[&|]\s*+\(|(["']?)([A-Za-z_]++)\1\s*+(?:[!<>]?=|[<>]))""")
_LISTS_OF_LISTS = ("environment", "inputfiles", "outputfiles", "rslsubstitution")
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"


class Relation(NamedTuple):
    name: str  # in lower case and without underscores, as ARC compares names
    values: tuple[Value, ...]
    operator: str = "="
    line: int = 0
    written: tuple[str, str] = ("", "")  # the name and the values, as the file has them


class Choice(NamedTuple):
    """A disjunction, `(|(...)(...))`."""

    alternatives: "tuple[tuple[Node, ...], ...]"
    line: int = 0
    name: str = "|"


Node: TypeAlias = Relation | Choice


def parse(
    text: str, file: str = "", warn: Callable[[Reason], None] = lambda warning: None
) -> Iterator[tuple[Node, ...]]:
    """The relations of each job in turn. The leading `&` may be left out, as it is in `arc_rsl`."""
    return _Parser(text, file, warn).document()


def unparse(node: Node, separator: str = " ") -> str:
    if isinstance(node, Relation):
        return f"({node.name}{node.operator}{separator.join(map(_unparse_value, node.values))})"
    groups = ["".join(map(unparse, nodes)) for nodes in node.alternatives]
    sizes = map(len, node.alternatives)
    return "(|" + "".join(text if size == 1 else f"(&{text})" for text, size in zip(groups, sizes, strict=True)) + ")"


def _unparse_value(value: Value) -> str:
    if isinstance(value, tuple):
        return "(" + " ".join(map(_unparse_value, value)) + ")"
    # ARC looks for the start of a comment even inside quotes.
    return '"' + value.replace('"', '""').replace("(*", '("#"*') + '"'


class _Parser:
    def __init__(self, text: str, file: str, warn: Callable[[Reason], None]) -> None:
        self._text = text
        self._file = file
        self._warn = warn
        self._at = 0
        self._line_ends = [end.start() for end in re.finditer("\n", text)]
        self._variables: dict[str, str] = {}
        self._growth = 0
        # Where a mistake may have started that shows only further on.
        self._runaway_quote: int | None = None
        self._runaway_list: int | None = None

    def document(self) -> Iterator[tuple[Node, ...]]:
        if "\0" in self._text:
            self._fail("there is a NUL character, so this is not xRSL", self._text.index("\0"))
        yield from self._jobs(0)
        if self._peek():
            self._unexpected(f"{self._found()} follows the end of the job; check the parentheses, and join jobs with +")

    def _jobs(self, depth: int) -> Iterator[tuple[Node, ...]]:
        if not self._take("+"):
            self._variables = {}
            yield self._nodes(depth)
            return
        for _ in self._groups(depth):
            yield from self._jobs(depth + 1)

    def _groups(self, depth: int) -> Iterator[None]:
        """Steps into each of one or more `(...)`, for the caller to read its inside."""
        if self._peek() != "(":
            self._unexpected(f"expected a relation such as (executable=run.sh), but found {self._found()}")
        while self._peek() == "(":
            opened = self._open(depth)
            yield
            self._close(opened)

    def _nodes(self, depth: int) -> tuple[Node, ...]:
        if self._take("|"):
            line = self._line()
            return (Choice(tuple(self._nodes(depth + 1) for _ in self._groups(depth)), line),)
        if self._take("&") or self._peek() in ("(", ""):
            return tuple(node for _ in self._groups(depth) for node in self._nodes(depth + 1))
        if self._peek() == "+":
            self._fail("+ joins whole jobs, so it can't stand inside one")
        return (self._relation(depth),)

    def _relation(self, depth: int) -> Relation:
        line = self._line()
        name = self._literal()
        if not name or not _BARE.fullmatch(name):
            self._unexpected(f"expected an attribute's name, but found {name or self._found()}")
        named_at = self._at
        self._peek()
        operator = _OPERATOR.match(self._text, self._at)
        if not operator:
            self._unexpected(f"expected = after {name[:40]}, but found {self._found()}", named_at)
        self._at = operator.end()
        plain = name.lower().replace("_", "")
        values = self._values(depth, plain, named_at)
        if self._peek():
            self._runaway_list = None
        written = (name.lower(), self._text[operator.end() : self._at].strip())
        return Relation(plain, values, operator[0], line, written)

    def _values(self, depth: int, name: str, start_of_list: int, is_inner: bool = False) -> tuple[Value, ...]:
        """Those of the relation with this name, or of a list inside it."""
        values: list[Value] = []
        while self._peek() not in (")", ""):
            start = self._at
            if self._peek() == "(":
                if is_inner and self._runaway_list is None:  # no attribute takes lists as deep as this
                    self._runaway_list = start_of_list
                self._refuse_relation(name, start_of_list)
                opened = self._open(depth)
                values.append(self._values(depth + 1, name, opened, is_inner=True))
                self._close(opened)
            else:
                values.append(self._joined())
            if name == "rslsubstitution" and not is_inner:
                match values[-1]:
                    case (str(variable), str(value)):
                        self._variables[variable] = value
                    case _:
                        self._fail('rsl_substitution takes pairs, such as ("TOP" "/home/me")', start)
        return tuple(values)

    def _refuse_relation(self, inside: str, start_of_list: int) -> None:
        """A relation among the values of another shows that a `)` is missing before it."""
        if not (relation := _RELATION.match(self._text, self._at)):
            return
        if inside in _LISTS_OF_LISTS and relation[2] and (relation[2].isupper() or self._is_first_value()):
            return  # rather a pair written as (NAME=value)
        where = "after its list" if self._runaway_list else f"before the next relation, on line {self._line()}"
        cause = f"a parenthesis of {inside[:40]} is never closed; add ) {where}"
        self._fail(cause, self._runaway_list or start_of_list)

    def _is_first_value(self) -> bool:
        return self._text[: self._at].rstrip().endswith("=")

    def _joined(self) -> str:
        """Parts that touch, or have # between them, are one value."""
        parts = []
        part = self._part()
        while True:
            if part is None:
                self._unexpected(f"expected a value, but found {self._found()}; put text with +&|()=<>!^#$ in quotes")
            parts.append(part)
            if (part := self._part()) is None:
                if not self._take("#"):
                    return "".join(parts)
                self._peek()
                part = self._part()

    def _part(self) -> str | None:
        if not self._text.startswith("$", self._at):
            return self._literal()
        self._at += 1
        if not (self._take("(") and self._peek() and (name := self._literal()) and self._take(")")):
            self._fail("$ starts a substitution, such as $(TOP); put other text with $ in quotes")
        if name not in self._variables:
            text = f"no rsl_substitution defines $({name}), so it is empty"
            self._warn(Reason(Cause.OTHER, text, file=self._file, line=self._line()))
        value = self._variables.setdefault(name, "")
        self._growth += len(value)
        if self._growth > MAX_GROWTH:
            self._fail(f"substitutions add more than the limit of {MAX_GROWTH:,} characters")
        return value

    def _literal(self) -> str | None:
        text, start = self._text, self._at
        if not text.startswith(('"', "'", "^"), start):
            bare = _BARE.match(text, start)
            if not bare:
                return None
            if bare[0][0] in _CURLY_QUOTES:
                self._fail('there is a curly quote, as word processors type them; use a plain " instead')
            self._at = bare.end()
            return bare[0]
        first = start + 1 + (text[start] == "^")
        quote = text[first - 1 : first]
        end = text.find(quote, first)
        while end >= 0 and text.startswith(quote, end + 1):
            end = text.find(quote, end + 2)
        if end < 0:
            self._fail(f"the quote {text[start:first]} is never closed")
        self._at = end + 1
        # A quote that ends on a later line, just where another seems to begin, has lost its own end.
        if self._runaway_quote is None and "\n" in text[first:end] and _BARE.match(text, end + 1):
            self._runaway_quote = start
        return text[first:end].replace(quote * 2, quote)

    def _open(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            self._fail(f"parentheses are nested deeper than the limit of {MAX_DEPTH}")
        self._at += 1
        return self._at - 1

    def _close(self, opened: int) -> None:
        if not self._peek():
            self._fail("a parenthesis is never closed", self._runaway_list or opened)
        if not self._take(")"):
            self._unexpected(f"expected ), but found {self._found()}")

    def _peek(self) -> str:
        """The next character that is not blank or in a comment; empty at the end."""
        if blank := _BLANK.match(self._text, self._at):
            self._at = blank.end()
        if self._text.startswith("(*", self._at):
            self._fail("a comment is never closed; end it with *)")
        return self._text[self._at : self._at + 1]

    def _take(self, symbol: str) -> bool:
        found = self._peek() == symbol
        self._at += found
        return found

    def _found(self) -> str:
        words = self._text[self._at : self._at + 30].split()
        return f"`{words[0]}`" if words else "nothing"

    def _line(self, at: int | None = None) -> int:
        return bisect.bisect_left(self._line_ends, self._at if at is None else at) + 1

    def _unexpected(self, cause: str, at: int | None = None) -> NoReturn:
        if self._text.startswith("#", self._at):
            self._fail("# starts no comment in xRSL; write (* the comment *)")
        self._fail(cause, at)

    def _fail(self, cause: str, at: int | None = None) -> NoReturn:
        if self._runaway_quote is not None:
            cause, at = "a quote is never closed on this line; end the value with another", self._runaway_quote
        raise InputError(cause, self._file, self._line(at))
