"""How many commands share an SSH connection at once. The server does not tell its limit; it refuses one too many."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

MOST = 4  # sshd allows 10 by default, and a person may want some
_LIMIT_KEPT = 600  # seconds; the other sessions may have been a person's


class Sessions:
    def __init__(self) -> None:
        self._limit = MOST
        self._limited_until = 0.0
        self._open = 0
        self._changed = threading.Condition()

    @contextmanager
    def one(self) -> Iterator[None]:
        with self._changed:
            if time.monotonic() > self._limited_until:
                self._limit = MOST
            self._changed.wait_for(lambda: self._open < self._limit)
            self._open += 1
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify_all()

    def refused(self) -> None:
        """Call inside `one`."""
        with self._changed:
            self._limit = max(1, min(self._limit, self._open - 1))
            self._limited_until = time.monotonic() + _LIMIT_KEPT
