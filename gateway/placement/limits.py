"""`concurrency_limits`: how much of a named thing, such as a licence, all jobs under way may claim together."""

import re
from collections import defaultdict
from collections.abc import Mapping

from translators.ad import Ad
from translators.classad import classads

ATTRIBUTE = "ConcurrencyLimits"

_CLAIM = re.compile(r"([^\s,:]+)(?::([0-9]*\.?[0-9]+))?")


def of_job(ad: Ad) -> str:
    value = classads.evaluate(ad.value(ATTRIBUTE), ad)
    return value.lower() if isinstance(value, str) else ""


def claims(limits: str) -> dict[str, float]:
    return {name: float(amount or 0) or 1 for name, amount in _CLAIM.findall(limits)}


def size_of(name: str, sizes: Mapping[str, float]) -> float | None:
    """`set.name` falls back on `set.*`, and any name on `*`. None is no limit."""
    return next((sizes[key] for key in (name, f"{name.partition('.')[0]}.*", "*") if key in sizes), None)


def shortage(limits: str, in_use: Mapping[str, int], sizes: Mapping[str, float]) -> str:
    """Why a job with these limits must wait; empty if it need not."""
    used: dict[str, float] = defaultdict(float)
    for others, count in in_use.items():
        for name, amount in claims(others).items():
            used[name] += amount * count
    for name, amount in claims(limits).items():
        if (size := size_of(name, sizes)) is not None and used[name] + amount > size:
            return f"the concurrency limit `{name}`: it needs {amount:g}, and {used[name]:g} of {size:g} are in use"
    return ""
