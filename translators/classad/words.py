"""HTCondor's quoting of argument and environment lists."""

import re
from collections.abc import Iterable, Mapping

from translators.errors import InputError

_WORD = re.compile(r"(?:'[^']*'|[^ \t\r\n'])+|'")
_QUOTED = re.compile(r"'((?:[^']|'')*)'")
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']")


def split_words(text: str) -> list[str]:
    """Split at white space. Single quotes group, and `''` inside them is one quote."""
    words = _WORD.findall(text)
    if "'" not in text:
        return words
    if "'" in words:
        raise InputError("a single quote is never closed; write '' inside single quotes for a literal one")
    return [_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word) for word in words]


def join_words(words: Iterable[str]) -> str:
    return " ".join(map(_quote, words))


def join_environment(variables: Mapping[str, str]) -> str:
    return " ".join(
        _quote(f"{name}={value}") if _NEEDS_QUOTES.search(name) else f"{name}={value and _quote(value)}"
        for name, value in variables.items()
    )


def quoted(words: str) -> str:
    """Enclose joined words as a submit file does, in the new syntax of `arguments` and `environment`."""
    return '"' + words.replace('"', '""') + '"'


def to_variables(assignments: Iterable[str]) -> dict[str, str]:
    """Read `NAME=value` words."""
    return {name: value for name, _, value in (word.partition("=") for word in assignments) if name}


def _quote(word: str) -> str:
    return word if word and not _NEEDS_QUOTES.search(word) else "'" + word.replace("'", "''") + "'"
