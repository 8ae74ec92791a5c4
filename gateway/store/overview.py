"""The queries behind the job board. Every change of a job's status has an event, so it reads only new events."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gateway.lifecycle.states import JobId, Status
from gateway.store import codec
from gateway.store.schema import OPEN
from translators.ad import Ad
from translators.classad import own_attributes

# The attempts that jobs now have at sites, each with its job.
_AT_SITES = f"attempts INDEXED BY attempts_open CROSS JOIN jobs USING (cluster, proc) WHERE {OPEN} AND current"


class Change(NamedTuple):
    event: int
    cluster: int
    proc: int
    time: int
    code: int
    state_key: str | None  # only on a job's latest event. It is equal for jobs that ended, or are held, alike


class Member(NamedTuple):
    """A job in a pack. The members of one share its endpoint and its id there."""

    endpoint: int
    remote_id: str
    job: JobId
    status: int


class Overview:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make the reads inside see one moment of the store. It blocks no writer."""
        self._sql("BEGIN")
        try:
            yield
        finally:
            self._sql("ROLLBACK")

    def changes(self, after: int, limit: int) -> list[Change]:
        rows = self._sql(
            "SELECT id, cluster, proc, time, code, CASE WHEN NOT EXISTS"
            " (SELECT 1 FROM events WHERE cluster = e.cluster AND proc = e.proc AND id > e.id AND NOT is_copy) THEN"
            " (SELECT status || CASE WHEN status < 4 THEN ''"
            "  WHEN NOT json_valid(ad) THEN '.' || proc"  # an ad can hold Infinity, which SQLite refuses
            "  WHEN status = 4 THEN json_extract(ad, '$.ExitCode', '$.ExitBySignal', '$.JobSuccessExitCode')"
            "  ELSE json_extract(ad, '$.HoldReason', '$.HoldReasonCode', '$.HoldReasonSubCode')"
            "  END FROM jobs WHERE cluster = e.cluster AND proc = e.proc) END"
            " FROM events e WHERE id > ? AND NOT is_copy ORDER BY id LIMIT ?",
            (after, limit),
        )
        return list(map(Change._make, rows))

    def hold_edits(self) -> int:
        """How often a hold's reason has been edited. An edit has no event."""
        row = self._sql("SELECT value FROM meta WHERE key = 'hold edits'").fetchone()
        return int(row[0]) if row else 0

    def note_edit(self, names: Iterable[str]) -> None:
        """Call in the transaction that edits these attributes."""
        if any(name.lower().startswith("holdreason") for name in names):
            self._sql("INSERT INTO meta VALUES ('hold edits', 1) ON CONFLICT DO UPDATE SET value = value + 1")

    def jobs_by_endpoint(self) -> Counter[tuple[int, Status]]:
        """Count jobs by endpoint and status. One that waits at the gateway counts for its site, if it has only one."""
        counts = Counter[tuple[int, Status]]()
        for endpoint, status, count in self._sql(f"SELECT route, status, COUNT(*) FROM {_AT_SITES} GROUP BY 1, 2"):
            counts[endpoint, Status.RUNNING if status == Status.SUSPENDED else Status(status)] += count
        at_sites = sum(count for (_, status), count in counts.items() if status is Status.IDLE)
        for routes, count in self._waiting(at_sites):
            if count > 0 and len(endpoints := codec.load(routes)) == 1:
                counts[endpoints[0], Status.IDLE] += count
        return counts

    def _waiting(self, idle_at_sites: int) -> list[tuple[str, int]]:
        """Count the jobs at the gateway by their sites. Where all have the same, the tallies spare a look at each."""
        due = "jobs INDEXED BY jobs_due WHERE due IS NOT NULL AND token IS NULL"
        choices = self._sql(
            "SELECT routes FROM demands INDEXED BY demands_in_line WHERE turn IS NOT NULL"
            f" UNION SELECT routes FROM demands WHERE id IN (SELECT demand FROM {due})"
        ).fetchall()
        if len(choices) < 2:
            (idle,) = self._sql("SELECT TOTAL(jobs) FROM tallies WHERE status = 1").fetchone()
            return [(routes, int(idle) - idle_at_sites) for (routes,) in choices]
        return self._sql(
            "SELECT routes, SUM(count) FROM ("
            " SELECT demand, COUNT(*) AS count FROM jobs INDEXED BY jobs_waiting"
            "  WHERE status = 1 AND token IS NULL AND due IS NULL GROUP BY demand"
            f" UNION ALL SELECT demand, 1 FROM {due}"
            ") CROSS JOIN demands ON id = demand GROUP BY routes"
        ).fetchall()

    def packed(self) -> list[Member]:
        """Return the jobs whose packs are at sites, in the order in which they were sent."""
        rows = self._sql(
            f"SELECT route, remote_id, cluster, proc, status FROM {_AT_SITES}"
            " AND remote_id != '' AND instr(ad, ?) ORDER BY id",
            (f'"{own_attributes.PACK}":"',),
        )
        return [Member(route, remote, JobId(cluster, proc), status) for route, remote, cluster, proc, status in rows]

    def count_clusters(self) -> int:
        return int(self._sql("SELECT COUNT(*) FROM clusters").fetchone()[0])

    def first_ad(self, cluster: int) -> Ad:
        """Return the ad of the cluster's first job, as it was submitted."""
        return Ad(codec.load_attributes(self._sql("SELECT ad FROM clusters WHERE id = ?", (cluster,)).fetchone()[0]))

    def clusters(self) -> set[int]:
        return {cluster for (cluster,) in self._sql("SELECT id FROM clusters")}
