"""Jobs: a cluster's common ad once, and each job's differences from it."""

import functools
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from gateway.lifecycle import policy
from gateway.lifecycle.states import JobId, QueuePosition, Status, status_of
from gateway.store import codec
from gateway.store.recent import Recent
from gateway.store.selection import Selection
from translators.ad import Ad, Value
from translators.classad import own_attributes
from translators.job import Command

_COLUMNS = "cluster, proc, source, demand, token, ad"
_FIRST_PAGE, _LARGEST_PAGE = 100, 10_000
_WAITING = "jobs INDEXED BY jobs_waiting WHERE status = 1 AND token IS NULL AND due IS NULL"
_DUE = "jobs INDEXED BY jobs_due WHERE due IS NOT NULL"
_FAILED = "jobs INDEXED BY jobs_failed WHERE failure IS NOT NULL"


class Unsuccessful(NamedTuple):
    cluster: int
    proc: int
    status: int
    kind: str  # see `policy.failure_kind`


class StoredJob(NamedTuple):
    id: JobId
    ad: Ad
    source: int
    demand: int
    token: str | None  # of its current attempt


class Jobs:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute
        self._common = functools.lru_cache(256)(self._read_common)
        self._commands = functools.lru_cache(256)(self._read_commands)
        self.recent: Recent[JobId, StoredJob] = Recent()

    def get(self, job: JobId) -> StoredJob | None:
        """Its ad may be shared, so change a copy."""
        if known := self.recent.get(job):
            return known
        row = self._sql(f"SELECT {_COLUMNS} FROM jobs WHERE cluster = ? AND proc = ?", job).fetchone()
        return self.recent.keep(job, self._read(row)) if row else None

    def commands(self, job: StoredJob) -> tuple[Command, ...]:
        """The job's lines, with one more for each attribute that qedit has set."""
        return self._commands(job.id.cluster, job.source, own_attributes.listed(job.ad, own_attributes.EDITED))

    def program(self, cluster: int) -> str:
        """What tells the cluster's program from others. A copied executable's path holds its digest."""
        common = self._common(cluster)
        return codec.dump(common.text(own_attributes.EXECUTABLE_COPY) or common.text("Cmd"))

    def last_cluster(self) -> int:
        return int(self._sql("SELECT COALESCE(MAX(id), 0) FROM clusters").fetchone()[0])

    def submitted_with(self, key: str) -> tuple[int, int] | None:
        """The cluster that a submit with this key queued, and its size."""
        row = self._sql("SELECT cluster, size FROM submit_keys WHERE key = ?", (codec.dump(key),)).fetchone()
        return (row[0], row[1]) if row else None

    def queued(self, selection: Selection, status: Status | None = None) -> Iterator[StoredJob]:
        statuses = f"{status:d}, {Status.SUSPENDED:d}" if status is Status.RUNNING else status
        only = f"AND status IN ({statuses})" if status else ""
        return self._in_pages(f"left_at IS NULL AND {selection.sql} {only}", ("cluster", "proc"))

    def history(self, selection: Selection, *, oldest_first: bool = False) -> Iterator[StoredJob]:
        where = f"left_at IS NOT NULL AND {selection.sql}"
        return self._in_pages(where, ("left_at", "cluster", "proc"), backwards=not oldest_first)

    def every(self, selection: Selection) -> Iterator[StoredJob]:
        return self._in_pages(selection.sql, ("cluster", "proc"))

    def counts(self, selection: Selection) -> Counter[Status]:
        """Of the jobs in the queue. Suspended ones count as running."""
        source = "COUNT(*) FROM jobs WHERE left_at IS NULL AND" if selection.jobs else "SUM(jobs) FROM tallies WHERE"
        rows = self._sql(f"SELECT status, {source} {selection.sql} GROUP BY status")
        counts = Counter({Status(status): count for status, count in rows})
        return Counter({Status.RUNNING: counts.pop(Status.SUSPENDED, 0)}) + counts

    def tally(self) -> Counter[int]:
        return Counter(dict(self._sql("SELECT status, SUM(jobs) FROM tallies GROUP BY status").fetchall()))

    def count(self, selection: Selection) -> int:
        """In the queue and the history together."""
        return int(self._sql(f"SELECT COUNT(*) FROM jobs WHERE {selection.sql}").fetchone()[0])

    def queued_clusters(self) -> tuple[int, ...]:
        return tuple(cluster for (cluster,) in self._sql("SELECT DISTINCT cluster FROM tallies"))

    def any_queued(self, selection: Selection, *, besides_held: bool = False) -> bool:
        """A completed job that `leave_in_queue` keeps does not count."""
        ignored = (Status.COMPLETED, Status.HELD) if besides_held else (Status.COMPLETED,)
        return any(status not in ignored for status in self.counts(selection))

    def earlier_namesake(self, cluster: int, name: str) -> int | None:
        """The latest cluster before this one with that batch name and an unfinished job."""
        rows = self._sql(
            f"SELECT DISTINCT cluster FROM tallies WHERE cluster < ? AND status != {Status.COMPLETED:d}"
            " AND (SELECT instr(ad, ?) FROM clusters WHERE id = cluster) ORDER BY cluster DESC",
            (cluster, codec.dump(name)),
        )
        return next((other for (other,) in rows if self._common(other).text("JobBatchName") == name), None)

    def of_batch(self, name: str) -> list[int]:
        """The clusters with that batch name."""
        rows = self._sql("SELECT id FROM clusters WHERE instr(ad, ?)", (f'"JobBatchName":{codec.dump(name)}',))
        return [cluster for (cluster,) in rows]

    def unsuccessful(self, selection: Selection) -> list[Unsuccessful]:
        """The jobs that have failed or were removed. It reads no ad."""
        query = f"SELECT cluster, proc, status, failure FROM {_FAILED} AND {selection.sql} ORDER BY cluster, proc"
        return list(map(Unsuccessful._make, self._sql(query)))

    def has_succeeded(self, cluster: int) -> bool:
        """Whether all its jobs have."""
        has_failed = self._sql(f"SELECT 1 FROM {_FAILED} AND cluster = ?", (cluster,)).fetchone()
        return not has_failed and not self.any_queued(Selection((cluster,)))

    def any_queued_between(self, first: int, last: int) -> bool:
        """In the clusters with these numbers and those between."""
        return bool(self._sql("SELECT 1 FROM tallies WHERE cluster BETWEEN ? AND ?", (first, last)).fetchone())

    def cluster_size(self, cluster: int) -> int:
        row = self._sql("SELECT size FROM clusters WHERE id = ?", (cluster,)).fetchone()
        return int(row[0]) if row else 0

    def any_waiting_or_watched(self) -> bool:
        return any(self._sql(f"SELECT 1 FROM {where}").fetchone() for where in (_WAITING, "jobs WHERE watched", _DUE))

    def next_due(self) -> int | None:
        """The earliest time that a job waits for."""
        due: int | None = self._sql(f"SELECT MIN(due) FROM {_DUE}").fetchone()[0]
        return due

    def wake_due(self, now: float) -> None:
        """Let the jobs whose time has come join the waiting ones."""
        self._sql("UPDATE jobs INDEXED BY jobs_due SET due = NULL WHERE due IS NOT NULL AND due <= ?", (now,))

    def demands_of_waiting(self, selection: Selection) -> list[int]:
        query = f"SELECT DISTINCT demand FROM jobs WHERE {selection.sql} AND +status = 1 AND token IS NULL"
        return [demand for (demand,) in self._sql(query)]

    def first_waiting(self, demand: int) -> QueuePosition | None:
        query = f"SELECT turn, cluster, proc FROM {_WAITING} AND demand = ? ORDER BY turn, cluster, proc LIMIT 1"
        row = self._sql(query, (demand,)).fetchone()
        return QueuePosition(*row) if row else None

    def count_waiting(self, demand: int) -> int:
        return int(self._sql(f"SELECT COUNT(*) FROM {_WAITING} AND demand = ?", (demand,)).fetchone()[0])

    def watched(self, after: JobId, limit: int, *, running: bool) -> list[JobId]:
        rows = self._sql(
            f"SELECT cluster, proc FROM jobs INDEXED BY jobs_watched WHERE watched AND (status = 2) = {running:d}"
            " AND (cluster, proc) > (?, ?) ORDER BY cluster, proc LIMIT ?",
            (*after, limit),
        )
        return [JobId(*row) for row in rows]

    def timed(self) -> list[JobId]:
        """Those that are under way, or have a policy that time alone could fire."""
        query = "SELECT cluster, proc FROM jobs WHERE left_at IS NULL AND (watched OR token IS NOT NULL)"
        return [JobId(*row) for row in self._sql(query)]

    def save(self, job: StoredJob) -> None:
        self.recent.keep(job.id, job)
        status = Status(job.ad.integer("JobStatus"))
        is_over = status in (Status.COMPLETED, Status.REMOVED) and not job.ad.value(own_attributes.KEPT)
        has_left = is_over and job.token is None
        self._sql(
            "UPDATE jobs SET demand = ?, status = ?, turn = ?, watched = ?, due = ?, token = ?, left_at = ?,"
            " failure = ?, ad = ? WHERE cluster = ? AND proc = ?",
            (
                job.demand,
                *summary(job.ad),
                job.token,
                time.time() if has_left else None,
                policy.failure_kind(job.ad),
                codec.dump_attributes(job.ad.difference(self._common(job.id.cluster))),
                *job.id,
            ),
        )

    def _in_pages(self, where: str, key: tuple[str, ...], *, backwards: bool = False) -> Iterator[StoredJob]:
        """No query stays open while the caller pauses, since the write-ahead log would grow for as long."""
        columns, order = ", ".join(key), ", ".join(f"{column} DESC" if backwards else column for column in key)
        onward = f"AND ({columns}) {'<' if backwards else '>'} ({', '.join('?' * len(key))})"
        size, last = _FIRST_PAGE, ()
        while True:
            query = (
                f"SELECT {columns}, {_COLUMNS} FROM jobs WHERE {where} {onward * bool(last)} ORDER BY {order} LIMIT ?"
            )
            rows = self._sql(query, (*last, size)).fetchall()
            yield from (self._read(row[len(key) :]) for row in rows)
            if len(rows) < size:
                return
            size, last = min(size * 8, _LARGEST_PAGE), rows[-1][: len(key)]

    def _read(self, row: Any) -> StoredJob:
        cluster, proc, source, demand, token, own = row
        ad = self._common(cluster) | codec.load_attributes(own)
        if proc and (first := ad.text("GlobalJobId")):  # only the first job's is stored at submit
            ad["GlobalJobId"] = first.replace(f"#{cluster}.0#", f"#{cluster}.{proc}#")
        return StoredJob(JobId(cluster, proc), ad, source, demand, token)

    def _read_common(self, cluster: int) -> Ad:
        return Ad(codec.load_attributes(self._sql("SELECT ad FROM clusters WHERE id = ?", (cluster,)).fetchone()[0]))

    def _read_commands(self, cluster: int, source: int, edited: tuple[Value, ...]) -> tuple[Command, ...]:
        row = self._sql("SELECT commands FROM sources WHERE cluster = ? AND number = ?", (cluster, source)).fetchone()
        commands = codec.load_commands(row[0])
        if not edited:
            return commands
        from gateway.store.edited_lines import with_edits  # slow to import, and few jobs are edited

        return with_edits(commands, map(str, edited))


def summary(ad: Ad) -> tuple[int, int, bool, int | None]:
    """The columns that mirror the ad: status, turn, watched and due."""
    status, due = ad.integer("JobStatus"), ad.integer(own_attributes.NOT_BEFORE)
    turn = -max(-(2**62), min(ad.integer("JobPrio"), 2**62))
    return (
        status,
        turn,
        policy.is_watched(ad, status_of(ad)),
        due if status == Status.IDLE and due > time.time() else None,
    )
