"""Process trees, through /proc. The starter loads this, so it imports next to nothing."""

import ctypes
import os
from signal import SIGKILL

_PR_SET_CHILD_SUBREAPER = 36
_KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def read(path: str) -> bytes:
    """Read a file of /proc. Empty for a process that has ended, or is not ours."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def adopt_orphans(wanted: bool) -> None:
    """Have orphans become our children and not init's, so that no process can slip out of our tree."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (wanted, 0, 0, 0)))


def descendants(root: int) -> list[int]:
    table: dict[int, list[int]] = {}
    if not _KERNEL_LISTS_CHILDREN:
        for pid in _numbers_in("/proc"):
            if fields := read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
                table.setdefault(int(fields[1]), []).append(pid)
    found = [root]
    for pid in found:
        found += _children(pid) if _KERNEL_LISTS_CHILDREN else table.pop(pid, ())
    return found[1:]


def count_own() -> int:
    """This user's processes and threads, which `ulimit -u` counts together."""
    statuses = (read(f"/proc/{pid}/status") for pid in _numbers_in("/proc"))
    own = (status for status in statuses if b"\nUid:\t%d\t" % os.getuid() in status)
    return sum(int(status.partition(b"\nThreads:")[2].split()[0]) for status in own)


def send(pids: list[int], signal: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, signal)
        except (ProcessLookupError, PermissionError):
            continue


def send_to_tree(root: int, signal: int) -> None:
    """Signal all of a process's descendants, also those that are forked meanwhile."""
    sent: set[int] = set()
    for _ in range(10):
        if not (new := [pid for pid in descendants(root) if pid not in sent]):
            return
        send(new, signal)
        sent.update(new)


def memory_of(pids: list[int], exact: bool = False) -> int:
    """Bytes that can't be dropped and read again. `exact` counts a shared page once, and costs far more."""
    total = 0
    for pid in pids:
        shares = _kibibytes(f"/proc/{pid}/smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")) if exact else 0
        total += shares or _kibibytes(f"/proc/{pid}/status", (b"RssAnon:", b"RssShmem:", b"VmSwap:"))
    return total * 1024


def cpu_of(pids: list[int]) -> tuple[float, float]:
    """User and system seconds, with those of the children that these have waited for."""
    rows = [fields for pid in pids if (fields := read(f"/proc/{pid}/stat").rpartition(b")")[2].split())]
    user, system = (sum(int(row[at]) + int(row[at + 2]) for row in rows) / os.sysconf("SC_CLK_TCK") for at in (11, 12))
    return user, system


def kill_marked(variable: str) -> None:
    """End what is left of a job whose starter was killed. An entry in their environment is all that marks them."""
    mark = os.fsencode(f"\0{variable}\0")
    for _ in range(10):  # they may fork meanwhile
        marked = [pid for pid in _numbers_in("/proc") if mark in b"\0" + read(f"/proc/{pid}/environ")]
        if not marked:
            return
        send([member for pid in marked for member in (pid, *descendants(pid))], SIGKILL)


def _children(pid: int) -> list[int]:
    tasks = _numbers_in(f"/proc/{pid}/task")
    return [int(child) for task in tasks for child in read(f"/proc/{pid}/task/{task}/children").split()]


def _numbers_in(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def _kibibytes(path: str, keys: tuple[bytes, ...]) -> int:
    return sum(int(line.split()[1]) for line in read(path).splitlines() if line.startswith(keys))
