"""What a program's runs asked for against what they used, and the request to make next time."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.lifecycle.costs import Cost

_MEMORY = "request_memory"
_BARS = 10
_MEMORY_MARGIN, _TIME_MARGIN = 1.25, 1.5
_LEAST_MEMORY, _LEAST_TIME = 64, 60


@dataclass(frozen=True)
class Use:
    """In MiB, or in seconds."""

    command: str  # that sets the request
    least_requested: int | None
    requested: int | None  # the most
    median: float
    peak: float
    stopped: int  # runs that were stopped at their limit
    suggested: int
    bar_width: float
    bars: list[int]  # how many runs used up to one width, up to two, and so on


def memory(costs: Sequence[Cost]) -> Use | None:
    """None if no site has measured it."""
    stopped = [max(cost.memory or 0, cost.memory_limit or 0) for cost in costs if cost.limit_hit == _MEMORY]
    others = [cost.memory for cost in costs if cost.memory is not None and cost.limit_hit != _MEMORY]
    return _use(_MEMORY, {cost.memory_limit for cost in costs}, others, stopped, _MEMORY_MARGIN, _LEAST_MEMORY)


def time(costs: Sequence[Cost]) -> Use | None:
    late = [cost for cost in costs if cost.limit_hit not in ("", _MEMORY)]
    others = [cost.seconds for cost in costs if cost.limit_hit in ("", _MEMORY)]
    command, limits = late[-1].limit_hit if late else "batch_runtime", {cost.time_limit for cost in costs}
    return _use(command, limits, others, [cost.seconds for cost in late], _TIME_MARGIN, _LEAST_TIME)


def _use(
    command: str, limits: set[int | None], others: Sequence[float], stopped: Sequence[float], margin: float, unit: int
) -> Use | None:
    if not (used := sorted((*others, *stopped))):
        return None
    # A run that was stopped shows only that it needs more, unless another has since got further.
    is_unknown = stopped and max(stopped) >= max(others, default=0)
    needed = max(unit, used[-1] * (2 if is_unknown else margin))
    step = unit * 2 ** max(0, int(math.log2(needed / unit)) - 3)
    width = _round_width(used[-1] / _BARS)
    ends = [bisect.bisect_right(used, width * bar) for bar in range(1, max(1, math.ceil(used[-1] / width)) + 1)]
    bars = [end - start for start, end in zip([0, *ends], ends, strict=False)]
    least, most = min(filter(None, limits), default=None), max(filter(None, limits), default=None)
    median, suggested = used[len(used) // 2], math.ceil(needed / step) * step
    return Use(command, least, most, median, used[-1], len(stopped), suggested, width, bars)


def _round_width(least: float) -> int:
    power: int = 10 ** int(math.log10(max(1, least)))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)
