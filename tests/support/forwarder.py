"""A loopback port in front of a real site, to show an outage to one test alone."""

import socket
import threading
from contextlib import suppress


class Forwarder:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._sockets = []
        self.port = 0
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._sockets.append(listener)
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()

    def stop(self):
        """Cut every connection, and refuse new ones."""
        while self._sockets:
            end = self._sockets.pop(0)
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _serve(self, listener):
        with suppress(OSError):
            while True:
                ends = (listener.accept()[0], socket.create_connection(self._target))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    @staticmethod
    def _copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
