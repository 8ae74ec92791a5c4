"""Every job's events. They double as the outbox of the user logs."""

import os
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from gateway.lifecycle.events import Event, EventCode
from gateway.lifecycle.states import JobId
from gateway.store import codec
from gateway.store.selection import Selection
from translators.ad import Ad


class StoredEvent(NamedTuple):
    id: int
    job: JobId
    time: int
    code: EventCode
    text: str


class OwedEvent(NamedTuple):
    """A row as it is stored, since a submit writes one to the log for each job."""

    id: int
    cluster: int
    proc: int
    time: int
    code: int
    stored_text: str
    log: bytes
    log_size: int | None  # set if an append was begun


def log_of(ad: Ad, attribute: str = "UserLog") -> bytes | None:
    name = ad.text(attribute)
    return os.fsencode(os.path.join(ad.text("Iwd"), name)) if name and name != os.devnull else None


def second_log_of(ad: Ad) -> bytes | None:
    """The log that all nodes of a DAG share."""
    log = log_of(ad, "DAGManNodesLog")
    return log if log and log != log_of(ad) else None


class Events:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, job: JobId, ad: Ad, events: Sequence[Event], now: int) -> None:
        self._insert(job, log_of(ad), events, now, is_copy=False)
        if second := second_log_of(ad):
            self.add_to_log(job, second, events, now)

    def add_to_log(self, job: JobId, log: bytes, events: Sequence[Event], now: int) -> None:
        """These are no part of the feed."""
        self._insert(job, log, events, now, is_copy=True)

    def _insert(self, job: JobId, log: bytes | None, events: Sequence[Event], now: int, *, is_copy: bool) -> None:
        self._connection.executemany(
            "INSERT INTO events (cluster, proc, time, code, text, owed_to, is_copy) VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(*job, event.time or now, event.code, codec.dump(event.text), log, is_copy) for event in events],
        )

    def read(self, selection: Selection, after: int = 0, limit: int = 10_000) -> list[StoredEvent]:
        rows = self._connection.execute(
            f"SELECT id, cluster, proc, time, code, text FROM events WHERE id > ? AND {selection.sql}"
            " AND NOT is_copy ORDER BY id LIMIT ?",
            (after, limit),
        )
        return [_event(*row) for row in rows]

    def owed(self, after: int, limit: int) -> list[OwedEvent]:
        rows = self._connection.execute(
            "SELECT id, cluster, proc, time, code, text, owed_to, log_size FROM events INDEXED BY events_owed"
            " WHERE owed_to IS NOT NULL AND id > ? ORDER BY id LIMIT ?",
            (after, limit),
        )
        return list(map(OwedEvent._make, rows))

    def begin_append(self, log: bytes, batch: Sequence[OwedEvent], log_size: int) -> None:
        self._update("log_size = ?", (log_size,), log, batch)

    def end_append(self, log: bytes, batch: Sequence[OwedEvent]) -> None:
        self._update("owed_to = NULL, log_size = NULL", (), log, batch)

    def _update(self, change: str, values: tuple[object, ...], log: bytes, batch: Sequence[OwedEvent]) -> None:
        if len(batch) < 8:
            for owed in batch:
                self._connection.execute(f"UPDATE events SET {change} WHERE id = ?", (*values, owed.id))
            return
        span = batch[0].id, batch[-1].id
        self._connection.execute(
            f"UPDATE events SET {change} WHERE id BETWEEN ? AND ? AND owed_to = ?", (*values, *span, log)
        )


def _event(number: int, cluster: int, proc: int, time: int, code: int, text: str) -> StoredEvent:
    return StoredEvent(number, JobId(cluster, proc), time, EventCode(code), codec.load(text))
