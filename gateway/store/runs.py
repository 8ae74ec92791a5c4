"""Each run of each job, with its own site and figures."""

import sqlite3
import time
from collections.abc import Iterator, Mapping

from gateway.lifecycle.costs import Cost
from gateway.lifecycle.states import JobId
from gateway.store import codec
from gateway.store.selection import Selection
from translators.ad import Value

_COST = ", ".join(Cost._fields)


class Runs:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    def add(self, job: JobId, figures: Mapping[str, Value], cost: Cost, ended: float) -> None:
        self._sql(
            f"INSERT INTO runs (cluster, proc, figures, {_COST}) VALUES (?, ?, ?{', ?' * len(cost)})",
            (*job, codec.dump_attributes(figures), cost.site, codec.dump(cost.program), *cost[2:]),
        )
        if cost.seconds:
            self._sql(
                "INSERT INTO spent VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET seconds = seconds + ?3",
                (cost.site, time.strftime("%Y-%m-%d", time.localtime(ended)), cost.cores * cost.seconds),
            )

    def read(self, selection: Selection, *, oldest_first: bool) -> Iterator[tuple[JobId, dict[str, Value]]]:
        order = "id" if oldest_first else "id DESC"
        rows = self._sql(f"SELECT cluster, proc, figures FROM runs WHERE {selection.sql} ORDER BY {order}")
        return ((JobId(cluster, proc), codec.load_attributes(figures)) for cluster, proc, figures in rows)

    def costs(self, selection: Selection) -> dict[str, list[Cost]]:
        """For each program, oldest first. A cost's own `program` is left as it is stored."""
        by_program: dict[str, list[Cost]] = {}
        for cost in map(Cost._make, self._sql(f"SELECT {_COST} FROM runs WHERE {selection.sql} ORDER BY +id")):
            by_program.setdefault(cost.program, []).append(cost)
        return {codec.load(program): costs for program, costs in by_program.items()}

    def spent(self, site: str, since: str) -> float:
        """The core-seconds of the runs that ended there on that date or later."""
        query = "SELECT TOTAL(seconds) FROM spent WHERE site = ? AND day >= ?"
        return float(self._sql(query, (site, since)).fetchone()[0])
