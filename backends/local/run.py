"""One job inside a starter: the runner's work without a shell, ending in the same record."""

import errno
import os
import signal
import time
from typing import NamedTuple

from backends.local import layout, processes

_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
AWAITED = (signal.SIGCHLD, signal.SIGUSR1, *_STOPS)
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_COPY_STEP = 64 << 20
_KILL_PATIENCE = 10  # seconds; a process can be stuck in the kernel, or belong to root
_CLOCK_GRAIN = 3 * 10**9  # ns; more than the coarsest file system's


class Plan(NamedTuple):
    """All that a starter knows of a job. It holds plain values only, since it travels by marshal."""

    sandbox: str
    directory: str  # where it runs
    inputs: list[tuple[str, str, int, bool]]  # name, source, mode, is a folder
    texts: list[tuple[str, bytes]]  # name, content
    program: str
    arguments: tuple[str, ...]
    environment: dict[str, str]
    stdin: str
    stdout: str
    stderr: str
    staying: tuple[str, ...] | None  # names that never count as new files; None if the outputs are listed
    memory: int  # these two limits are 0 for none
    wall_time: int
    kill_signal: int
    grace: float


class _FailedError(Exception):
    """The payload was not started. The arguments are lines for the record."""


class Run:
    def __init__(self, plan: Plan, record: int) -> None:
        self._plan = plan
        self._record = record
        self._before: dict[str, tuple[int, int, int]] = {}
        self._lines: list[str] = []
        self._pid = 0
        self._exited = False
        self._user = self._system = 0.0
        self._peak = 0  # of the whole tree, as sampled
        self._largest = 0  # of any one process, as the kernel saw it
        self._reusable = True

    def run(self) -> bool:
        """Whether the starter is fit for another job."""
        self._note(f"starter={os.getpid()}")  # from here on, the attempt is never started again
        try:
            self._fill_sandbox()
            started = time.monotonic()
            self._spawn()
        except _FailedError as failure:
            self._note(*failure.args, "end")
            return self._reusable
        if reason := self._watch(started):
            self._lines.append(reason)
            self._stop()
        self._kill_all()
        self._lines += ("waiter=starter", f"started={started}", f"ended={time.monotonic()}")
        self._lines.append(f"memory={max(self._peak, self._largest)}")
        self._list_new_files()
        self._note(*self._lines, f"user={self._user}", f"system={self._system}", "end")
        return self._reusable

    def _note(self, *lines: str) -> None:
        self._write_patiently(self._record, os.fsencode("\n".join(lines) + "\n"))

    def _write_patiently(self, target: int | str, data: bytes) -> None:
        """A full disk is waited out, or it would cost a finished job its result."""
        while data:
            try:
                if isinstance(target, str):
                    _write_file(target, data)
                    return
                data = data[os.write(target, data) :]
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or self._told_to_stop(1):
                    raise

    def _told_to_stop(self, timeout: float) -> str:
        """Wait for a signal. The agent's SIGUSR1 may be meant for an earlier job, so only the file counts."""
        received = signal.sigtimedwait(AWAITED, timeout)
        if received and received.si_signo in _STOPS:
            self._reusable = False
            return f"interrupted={signal.Signals(received.si_signo).name[3:]}"
        return "problem=cancelled" if os.access(self._plan.sandbox + layout.CANCEL, os.F_OK) else ""

    def _fill_sandbox(self) -> None:
        plan = self._plan
        source = plan.sandbox
        try:
            os.mkdir(plan.sandbox, 0o700)
            for name, content in plan.texts:
                _write_file(f"{plan.sandbox}/{name}", content)
            for name, source, mode, is_folder in plan.inputs:
                path = f"{plan.sandbox}/{name}"
                if is_folder:
                    os.makedirs(path, mode, exist_ok=True)
                else:
                    self._copy(name, source, path, mode)
        except OSError as error:
            raise _failed("inputs", source, error) from None

    def _copy(self, name: str, source: str, path: str, mode: int) -> None:
        with open(source, "rb", buffering=0) as reader, open(path, "wb", buffering=0) as writer:
            os.fchmod(writer.fileno(), mode)
            while sent := os.sendfile(writer.fileno(), reader.fileno(), None, _COPY_STEP):
                if sent == _COPY_STEP and (reason := self._told_to_stop(0)):
                    raise _FailedError(reason)
            if self._plan.staying is not None and "/" not in name and name not in self._plan.staying:
                # Dated back, so that a change shows even within one tick of a coarse clock.
                earlier = os.fstat(writer.fileno()).st_mtime_ns - _CLOCK_GRAIN
                os.utime(writer.fileno(), ns=(earlier, earlier))
                self._before[name] = _identity(os.fstat(writer.fileno()))

    def _spawn(self) -> None:
        plan = self._plan
        if reason := self._told_to_stop(0):
            raise _FailedError(reason)
        try:
            os.chdir(plan.directory)
        except OSError as error:
            raise _failed("directory", plan.directory, error) from None
        opened: list[int] = []
        try:
            opened.append(_open_stream("stdin", plan.stdin, os.O_RDONLY))
            for path in dict.fromkeys((plan.stdout, plan.stderr)):
                opened.append(_open_stream("streams", path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND))
            program = _find(plan.program, plan.environment.get("PATH", ""))
            self._pid = os.posix_spawn(
                program,
                (program, *plan.arguments),
                plan.environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, opened[index], to) for to, index in enumerate((0, 1, -1))],
                setsid=True,
                setsigmask=(),
                setsigdef=IGNORED_BY_PYTHON,
            )
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None) or errno.EINVAL
            if number in (errno.EAGAIN, errno.ENOMEM):
                raise _failed("process", plan.program, OSError(number, "")) from None
            raise _FailedError(f"errno={number}") from None
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _watch(self, started: float) -> str:
        """Until the main process exits, or there is a reason to stop it."""
        plan = self._plan
        pause = 0.1
        next_look = started + pause
        while True:
            reason = self._told_to_stop(max(0, next_look - time.monotonic()))
            self._reap()
            if self._exited:
                # At shutdown the job may get its SIGTERM a moment before we get ours.
                if not reason and self._lines[0] == f"signal={signal.SIGTERM:d}":
                    reason = self._told_to_stop(0.2)
                return reason if reason.startswith("interrupted") else ""
            if reason:
                return reason
            if (now := time.monotonic()) >= next_look:
                if self._uses_too_much():
                    return "problem=memory"
                if plan.wall_time and now - started > plan.wall_time:
                    return "problem=time"
                pause = min(pause * 1.3, 1 if plan.memory or plan.wall_time else 5)
                next_look = now + pause

    def _uses_too_much(self) -> bool:
        tree = processes.descendants(os.getpid())
        used = processes.memory_of(tree)
        if len(tree) > 1 and used > self._peak:
            used = processes.memory_of(tree, exact=True)
        self._peak = max(self._peak, used)
        return 0 < self._plan.memory < used

    def _stop(self) -> None:
        """Ask first, unless the job is eating the machine's memory."""
        if "problem=memory" in self._lines:
            return
        tree = processes.descendants(os.getpid())
        processes.send(tree, self._plan.kill_signal)
        processes.send(tree, signal.SIGCONT)
        deadline = time.monotonic() + self._plan.grace
        while self._reap() and (left := deadline - time.monotonic()) > 0:
            signal.sigtimedwait((signal.SIGCHLD,), left)

    def _kill_all(self) -> None:
        deadline = time.monotonic() + _KILL_PATIENCE
        while self._reap():
            if time.monotonic() > deadline:
                self._reusable = False
                return
            processes.send(processes.descendants(os.getpid()), signal.SIGKILL)
            signal.sigtimedwait((signal.SIGCHLD,), 0.05)

    def _reap(self) -> bool:
        """Whether any of the job's processes is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self._user += usage.ru_utime
            self._system += usage.ru_stime
            self._largest = max(self._largest, usage.ru_maxrss * 1024)
            if pid == self._pid and not self._exited:
                self._exited = True
                code = os.waitstatus_to_exitcode(status)
                self._lines.append(f"signal={-code}" if code < 0 else f"exit={code}")

    def _list_new_files(self) -> None:
        plan = self._plan
        if plan.staying is None:
            return
        try:
            entries = [entry for entry in os.scandir(plan.sandbox) if entry.name not in plan.staying]
        except OSError:
            return  # the job has removed its own sandbox
        names = [
            entry.name
            for entry in entries
            if os.path.isfile(entry) and self._before.get(entry.name) != _identity(entry.stat())
        ]
        self._write_patiently(plan.sandbox + layout.NEW_FILES, os.fsencode("\0".join(names)))


def _failed(problem: str, path: str, error: OSError) -> _FailedError:
    return _FailedError(f"problem={problem}", f"cause={error.errno or 0}", "file=" + path.replace("\n", " "))


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _write_file(path: str, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def _open_stream(problem: str, path: str, flags: int) -> int:
    try:
        if flags & os.O_CREAT and not os.access(os.path.dirname(path), os.F_OK):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)  # a named pipe must not hang the starter
    except OSError as error:
        raise _failed(problem, path, error) from None
    os.set_blocking(descriptor, True)
    return descriptor


def _find(program: str, search_path: str) -> str:
    """A relative name is looked for in the working folder, and then on the job's PATH."""
    if "/" not in program and not os.path.isfile(program):
        for folder in search_path.split(":"):
            path = os.path.join(folder, program)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return os.path.join(os.getcwd(), program)
