"""How long each program runs at each remote site. Packs are sized by it."""

import sqlite3
from typing import NamedTuple

from gateway.store.schema import UNDER_WAY

_SAMPLE = 20  # the mean follows about so many runs


class Sweep(NamedTuple):
    program: str
    endpoint: int
    seconds: float
    under_way: int


class RunTimes:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    def add(self, program: str, endpoint: int, seconds: float, *, is_packed: bool) -> None:
        self._sql(
            "INSERT INTO run_times VALUES (?1, ?2, 1, ?3, ?4) ON CONFLICT DO UPDATE"
            f" SET runs = runs + 1, seconds = seconds + (?3 - seconds) / MIN(runs + 1, {_SAMPLE}),"
            " hinted = hinted OR ?4",
            (program, endpoint, seconds, is_packed),
        )

    def mean(self, program: str, endpoint: int) -> float | None:
        row = self._sql("SELECT seconds FROM run_times WHERE program = ? AND route = ?", (program, endpoint)).fetchone()
        return row[0] if row else None

    def unhinted(self, shorter_than: float, at_least: int) -> Sweep | None:
        """A program with short runs and many attempts under way, of which no hint has told."""
        short = "SELECT program, route, seconds FROM run_times WHERE runs >= 5 AND NOT hinted AND seconds < ?"
        known = {(program, route): seconds for program, route, seconds in self._sql(short, (shorter_than,))}
        busy = f"SELECT program, route, COUNT(*) FROM attempts INDEXED BY attempts_open WHERE {UNDER_WAY} GROUP BY 1, 2"
        rows = self._sql(busy).fetchall() if known else []
        found = (
            Sweep(key[0], key[1], known[key], row[2])
            for row in rows
            if (key := row[:2]) in known and row[2] >= at_least
        )
        return next(found, None)

    def take_hint(self, sweep: Sweep) -> bool:
        """Call inside a transaction. True for the first to ask."""
        mark = "UPDATE run_times SET hinted = 1 WHERE program = ? AND route = ? AND NOT hinted"
        return bool(self._sql(mark, sweep[:2]).rowcount)

    def forget_unused(self) -> None:
        self._sql("DELETE FROM run_times WHERE program NOT IN (SELECT program FROM attempts)")
