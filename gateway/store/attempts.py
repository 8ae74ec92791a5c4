"""Attempts, and the record of what was sent for each."""

import hashlib
import sqlite3
import time
from typing import Any, NamedTuple

from gateway.lifecycle.states import AttemptState, JobId, Phase, Stop
from gateway.placement.choice import PACE_SAMPLE, Pace
from gateway.placement.demand import Reservation
from gateway.store import codec
from gateway.store.endpoints import Endpoints
from gateway.store.selection import Selection
from translators.job import FateKind
from translators.translation import Fate, Translation

_STATE = "token, route, since, phase, remote_id, stop, current, doubtful, running, detail, moved"
_SELECT = f"SELECT cluster, proc, {_STATE} FROM attempts"
_PHASES, _STOPS = tuple(Phase), tuple(Stop)


class SentDocument(NamedTuple):
    name: str
    sha256: str  # of the text as it was sent
    text: str  # with inherited values masked


class SentAttempt(NamedTuple):
    """What really went to a site."""

    job: str
    token: str
    site: str
    resource: str
    remote_id: str
    time: int
    identity: str
    target: str
    documents: tuple[SentDocument, ...]
    fates: tuple[Fate, ...]
    moved: str  # why the job went on to another site


class Load(NamedTuple):
    """A route's attempts that have not ended."""

    jobs: int = 0
    idle: int = 0
    claimed: Reservation = Reservation()

    @property
    def running(self) -> int:
        return self.jobs - self.idle


class Unstarted(NamedTuple):
    job: JobId
    token: str
    endpoint: int
    demand: int
    began: float
    unsent: bool  # the site surely does not have it
    leaving: bool  # it is being cancelled, to go elsewhere


class Outstanding(NamedTuple):
    """A route's attempts that jobs wait on."""

    endpoint: int
    started: int | None  # when the oldest of those that are polled was handed over
    ended: int | None  # since when outputs have waited to be fetched


