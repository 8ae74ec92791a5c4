"""`concurrency_limits`: how much of a named thing, such as a licence, all jobs under way may claim together."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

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


def excess(limits: str, sizes: Mapping[str, float]) -> str:
    """Why a job with these limits can never start; empty if it can."""
    for name, amount in claims(limits).items():
        if (size := size_of(name, sizes)) is not None and amount > size:
            cure = "ask for less, or raise it under [concurrency_limits] in the config"
            return f"the job needs {amount:g} of the limit `{name}`, which has only {size:g}; {cure}"
    return ""


def doubts(limits: str, sizes: Mapping[str, float]) -> Iterator[str]:
    for word in limits.replace(",", " ").split():
        if not (claim := _CLAIM.fullmatch(word)):
            yield f"`{word}` has no count after its colon; write NAME or NAME:2"
        elif size_of(claim[1], sizes) is None:
            yield f"the config's [concurrency_limits] has no `{claim[1]}`, so nothing limits it"
    yield from filter(None, [excess(limits, sizes)])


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
