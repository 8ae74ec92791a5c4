"""The agent's process: `python -m gateway.agent FOLDER CONFIG_FILE [--detach | --stay]`."""

import fcntl
import logging
import os
import sqlite3
import sys
import time
from pathlib import Path
from typing import IO

from gateway.errors import StoreError
from gateway.store import agent_lock
from gateway.store.home import Home

_RESTART_PAUSE = 5


def main(folder: str, config_file: str, mode: str = "") -> int:
    home = Home(Path(folder), Path(config_file))
    report = _detach() if mode == "--detach" else None
    with open(agent_lock.lock_file(home), "a") as lock:
        held = _acquire(lock)
        if report is not None:
            os.close(report)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        try:
            while held and not agent_lock.is_stopped(home):
                held = _serve(home, lock, stay=mode == "--stay")
        except (StoreError, OSError) as error:
            logging.error("%s", error)
            if home.folder.exists() and isinstance(error.__cause__ or error, sqlite3.OperationalError | OSError):
                # Most likely a full disk. Starting afresh is safe at any point, and ends the calls in flight.
                time.sleep(_RESTART_PAUSE)
                os.execv(sys.executable, [word for word in sys.orig_argv if word != "--detach"])
            return 1
    return 0


def _serve(home: Home, lock: IO[str], *, stay: bool) -> bool:
    """Work until idle. True if there is reason to go on after all."""
    from gateway.agent.loop import Agent
    from gateway.store.database import open_store

    with open_store(home) as store:
        home.busy_marker.touch()
        if not Agent(store).run(stay=stay):
            return False
        # A command may have seen the lock held just now and left its work to us, so let go and then look again.
        home.busy_marker.unlink(missing_ok=True)
        fcntl.lockf(lock, fcntl.LOCK_UN)
        return store.has_work() and _acquire(lock)


def _acquire(lock: IO[str]) -> bool:
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _detach() -> int:
    """Go on in a child. The parent ends when the child closes the descriptor that this returns."""
    waiting, report = os.pipe()
    if os.fork():
        os.close(report)
        os.read(waiting, 1)
        os._exit(0)
    os.close(waiting)
    return report


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    os._exit(status)  # a thread may be deep in a call to a hung site
