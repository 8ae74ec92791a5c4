"""The file name patterns of --output, --error and --input."""

import re
from collections.abc import Mapping

_PATTERN = re.compile(r"%(%|([0-9]{0,4})([A-Za-z]))")
_MOST_PADDING = 10


def literal(path: str) -> str:
    """The pattern that names exactly `path`. A backslash anywhere turns `%` expansion off."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def letters(pattern: str) -> list[str]:
    return [] if "\\" in pattern else [found[3] for found in _PATTERN.finditer(pattern) if found[3]]


def expand(pattern: str, meanings: Mapping[str, str]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[3] not in meanings:
            return "%" if found[1] == "%" else found[0]
        text = meanings[found[3]]
        return text if found[3] in "xuN" else text.zfill(min(int(found[2] or 0), _MOST_PADDING))

    if "\\" in pattern:
        return re.sub(r"\\(\\?)", r"\1", pattern)
    return _PATTERN.sub(replacement, pattern)
