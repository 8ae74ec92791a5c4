"""A cluster on its way in. Its jobs gather in a private table, so a submit is all or nothing and blocks nobody."""

import sqlite3

from gateway.lifecycle import events
from gateway.store import codec
from gateway.store.events import log_of
from gateway.store.jobs import own_attributes, summary
from translators.ad import Ad, Value
from translators.job import Command

_ROWS_AT_ONCE = 2000


class Intake:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._common: Ad | None = None
        self._commands: tuple[Command, ...] | None = None
        self._sources: list[str] = []
        self._rows: list[tuple[object, ...]] = []
        self._last: tuple[dict[str, Value], tuple[object, ...]] = {}, ()
        self.size = 0
        rows = connection.execute("UPDATE meta SET value = value + 1 WHERE key = 'cluster' RETURNING value").fetchall()
        self.cluster: int = rows[0][0]
        connection.execute("DROP TABLE IF EXISTS temp.intake")
        connection.execute("CREATE TEMP TABLE intake (proc, ad, source, demand, status, turn, watched, log)")

    def add(self, ad: Ad, commands: tuple[Command, ...], demand: int) -> None:
        if self._common is None:
            self._common = ad
        if commands is not self._commands:
            self._commands = commands
            self._sources.append(codec.dump(commands))
        self._last = own_attributes(ad, self._common), (len(self._sources), demand, *summary(ad), log_of(ad))
        self.add_like_last({"ProcId": ad.integer("ProcId")})

    def add_like_last(self, changes: dict[str, Value]) -> None:
        """A job like the last that `add` took. `changes` has its ProcId, and nothing that a column mirrors."""
        own, columns = self._last
        self._rows.append((changes["ProcId"], codec.dump_attributes(own | changes), *columns))
        self.size += 1
        if len(self._rows) >= _ROWS_AT_ONCE:
            self._spill()

    def publish(self, now: int) -> None:
        """Call inside a transaction."""
        assert self._common is not None
        self._spill()
        sql, cluster = self._connection.execute, self.cluster
        sql("INSERT INTO clusters VALUES (?, ?, ?)", (cluster, codec.dump_attributes(self._common), self.size))
        for number, commands in enumerate(self._sources, 1):
            sql("INSERT INTO sources VALUES (?, ?, ?)", (cluster, number, commands))
        sql(
            "INSERT INTO jobs (cluster, proc, source, demand, status, turn, watched, ad)"
            " SELECT ?, proc, source, demand, status, turn, watched, ad FROM intake",
            (cluster,),
        )
        sql("INSERT INTO tallies SELECT ?, status, COUNT(*) FROM intake GROUP BY status", (cluster,))
        event = events.submitted(self._common.text("SubmitEventNotes"))
        sql(
            "INSERT INTO events (cluster, proc, time, code, text, owed_to) SELECT ?, proc, ?, ?, ?, log FROM intake",
            (cluster, now, event.code, codec.dump(event.text)),
        )

    def abandon(self) -> None:
        """Give the cluster number back, unless a later one is already out."""
        self._connection.execute(
            "UPDATE meta SET value = value - 1 WHERE key = 'cluster' AND value = ?", (self.cluster,)
        )

    def _spill(self) -> None:
        self._connection.execute("SAVEPOINT spill")
        try:
            self._connection.executemany("INSERT INTO intake VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self._rows)
        finally:
            if self._connection.in_transaction:
                self._connection.execute("RELEASE spill")
        self._rows.clear()
