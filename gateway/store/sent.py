"""The record of what was sent for each attempt, for audits. Each document is stored once, by its content."""

import hashlib
import sqlite3
import time
from typing import Any, NamedTuple

from gateway.lifecycle.states import JobId
from gateway.store import codec
from gateway.store.endpoints import Endpoints
from translators.job import FateKind
from translators.translation import Fate, Translation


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


class SentRecords:
    def __init__(self, connection: sqlite3.Connection, endpoints: Endpoints) -> None:
        self._sql = connection.execute
        self._endpoints = endpoints
        self._fates: tuple[object, tuple[str, str]] = None, ("", "")  # the last, which the next job mostly shares

    def add(self, job: JobId, token: str, translation: Translation, identity: str) -> None:
        if translation.fates is not self._fates[0]:
            self._fates = translation.fates, _encoded(translation.fates)
        sent = {
            "time": int(time.time()),
            "identity": identity,
            "target": translation.target,
            "documents": [
                (item.name, item.sha256, self._keep(job, *_encoded(item.shown))) for item in translation.documents
            ],
            "fates": self._keep(job, *self._fates[1]),
        }
        self._sql("UPDATE attempts SET sent = ? WHERE token = ?", (codec.dump(sent), token))

    def of_job(self, job: JobId) -> list[SentAttempt]:
        rows = self._sql(
            "SELECT token, route, remote_id, sent, moved, began FROM attempts"
            " WHERE cluster = ? AND proc = ? AND (sent IS NOT NULL OR moved != '') ORDER BY id",
            job,
        )
        return [self._read(job, *row) for row in rows.fetchall()]

    def _read(
        self, job: JobId, token: str, endpoint_id: int, remote_id: str, stored: str | None, moved: str, began: float
    ) -> SentAttempt:
        endpoint, moved = self._endpoints.get(endpoint_id), moved and codec.load(moved)
        unsent = SentAttempt(
            str(job), token, endpoint.site, endpoint.resource, "", int(began), "", "nothing", (), (), moved
        )
        if stored is None:
            return unsent
        sent = codec.load(stored)
        return unsent._replace(
            remote_id=remote_id,
            time=sent["time"],
            identity=sent["identity"],
            target=sent["target"],
            documents=tuple(SentDocument(name, sha, self._kept(digest)) for name, sha, digest in sent["documents"]),
            fates=tuple(
                Fate(command, file, line, FateKind(kind), result, reason)
                for command, file, line, kind, result, reason in self._kept(sent["fates"])
            ),
        )

    def _keep(self, job: JobId, digest: str, text: str) -> str:
        if self._sql("INSERT OR IGNORE INTO document_uses VALUES (?, ?)", (job.cluster, digest)).rowcount:
            self._sql("INSERT OR IGNORE INTO documents VALUES (?, ?)", (digest, text))
        return digest

    def _kept(self, digest: str) -> Any:
        return codec.load(self._sql("SELECT text FROM documents WHERE digest = ?", (digest,)).fetchone()[0])


def _encoded(content: object) -> tuple[str, str]:
    """Its digest and its text."""
    text = codec.dump(content)
    return hashlib.sha256(text.encode()).hexdigest()[:32], text
