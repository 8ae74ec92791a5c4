"""`gridgate userlog`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.cli.logfiles import LogReader, cpu_seconds
from gateway.cli.printing import one_line
from gateway.cli.tables import date
from translators.errors import InputError

_ENDS = ("JOB_TERMINATED", "JOB_EVICTED", "JOB_ABORTED", "JOB_HELD", "SHADOW_EXCEPTION")


class _Run(NamedTuple):
    job: str
    host: str
    start: int
    end: int
    is_good: bool  # its work was not lost
    cpu: float

    @property
    def times(self) -> tuple[float, float, float]:
        return self.end - self.start, (self.end - self.start) * self.is_good, self.cpu


def _userlog(arguments: Arguments) -> int:
    if not arguments.words:
        raise InputError("name a user log, as in `gridgate userlog job.log`")
    jobs = [use.values[0] for use in arguments.all("-j")]
    runs = [run for file in arguments.words for run in _runs(file) if not (run.is_good and "-evict" in arguments)]
    runs = [run for run in runs if not jobs or run.job in jobs or run.job.partition(".")[0] in jobs]
    if not arguments.all("-raw", "-total"):
        print("\nJob      Host            Start Time  Evict Time  Wall Time Good Time CPU Usage")
    for run in () if "-total" in arguments else runs:
        print(f"{run.job:<8} {run.host:<15} {date(run.start)} {date(run.end)}", *map(_span, run.times))
    if "-raw" not in arguments:
        print("\nHost/Job        Wall Time Good Time CPU Usage Avg Alloc  Avg Lost Goodput  Util.")
        for key in ("host", "job"):
            groups: dict[str, list[_Run]] = {}
            for run in runs:
                groups.setdefault(getattr(run, key), []).append(run)
            print("", *(_sum(name, some) for name, some in groups.items()), sep="\n")
        print(f"\n{_sum('Total', runs)}")
    return 0


def _runs(file: str) -> Iterator[_Run]:
    started: dict[str, tuple[str, int]] = {}
    for event in LogReader(file).new_events():
        job, kind = f"{event.cluster}.{event.proc}", event.type.name
        if kind == "EXECUTE":
            started[job] = one_line(re.sub(r"^<([^:>]*).*", r"\1", event["ExecuteHost"])), event.timestamp
        elif kind in _ENDS and job in started:
            cpu = sum(cpu_seconds(event.get("RunRemoteUsage", "")))
            yield _Run(job, *started.pop(job), event.timestamp, kind == "JOB_TERMINATED", cpu)


def _sum(name: str, runs: list[_Run]) -> str:
    wall, good, cpu = (sum(run.times[column] for run in runs) for column in range(3))
    lost = (wall - good) / max(1, sum(not run.is_good for run in runs))
    spans = " ".join(map(_span, (wall, good, cpu, wall / max(1, len(runs)), lost)))
    return f"{name:<15} {spans} {good / (wall or 1):>7.1%} {cpu / (good or 1):>6.1%}"


def _span(seconds: float) -> str:
    minutes = int(seconds) // 60
    return f"{minutes // 1440:>3}+{minutes // 60 % 24:02}:{minutes % 60:02}"


USERLOG = Verb(
    "userlog LOG... [FLAGS]",
    "gridgate userlog job.log",
    _userlog,
    [
        Flag("-total", "only the sums"),
        Flag("-raw", "only the runs"),
        Flag("-evict", "only the runs whose work was lost"),
        Flag("-j", "only this job or cluster", "ID"),
    ],
)
