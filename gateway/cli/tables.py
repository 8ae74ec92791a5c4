"""The job tables of `q` and `history`, with HTCondor's columns."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from backends import registry
from gateway import Status
from gateway.cli.printing import one_line, padded_id
from gateway.formatting import job_id
from translators.ad import Ad
from translators.classad import classads, own_attributes
from translators.classad.jobad import is_dag, universe_of
from translators.job import status_of

_LETTERS = dict(zip(Status, "IRXCHS", strict=True))


def jobs(ads: Iterable[Ad], time_heading: str = "RUN_TIME") -> Iterator[str]:
    yield f" ID      OWNER            SUBMITTED     {time_heading} ST PRI SIZE CMD"
    yield from map(_job_row, ads)


def with_cpu_time(ad: Ad) -> Ad:
    """The ad with its CPU time where the tables look for its run time."""
    return ad | {"RemoteWallClockTime": ad.integer("RemoteUserCpu"), "JobCurrentStartDate": None}


def with_current_run(ad: Ad) -> Ad:
    return ad | {"RemoteWallClockTime": 0} if status_of(ad) is Status.RUNNING else ad


def io(ads: Iterable[Ad]) -> Iterator[str]:
    yield " ID      OWNER          RUNS ST  INPUT  OUTPUT  RATE      MISC"
    for ad in ads:
        received, sent = ad.integer("BytesRecvd"), ad.integer("BytesSent")
        rate = _size((received + sent) / max(1, _run_seconds(ad)))
        yield f"{_start(ad)} {ad.integer('NumJobStarts'):>4} {_letter(ad):>2} {_size(received)} {_size(sent)} {rate}/s"


def dags(ads: Iterable[Ad]) -> Iterator[str]:
    """As `jobs`, with each DAG's nodes below it."""
    yield " ID      OWNER/NODENAME   SUBMITTED     RUN_TIME ST PRI SIZE CMD"
    below: dict[int, list[Ad]] = {0: []}
    for ad in ads:  # a DAG's job is older than its nodes', and so comes first
        below.get(ad.integer("DAGManJobId"), below[0]).append(ad)
        if is_dag(ad):
            below[ad.integer("ClusterId")] = []
    waiting = [(ad, 0) for ad in reversed(below.pop(0))]
    while waiting:
        ad, depth = waiting.pop()
        node = ad.text("DAGNodeName")
        yield _job_row(ad, node and f"{' ' * max(depth, 1)}|-{node}")
        waiting += ((each, depth + 1) for each in reversed(below.pop(ad.integer("ClusterId"), [])))


def _job_row(ad: Ad, owner: str = "") -> str:
    size, priority = ad.integer("MemoryUsage"), ad.integer("JobPrio")
    state = f"{_letter(ad)}  {priority:<3} {size:4.1f}"
    return f"{_start(ad, owner)} {_date(ad, 'QDate')} {_run_time(ad)} {state} {_command(ad)}"


def held(ads: Iterable[Ad]) -> Iterator[str]:
    yield " ID      OWNER          HELD_SINCE  HOLD_REASON"
    for ad in ads:
        yield f"{_start(ad)} {_date(ad, 'EnteredCurrentStatus')} {one_line(ad.text('HoldReason'))}"


def running(ads: Iterable[Ad]) -> Iterator[str]:
    yield " ID      OWNER            SUBMITTED     RUN_TIME HOST(S)"
    for ad in ads:
        yield f"{_start(ad)} {_date(ad, 'QDate')} {_run_time(ad)} {one_line(ad.text('RemoteHost'))}"


def idle(ads: Iterable[Ad]) -> Iterator[str]:
    yield " ID      OWNER          UNIVERSE  CPUS MEMORY STARTS LAST_HOST"
    for ad in ads:
        cpus, memory = (classads.evaluate(ad.value(name), ad) or 0 for name in ("RequestCpus", "RequestMemory"))
        starts, host = ad.integer("NumJobStarts"), one_line(ad.text("LastRemoteHost")) or "undefined"
        yield f"{_start(ad)} {universe_of(ad).capitalize():<9} {cpus!s:>4} {memory!s:>6} {starts:>6} {host}"


def grid(ads: Iterable[Ad]) -> Iterator[str]:
    yield " ID      OWNER          STATUS     GRID->MANAGER    HOST       GRID_JOB_ID"
    for ad in ads:
        resource, (own, _, remote_id) = ad.text("GridResource"), ad.text("GridJobId").rpartition(" ")
        if ad.value(own_attributes.SITES):  # it is where it was last sent, if that site still has it
            is_here = ad.text(own_attributes.SITE) == "local" and ad.integer("JobStatus") == Status.RUNNING
            resource, remote_id = (own, remote_id) if ad.value("GridJobStatus") else ("local" * is_here, "")
        place = registry.kind_of(resource).address(resource).split() if resource else []
        kind = "->".join(resource.split()[: -len(place) or None])
        status = ad.text("GridJobStatus").partition(" ")[0] or Status(ad.integer("JobStatus")).name
        host = next(iter(place), "localhost" if resource else "-")
        pack = f" (pack {token[-8:]})" if remote_id and (token := ad.text(own_attributes.PACK)) else ""
        yield one_line(f"{_start(ad)} {status:<10} {kind or 'auto':<16} {host:<10} {remote_id}{pack}")


