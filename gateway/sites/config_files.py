"""The TOML files of the config: their syntax, the line of each key, and how one is laid over another."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from translators.errors import InputError

MAX_SIZE = 1 << 20

KeyPath: TypeAlias = tuple[str | int, ...]  # a number counts the tables of an array

_MAX_PARTS = 20
_NAME = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_PART = rf"[^\S\n]*+(?:{_NAME})[^\S\n]*+"
_MANY_PARTS = re.compile(rf"(?:^|[\[{{,])(?:{_PART}\.){{{_MAX_PARTS}}}", re.MULTILINE)
_KEY = re.compile(rf"\s*+(\[{{0,2}}+)({_PART}(?:\.{_PART})*+)[\]=]")


@dataclass(frozen=True)
class ConfigFile:
    name: str
    text: str
    tables: Mapping[str, Any]

    def has(self, path: KeyPath) -> bool:
        found: Any = self.tables
        for key in path:
            if key not in (range(len(found)) if isinstance(found, list) else found if isinstance(found, dict) else ()):
                return False
            found = found[key]
        return True

    def line(self, path: KeyPath) -> int | None:
        """Of this key, or else of the nearest one that holds it."""
        return next(filter(None, (self._lines.get(path[:end]) for end in range(len(path), 0, -1))), None)

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        """tomllib keeps no positions."""
        lines: dict[KeyPath, int] = {}
        table: KeyPath = ()
        arrays: Counter[str] = Counter()
        quotes = ""  # of the text of several lines that we are in
        for number, line in enumerate(self.text.split("\n"), 1):
            if not quotes and (found := _KEY.match(line)):
                first, *rest = (part.strip("\"'") for part in re.findall(_NAME, found[2])[:_MAX_PARTS])
                if not found[1]:
                    path = (*table, first, *rest)
                else:
                    arrays[first] += found[1] == "[[" and not rest
                    path = table = (first, *([arrays[first] - 1] if arrays[first] else []), *rest)
                for end in range(1, len(path) + 1):
                    lines.setdefault(path[:end], number)
            for mark in re.findall("\"\"\"|'''", "" if line.lstrip().startswith("#") else line):
                quotes = "" if mark == quotes else quotes or mark
        return lines


def parse_file(text: str, name: str) -> ConfigFile:
    import tomllib

    if dotted := _MANY_PARTS.search(text):  # tomllib's time grows with the square of their number
        line = text.count("\n", 0, dotted.start()) + 1
        raise InputError(f"a key has more than the limit of {_MAX_PARTS} parts between dots", name, line)
    # No-break spaces come with text pasted from a web page. Inside quotes they are the user's own.
    text = re.sub(r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|([^\S\n])""", lambda match: " " if match[1] else match[0], text)
    try:
        return ConfigFile(name, text, tomllib.loads(text))
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply", name) from None
    except ValueError as error:
        position = re.search(r"line (\d+)", str(error))
        line = int(position[1]) if position else text.rstrip("\n").count("\n") + 1
        curly = re.search("[\u2018\u2019\u201c\u201d]", text.split("\n")[line - 1])
        cure = 'use a plain " in place of the curly quote' if curly else "text needs quotes, and a key appears once"
        raise InputError(f"not valid TOML: {str(error).partition(' (at')[0]}; {cure}", name, line) from None


def merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Tables are merged key by key. Any other value takes the place of the one under it."""
    tables: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            under = tables.get(key)
            tables[key] = merged((under, value)) if isinstance(under, dict) and isinstance(value, dict) else value
    return tables
