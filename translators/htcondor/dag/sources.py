"""A DAG's files as statements, with includes pasted in. Their size is known before any node is made."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from translators.errors import InputError
from translators.htcondor.dag.graph import Inline
from translators.htcondor.read.lines import MAX_LINES, Line, logical_lines
from translators.text import MAX_FILE_SIZE

MAX_NODES = 1_000_000
MAX_DEPTH = 100
NODE_KEYWORDS = frozenset({"JOB", "NODE", "SUBDAG", "FINAL", "SERVICE", "PROVISIONER"})

_OPENER = re.compile(r"(?<=\s)(?:\{|@=(\S++))\Z")
_WORD = re.compile(r'"([^"]*+)"(?!\S)|(\S++)')


class TooLargeError(InputError):
    """Reading stops at once."""


class Block(NamedTuple):
    """A statement with a submit description. Its line's text has lost the opening brace."""

    line: Line
    description: Inline


class Splice(NamedTuple):
    line: Line
    name: str
    source: "Source"


@dataclass
class Source:
    """One file with all that it includes. Its sizes count those of its splices too."""

    folder: str  # where its relative paths start
    definitions: list[Line | Block | Splice] = field(default_factory=list)  # of nodes, descriptions and splices
    others: list[Line] = field(default_factory=list)
    nodes: int = 0
    lines: int = 0
    size: int = 0

    def grow(self, nodes: int, lines: int, size: int, file: str, line: int | None = None) -> None:
        self.nodes, self.lines, self.size = self.nodes + nodes, self.lines + lines, self.size + size
        limits = (self.nodes, MAX_NODES, "nodes"), (self.lines, MAX_LINES, "lines"), (self.size, MAX_FILE_SIZE, "bytes")
        for amount, limit, unit in limits:
            if amount > limit:
                cause = f"with its includes and splices, the DAG is past the limit of {limit:,} {unit}"
                raise TooLargeError(f"{cause}; move parts of it into sub-DAGs", file, line)


class Sources:
    """`read` gives a file's text, or raises InputError."""

    def __init__(self, read: Callable[[str], str], fail: Callable[[InputError], None]) -> None:
        self._read = read
        self._fail = fail
        self._loaded: dict[tuple[str, str], Source] = {}
        self._open: list[str] = []

    def load(self, name: str, folder: str) -> Source:
        path = within(folder, name) or "."
        if (path, folder) in self._loaded:
            return self._loaded[path, folder]
        if path in self._open:
            raise InputError(f"it includes or splices itself: {' -> '.join([*self._open, path])}", path)
        if len(self._open) >= MAX_DEPTH:
            raise TooLargeError(f"includes and splices nest deeper than the limit of {MAX_DEPTH}", path)
        text, source = self._read(path), Source(folder)
        source.grow(0, text.count("\n") + 1, len(text), path)
        self._open.append(path)
        self._take(source, logical_lines(text, path))
        self._open.pop()
        source.grow(0, 0, 0, path)
        self._loaded[path, folder] = source
        return source

    def _take(self, source: Source, lines: Iterator[Line]) -> None:
        for line in lines:
            keyword = keyword_of(line)
            try:
                if keyword in NODE_KEYWORDS or keyword == "SUBMIT_DESCRIPTION":
                    source.nodes += keyword != "SUBMIT_DESCRIPTION"
                    source.definitions.append(_with_description(line, lines))
                elif keyword in ("INCLUDE", "SPLICE"):
                    self._refer(source, keyword, line)
                else:
                    source.others.append(line)
            except TooLargeError:
                raise
            except InputError as error:
                self._fail(error if error.line else line.error(str(error)))

    def _refer(self, source: Source, keyword: str, line: Line) -> None:
        match keyword, words_of(line)[1:]:
            case "INCLUDE", [file]:
                name, other = "", self.load(file, source.folder)
            case "SPLICE", [name, file]:
                other = self.load(file, source.folder)
            case "SPLICE", [name, file, word, folder] if word.upper() == "DIR":
                other = self.load(file, within(source.folder, folder))
            case _:
                raise InputError("write `INCLUDE file`" if keyword == "INCLUDE" else "write `SPLICE name file [DIR d]`")
        source.grow(other.nodes, other.lines, other.size, line.file, line.number)
        if keyword == "SPLICE":
            source.definitions.append(Splice(line, name, other))
        else:
            source.definitions += other.definitions
            source.others += other.others


def keyword_of(line: Line) -> str:
    return _keyword(line.text.split(None, 1)[0])


@functools.lru_cache(256)
def _keyword(word: str) -> str:
    """DAGMan takes - and _ in a keyword for the same."""
    return word.upper().replace("-", "_")


def words_of(line: Line) -> list[str]:
    """A word may be in double quotes."""
    if '"' not in line.text:
        return line.text.split()
    return [quoted or plain for quoted, plain in _WORD.findall(line.text)]


def within(folder: str, name: str) -> str:
    """A path from the DAG's working folder, which is itself the empty one."""
    path = posixpath.join(folder, name)
    return "/".join(part for index, part in enumerate(path.split("/")) if part != "." and (part or not index)) or (
        "/" if path.startswith("/") else ""
    )


def _with_description(line: Line, following: Iterator[Line]) -> Line | Block:
    if not (opener := ("{" in line.text or "@=" in line.text) and _OPENER.search(line.text)):
        return line
    closer, body = f"@{opener[1]}" if opener[1] else "}", list[str]()
    for inner in following:
        word, *options = inner.text.split(None, 1)
        if word == closer:
            head = line._replace(text=" ".join([line.text[: opener.start()] + "{}", *options]))
            return Block(head, Inline("\n".join(body), line.file, line.number + 1))
        body += [""] * (inner.number - line.number - 1 - len(body))  # keeps the line numbers
        body.append(inner.text)
    raise line.error(f"the submit description is never closed; end it with a line `{closer}`")