def history(ads: Iterable[Ad]) -> Iterator[str]:
    yield f" ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   {'CMD':<15}"
    for ad in ads:
        run_time = _run_time(ad) if ad.integer("NumJobStarts") else ""
        start = f"{job_id(ad):<7} {one_line(ad.text('Owner')):<14} {_date(ad, 'QDate')} {run_time:>12}"
        yield f"{start} {_letter(ad)}  {_date(ad, 'CompletionDate')} {_command(ad, whole_path=True):<15}"


@dataclass
class _Batch:
    name: str
    first: Ad
    last: Ad
    dag: Ad | None = None  # its own job, which is not counted while it runs
    counts: Counter[int] = field(default_factory=Counter)
    clusters: Counter[int] = field(default_factory=Counter)

    def add(self, ad: Ad) -> None:
        self.first, self.last = self.first if self.clusters else ad, ad
        status = ad.integer("JobStatus")
        self.counts[Status.IDLE if status == Status.SUSPENDED else status] += 1  # as in HTCondor
        self.clusters[ad.integer("ClusterId")] += 1


def batches(ads: Iterable[Ad], still_queued: Callable[[int], tuple[int, int]]) -> Iterator[str]:
    """Yield a line for each batch. `still_queued` gives how many of a cluster's jobs are queued, and its size."""
    found: dict[object, _Batch] = {}
    of_dag: dict[int, _Batch] = {}
    for ad in ads:
        name, cluster = one_line(ad.text("JobBatchName")), ad.integer("ClusterId")
        if not (batch := of_dag.get(ad.integer("DAGManJobId"))):
            key = cluster if is_dag(ad) or not name else name
            batch = found.get(key) or found.setdefault(key, _Batch(name or f"ID: {cluster}", ad, ad))
        if is_dag(ad):
            of_dag[cluster], batch.dag = batch, batch.dag or ad
        if not is_dag(ad) or ad.integer("JobStatus") != Status.RUNNING:
            batch.add(ad)
    owner_width = max([5, *(len(batch.first.text("Owner")) for batch in found.values())])
    name_width = max([11, *(len(batch.name) for batch in found.values())])
    names = f"{'OWNER':<{owner_width}} {'BATCH_NAME':<{name_width}}"
    # As in HTCondor, the HOLD column is left out when there are jobs and none is held.
    with_hold = not found or any(batch.counts[Status.HELD] for batch in found.values())
    shown = (Status.RUNNING, Status.IDLE, Status.HELD)[: 2 + with_hold]
    yield f"{names}   SUBMITTED   DONE   RUN    IDLE{'   HOLD' * with_hold}  TOTAL JOB_IDS"
    for batch in found.values():
        if batch.dag:
            done, total = batch.dag.integer("DAG_NodesDone"), batch.dag.integer("DAG_NodesTotal")
        else:
            queued, total = map(sum, zip(*map(still_queued, batch.clusters), strict=True))
            done = total - queued + batch.counts[Status.COMPLETED]
        numbers = (done, *(batch.counts[status] for status in shown))
        cells = " ".join(f"{number or '_':>6}" for number in (*numbers, total))
        owner = batch.first.text("Owner")
        submitted = _date(batch.dag or batch.first, "QDate")
        yield f"{owner:<{owner_width}} {batch.name:<{name_width}} {submitted} {cells} {_id_range(batch)}"


def totals(label: str, counts: Counter[int]) -> str:
    order = (Status.COMPLETED, Status.REMOVED, Status.IDLE, Status.RUNNING, Status.HELD, Status.SUSPENDED)
    parts = ", ".join(f"{counts[status]} {status.name.lower()}" for status in order)
    return f"Total for {label}: {counts.total()} jobs; {parts}{' ' * (label != 'all users')}"


def heading(source: str = "") -> str:
    source = source or f"Schedd: {os.uname().nodename} : <127.0.0.1:0>"
    return f"\n\n-- {source} @ {time.strftime('%m/%d/%y %H:%M:%S')}"


def date(when: int) -> str:
    moment = time.localtime(when)
    return f"{moment.tm_mon:>2}/{moment.tm_mday:<2} {moment.tm_hour:02}:{moment.tm_min:02}"


def duration(seconds: int) -> str:
    return f"{seconds // 86400:>3}+{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _id_range(batch: _Batch) -> str:
    if batch.first is batch.last:
        return job_id(batch.first)
    if len(batch.clusters) > 1:
        return f"{job_id(batch.first)} ... {job_id(batch.last)}"
    return f"{job_id(batch.first)}-{batch.last.integer('ProcId')}"


def _start(ad: Ad, owner: str = "") -> str:
    return f"{padded_id(ad)} {one_line(owner or ad.text('Owner')):<14}"


def _letter(ad: Ad) -> str:
    return _LETTERS[Status(ad.integer("JobStatus"))]


def _date(ad: Ad, name: str) -> str:
    return date(ad.integer(name)) if ad.integer(name) else " " * 11


def _run_time(ad: Ad) -> str:
    return duration(_run_seconds(ad))


def _run_seconds(ad: Ad) -> int:
    started = ad.integer("JobCurrentStartDate") if status_of(ad) is Status.RUNNING else 0
    return ad.integer("RemoteWallClockTime") + (max(0, int(time.time()) - started) if started else 0)


def _size(size: float) -> str:
    power = min(4, max(0, (int(size).bit_length() - 1) // 10))
    return f"{size / 1024**power:.1f} {('B ', 'KB', 'MB', 'GB', 'TB')[power]}"


def _command(ad: Ad, *, whole_path: bool = False) -> str:
    program = ad.text("Cmd") if whole_path else os.path.basename(ad.text("Cmd"))
    return one_line(f"{program} {ad.text('Arguments') or ad.text('Args')}".rstrip())
