"""The `queue` statement: how many jobs, and the items that they differ in."""

import glob
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from translators.errors import InputError
from translators.htcondor.read import tables, values
from translators.htcondor.read.sources import Sources

_KEYWORD = re.compile(r"(?<!\S)(in|from|matching)(?![^\s(\[])\s*", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*")
_QUALIFIER = re.compile(r"(files|dirs|any)(?![^\s(\[])\s*", re.IGNORECASE)
_SLICE = re.compile(r"\[\s*+(-?\d{1,18})?\s*+(?:(:)\s*+(-?\d{1,18})?\s*+(?::\s*+(-?\d{1,18})?\s*+)?)?\]\s*")
_TABLE = re.compile(r"table(?:\(([^()]*)\)\s*|\s+|(?=\())(?=\S)", re.IGNORECASE)
_WORD = re.compile(r"[^\s,]+")
_SEPARATOR = re.compile(r"[, \t][ \t\xa0]*+")
# Rows as spreadsheets save them, which HTCondor reads otherwise than their author meant.
_DOUBTS = (
    (re.compile(r"^[^, \t]*+$"), "has one value for several variables"),
    (re.compile(r"^[^, \t]*;[ \t]"), "has a semicolon, which stays in the value"),
    (re.compile(r" ,"), "has a space before a comma, which makes an empty value"),
    (re.compile(r'^"|,"'), "has quotes, which stay in the value and group nothing"),
    (re.compile(r",$"), "ends in a comma"),
)


class Queue(NamedTuple):
    repeat: int = 1
    variables: tuple[str, ...] = ()
    items: Sequence[str] | Sequence[Mapping[str, str]] = ("",)
    selected: range = range(1)

    @property
    def jobs(self) -> int:
        return self.repeat * len(self.selected)

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each selected item's index, and its value for each variable in lower case."""
        keys = [variable.lower() for variable in self.variables]
        for index in self.selected if self.repeat else ():
            item = self.items[index]
            if not isinstance(item, str):
                fields = [str(item.get(variable, "")) for variable in self.variables]
            elif len(keys) < 2:
                fields = [item][: len(keys)]
            elif "\x1f" in item:
                fields = [field.strip() for field in item.split("\x1f")[: len(keys)]]
            else:
                fields = _SEPARATOR.split(item, maxsplit=len(keys) - 1)
            yield index, dict(itertools.zip_longest(keys, fields, fillvalue=""))

    def over(self, items: Sequence[Mapping[str, str]]) -> "Queue":
        variables = tuple(dict.fromkeys(variable for item in items for variable in item))
        for variable in variables:
            if not _VARIABLE.fullmatch(variable):
                raise InputError(f"{values.shown(variable)} can't name a variable; write MY.Name for an attribute")
        return Queue(self.repeat, variables, items, range(len(items)))


def opens_list(arguments: str) -> bool:
    """Whether the statement's items go on in the lines that follow."""
    keyword = _KEYWORD.search(arguments)
    rest = _options(arguments[keyword.end() :])[2] if keyword else ""
    if table := _TABLE.match(rest):
        rest = _options(rest[table.end() :], qualified=False)[2]
    return rest.startswith("(") and not rest.endswith(")")


def parse(arguments: str, body: list[str] | None, sources: Sources) -> Queue:
    """`arguments` follows the word `queue`, with macros expanded; `body` is the rest of an open list."""
    keyword = _KEYWORD.search(arguments)
    if not keyword:
        return Queue(_count(arguments))
    count, variables = _count_and_variables(arguments[: keyword.start()])
    form = keyword[1].lower()
    qualifier, selection, rest = _options(arguments[keyword.end() :], form == "matching")
    if not rest:
        raise InputError(f"nothing follows `{form}`; a list of several lines needs its `(` on this line")
    table = None
    if form == "from" and (named := _TABLE.match(rest)) and not rest.endswith("|") and not sources.exists(rest):
        table, (_, own, rest) = tables.with_options(named[1] or ""), _options(rest[named.end() :], qualified=False)
        selection = selection if own == slice(None) else own
    if body is not None:
        lines = [line for line in (rest[1:].strip(), *body) if line]
    elif rest.startswith("("):
        lines = [line for line in (rest[1:-1].strip(),) if line]
    elif form == "from":
        listed = sources.items(rest)
        lines = [""] if listed is None else listed
        selection, table = (slice(None), None) if listed is None else (selection, table)
    else:
        lines = [rest]
    if table:
        if quoted := next(filter(re.compile(f'(?:^|[{re.escape(table.separator)} ])"').search, lines), ""):
            sources.warn(f"the row {values.shown(quoted)} has quotes, which stay in the value and group nothing")
        if table.header is None and not variables and any(len(table.cells(line)) > 1 for line in lines[:1]):
            sources.warn(
                "these options read no headings, so each row is one $(Item); add header=0, or name the variables"
            )
        variables, rows = table.read(lines, variables or ("Item",))
        return Queue(count, variables, rows, range(len(rows))[selection])
    items = lines if form == "from" else [word for line in lines for word in _WORD.findall(line)]
    if form == "from" and len(variables) > 1:
        for shape, doubt in _DOUBTS:
            if item := next((item for item in filter(shape.search, items) if "\x1f" not in item), ""):
                sources.warn(f"the item {values.shown(item)} {doubt}; values are split at each comma or space")
    if form == "matching":
        items = _matches(items, qualifier, sources)
    return Queue(count, variables or ("Item",), items, range(len(items))[selection])


def _count(text: str) -> int:
    if not text.strip():
        return 1
    try:
        count = values.integer(text.strip())
    except InputError as error:
        raise InputError(f"{error.cause}; write `queue [count] [names in|from|matching items]`") from None
    if count < 0:
        raise InputError(f"the count of jobs is {count}; it can't be negative")
    return count


def _count_and_variables(text: str) -> tuple[int, tuple[str, ...]]:
    words = list(_WORD.finditer(text))
    variables = list(itertools.takewhile(lambda word: _VARIABLE.fullmatch(word[0]), reversed(words)))[::-1]
    return _count(text[: variables[0].start()] if variables else text), tuple(word[0] for word in variables)


def _options(text: str, qualified: bool = True) -> tuple[str, slice, str]:
    """Take `files`, `dirs` or `any`, and a slice, in either order, from the front of `text`."""
    qualifier, selection = "", slice(None)
    for _ in range(2):
        if qualified and not qualifier and (match := _QUALIFIER.match(text)):
            qualifier, text = match[1].lower(), text[match.end() :]
        elif (match := _SLICE.match(text)) and (match[2] or match.end() > len(match[0].rstrip())):
            start, stop, step = (int(bound) if bound else None for bound in (match[1], match[3], match[4]))
            if step is not None and step < 1:
                raise InputError("the step of a slice must be 1 or more")
            selection, text = slice(start, stop, step), text[match.end() :]
    return qualifier, selection, text.strip()


def _matches(patterns: list[str], qualifier: str, sources: Sources) -> list[str]:
    if not sources.may_read("matching"):
        return patterns
    found: dict[str, None] = {}
    for pattern in patterns:
        paths = [
            os.path.join(path, "") if os.path.isdir(os.path.join(sources.cwd, path)) else path
            for path in glob.iglob(pattern, root_dir=sources.cwd)
        ]
        paths = sorted(
            path for path in paths if qualifier in ("", "any") or path.endswith("/") == (qualifier == "dirs")
        )
        if not paths:
            sources.warn(f"{values.shown(pattern)} matches nothing")
        found |= dict.fromkeys(paths)
    return list(found)
