"""The agent's process: `python -m gateway.agent FOLDER CONFIG_FILE [--detach | --stay]`.

Earlier releases start the agent by this command line too, so it must not change.
"""

import fcntl
import gc
import logging
import os
import signal
import sqlite3
import sys
import time
from pathlib import Path
from typing import IO, NoReturn

from gateway.agent.installation import Installation
from gateway.errors import StoreError
from gateway.store import agent_failures, agent_lock
from gateway.store.home import Home
from translators.text import printable

_RESTART_PAUSE = 5


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main(folder: str, config_file: str, mode: str = "") -> int:
    home, installation = Home(Path(folder), Path(config_file)), Installation()
    gc.set_threshold(10_000)  # it makes many objects and few cycles
    report = _detach() if mode == "--detach" else None
    with open(agent_lock.lock_file(home), "a") as lock:
        held = agent_lock.acquire(lock)
        if report is not None:
            os.close(report)
        handler = logging.StreamHandler()
        handler.setFormatter(_Printable("%(asctime)s %(levelname)s %(message)s"))
        logging.basicConfig(level=logging.INFO, handlers=[handler])
        try:
            while held and not agent_lock.is_stopped(home):
                held = _serve(home, lock, installation, stay=mode == "--stay")
        except Exception as error:
            if installation.is_replaced():  # any error may come of that
                return _hand_over(installation)
            if not home.other_host():  # else it is no failure, and the agent there must not be blamed
                agent_failures.note(home, error)
            if not isinstance(error, StoreError | OSError):
                raise
            logging.error("%s", error)
            if home.folder.exists() and isinstance(error.__cause__ or error, sqlite3.OperationalError | OSError):
                time.sleep(_RESTART_PAUSE)  # most likely a full disk
                _restart()
            return 1
    return 0


def _serve(home: Home, lock: IO[str], installation: Installation, *, stay: bool) -> bool:
    """Work until idle. True if there is reason to go on after all."""
    from gateway.agent.loop import Agent
    from gateway.store.database import open_store

    with open_store(home, as_agent=True) as store:
        home.busy_marker.touch()
        if not Agent(store, installation, lock).run(stay=stay):
            return False
        # A command may have seen the lock held just now and left its work to us, so let go and then look again.
        home.busy_marker.unlink(missing_ok=True)
        fcntl.lockf(lock, fcntl.LOCK_UN)
        return store.has_work() and agent_lock.acquire(lock)


def _hand_over(installation: Installation) -> int:
    """Become the agent of the gridgate that has replaced this one."""
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: os._exit(0))
    logging.info("gridgate's files have changed; the agent restarts once the new ones are in place")
    if installation.wait_until_complete():
        _restart()
    logging.error("gridgate is not installed here any more; the next gridgate command starts an agent")
    return 1


def _restart() -> NoReturn:
    """Start afresh under the same pid. That is safe at any point, and ends the calls in flight."""
    os.execv(sys.executable, [word for word in sys.orig_argv if word != "--detach"])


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
