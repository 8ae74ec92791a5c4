"""A loopback port in front of a real site, to show an outage to one test alone."""

import math
import socket
import threading
import time
from collections import Counter
from contextlib import suppress


class Forwarder:
    def __init__(self, target_port, cut_once_after=None, cut_each_after=math.inf):
        """`cut_once_after` has, for "up" or "down", the bytes after which one connection is cut.

        `cut_each_after` cuts every connection once that many bytes have gone one way.
        """
        self._limits = dict(cut_once_after or {})
        self._each_limit = cut_each_after
        self.budget = math.inf  # once this many more bytes have gone by, it falls silent
        self.cuts = 0
        self.rate = math.inf  # bytes a second, on each connection
        self.passed = Counter()  # bytes, "up" and "down"
        self._target = ("127.0.0.1", target_port)
        self._sockets = []
        self.port = 0
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._sockets.append(listener)
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()

    def stop(self):
        """Cut every connection, and refuse new ones."""
        while self._sockets:
            _cut(self._sockets.pop(0))

    def _serve(self, listener):
        with suppress(OSError):
            while True:
                ends = (listener.accept()[0], socket.create_connection(self._target))
                self._sockets += ends
                for way in (("up", *ends), ("down", *ends[::-1])):
                    threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _copy(self, direction, source, sink):
        passed = 0
        with suppress(OSError):
            while data := source.recv(65536):
                passed += len(data)
                if passed > self._limits.get(direction, self._each_limit):
                    self._limits.pop(direction, None)
                    self.cuts += 1
                    _cut(source)
                    _cut(sink)
                    return
                self.budget -= len(data)
                self.passed[direction] += len(data)
                time.sleep(len(data) / self.rate)
                if self.budget >= 0:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def _cut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
