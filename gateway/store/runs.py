"""Each run of each job, with its own site and figures."""

import sqlite3
from collections.abc import Iterator, Mapping

from gateway.lifecycle.states import JobId
from gateway.store import codec
from gateway.store.selection import Selection
from translators.ad import Value


class Runs:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    def add(self, job: JobId, figures: Mapping[str, Value]) -> None:
        self._sql("INSERT INTO runs (cluster, proc, figures) VALUES (?, ?, ?)", (*job, codec.dump_attributes(figures)))

    def read(self, selection: Selection, *, oldest_first: bool) -> Iterator[tuple[JobId, dict[str, Value]]]:
        order = "id" if oldest_first else "id DESC"
        rows = self._sql(f"SELECT cluster, proc, figures FROM runs WHERE {selection.sql} ORDER BY {order}")
        return ((JobId(cluster, proc), codec.load_attributes(figures)) for cluster, proc, figures in rows)
