"""Lengths of time. A bare number is minutes to `arcsub` and seconds to a CE, so we always write the unit."""

import re

from translators.errors import InputError

_UNITS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_BY_INITIAL = {name[0]: size for name, size in _UNITS.items()}
_TERM = re.compile(
    r"([0-9]{1,10}+) *+(w(?:eeks?)?|d(?:ays?)?|h(?:ou)?r?s?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)[ ,]*+"
)
# No possessive repeat of a group here: before Python 3.11.5 it loses the group that follows.
_FREE = re.compile(rf"(?:{_TERM.pattern})*(?P<bare>[0-9]{{1,10}})?")
_ISO = re.compile(r"p((?:[0-9]+[wd])*)(?:t((?:[0-9]+[hms])+))?")


def read_period(text: str) -> int:
    """Seconds, from user-side xRSL: `90`, `1 day, 2 hours`, `1h30` or `PT90M`."""
    plain = text.strip().lower()
    if iso := _ISO.fullmatch(plain):
        plain = iso[1] + (iso[2] or "")
    free = _FREE.fullmatch(plain)
    if not plain or not free:
        raise InputError(f'"{text[:40]}" is not a time; write whole minutes, or units as in "1 hour 30 minutes"')
    terms = [(int(number), _BY_INITIAL[unit[0]]) for number, unit in _TERM.findall(plain)]
    # A last bare number counts in the next smaller unit.
    bare_unit = next((size for size in _UNITS.values() if size < terms[-1][1]), 0) if terms else _UNITS["minute"]
    return sum(number * size for number, size in terms) + int(free["bare"] or 0) * bare_unit


def write_period(seconds: int) -> str:
    unit = next(name for name, size in _UNITS.items() if seconds % size == 0 and name != "week")
    number = seconds // _UNITS[unit]
    return f"{number} {unit}{'s' * (number != 1)}"
