"""Attempts: the tries of jobs at sites."""

import sqlite3
import time
from typing import Any, NamedTuple

from gateway.lifecycle.costs import Claim
from gateway.lifecycle.states import AttemptState, JobId, Phase, Stop
from gateway.placement.choice import PACE_SAMPLE, Pace
from gateway.placement.demand import Reservation
from gateway.placement.load import Load
from gateway.store import codec
from gateway.store.endpoints import Endpoints
from gateway.store.recent import Recent
from gateway.store.schema import OPEN, UNDER_WAY
from gateway.store.selection import Selection

_STATE = "token, route, since, phase, remote_id, stop, current, doubtful, running, detail, moved"
_SELECT = f"SELECT cluster, proc, {_STATE} FROM attempts"
_PHASES, _STOPS = tuple(Phase), tuple(Stop)


class Unstarted(NamedTuple):
    job: JobId
    token: str
    endpoint: int
    demand: int
    began: float
    unsent: bool  # the site surely does not have it
    leaving: bool  # it is being cancelled, to go elsewhere


class Outstanding(NamedTuple):
    """An endpoint's attempts that jobs wait on."""

    endpoint: int
    started: int | None  # when the oldest of those that are polled was handed over
    ended: int | None  # since when outputs have waited to be fetched


class Attempts:
    def __init__(self, connection: sqlite3.Connection, endpoints: Endpoints) -> None:
        self._sql = connection.execute
        self._endpoints = endpoints
        self.recent: Recent[str, tuple[JobId, AttemptState]] = Recent()

    def get(self, token: str) -> tuple[JobId, AttemptState] | None:
        if known := self.recent.get(token):
            return known
        row = self._sql(f"{_SELECT} WHERE token = ?", (token,)).fetchone()
        return self.recent.keep(token, self._read(row)) if row else None

    def open_at(self, endpoint: int) -> list[tuple[JobId, AttemptState]]:
        rows = self._sql(f"{_SELECT} INDEXED BY attempts_open WHERE {OPEN} AND route = ? ORDER BY id", (endpoint,))
        return list(map(self._read, rows.fetchall()))

    def take_changed(self) -> list[tuple[JobId, AttemptState]]:
        """The attempts that anyone has changed since the last call. Only the agent asks."""
        if rows := self._sql(f"{_SELECT} WHERE id IN (SELECT attempt FROM news) ORDER BY id").fetchall():
            self._sql("DELETE FROM news")
        return list(map(self._read, rows))

    def of_job(self, job: JobId) -> list[AttemptState]:
        rows = self._sql(f"{_SELECT} WHERE cluster = ? AND proc = ? ORDER BY id", job).fetchall()
        return [self._read(row)[1] for row in rows]

    def open_endpoints(self) -> list[int]:
        return [endpoint for (endpoint,) in self._sql(f"SELECT DISTINCT route FROM attempts WHERE {OPEN}")]

    def any_open(self, settled_since: float) -> bool:
        """Whether any attempt needs the agent. One that only a long-dead site could clean up does not."""
        query = f"SELECT 1 FROM attempts WHERE {OPEN} AND (current OR since > ?)"
        return bool(self._sql(query, (settled_since,)).fetchone())

    def loads(self) -> dict[int, Load]:
        rows = self._sql(
            "SELECT route, jobs, idle, COALESCE(attempts, 0), cpus, memory, gpus"
            " FROM loads LEFT JOIN spared USING (route) WHERE jobs"
        )
        return {
            endpoint: Load(self._endpoints.get(endpoint).site, jobs, idle, Reservation(*reserved), spared)
            for endpoint, jobs, idle, spared, *reserved in rows.fetchall()
        }

    def set_spared(self, endpoint: int, attempts: int) -> None:
        self._sql("INSERT OR REPLACE INTO spared VALUES (?, ?)", (endpoint, attempts))

    def reservation(self, token: str) -> Reservation:
        """As it was at dispatch, whatever has been edited since."""
        return Reservation(*self._sql("SELECT cpus, memory, gpus FROM attempts WHERE token = ?", (token,)).fetchone())

    def pace(self, program: str, endpoint: int, now: float) -> Pace:
        (lately,) = self._sql(
            "SELECT AVG(ended - began) FROM (SELECT began, ended FROM attempts INDEXED BY attempts_ended"
            " WHERE program = ? AND route = ? AND ended IS NOT NULL AND moved = '' ORDER BY ended DESC LIMIT ?)",
            (program, endpoint, PACE_SAMPLE),
        ).fetchone()
        count, began = self._sql(
            "SELECT COUNT(*), AVG(began) FROM attempts INDEXED BY attempts_open"
            f" WHERE {UNDER_WAY} AND route = ? AND program = ?",
            (endpoint, program),
        ).fetchone()
        return Pace(count, now - (began or now), lately or 0)

    def unstarted(self) -> list[Unstarted]:
        """Of the jobs that have a choice of sites."""
        rows = self._sql(
            f"SELECT a.cluster, a.proc, a.token, route, demand, began,"
            f" phase = {Phase.NEW:d} AND NOT doubtful, stop"
            " FROM attempts a INDEXED BY attempts_open JOIN jobs USING (cluster, proc)"
            f" WHERE {UNDER_WAY} AND NOT running AND (NOT stop OR moved != '')"
            " AND (SELECT instr(routes, ',') FROM demands WHERE id = demand) ORDER BY id DESC"
        )
        return [Unstarted(JobId(cluster, proc), *rest) for cluster, proc, *rest in rows]

    def outstanding(self) -> list[Outstanding]:
        rows = self._sql(
            f"SELECT route, MIN(CASE phase WHEN {Phase.STARTED:d} THEN since END),"
            f" MIN(CASE phase WHEN {Phase.ENDED:d} THEN since END)"
            f" FROM attempts INDEXED BY attempts_open WHERE {OPEN} AND current GROUP BY route"
        )
        return [Outstanding(*row) for row in rows]

    def endpoints_of(self, selection: Selection) -> set[int]:
        query = f"SELECT DISTINCT route FROM attempts INDEXED BY attempts_open WHERE {OPEN} AND {selection.sql}"
        return {endpoint for (endpoint,) in self._sql(query)}

    def under_way(self, cluster: int) -> int:
        query = f"SELECT COUNT(*) FROM attempts INDEXED BY attempts_open WHERE {UNDER_WAY} AND cluster = ?"
        return int(self._sql(query, (cluster,)).fetchone()[0])

    def limits_in_use(self) -> dict[str, int]:
        """How many attempts are under way with each value of `concurrency_limits`."""
        query = f"SELECT limits, COUNT(*) FROM attempts INDEXED BY attempts_open WHERE {UNDER_WAY} AND limits != ''"
        return {codec.load(limits): count for limits, count in self._sql(f"{query} GROUP BY limits")}

    def running_for(self, selection: Selection, now: float) -> list[tuple[str, int, float, float]]:
        """For each endpoint at which these jobs run now: its site, how many, and their seconds and core-seconds."""
        rows = self._sql(
            "SELECT route, COUNT(*), TOTAL(MAX(0, ?1 - started)), TOTAL(cores * MAX(0, ?1 - started))"
            f" FROM attempts INDEXED BY attempts_open WHERE {UNDER_WAY} AND running AND NOT stop AND {selection.sql}"
            " GROUP BY route",
            (now,),
        )
        return [(self._endpoints.get(row[0]).site, row[1], row[2], row[3]) for row in rows.fetchall()]

    def claimed(self, site: str, now: float, unknown: float) -> float:
        """The core-seconds that the attempts in flight there may come to.

        One with no time limit counts as its program's usual run, or else as `unknown`, until it has run longer.
        """
        rows = self._sql(
            "SELECT route, TOTAL(cores * MAX(COALESCE(time_limit, seconds, ?1), COALESCE(?2 - started, 0)))"
            " FROM attempts INDEXED BY attempts_open LEFT JOIN run_times USING (program, route)"
            f" WHERE {OPEN} AND phase < {Phase.SETTLED:d} GROUP BY route",
            (unknown, now),
        )
        return float(sum(total for endpoint, total in rows.fetchall() if self._endpoints.get(endpoint).site == site))

    def add(
        self, job: JobId, attempt: AttemptState, share: Reservation, program: str, limits: str, claim: Claim
    ) -> None:
        self.recent.keep(attempt.token, (job, attempt))
        self._sql(
            f"INSERT INTO attempts (cluster, proc, {_STATE}, began, cpus, memory, gpus, program, limits, cores,"
            f" time_limit) VALUES (?{', ?' * 20})",
            (
                *job,
                attempt.token,
                attempt.endpoint.id,
                *_changing(attempt),
                time.time(),
                *share,
                program,
                limits and codec.dump(limits),
                *claim,
            ),
        )

    def update(self, job: JobId, attempt: AttemptState) -> None:
        self.recent.keep(attempt.token, (job, attempt))
        ended = time.time() if attempt.phase is Phase.ENDED and not attempt.stop else None
        self._sql(
            "UPDATE attempts SET since = ?, phase = ?, remote_id = ?, stop = ?, current = ?, doubtful = ?,"
            " running = ?, detail = ?, moved = ?, ended = COALESCE(ended, ?), started = COALESCE(started, ?)"
            " WHERE token = ?",
            (*_changing(attempt), ended, time.time() if attempt.running else None, attempt.token),
        )

    def _read(self, row: Any) -> tuple[JobId, AttemptState]:
        cluster, proc, token, endpoint, since, phase, remote_id, stop, current, doubtful, running, detail, moved = row
        return JobId(cluster, proc), AttemptState(
            token,
            self._endpoints.get(endpoint),
            since,
            _PHASES[phase],
            remote_id,
            _STOPS[stop],
            bool(current),
            bool(doubtful),
            bool(running),
            detail and codec.load(detail),
            moved and codec.load(moved),
        )


def _changing(attempt: AttemptState) -> tuple[object, ...]:
    """The columns of _STATE from `since` on."""
    detail, moved = (text and codec.dump(text) for text in (attempt.detail, attempt.moved))
    flags = attempt.current, attempt.doubtful, attempt.running
    return attempt.since, attempt.phase, attempt.remote_id, attempt.stop, *flags, detail, moved
