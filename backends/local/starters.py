"""The agent's side of the starters: handing jobs over, and learning when they end."""

import marshal
import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from backends.local.plan import Plan
from backends.local.starter import LENGTH_BYTES, READY

_BOOTSTRAP = "import sys; sys.path.append(sys.argv[1]); from backends.local.starter import main; main()"
_TIMEOUT = 60


class Starters:
    """As many starters as there have been jobs at once. They are started on first use."""

    def __init__(self, on_end: Callable[[list[str], list[str]], None]) -> None:
        """`on_end` is given the tokens that have ended, and those of them whose starter went with them."""
        self._on_end = on_end
        self._lock = threading.Lock()
        self._fork_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._idle: list[socket.socket] = []
        self._busy: dict[int, tuple[socket.socket, str]] = {}
        self._events = select.epoll()
        self._closing = os.eventfd(0)
        self._events.register(self._closing, select.EPOLLIN)
        self._listener = threading.Thread(target=self._listen, name="local-starters", daemon=True)
        self._listener.start()

    def run(self, token: str, plans: list[Plan], record: int) -> None:
        """Hand a job to a starter, with its locked record so that it never looks dead on the way. Raises OSError."""
        body = marshal.dumps(list(map(tuple, plans)))
        message = len(body).to_bytes(LENGTH_BYTES) + body
        with self._lock:
            while True:
                reused = bool(self._idle)
                starter = self._idle.pop() if reused else self._fork()
                try:
                    if (sent := socket.send_fds(starter, [message], [record])) < len(message):
                        starter.sendall(message[sent:])
                    break
                except OSError:
                    starter.close()
                    if not reused:
                        raise
            self._busy[starter.fileno()] = (starter, token)
            self._events.register(starter, select.EPOLLIN)

    def close(self) -> None:
        os.eventfd_write(self._closing, 1)
        self._listener.join()
        with self._lock:
            for starter in (*self._idle, *(starter for starter, _ in self._busy.values())):
                starter.close()
            self._end_fork_server()
        self._events.close()
        os.close(self._closing)

    def _listen(self) -> None:
        while True:
            ready = [descriptor for descriptor, _ in self._events.poll()]
            if self._closing in ready:
                return
            with self._lock:
                answered = dict(map(self._release, ready))
            self._on_end(list(answered), [token for token, alive in answered.items() if not alive])

    def _release(self, descriptor: int) -> tuple[str, bool]:
        starter, token = self._busy.pop(descriptor)
        self._events.unregister(descriptor)
        with suppress(OSError):
            if starter.recv(1):
                self._idle.append(starter)
                return token, True
        starter.close()
        return token, False

    def _fork(self) -> socket.socket:
        if self._fork_server and self._fork_server[0].poll() is not None:
            self._end_fork_server()
        self._fork_server = self._fork_server or _start_fork_server()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._fork_server[1], [READY], [theirs.fileno()])
        ours.settimeout(_TIMEOUT)
        return ours

    def _end_fork_server(self) -> None:
        if self._fork_server:
            process, channel = self._fork_server
            self._fork_server = None
            # It is left to fork what it has been asked for, since those sockets already hold jobs.
            channel.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_TIMEOUT)


def _start_fork_server() -> tuple[subprocess.Popen[bytes], socket.socket]:
    utf8 = sys.getfilesystemencoding() == "utf-8"  # both sides must turn names into the same bytes
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", f"utf8={utf8:d}", "-c", _BOOTSTRAP, str(Path(__file__).parents[2])],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
    ours.settimeout(_TIMEOUT)
    with suppress(OSError):
        if ours.recv(1):
            return process, ours
    ours.close()
    process.kill()
    raise OSError(f"{sys.executable} could not run the pool's starter (status {process.wait()})")
