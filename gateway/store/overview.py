"""The queries behind the job board. Every change of a job's status has an event, so it reads only new events."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gateway.store import codec
from translators.ad import Ad


class Change(NamedTuple):
    event: int
    cluster: int
    proc: int
    time: int
    code: int
    state_key: str | None  # only on a job's latest event. It is equal for jobs that ended, or are held, alike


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

    def count_clusters(self) -> int:
        return int(self._sql("SELECT COUNT(*) FROM clusters").fetchone()[0])

    def first_ad(self, cluster: int) -> Ad:
        """Return the ad of the cluster's first job, as it was submitted."""
        return Ad(codec.load_attributes(self._sql("SELECT ad FROM clusters WHERE id = ?", (cluster,)).fetchone()[0]))

    def clusters(self) -> set[int]:
        return {cluster for (cluster,) in self._sql("SELECT id FROM clusters")}
