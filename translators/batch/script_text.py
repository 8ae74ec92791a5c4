"""A batch script as text, whatever its system: its limits, its body, and what pasting does to a directive."""

import re
from typing import NamedTuple

from translators.errors import InputError
from translators.job import MIB

MAX_SCRIPT_SIZE = 4 * MIB  # Slurm's own
MAX_DIRECTIVES = 1_000
MAX_LINE_LENGTH = 20_000

_QUOTED_OR_NO_BREAK = re.compile(r"""("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')|[\u00a0\u202f]""")


class Body(NamedTuple):
    text: str  # from the first command on
    line: int


def lines_of(text: str, file: str) -> tuple[list[str], Body]:
    if len(text) > MAX_SCRIPT_SIZE:
        raise InputError("the script is over the limit of 4 MiB; move data into files of its own", file)
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("a batch script can't hold a NUL character; remove it", file, number)
    lines = text.split("\n")
    start = next((index for index, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), len(lines))
    return lines, Body("\n".join(lines[start:]), start + 1)


def directive_text(text: str) -> str:
    """Text that was pasted from a web page has no-break spaces between its words."""
    if len(text) > MAX_LINE_LENGTH:
        raise InputError(f"the directive is longer than the limit of {MAX_LINE_LENGTH:,} characters")
    return _QUOTED_OR_NO_BREAK.sub(lambda found: found[1] or " ", text)


def typing_slip(word: str, shown: str) -> str:
    """What a word processor has done to a word of a directive, if anything."""
    if re.match("-?[\u2010-\u2015\u2212]", word):
        return f"`{shown}` starts with a dash as word processors type it; use plain hyphens"
    if re.search("[\u2018\u2019\u201c\u201d]", word):
        return f'`{shown}` has a curly quote, as word processors type them; use a plain " instead'
    return ""
