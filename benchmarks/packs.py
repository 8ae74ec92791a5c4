"""A sweep of trivial jobs, packed and not."""

import statistics
from collections.abc import Callable

from benchmarks.bench import RUNS, Bench, spread
from benchmarks.races import job_file


def _seconds(resource: str, count: int, flag: str) -> float:
    bench = Bench()
    bench.write("job.sub", job_file(resource, count))
    seconds = bench.seconds(f"gridgate submit job.sub {flag}; gridgate wait -wait 3600 log 2>hint")
    bench.check_outputs(count)
    bench.settle()
    return seconds


def race(work: str, resource: str, count: int, goal: float, floor: Callable[[int], float] | None = None) -> None:
    """The long runs are made once."""
    packed = [_seconds(resource, count, "--pack") for _ in range(RUNS)]
    print(f"{work}: packed {spread(packed, 1)} s", end="", flush=True)
    alone = _seconds(resource, count, "")
    gain = alone / statistics.median(packed)
    bare = f"; a bare array {floor(count):.1f} s" if floor else ""
    print(
        f"; unpacked {alone:.1f} s, {gain:.1f}x (goal {goal:g}x, {'met' if gain >= goal else 'MISSED'}){bare}",
        flush=True,
    )
