"""Keeps the store usable when its disk is full, so that the job which filled it can be seen and removed."""

import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from gateway.store.home import Home

_LOG_BYTES = 2 << 20  # about a hundred small commands
_RESERVE_BYTES = 512 << 10
_NEARLY_NOTHING = 256 << 10


def reserve(home: Home) -> None:
    """Call with the store open. SQLite ignores what follows its log's last entry, and writes over it.

    That room is safe from a job that takes all it can. It goes with the last connection, so there is a file as well.
    """
    for path, size in ((f"{home.database}-wal", _LOG_BYTES), (_reserve_file(home), _RESERVE_BYTES)):
        with suppress(OSError), open(path, "ab") as file:
            os.posix_fallocate(file.fileno(), 0, size)


def keep_log_if_full(home: Home, stack: ExitStack) -> None:
    """Call before closing the store, with a stack that ends later. A reader that is last to close leaves the log."""
    with suppress(OSError, sqlite3.Error):
        if is_full(home):
            reader = sqlite3.connect(f"{home.database.as_uri()}?mode=ro", uri=True, check_same_thread=False)
            stack.enter_context(closing(reader)).execute("PRAGMA user_version").fetchall()


def free_reserve_if_full(home: Home) -> None:
    if not os.path.exists(f"{home.database}-wal") and is_full(home):
        _reserve_file(home).unlink(missing_ok=True)


def is_full(home: Home) -> bool:
    status = os.statvfs(home.folder)
    return status.f_blocks > 0 and status.f_bavail * status.f_frsize < _NEARLY_NOTHING


def largest_sandbox(home: Home) -> tuple[str, int]:
    """The token of the attempt that has the most in the home folder, and its bytes."""
    sizes: dict[str, int] = {}
    for path in home.folder.glob("sites/*/jobs/*"):
        token = path.name.partition(".")[0]
        inner = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        sizes[token] = sizes.get(token, 0) + sum(map(_size, (str(path), *inner)))
    return max(sizes.items(), key=lambda pair: pair[1], default=("", 0))


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_blocks * 512
    except OSError:
        return 0


def _reserve_file(home: Home) -> Path:
    return home.folder / "reserve"
