"""The job's processes.

A batch system stops a job by sending SIGTERM to all of its processes at once, which would end the program before it is
saved. So they are traced, and a stop signal from outside is kept from them. Their own get through.
"""

import ctypes
import os
import signal
import struct
import time
from contextlib import suppress
from typing import Callable, Collection, Dict, Iterator, List, NamedTuple, NoReturn, Optional, Set, Tuple

STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU)

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_CONT, _GETSIGINFO, _SEIZE, _LISTEN = 7, 0x4202, 0x4206, 0x4208
_FOLLOW_CHILDREN, _KILL_AT_EXIT, _EVENT_STOP = 0x0E, 0x100000, 128
_AS_IT_IS, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x40000
_WAIT_FOR_THREADS = 0x40000000
_SENT_BY_KILL, _SENT_BY_TGKILL = 0, -6
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGABRT)
_PAUSES = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_WITHHOLD = 2  # seconds; if the keeper is not stopped by then, the signal was meant for that process alone
_libc = ctypes.CDLL(None)


class Process(NamedTuple):
    pid: int
    name: str
    is_zombie: bool


class OpenFile(NamedTuple):
    link: str  # in /proc
    path: str
    flags: int


class Tree:
    def __init__(self, become: Callable[[], NoReturn], helpers: Collection[int]) -> None:
        """Start the main process. Where tracing is forbidden it runs untraced. `helpers` are not the job's."""
        self.status: Optional[int] = None  # of the main process, once it has ended
        self.crashes = 0  # of any of the processes
        self._helpers = helpers
        self._senders: Set[int] = {os.getpid()}
        self._withheld: List[Tuple[float, int, int]] = []
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        traced, tracing = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.close(tracing)
                os.read(traced, 1)
                _keep_only_streams()
                become()
            finally:
                os._exit(126)
        self._senders.add(self.pid)
        _trace(_SEIZE, self.pid, _FOLLOW_CHILDREN | _KILL_AT_EXIT)
        os.close(tracing)
        os.close(traced)

    def tend(self) -> bool:
        """Collect the processes that have ended, and let the others go on. Returns whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | _WAIT_FOR_THREADS)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self._senders.add(pid)
            if os.WIFSTOPPED(status):
                self._continue(pid, os.WSTOPSIG(status), status >> 16)
                continue
            self.crashes += os.WIFSIGNALED(status) and os.WTERMSIG(status) in _CRASHES
            if pid == self.pid and self.status is None:
                self.status = status

    def deliver_withheld(self) -> None:
        while self._withheld and self._withheld[0][0] < time.monotonic():
            _send(*self._withheld.pop(0)[1:])

    def processes(self) -> List[Process]:
        children: Dict[int, List[Process]] = {}
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError, ValueError), open("/proc/%s/stat" % pid, errors="replace") as file:
                head, _, rest = file.read().rpartition(")")
                state, parent = rest.split()[:2]
                name = head.partition("(")[2].replace("DMTCP:", "", 1)
                children.setdefault(int(parent), []).append(Process(int(pid), name, state == "Z"))
        found = [child for child in children.get(os.getpid(), ()) if child.pid not in self._helpers]
        for process in found:
            found += children.pop(process.pid, ())
        return found

    def signal_main(self, number: int) -> None:
        if self.status is None:
            _send(self.pid, number)

    def signal_all(self, number: int) -> None:
        for process in self.processes():
            _send(process.pid, number)

    def _continue(self, pid: int, number: int, event: int) -> None:
        if event == _EVENT_STOP and number in _PAUSES:
            _trace(_LISTEN, pid, 0)
        elif event or (number == signal.SIGUSR2 and _is_left_from_before_exec(pid)):
            _trace(_CONT, pid, 0)
        elif number in STOPS and self._is_from_outside(pid):
            self._withheld.append((time.monotonic() + _WITHHOLD, pid, number))
            _trace(_CONT, pid, 0)
        else:
            _trace(_CONT, pid, number)

    def _is_from_outside(self, pid: int) -> bool:
        code, sender = _origin_of_signal(pid)
        return code == _SENT_BY_KILL and sender not in self._senders


def open_files(pid: int) -> Iterator[OpenFile]:
    for number in os.listdir("/proc/%d/fd" % pid):
        link = "/proc/%d/fd/%s" % (pid, number)
        with open("/proc/%d/fdinfo/%s" % (pid, number)) as info:
            flags = int(info.read().partition("flags:")[2].split()[0], 8)
        yield OpenFile(link, os.readlink(link), flags)


def has_stop_pending(pid: int) -> bool:
    """A signal that the process has blocked is not seen by its tracer."""
    return any(_is_in_mask(pid, number, "SigPnd:", "ShdPnd:") for number in STOPS)


def _is_left_from_before_exec(pid: int) -> bool:
    """DMTCP pauses a thread with SIGUSR2. If that thread is in exec just then, it would kill the new program."""
    with suppress(OSError):
        return _origin_of_signal(pid)[0] == _SENT_BY_TGKILL and not _is_in_mask(pid, signal.SIGUSR2, "SigCgt:")
    return False


def _is_in_mask(pid: int, number: int, *names: str) -> bool:
    with open("/proc/%d/status" % pid, errors="replace") as status:
        return any(int(line.split()[1], 16) >> (number - 1) & 1 for line in status if line.startswith(names))


def _origin_of_signal(pid: int) -> Tuple[int, int]:
    """How the signal at which the process has stopped was sent, and by which process."""
    info = ctypes.create_string_buffer(128)
    _trace(_GETSIGINFO, pid, ctypes.addressof(info))
    _, _, code, sender = struct.unpack_from("iii0Pi", info.raw)
    return code, sender


def die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, *map(ctypes.c_ulong, (signal.SIGKILL, 0, 0, 0)))


def fix_addresses() -> None:
    """Turn off random addresses for the programs that this process starts from now on."""
    _libc.personality(ctypes.c_ulong(_libc.personality(ctypes.c_ulong(_AS_IT_IS)) | _ADDR_NO_RANDOMIZE))


def _keep_only_streams() -> None:
    """A file that the site has left open, such as ARC's .diag, would count as the job's own."""
    for number in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            os.set_inheritable(number, number <= 2)


def _trace(request: int, pid: int, data: int) -> None:
    _libc.ptrace(*map(ctypes.c_ulong, (request, pid, 0, data)))


def _send(pid: int, number: int) -> None:
    with suppress(OSError):
        os.kill(pid, number)
