"""Waiting for the store's write lock, and naming the process that keeps it."""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from gateway.errors import StoreError

_PATIENCE = 120  # seconds
_WRITERS_BYTE = "120"  # of the -shm file


def take(connection: sqlite3.Connection, database: Path) -> None:
    """Begin a transaction. Each try lasts as long as the connection's timeout."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            connection.execute("BEGIN IMMEDIATE")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            pid, is_suspended = _holder(database)
            if is_suspended:
                cure = f"let it go on with `fg` or `kill -CONT {pid}`, or end it"
                raise StoreError(f"{database} is locked by process {pid}, which is suspended; {cure}") from error
            if time.monotonic() > deadline:
                holder = f"process {pid}" if pid else "another process"
                raise StoreError(
                    f"{database} has been locked by {holder} for {_PATIENCE} s; wait, or end it"
                ) from error


def _holder(database: Path) -> tuple[int, bool]:
    """The kernel's list is read, since to open and close the locked file would drop this process's own locks."""
    with suppress(OSError):
        inode = f":{os.stat(f'{database}-shm').st_ino}"
        for line in Path("/proc/locks").read_text().splitlines():
            *_, kind, pid, file, first, _ = line.split()
            if kind == "WRITE" and file.endswith(inode) and first == _WRITERS_BYTE:
                return int(pid), Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("T")
    return 0, False
