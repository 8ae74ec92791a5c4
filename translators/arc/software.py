"""Runtime environments, and the choice of a version that a CE has."""

import operator
import re
from collections.abc import Iterable, Sequence

from translators.arc.grammar import Relation

_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_COMPARED = re.compile(r"([^\s<>=!]*)\s*([<>!=]=|[<>=])\s*(\S+)(.*)", re.DOTALL)


def from_label(label: str) -> Relation:
    """Read an item of `arc_rte`: `NAME-1.0`, `>=NAME-1.0` or `NAME >= 1.0`, then arguments."""
    compared = _COMPARED.fullmatch(label.strip())
    if not compared:
        return Relation("runtimeenvironment", tuple(label.split()))
    name, comparison, version, arguments = compared.groups()
    values = (f"{name}-{version}" if name else version, *arguments.split())
    return Relation("runtimeenvironment", values, comparison.replace("==", "="))


def to_label(relation: Relation) -> str | None:
    """None if `arc_rte` can't say it, as with a comma or a space in an argument."""
    label = relation.operator.removeprefix("=") + " ".join(map(str, relation.values))
    return label if "," not in label and from_label(label)[:3] == relation[:3] else None


def split_version(software: str) -> tuple[str, str]:
    """The version starts after the first dash that a digit follows."""
    name, *version = re.split("-(?=[0-9])", software, maxsplit=1)
    return name, "".join(version)


def name_of(relation: Relation) -> str:
    return split_version(str(relation.values[0]))[0].upper()


def newest(wishes: Sequence[Relation], offered: Iterable[str]) -> str | None:
    """The latest of `offered` that meets all these wishes for one environment."""
    fitting = [software for software in offered if all(_meets(software, wish) for wish in wishes)]
    wanted = str(wishes[0].values[0])
    if wishes[0].operator == "=" and wanted in fitting:
        return wanted
    return max(fitting, key=_version, default=None)


def _meets(software: str, wish: Relation) -> bool:
    wanted = _version(str(wish.values[0]))
    if split_version(software)[0].upper() != name_of(wish):
        return False
    return (not wanted and wish.operator == "=") or bool(_COMPARISONS[wish.operator](_version(software), wanted))


def _version(software: str) -> list[tuple[int, str]]:
    parts = re.findall(r"([0-9]{1,18})|([^0-9.-]+)", split_version(software)[1].upper())
    return [(int(digits or -1), letters) for digits, letters in parts]
