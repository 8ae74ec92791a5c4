"""Waking a process that waits for the store to change: by a named pipe, or a file where there are none, as on AFS."""

import contextlib
import os
import select
import stat
from pathlib import Path

_FILE_PAUSE = 0.2  # a file can't be waited for


def call(path: Path) -> None:
    """A full pipe already holds a call, and a process that has not opened its own yet reads the store first."""
    with contextlib.suppress(OSError):
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_APPEND)
        try:
            os.write(pipe, b".")
        finally:
            os.close(pipe)


class WakeCalls:
    def __init__(self, path: Path) -> None:
        with contextlib.suppress(OSError):
            os.mkfifo(path, 0o600)
        self._calls = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_CREAT | os.O_TRUNC, 0o600)
        self._is_pipe = stat.S_ISFIFO(os.fstat(self._calls).st_mode)

    def wait(self, other: int, timeout: float) -> bool:
        """Wait for a call, or for the event counter `other`. Returns whether a command called."""
        watched = [self._calls, other] if self._is_pipe else [other]
        ready, _, _ = select.select(watched, [], [], timeout if self._is_pipe else min(timeout, _FILE_PAUSE))
        if other in ready:
            os.eventfd_read(other)
        return (self._calls in ready or not self._is_pipe) and bool(os.read(self._calls, 1 << 16))

    def close(self) -> None:
        os.close(self._calls)