class Attempts:
    def __init__(self, connection: sqlite3.Connection, endpoints: Endpoints) -> None:
        self._sql = connection.execute
        self._endpoints = endpoints

    def get(self, token: str) -> tuple[JobId, AttemptState] | None:
        row = self._sql(f"{_SELECT} WHERE token = ?", (token,)).fetchone()
        return self._read(row) if row else None

    def open_at(self, endpoint: int) -> list[tuple[JobId, AttemptState]]:
        return [
            self._read(row) for row in self._sql(f"{_SELECT} WHERE phase < 6 AND route = ?", (endpoint,)).fetchall()
        ]

    def of_job(self, job: JobId) -> list[AttemptState]:
        rows = self._sql(f"{_SELECT} WHERE cluster = ? AND proc = ? ORDER BY id", job).fetchall()
        return [self._read(row)[1] for row in rows]

    def open_endpoints(self) -> list[int]:
        return [endpoint for (endpoint,) in self._sql("SELECT DISTINCT route FROM attempts WHERE phase < 6")]

    def any_open(self, settled_since: float) -> bool:
        """Whether any attempt needs the agent. One that only a long-dead site could clean up does not."""
        query = "SELECT 1 FROM attempts WHERE phase < 6 AND (current OR since > ?)"
        return bool(self._sql(query, (settled_since,)).fetchone())

    def loads(self) -> dict[int, Load]:
        rows = self._sql(
            "SELECT route, COUNT(*), SUM(NOT running), SUM(cpus), SUM(memory), SUM(gpus)"
            " FROM attempts WHERE phase < 6 AND phase < 4 GROUP BY route"
        )
        return {endpoint: Load(jobs, idle, Reservation(*claimed)) for endpoint, jobs, idle, *claimed in rows}

    def claim(self, token: str) -> Reservation:
        """As it was at dispatch, whatever has been edited since."""
        return Reservation(*self._sql("SELECT cpus, memory, gpus FROM attempts WHERE token = ?", (token,)).fetchone())

    def pace(self, cluster: int, endpoint: int, now: float) -> Pace:
        (lately,) = self._sql(
            "SELECT AVG(ended - began) FROM (SELECT began, ended FROM attempts INDEXED BY attempts_ended"
            " WHERE cluster = ? AND route = ? AND ended IS NOT NULL AND moved = '' ORDER BY ended DESC LIMIT ?)",
            (cluster, endpoint, PACE_SAMPLE),
        ).fetchone()
        count, began = self._sql(
            "SELECT COUNT(*), AVG(began) FROM attempts INDEXED BY attempts_open"
            " WHERE phase < 6 AND phase < 4 AND route = ? AND cluster = ?",
            (endpoint, cluster),
        ).fetchone()
        return Pace(count, now - (began or now), lately or 0)

    def unstarted(self) -> list[Unstarted]:
        rows = self._sql(
            "SELECT a.cluster, a.proc, a.token, route, demand, began, phase = 0 AND NOT doubtful, stop"
            " FROM attempts a INDEXED BY attempts_open JOIN jobs USING (cluster, proc)"
            " WHERE phase < 6 AND phase < 4 AND NOT running AND (NOT stop OR moved != '') ORDER BY id DESC"
        )
        return [Unstarted(JobId(cluster, proc), *rest) for cluster, proc, *rest in rows]

    def outstanding(self) -> list[Outstanding]:
        rows = self._sql(
            "SELECT route, MIN(CASE phase WHEN 3 THEN since END), MIN(CASE phase WHEN 4 THEN since END)"
            " FROM attempts INDEXED BY attempts_open WHERE phase < 6 AND current GROUP BY route"
        )
        return [Outstanding(*row) for row in rows]

    def endpoints_of(self, selection: Selection) -> set[int]:
        query = f"SELECT DISTINCT route FROM attempts INDEXED BY attempts_open WHERE phase < 6 AND {selection.sql}"
        return {endpoint for (endpoint,) in self._sql(query)}

    def under_way(self, cluster: int) -> int:
        query = "SELECT COUNT(*) FROM attempts INDEXED BY attempts_open WHERE phase < 6 AND phase < 4 AND cluster = ?"
        return int(self._sql(query, (cluster,)).fetchone()[0])

    def add(self, job: JobId, attempt: AttemptState, claim: Reservation) -> None:
        self._sql(
            f"INSERT INTO attempts (cluster, proc, {_STATE}, began, cpus, memory, gpus) VALUES (?{', ?' * 16})",
            (*job, attempt.token, attempt.endpoint.id, *_changing(attempt), time.time(), *claim),
        )

    def update(self, attempt: AttemptState) -> None:
        ended = time.time() if attempt.phase is Phase.ENDED and not attempt.stop else None
        self._sql(
            "UPDATE attempts SET since = ?, phase = ?, remote_id = ?, stop = ?, current = ?, doubtful = ?,"
            " running = ?, detail = ?, moved = ?, ended = COALESCE(ended, ?) WHERE token = ?",
            (*_changing(attempt), ended, attempt.token),
        )

    def record_sending(self, job: JobId, token: str, translation: Translation, identity: str) -> None:
        sent = {
            "time": int(time.time()),
            "identity": identity,
            "target": translation.target,
            "documents": [(item.name, item.sha256, self._keep(job, item.shown)) for item in translation.documents],
            "fates": self._keep(job, translation.fates),
        }
        self._sql("UPDATE attempts SET sent = ? WHERE token = ?", (codec.dump(sent), token))

    def sent(self, job: JobId) -> list[SentAttempt]:
        rows = self._sql(
            "SELECT token, route, remote_id, sent, moved, began FROM attempts"
            " WHERE cluster = ? AND proc = ? AND (sent IS NOT NULL OR moved != '') ORDER BY id",
            job,
        )
        return [self._read_sent(job, *row) for row in rows.fetchall()]

    def _read_sent(
        self, job: JobId, token: str, endpoint_id: int, remote_id: str, stored: str | None, moved: str, began: float
    ) -> SentAttempt:
        endpoint, moved = self._endpoints.get(endpoint_id), moved and codec.load(moved)
        if stored is None:
            return SentAttempt(
                str(job), token, endpoint.site, endpoint.resource, "", int(began), "", "nothing", (), (), moved
            )
        sent = codec.load(stored)
        documents = tuple(SentDocument(name, sha, self._kept(job, digest)) for name, sha, digest in sent["documents"])
        fates = tuple(
            Fate(command, file, line, FateKind(kind), result, reason)
            for command, file, line, kind, result, reason in self._kept(job, sent["fates"])
        )
        when, identity, target = sent["time"], sent["identity"], sent["target"]
        return SentAttempt(
            str(job),
            token,
            endpoint.site,
            endpoint.resource,
            remote_id,
            when,
            identity,
            target,
            documents,
            fates,
            moved,
        )

    def _keep(self, job: JobId, content: object) -> str:
        text = codec.dump(content)
        digest = hashlib.sha256(text.encode()).hexdigest()[:32]
        self._sql("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", (job.cluster, digest, text))
        return digest

    def _kept(self, job: JobId, digest: str) -> Any:
        row = self._sql("SELECT text FROM texts WHERE cluster = ? AND digest = ?", (job.cluster, digest)).fetchone()
        return codec.load(row[0])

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
    return (*attempt[2:-2], *(text and codec.dump(text) for text in (attempt.detail, attempt.moved)))
