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

from backends.interpreter import python_command
from gateway.store import schema, wake_calls
from gateway.store.home import Home
from translators.errors import GridgateError

HEARTBEAT = 2  # how often an agent looks at the config, the lease, its lock and its idleness

_FLOCK = "hhqqi"  # struct flock: type, whence, start, length, pid
_PATIENCE = 10  # seconds that an agent gets to obey each signal
_LOG_LIMIT = 5_000_000


def lock_file(home: Home) -> Path:
    return home.folder / "agent.lock"


def wake_pipe(home: Home) -> Path:
    return home.folder / "agent.wake"


def is_stopped(home: Home) -> bool:
    return _stop_marker(home).exists()


def is_running(home: Home) -> bool:
    return _holder(home) is not None


def running_pid(home: Home) -> int | None:
    """The pid of an agent that can be signalled from here."""
    pid = _holder(home)
    return pid if pid and pid > 0 else None


def foreign_lock(home: Home) -> str:
    """What to say if the lock's holder is no process of this host. NFS keeps the lock of a host that is down."""
    if (pid := _holder(home)) is None or pid > 0:
        return ""
    return (
        f"another host or container holds {lock_file(home)}. Use the agent there, or, if that host is down, run "
        "`gridgate agent start --take-over` here"
    )


def is_still_locked(home: Home, lock: IO[str]) -> bool:
    """False once a take-over has replaced the file that the agent has locked."""
    try:
        return os.path.samestat(os.stat(lock_file(home)), os.fstat(lock.fileno()))
    except FileNotFoundError:
        return False


def _holder(home: Home) -> int | None:
    """Asks without taking the lock, so it can't get in a starting agent's way.

    The number is 0 or less for a holder on another host or in another PID namespace. `kill` would take it for a group.
    """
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
    if not is_running(home):
        _spawn(home)
    wake_calls.call(wake_pipe(home))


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
    _refuse_foreign(home)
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
                f"an agent (pid {_holder(home)}) does not end, or is started again at once; "
                "stop it, or the service that runs it, and try again"
            )
        yield


def _end_agent(home: Home) -> None:
    _refuse_foreign(home)
    for ending in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _PATIENCE
        if pid := running_pid(home):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, ending)
        while running_pid(home) and time.monotonic() < deadline:
            time.sleep(0.01)


def _refuse_foreign(home: Home) -> None:
    if cause := foreign_lock(home):
        raise GridgateError(cause)


def _allow(home: Home, take_over: bool) -> None:
    home.create()
    home.lease(take_over=take_over)
    if take_over and foreign_lock(home):
        lock_file(home).unlink(missing_ok=True)
        time.sleep(HEARTBEAT + 1)  # a holder that is alive after all sees it, and leaves
    _refuse_foreign(home)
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
    return [*python_command(), "-m", "gateway.agent", str(home.folder), str(home.config_file)]


def _stop_marker(home: Home) -> Path:
    return home.folder / "stopped"
