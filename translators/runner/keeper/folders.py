"""Where a restarted program finds the folders that it knew."""

import os
import time
from contextlib import suppress
from typing import Dict, List, Mapping, Sequence

from .dmtcp import UnusableError

_MOST_REMEMBERED = 20  # runs; DMTCP has room for 16 KiB of paths
_CLEANING = 10  # seconds in which the gateway is expected to remove the last run's sandbox


class Links:
    """Links from the old paths to the sandbox, where they can be made. DMTCP maps a path only to open a file."""

    def __init__(self, ways: Mapping[str, str]) -> None:
        self._ways = ways
        self._parents: List[str] = []

    def await_room(self) -> None:
        deadline = time.monotonic() + _CLEANING
        while any(map(os.path.exists, self._ways)) and time.monotonic() < deadline:
            time.sleep(0.05)

    def make(self) -> None:
        """It may be repeated, since cleaning a site removes them."""
        for old, new in self._ways.items():
            parent = os.path.dirname(old)
            with suppress(OSError):
                if os.path.dirname(parent) == "/tmp" and not os.path.lexists(parent):  # of a short TMPDIR
                    os.mkdir(parent, 0o700)
                    self._parents.append(parent)
                if not os.path.exists(old) and os.lstat(parent).st_uid in (0, os.geteuid()):
                    if os.path.islink(old):  # left by a run that was killed
                        os.unlink(old)
                    os.symlink(new, old)

    def remove(self) -> None:
        for old, new in self._ways.items():
            with suppress(OSError):
                if os.readlink(old) == new:
                    os.unlink(old)
        for parent in self._parents:
            with suppress(OSError):
                os.rmdir(parent)


def present(sandbox: str, environ: Mapping[str, str]) -> List[str]:
    """This run's names for its sandbox, the real one first. Raises UnusableError."""
    names = [os.path.realpath(sandbox), sandbox]
    short = environ.get("TMPDIR", "")
    names += [short] if os.path.isabs(short) and os.path.realpath(short) == names[0] else []
    if any(mark in name for name in names for mark in ":;"):
        raise UnusableError("the path of the job's folder has a `:` or `;`")
    return names


def remembered(earlier: Sequence[Sequence[str]], names: Sequence[str]) -> List[Sequence[str]]:
    """The names of all runs. Those of the first are always kept, since the program's variables have them."""
    runs = [*earlier, names]
    return runs[:1] + runs[1:][-_MOST_REMEMBERED:]


def moves(earlier: Sequence[Sequence[str]], names: Sequence[str]) -> Dict[str, str]:
    return {old: names[0] for run in earlier for old in run if old not in names}


def moved(path: str, ways: Mapping[str, str]) -> str:
    return next((new + path[len(old) :] for old, new in ways.items() if (path + "/").startswith(old + "/")), path)


def common_to(pids: Sequence[int]) -> str:
    """The working folder of all these processes. Raises UnusableError, since DMTCP restarts them all in one."""
    folders = {os.readlink("/proc/%d/cwd" % pid) for pid in pids}
    if len(folders) != 1:
        raise UnusableError("the job's processes work in different folders")
    return folders.pop()
