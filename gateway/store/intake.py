"""A cluster on its way in. Its jobs gather in a private table, so a submit is all or nothing and blocks nobody."""

import sqlite3

from gateway.lifecycle import events, policy
from gateway.store import codec
from gateway.store.events import log_of, second_log_of
from gateway.store.jobs import summary
from translators.ad import Ad, Value
from translators.classad.likeness import Memo, Variant
from translators.classad.own_attributes import AFTER, NOT_BEFORE, listed
from translators.job import Description

_ROWS_AT_ONCE = 2000
_OWN = "intake WHERE cluster = :cluster"  # several clusters may be on their way together
# The attributes behind the columns.
_MIRRORED = (
    "JobStatus",
    "JobPrio",
    "UserLog",
    "DAGManNodesLog",
    "Iwd",
    "SubmitEventNotes",
    NOT_BEFORE,
    *policy.WATCHED,
)


class Intake:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._common: Ad | None = None
        self._first: Ad | None = None  # of the present statement
        self._firsts_own: dict[str, Value] = {}
        self._sources: list[str] = []
        self._rows: list[tuple[object, ...]] = []
        self._columns = Memo(_MIRRORED, _columns)
        self.size = 0
        rows = connection.execute("UPDATE meta SET value = value + 1 WHERE key = 'cluster' RETURNING value").fetchall()
        self.cluster: int = rows[0][0]
        connection.execute(
            "CREATE TEMP TABLE IF NOT EXISTS intake"
            " (cluster, proc, ad, source, demand, status, turn, watched, due, log, second_log, event)"
        )

    @property
    def first_ad(self) -> Ad:
        return self._common or Ad()

    def add(self, job: Variant, demand: int) -> None:
        if job.first is not self._first:
            self._common = self._common or job.first
            self._first, self._firsts_own = job.first, job.first.changes_from(self._common)
            self._sources.append(codec.dump(job.commands))
        own = codec.dump(self._firsts_own | job.changes if self._firsts_own else job.changes)
        self._rows.append((self.cluster, job.ad.value("ProcId"), own, len(self._sources), demand, *self._columns(job)))
        self.size += 1
        if len(self._rows) >= _ROWS_AT_ONCE:
            self._spill()

    def publish(self, now: int, key: str = "") -> None:
        """Call inside a transaction. A `key` must be new."""
        assert self._common is not None
        self._spill()
        sql, cluster = self._connection.execute, self.cluster
        sql("INSERT INTO clusters VALUES (?, ?, ?)", (cluster, codec.dump_attributes(self._common), self.size))
        if key:
            sql("INSERT INTO submit_keys VALUES (?, ?, ?)", (codec.dump(key), cluster, self.size))
        for number, commands in enumerate(self._sources, 1):
            sql("INSERT INTO sources VALUES (?, ?, ?)", (cluster, number, commands))
        if dag := self._common.integer("DAGManJobId"):
            sql("INSERT INTO dag_clusters VALUES (?, ?)", (cluster, dag))
        for earlier in {each for each in listed(self._common, AFTER) if isinstance(each, int)}:
            sql("INSERT INTO awaited VALUES (?, ?)", (cluster, earlier))
        own = {"cluster": cluster, "now": now, "code": events.EventCode.SUBMITTED}
        sql(
            "INSERT INTO jobs (cluster, proc, source, demand, status, turn, watched, due, ad)"
            f" SELECT cluster, proc, source, demand, status, turn, watched, due, ad FROM {_OWN}",
            own,
        )
        sql(
            f"WITH firsts AS (SELECT demand, turn, MIN(proc) AS proc FROM {_OWN} AND status = 1 AND due IS NULL"
            " GROUP BY demand, turn) UPDATE demands SET turn = first.turn, cluster = :cluster, proc = first.proc"
            " FROM (SELECT demand, MIN(turn) AS turn, proc FROM firsts GROUP BY demand) AS first"
            " WHERE id = first.demand AND (demands.turn IS NULL OR (demands.turn, cluster) > (first.turn, :cluster))",
            own,
        )
        sql(f"INSERT INTO tallies SELECT cluster, status, COUNT(*) FROM {_OWN} GROUP BY status", own)
        add_events = "INSERT INTO events (cluster, proc, time, code, text, owed_to, is_copy) SELECT cluster, proc, :now"
        sql(f"{add_events}, :code, event, log, 0 FROM {_OWN}", own)
        sql(f"{add_events}, :code, event, second_log, 1 FROM {_OWN} AND second_log IS NOT NULL", own)
        sql(f"DELETE FROM {_OWN}", own)

    def abandon(self) -> None:
        """Give the cluster number back, unless a later one is already out."""
        self._connection.execute(f"DELETE FROM {_OWN}", {"cluster": self.cluster})
        self._connection.execute(
            "UPDATE meta SET value = value - 1 WHERE key = 'cluster' AND value = ?", (self.cluster,)
        )

    def _spill(self) -> None:
        self._connection.execute("SAVEPOINT spill")
        try:
            self._connection.executemany("INSERT INTO intake VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", self._rows)
        finally:
            if self._connection.in_transaction:
                self._connection.execute("RELEASE spill")
        self._rows.clear()


def _columns(job: Description) -> tuple[object, ...]:
    first_event = events.submitted(job.ad.text("SubmitEventNotes"))
    return *summary(job.ad), log_of(job.ad), second_log_of(job.ad), codec.dump(first_event.text)
