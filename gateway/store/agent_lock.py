"""Starting, waking and stopping the agent, from any process."""

import contextlib
import fcntl
import os
import signal
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from gateway.store import schema
from gateway.store.home import Home
from translators.errors import GridgateError

_FLOCK = "hhqqi"  # struct flock: type, whence, start, length, pid
_PATIENCE = 10  # seconds that an agent gets to obey each signal
_LOG_LIMIT = 5_000_000


def lock_file(home: Home) -> Path:
    return home.folder / "agent.lock"


def wake_pipe(home: Home) -> Path:
    return home.folder / "agent.wake"


def is_stopped(home: Home) -> bool:
    return _stop_marker(home).exists()


def running_pid(home: Home) -> int | None:
    """Asks who holds the lock without taking it, so it can't get in a starting agent's way."""
    try:
        with open(lock_file(home), "rb") as lock:
            answer = fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))
    except FileNotFoundError:
        return None
    kind, *_, pid = struct.unpack(_FLOCK, answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def acquire(lock: IO[str]) -> bool:
    """Take the lock that makes a process the agent. The process loses it on closing any descriptor of that file."""
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def wake(home: Home) -> None:
    """Tell the agent that the store has changed, starting it unless the user stopped it."""
    if is_stopped(home):
        return
    if running_pid(home) is None:
        _spawn(home)
    # A full pipe already holds a call, and an agent that has not opened it yet reads the store first.
    with contextlib.suppress(OSError):
        pipe = os.open(wake_pipe(home), os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, b".")
        finally:
            os.close(pipe)


def start(home: Home, *, take_over: bool = False) -> int:
    _allow(home, take_over)
    return _spawn(home)


def run_in_foreground(home: Home, *, take_over: bool = False) -> int:
    """For a service manager: this process becomes the agent, and stays when idle."""
    _allow(home, take_over)
    if pid := running_pid(home):
        raise GridgateError(f"an agent is already running (pid {pid}); stop it first with `gridgate agent stop`")
    os.execv(sys.executable, [*_command(home), "--stay"])


def stop(home: Home) -> None:
    home.create()
    home.lease()
    _stop_marker(home).touch()
    with one_starter(home):
        _end_agent(home)


def one_starter(home: Home) -> contextlib.AbstractContextManager[object]:
    """Wait until no other command is starting or stopping the agent, and keep them waiting."""
    lock = open(home.folder / "start.lock", "a")  # noqa: SIM115
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


@contextlib.contextmanager
def no_agent(home: Home) -> Iterator[None]:
    """End the agent, and hold its lock so that not even a service manager starts one. Call inside `one_starter`."""
    with open(lock_file(home), "a") as lock:
        _end_agent(home)
        if not acquire(lock):
            raise GridgateError(
                f"an agent (pid {running_pid(home)}) does not end, or is started again at once; "
                "stop it, or the service that runs it, and try again"
            )
        yield


def _end_agent(home: Home) -> None:
    for ending in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _PATIENCE
        if pid := running_pid(home):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, ending)
        while running_pid(home) and time.monotonic() < deadline:
            time.sleep(0.01)


def _allow(home: Home, take_over: bool) -> None:
    home.create()
    home.lease(take_over=take_over)
    # A damaged or newer store is refused here, where the user sees why.
    with schema.connect(home.database) as connection, one_starter(home):
        if schema.is_outdated(connection, home.database):
            _end_agent(home)  # it is an earlier gridgate's; the new one upgrades the store
    _stop_marker(home).unlink(missing_ok=True)


def _spawn(home: Home) -> int:
    import subprocess

    with one_starter(home):
        if pid := running_pid(home):
            return pid
        if home.agent_log.exists() and home.agent_log.stat().st_size > _LOG_LIMIT:
            home.agent_log.replace(home.agent_log.with_suffix(".log.old"))
        with open(home.agent_log, "ab") as log:
            # The agent forks away at once, so it is nobody's child; the first process ends when the lock is held.
            subprocess.run(
                [*_command(home), "--detach"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                start_new_session=True,
            )
        if pid := running_pid(home):
            return pid
    raise GridgateError(f"the agent did not start; see {home.agent_log}")


def _command(home: Home) -> list[str]:
    return [sys.executable, "-P", "-m", "gateway.agent", str(home.folder), str(home.config_file)]


def _stop_marker(home: Home) -> Path:
    return home.folder / "stopped"
