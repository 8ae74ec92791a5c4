"""The records of a DAG's scripts. Each is locked by its keeper, and holds that one's process id and the result."""

import fcntl
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from backends.local.locks import try_lock

SUFFIX = ".script"


def kill_scripts(folder: Path) -> None:
    """A keeper's number is trusted only while it holds its lock."""
    for path in folder.glob(f"*{SUFFIX}"):
        with suppress(ProcessLookupError, FileNotFoundError), open(path, "rb") as record:
            while not try_lock(record.fileno(), fcntl.LOCK_SH):
                if keepers := path.read_bytes().split()[:1]:
                    os.killpg(int(keepers[0]), signal.SIGKILL)
                time.sleep(0.01)
