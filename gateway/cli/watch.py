"""`gridgate watch-q`."""

import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gateway import Gateway, Status
from gateway.api.queue_view import QueueView
from gateway.cli import printing
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.cli.logfiles import LoggedJobs
from gateway.formatting import job_id
from translators.ad import Ad
from translators.classad.jobad import is_dag
from translators.errors import InputError

# Each column's heading, and its mark in a bar.
_COLUMNS = {
    Status.REMOVED: ("REMOVED", "!"),
    Status.HELD: ("HELD", "!"),
    Status.SUSPENDED: ("SUSPENDED", "!"),
    Status.IDLE: ("IDLE", "-"),
    Status.RUNNING: ("RUN", "="),
    Status.COMPLETED: ("DONE", "#"),
}
_ALWAYS_SHOWN = (Status.IDLE, Status.RUNNING, Status.COMPLETED)
_ACTIVE = {Status.IDLE, Status.RUNNING, Status.HELD, Status.SUSPENDED}
_STATES = {"active": _ACTIVE, "done": {Status.COMPLETED}, "idle": {Status.IDLE}, "held": {Status.HELD}}
_GROUPERS: dict[str, Callable[[Iterable[bool]], bool]] = {"all": all, "any": any, "none": lambda met: not any(met)}
_CHOSEN_BY = {"-users": "Owner", "-clusters": "ClusterId", "-batches": "JobBatchName"}
_SWITCHES = {
    "table": "the table",
    "progress": "the bar of all jobs",
    "row-progress": "each row's bar",
    "summary": "the line of totals",
    "updated-at": "the time",
    "refresh": "redrawing in place, which a terminal gets",
}
_NO_EFFECT = ("color", "abbreviate", "exit-on-key-press", "debug")


class _Cluster(NamedTuple):
    first: Ad
    counts: Counter[int]
    active: list[str]  # the first and the last job that have not ended

    @classmethod
    def of(cls, ads: Iterable[Ad]) -> "_Cluster":
        counts, first, active = Counter[int](), Ad(), list[str]()
        for ad in ads:
            first = first or ad
            counts[ad.integer("JobStatus")] += 1
            if ad.integer("JobStatus") in _ACTIVE:
                active[1:] = [job_id(ad)]
        return cls(first, counts, active)


class _Tracker:
    """Follows the chosen clusters to their end. Only one whose counts have changed is read again."""

    def __init__(self, queue: QueueView, arguments: Arguments) -> None:
        self._queue = queue
        self._arguments = arguments
        self._logs = [LoggedJobs(file) for file in _values(arguments, "-files")]
        self._tracked: dict[int, tuple[Counter[Status], _Cluster]] = {}
        self._passed_over: set[int] = set()
        self._newest = queue.last_cluster()

    def clusters(self) -> list[_Cluster]:
        queue, logged = self._queue, dict[int, list[Ad]]()
        queued = queue.queued_clusters()
        # A cluster may come and go between two looks.
        newest = queue.last_cluster()
        between, self._newest = range(self._newest + 1, newest + 1), newest
        for number in sorted({*queued, *between, *self._tracked} - self._passed_over):
            counts = queue.counts(number)
            if number not in self._tracked and not self._wants(next(queue.cluster(number), Ad())):
                self._passed_over.add(number)
            elif number not in self._tracked or self._tracked[number][0] != counts:
                self._tracked[number] = counts, _Cluster.of(queue.cluster(number))
        for ad in (ad for log in self._logs for ad in log.read() if ad.integer("ClusterId") not in self._tracked):
            logged.setdefault(ad.integer("ClusterId"), []).append(ad)
        return [*(each for _, each in self._tracked.values() if each.counts), *map(_Cluster.of, logged.values())]

    def _wants(self, ad: Ad) -> bool:
        arguments = self._arguments
        if ad.integer("ClusterId") < (arguments.number("-larger-than") or 0):
            return False
        is_named = any(str(ad.value(name)) in _values(arguments, flag) for flag, name in _CHOSEN_BY.items())
        return is_named or ad.integer("DAGManJobId") in self._tracked or not arguments.all(*_CHOSEN_BY, "-files")


def _watch_q(arguments: Arguments) -> int:
    conditions = [_condition(use.values[0]) for use in arguments.all("-exit")]
    redraws, shown = _is_on(arguments, "refresh") and sys.stdout.isatty(), list[str]()
    with Gateway()._front.queue() as queue, suppress(KeyboardInterrupt):
        tracker = _Tracker(queue, arguments)
        for _ in queue.polling():
            if not (clusters := tracker.clusters()):
                printing.warn("No jobs found, exiting...")
                break
            lines, now = list(_screen(clusters, arguments)), time.strftime("%Y-%m-%d %H:%M:%S")
            if redraws or lines != shown:
                ending = [f"Updated at {now}"] * _is_on(arguments, "updated-at") + ["..."] * (not redraws)
                print("\x1b[H\x1b[J" * redraws + "\n".join([*lines, *ending]), flush=True)
            shown, statuses = lines, {status for cluster in clusters for status in cluster.counts}
            for grouper, state, code in conditions:
                if _GROUPERS[grouper](status in _STATES[state] for status in statuses):
                    print(f'Exiting with code {code} because of condition "{grouper} {state}" at {now}')
                    return code
            time.sleep(arguments.number("-interval") or 0.5)
    return 0


