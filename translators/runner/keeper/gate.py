"""The only way to a job's DMTCP coordinator.

DMTCP's own port is open to every host and user. So the coordinator is given a Unix socket that has no name, and the
job's processes, which speak only TCP, reach it through a loopback port that serves this user alone.

The gate also holds the job still. The coordinator tells each process when all images are written, and until that
message is let through none of them goes on. The files that are saved meanwhile are those that the images know.
Afterwards it keeps new processes waiting, since the coordinator ends one that comes before it has seen all go on.
"""

import os
import socket
import struct
import tempfile
import threading
import time
from contextlib import suppress
from typing import Callable, List

HOST = "127.0.0.1"

_IMAGES_WRITTEN = b"DMT:WriteCkpt"  # the name of a barrier
_RESTARTED = b"ProcSelfMaps_Rst"  # the last thing that a restarted process reports before it goes on
_HEADER = struct.Struct("=88xI4xII")  # a message's size, its type and its sender's state
_FORK_AT_A_CHECKPOINT = (208, 1, 2)  # DMT_NEW_WORKER, in the state PRESUSPEND
_RUNNING = struct.pack("=I", 1)
_ESTABLISHED = "01"
_O_PATH = 0o10000000  # conda's older Pythons lack the name
# The coordinator reads an IPv4 address from its peer's name. In this abstract name it finds one of loopback.
_AS_LOOPBACK = b"\0g" + socket.inet_aton("127.0.0.2")


class Gate:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._held: List[threading.Event] = []
        self._restarted: List[None] = []  # a list, since threads can append to it with no lock
        self.admitting = threading.Event()
        self.admitting.set()
        self._front, self._side = _listener(), _listener()
        self.port: int = self._front.getsockname()[1]
        self.command_port: int = self._side.getsockname()[1]  # where nobody is kept waiting
        self.back = socket.socket(socket.AF_UNIX)  # for the coordinator to listen on
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            self.back.bind(folder + "/socket")
            self._way_back = "/proc/self/fd/%d" % os.open(folder + "/socket", _O_PATH)
        self.back.listen(socket.SOMAXCONN)

    def open(self) -> None:
        """Call after the last fork, since it starts threads."""
        self.back.close()
        for listener in (self._front, self._side):
            threading.Thread(target=self._serve, args=(listener,), daemon=True).start()

    @property
    def held(self) -> int:
        """How many processes wait with their images written."""
        return len(self._held)

    @property
    def restarted(self) -> int:
        return len(self._restarted)

    def release(self) -> None:
        while self._held:
            self.admitting.clear()
            self._held.pop().set()

    def _serve(self, listener: socket.socket) -> None:
        while True:
            try:
                process, peer = listener.accept()
            except OSError:  # out of descriptors
                time.sleep(0.1)
                continue
            try:
                if _owner(peer, listener.getsockname()) != os.geteuid():
                    raise PermissionError
                if listener is self._front:
                    self.admitting.wait()
                threading.Thread(target=self._relay, args=(process,), daemon=True).start()
            except (OSError, RuntimeError):
                process.close()

    def _relay(self, process: socket.socket) -> None:
        with process, suppress(OSError, RuntimeError), socket.socket(socket.AF_UNIX) as coordinator:
            process.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            coordinator.bind(_AS_LOOPBACK + os.urandom(16))
            coordinator.connect(self._way_back)
            coordinator.sendall(_as_running(process.recv(1 << 16)))
            back = threading.Thread(target=_pump, args=(coordinator, process, _IMAGES_WRITTEN, self._hold), daemon=True)
            back.start()
            _pump(process, coordinator, _RESTARTED, self._note_restart)
            back.join()

    def _hold(self) -> None:
        released = threading.Event()
        self._held.append(released)
        self._wake()
        released.wait()

    def _note_restart(self) -> None:
        self.admitting.clear()
        self._restarted.append(None)
        self._wake()


def _listener() -> socket.socket:
    listener = socket.socket()
    listener.bind((HOST, 0))
    listener.listen(socket.SOMAXCONN)
    return listener


def _as_running(hello: bytes) -> bytes:
    """The coordinator would never answer a process that forks just as it hears of a checkpoint."""
    if len(hello) < _HEADER.size or _HEADER.unpack_from(hello) != _FORK_AT_A_CHECKPOINT:
        return hello
    return hello[: _HEADER.size - len(_RUNNING)] + _RUNNING + hello[_HEADER.size :]


def _pump(source: socket.socket, sink: socket.socket, word: bytes, on_word: Callable[[], None]) -> None:
    """Copy until the source closes. `on_word` is called before the word's last byte is passed on.

    It reads on when the sink has gone, since SIGPIPE would end a coordinator that writes to a process as that exits.
    """
    before = b""
    with suppress(OSError):
        for data in iter(lambda: source.recv(1 << 16), b""):
            if word in before + data:
                on_word()
            before = (before + data)[1 - len(word) :]
            with suppress(OSError):
                sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _owner(source: "tuple[str, int]", destination: "tuple[str, int]") -> int:
    """The user of the socket that has made this connection, or -1. The kernel shows a closed one as root's."""
    wanted = [
        "%08X:%04X" % (*struct.unpack("=I", socket.inet_aton(host)), port) for host, port in (source, destination)
    ]
    for _ in range(3):  # a row can be missed while the table changes
        with open("/proc/net/tcp") as table:
            for row in map(str.split, table):
                if row[1:4] == [*wanted, _ESTABLISHED]:
                    return int(row[7])
    return -1
