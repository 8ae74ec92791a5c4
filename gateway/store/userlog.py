"""User logs in HTCondor's format. Each event is appended once, whenever its writer is killed."""

import errno
import fcntl
import functools
import os
import re
import stat
import time
from collections.abc import Sequence
from typing import BinaryIO

from gateway.lifecycle.events import EventCode
from gateway.lifecycle.states import JobId
from gateway.store import codec
from gateway.store.database import Store
from gateway.store.events import OwedEvent

_EVENTS_AT_ONCE = 5000
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE)
_HEADER = re.compile(rb"(\d{3}) \((\d+)\.(\d+)\.\d+\) ")


def flush(store: Store) -> list[str]:
    """Append all events that logs are owed. Gives the problems; on a full disk the events stay owed."""
    if not store.events.owed(0, 1):
        return []
    problems: dict[bytes, str] = {}
    with open(store.home.folder / "userlog.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        after = 0
        postponed: set[bytes] = set()
        while owed := store.events.owed(after, _EVENTS_AT_ONCE):
            after = owed[-1].id
            batches: dict[tuple[bytes, int | None], list[OwedEvent]] = {}
            for item in owed:
                batches.setdefault((item.log, item.log_size), []).append(item)
            # Once the log's size is stored, a later writer can see how much of the append took place.
            with store.transaction(durable=False):
                for (log, begun_at), batch in batches.items():
                    if begun_at is None and log not in postponed:
                        store.events.begin_append(log, batch, _size(log))
            for (log, begun_at), batch in batches.items():
                try:
                    if log not in postponed:
                        _append(log, batch, begun_at)
                except OSError as error:
                    problems[log] = f"can't write the user log {os.fsdecode(log)}: {error.strerror}"
                    if error.errno in _PASSING:
                        postponed.add(log)
            with store.transaction(durable=False):
                for (log, _), batch in batches.items():
                    if log not in postponed:
                        store.events.end_append(log, batch)
    return list(problems.values())


class Follower:
    """Reads a user log as it grows, and knows which of its jobs have ended."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._unfinished_event = b""
        self.pending: set[JobId] = set()
        self.ended: set[JobId] = set()

    def read(self) -> list[tuple[int, JobId, str]]:
        """The code, job and text of each event completed since the last call."""
        *blocks, self._unfinished_event = (self._unfinished_event + self._file.read()).split(b"\n...\n")
        found = []
        for block in blocks:
            if header := _HEADER.match(block):
                code, job = int(header[1]), JobId(int(header[2]), int(header[3]))
                if code == EventCode.SUBMITTED:
                    self.pending.add(job)
                    self.ended.discard(job)
                elif code in (EventCode.TERMINATED, EventCode.ABORTED):
                    self.pending.discard(job)
                    self.ended.add(job)
                found.append((code, job, block.decode(errors="replace")))
        return found


def _append(log: bytes, batch: Sequence[OwedEvent], begun_at: int | None) -> None:
    entries = [
        b"%03d (%03d.%03d.000) %b" % (code, cluster, proc, _time_and_text(seconds, text))
        for _, cluster, proc, seconds, code, text, _, _ in batch
    ]
    # O_NONBLOCK: a named pipe that nobody reads must not hang us.
    with open(os.open(log, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666), "ab+", buffering=0) as file:
        if begun_at is not None and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            file.seek(begun_at)
            entries = _not_yet_in(file.readall(), entries)
        text = memoryview(b"".join(entries))
        while text:
            text = text[os.write(file.fileno(), text) :]


def _not_yet_in(written: bytes, entries: list[bytes]) -> list[bytes]:
    position = 0
    for index, entry in enumerate(entries):
        found = written.find(entry, position)
        if found < 0:
            torn = written[position:].rpartition(b"\n...\n")[2]
            return [entry.removeprefix(torn), *entries[index + 1 :]]
        position = found + len(entry)
    return []


def _size(log: bytes) -> int:
    try:
        return os.stat(log).st_size
    except OSError:
        return 0


@functools.lru_cache(8)
def _time_and_text(seconds: int, stored_text: str) -> bytes:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
    return f"{moment} {codec.load(stored_text)}\n...\n".encode(errors="replace")
