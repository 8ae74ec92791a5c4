"""Who is to be told that a cluster has ended or is first held, and whether they have been."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from gateway.lifecycle.states import Status
from gateway.store import codec

_UNTOLD = "listeners INDEXED BY listeners_untold WHERE NOT told_end"
_FAILED = "SELECT 1 FROM jobs INDEXED BY jobs_failed WHERE failure IS NOT NULL"
# A hold counts if it is a failure, in the cluster or, for a DAG, in a node at any depth.
_HELD = f"""
    WITH RECURSIVE held (cluster) AS (
        SELECT cluster FROM tallies WHERE status = {Status.HELD:d} AND EXISTS (
            {_FAILED} AND cluster = tallies.cluster AND status = {Status.HELD:d}
        ) UNION SELECT dag FROM dag_clusters JOIN held USING (cluster)
    ) SELECT cluster FROM held
"""
_IS_OVER = f"NOT EXISTS (SELECT 1 FROM tallies WHERE cluster = listeners.cluster AND status != {Status.COMPLETED:d})"


class Listener(NamedTuple):
    mail: str  # an address
    command: str  # for `sh -c`
    folder: str  # these two are the submitter's
    path: str


class Notice(NamedTuple):
    cluster: int
    is_over: bool  # or else it is held


class Listeners:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    def add(self, cluster: int, listener: Listener) -> None:
        self._sql("INSERT OR IGNORE INTO listeners (cluster, listener) VALUES (?, ?)", (cluster, codec.dump(listener)))

    def get(self, cluster: int) -> Listener | None:
        row = self._sql("SELECT listener FROM listeners WHERE cluster = ?", (cluster,)).fetchone()
        return Listener(*codec.load(row[0])) if row else None

    def due(self, most: int) -> list[Notice]:
        rows = self._sql(
            f"SELECT cluster, {_IS_OVER} AS is_over FROM {_UNTOLD}"
            f" AND (is_over OR (NOT told_hold AND +cluster IN ({_HELD}))) LIMIT ?",
            (most,),
        )
        return [Notice(cluster, bool(is_over)) for cluster, is_over in rows]

    def mark_told(self, notice: Notice) -> None:
        self._sql(
            "UPDATE listeners SET told_hold = 1, told_end = ? WHERE cluster = ?", (notice.is_over, notice.cluster)
        )

    def listen_again(self, clusters: Iterable[int]) -> None:
        """After a retry. While a job is still held that they were told of, a new hold sends no message."""
        is_held = f"EXISTS ({_FAILED} AND cluster = ?1 AND status = {Status.HELD:d})"
        for cluster in clusters:
            self._sql(
                f"UPDATE listeners SET told_hold = told_hold AND {is_held}, told_end = 0 WHERE cluster = ?1", (cluster,)
            )