def _condition(text: str) -> tuple[str, str, int]:
    grouper, state, code, *_ = [*text.lower().split(","), "0", ""]
    if grouper not in _GROUPERS or state not in _STATES or not code.isdecimal() or text.count(",") > 2:
        raise InputError("-exit takes all, any or none, and then active, done, idle or held, as in `any,held,1`")
    return grouper, state, int(code)


def _screen(clusters: list[_Cluster], arguments: Arguments) -> Iterator[str]:
    counted = [cluster for cluster in clusters if not is_dag(cluster.first)] or clusters
    totals, width = sum((cluster.counts for cluster in counted), Counter[int]()), shutil.get_terminal_size().columns
    if _is_on(arguments, "table"):
        yield from (*_table(counted, totals, arguments, width), "")
    if _is_on(arguments, "progress"):
        yield from (_bar(totals, width - 3), "")
    if _is_on(arguments, "summary"):
        as_shares = arguments.value("-summary-type") == "percentages"
        numbers = {status: f"{count / totals.total():.0%}" if as_shares else count for status, count in totals.items()}
        parts = (f"{numbers[status]} {status.name.lower()}" for status in reversed(_COLUMNS) if status in numbers)
        yield from (f"Total: {totals.total()} jobs; {', '.join(parts)}", "")


def _table(clusters: list[_Cluster], totals: Counter[int], arguments: Arguments, width: int) -> Iterator[str]:
    key, groups = arguments.value("-groupby", "batch"), dict[str, list[_Cluster]]()
    for cluster in clusters:
        groups.setdefault(printing.one_line(_group_of(cluster.first, key)), []).append(cluster)
    shown = [status for status in _COLUMNS if status in _ALWAYS_SHOWN or totals[status]]
    rows, sums = [[key.upper(), *(_COLUMNS[status][0] for status in shown), "TOTAL", "JOB_IDS"]], [Counter[int]()]
    for name, members in groups.items():
        sums.append(counts := sum((member.counts for member in members), Counter[int]()))
        active = [job for member in members for job in member.active]
        ids = " ... ".join(dict.fromkeys(active[:1] + active[-1:])) or "-"
        rows.append([name, *(str(counts[status] or "-") for status in shown), str(counts.total()), ids])
    lines = ["  ".join(row) for row in printing.aligned([[*row, ""] for row in rows])]
    for line, counts in zip(lines, sums, strict=True):
        has_bar = counts and _is_on(arguments, "row-progress") and width - len(line) > 12
        yield line + _bar(counts, width - len(line) - 3) if has_bar else line.rstrip()


def _group_of(ad: Ad, key: str) -> str:
    if key == "log":
        return os.path.relpath(os.path.join(ad.text("Iwd"), log)) if (log := ad.text("UserLog")) else "-"
    return str(ad["ClusterId"]) if key == "cluster" else ad.text("JobBatchName") or f"ID: {ad['ClusterId']}"


def _bar(counts: Counter[int], width: int) -> str:
    bar, so_far = "", 0
    for status in reversed(_COLUMNS):
        so_far += counts[status]
        bar = bar.ljust(round(width * so_far / counts.total()), _COLUMNS[status][1])
    return f"[{bar}]"


def _values(arguments: Arguments, flag: str) -> list[str]:
    return [value for use in arguments.all(flag) for value in use.values]


def _is_on(arguments: Arguments, switch: str) -> bool:
    return not any(use.name.startswith("-no-") for use in arguments.all(f"-{switch}", f"-no-{switch}")[-1:])


WATCH_Q = Verb(
    "watch-q [FLAGS]",
    "gridgate watch-q -exit all,done,0 -exit any,held,1",
    _watch_q,
    [
        Flag("-clusters", "follow these clusters, and the nodes of those that are DAGs", "CLUSTER..."),
        Flag("-batches", "follow these batch names", "NAME..."),
        Flag("-files", "follow the jobs of these user logs", "LOG..."),
        Flag("-users", "follow these owners' jobs", "OWNER..."),
        Flag("-larger-than", "only clusters from this number on", "CLUSTER"),
        Flag("-exit", "end when all, any or none of the jobs are active, done, idle or held", "WHICH,STATE[,CODE]"),
        Flag("-groupby", "what makes a row", "KEY", choices=("batch", "log", "cluster")),
        Flag("-interval", "seconds between looks; 0.5 by default", "SECONDS"),
        Flag("-summary-type", "what the line of totals has", "KIND", 8, choices=("totals", "percentages")),
        *(Flag(f"-no-{name}", f"leave out {what}", shortest=4) for name, what in _SWITCHES.items()),
    ],
    unlisted=[
        *(Flag(f"-{name}", "") for name in (*_SWITCHES, *_NO_EFFECT)),
        *(Flag(f"-no-{n}", "") for n in _NO_EFFECT),
    ],
)
