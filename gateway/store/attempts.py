"""Attempts, and the record of what was sent for each."""

import hashlib
import sqlite3
from typing import Any, NamedTuple

from gateway.demand import Claim
from gateway.states import AttemptState, JobId, Phase, Stop
from gateway.store import codec
from gateway.store.routes import Routes
from translators.job import FateKind
from translators.translation import Fate, Translation

_STATE = "token, route, since, phase, remote_id, stop, current, doubtful, running, detail"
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


class Load(NamedTuple):
    """A route's attempts that have not ended."""

    jobs: int = 0
    idle: int = 0
    claimed: Claim = Claim()


class Attempts:
    def __init__(self, connection: sqlite3.Connection, routes: Routes) -> None:
        self._sql = connection.execute
        self._routes = routes

    def get(self, token: str) -> tuple[JobId, AttemptState] | None:
        row = self._sql(f"{_SELECT} WHERE token = ?", (token,)).fetchone()
        return self._read(row) if row else None

    def open_at(self, route: int) -> list[tuple[JobId, AttemptState]]:
        return [self._read(row) for row in self._sql(f"{_SELECT} WHERE phase < 6 AND route = ?", (route,)).fetchall()]

    def of_job(self, job: JobId) -> list[AttemptState]:
        rows = self._sql(f"{_SELECT} WHERE cluster = ? AND proc = ? ORDER BY id", job).fetchall()
        return [self._read(row)[1] for row in rows]

    def open_routes(self) -> list[int]:
        return [route for (route,) in self._sql("SELECT DISTINCT route FROM attempts WHERE phase < 6")]

    def any_open(self, settled_since: float) -> bool:
        """Whether any attempt needs the agent. One that only a long-dead site could clean up does not."""
        query = "SELECT 1 FROM attempts WHERE phase < 6 AND (current OR since > ?)"
        return bool(self._sql(query, (settled_since,)).fetchone())

    def loads(self) -> dict[int, Load]:
        rows = self._sql(
            "SELECT route, COUNT(*), SUM(NOT running), SUM(cpus), SUM(memory), SUM(gpus)"
            " FROM attempts WHERE phase < 6 AND phase < 4 GROUP BY route"
        )
        return {route: Load(jobs, idle, Claim(*claimed)) for route, jobs, idle, *claimed in rows}

    def under_way(self, cluster: int) -> int:
        query = "SELECT COUNT(*) FROM attempts INDEXED BY attempts_open WHERE phase < 6 AND phase < 4 AND cluster = ?"
        return int(self._sql(query, (cluster,)).fetchone()[0])

    def add(self, job: JobId, attempt: AttemptState, claim: Claim) -> None:
        self._sql(
            f"INSERT INTO attempts (cluster, proc, {_STATE}, cpus, memory, gpus) VALUES (?{', ?' * 14})",
            (*job, attempt.token, attempt.route.id, *_changing(attempt), *claim),
        )

    def update(self, attempt: AttemptState) -> None:
        self._sql(
            "UPDATE attempts SET since = ?, phase = ?, remote_id = ?, stop = ?, current = ?, doubtful = ?,"
            " running = ?, detail = ? WHERE token = ?",
            (*_changing(attempt), attempt.token),
        )

    def record_sending(self, job: JobId, token: str, translation: Translation, identity: str, now: int) -> None:
        sent = {
            "time": now,
            "identity": identity,
            "target": translation.target,
            "documents": [(item.name, item.sha256, self._keep(job, item.shown)) for item in translation.documents],
            "fates": self._keep(job, translation.fates),
        }
        self._sql("UPDATE attempts SET sent = ? WHERE token = ?", (codec.dump(sent), token))

    def sent(self, job: JobId) -> list[SentAttempt]:
        rows = self._sql(
            "SELECT token, route, remote_id, sent FROM attempts"
            " WHERE cluster = ? AND proc = ? AND sent IS NOT NULL ORDER BY id",
            job,
        )
        return [self._read_sent(job, *row) for row in rows.fetchall()]

    def _read_sent(self, job: JobId, token: str, route_id: int, remote_id: str, stored: str) -> SentAttempt:
        sent, route = codec.load(stored), self._routes.get(route_id)
        documents = tuple(SentDocument(name, sha, self._kept(job, digest)) for name, sha, digest in sent["documents"])
        fates = tuple(
            Fate(command, file, line, FateKind(kind), result, reason)
            for command, file, line, kind, result, reason in self._kept(job, sent["fates"])
        )
        when, identity, target = sent["time"], sent["identity"], sent["target"]
        return SentAttempt(
            str(job), token, route.site, route.resource, remote_id, when, identity, target, documents, fates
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
        cluster, proc, token, route, since, phase, remote_id, stop, current, doubtful, running, detail = row
        return JobId(cluster, proc), AttemptState(
            token,
            self._routes.get(route),
            since,
            _PHASES[phase],
            remote_id,
            _STOPS[stop],
            bool(current),
            bool(doubtful),
            bool(running),
            detail and codec.load(detail),
        )


def _changing(attempt: AttemptState) -> tuple[object, ...]:
    return (*attempt[2:-1], attempt.detail and codec.dump(attempt.detail))
