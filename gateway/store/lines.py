"""The lines in which demands wait. All in a line wait for the same thing, so the dispatcher looks only at its front."""

import sqlite3
from typing import NamedTuple

from gateway.lifecycle.states import QueuePosition
from gateway.store.jobs import Jobs

_IN_LINE = "demands INDEXED BY demands_in_line WHERE turn IS NOT NULL"


class Place(NamedTuple):
    """A demand, with the position of its first waiting job."""

    position: QueuePosition
    demand: int
    line: str


_FRONT = Place(QueuePosition(-(2**63), 0, 0), 0, "")


class Lines:
    def __init__(self, connection: sqlite3.Connection, jobs: Jobs) -> None:
        self._sql = connection.execute
        self._jobs = jobs

    def demands(self, after: int, limit: int) -> list[int]:
        """Those that may have a waiting job."""
        query = "SELECT id FROM demands WHERE id > ? AND +turn IS NOT NULL ORDER BY id LIMIT ?"
        return [demand for (demand,) in self._sql(query, (after, limit))]

    def fronts(self) -> list[Place]:
        """Hops from each line to the next, so the cost does not grow with their length."""
        lines = self._sql(
            f"WITH RECURSIVE hop (line) AS (SELECT MIN(line) FROM {_IN_LINE} UNION ALL"
            f" SELECT (SELECT MIN(line) FROM {_IN_LINE} AND line > hop.line) FROM hop WHERE line IS NOT NULL)"
            " SELECT line FROM hop WHERE line IS NOT NULL"
        ).fetchall()
        return [front for (line,) in lines if (front := self.behind(_FRONT._replace(line=line)))]

    def behind(self, place: Place) -> Place | None:
        while row := self._sql(
            f"SELECT id, turn, cluster, proc FROM {_IN_LINE} AND line = ? AND (turn, cluster, proc, id) > (?, ?, ?, ?)"
            " ORDER BY turn, cluster, proc, id LIMIT 1",
            (place.line, *place.position, place.demand),
        ).fetchone():
            if (position := self._jobs.first_waiting(row[0])) == row[1:]:
                return Place(QueuePosition(*row[1:]), row[0], place.line)
            self._put(row[0], position)
        return None

    def place_of(self, demand: int) -> Place | None:
        """Also corrects the stored place, which a job that stops waiting leaves as it was."""
        position = self._jobs.first_waiting(demand)
        line = self._put(demand, position)
        return position and Place(position, demand, line)

    def move(self, demand: int, line: str) -> None:
        self._sql("UPDATE demands SET line = ? WHERE id = ?", (line, demand))

    def _put(self, demand: int, position: QueuePosition | None) -> str:
        query = "UPDATE demands SET turn = ?, cluster = ?, proc = ? WHERE id = ? RETURNING line"
        return str(self._sql(query, (*(position or (None, None, None)), demand)).fetchall()[0][0])
