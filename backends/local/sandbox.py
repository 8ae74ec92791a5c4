"""A starter's work in one sandbox: filling it, starting the payload, and finding the new files."""

import errno
import os
import resource
import signal
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from backends.local.plan import Plan

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_COPY_STEP = 64 << 20
_CLOCK_GRAIN = 3 * 10**9  # ns; more than the coarsest file system's
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


class FailedError(Exception):
    """The payload was not started. The arguments are lines for the record."""


class Sandbox:
    def __init__(self, plan: Plan, stop_request: Callable[[], str]) -> None:
        self.plan = plan
        self._stop_request = stop_request
        self._before: dict[str, tuple[int, int, int]] = {}
        self._link = ""  # a short name for the sandbox's parent
        self.received = 0  # bytes
        self.pid = 0
        self.ending = ""  # the record's line, once the main process has ended

    def fill(self) -> None:
        plan = self.plan
        source = plan.sandbox
        try:
            os.mkdir(plan.sandbox, 0o700)
            for name, content, mode in plan.texts:
                if "/" in name:
                    os.makedirs(os.path.dirname(f"{plan.sandbox}/{name}"))
                write_file(f"{plan.sandbox}/{name}", content, mode)
            for name, source, mode, is_folder in plan.inputs:
                path = f"{plan.sandbox}/{name}"
                if is_folder:
                    os.makedirs(path, mode, exist_ok=True)
                else:
                    self._copy(name, source, path, mode)
        except OSError as error:
            raise failed("inputs", source, error) from None

    def _copy(self, name: str, source: str, path: str, mode: int) -> None:
        with open(source, "rb", buffering=0) as reader, open(path, "wb", buffering=0) as writer:
            os.fchmod(writer.fileno(), mode)
            while sent := os.sendfile(writer.fileno(), reader.fileno(), None, _COPY_STEP):
                self.received += sent
                if sent == _COPY_STEP and (reason := self._stop_request()):
                    raise FailedError(reason)
            if self.plan.staying is not None and "/" not in name and name not in self.plan.staying:
                # Dated back, so that a change shows even within one tick of a coarse clock.
                earlier = os.fstat(writer.fileno()).st_mtime_ns - _CLOCK_GRAIN
                os.utime(writer.fileno(), ns=(earlier, earlier))
                self._before[name] = _identity(os.fstat(writer.fileno()))

    def empty_streams(self) -> None:
        self._set_umask()
        for path in (self.plan.stdout, self.plan.stderr):
            os.close(_open_stream("streams", path, _APPEND | os.O_TRUNC))

    def spawn(self, append: bool = False) -> None:
        plan = self.plan
        if reason := self._stop_request():
            raise FailedError(reason)
        try:
            os.chdir(plan.directory)
        except OSError as error:
            raise failed("directory", plan.directory, error) from None
        opened: list[int] = []
        append |= plan.appends
        self._set_umask()
        try:
            opened.append(_open_stream("stdin", plan.stdin, os.O_RDONLY))
            for path in dict.fromkeys((plan.stdout, plan.stderr)):
                opened.append(_open_stream("streams", path, _APPEND if append else _APPEND | os.O_TRUNC))
            program = _find(plan.program, plan.environment.get("PATH", ""))
            self.ending = ""
            try:
                self.pid = self._start((*plan.keeper, program, *plan.arguments), opened)
            except OSError as error:
                if error.errno != errno.ENOEXEC or not plan.shell_fallback:
                    raise
                shell = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
                self.pid = self._start((shell, program, *plan.arguments), opened)
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None) or errno.EINVAL
            if number in (errno.EAGAIN, errno.ENOMEM):
                raise failed("process", plan.program, OSError(number, "")) from None
            raise FailedError(f"errno={number}") from None
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _set_umask(self) -> None:
        os.umask(0o022 if self.plan.umask is None else self.plan.umask)

    def _start(self, command: tuple[str, ...], streams: list[int]) -> int:
        environment = self.plan.environment | self._short_tmp()
        with _soft_limits(self.plan.limits):
            return os.posix_spawn(
                command[0],
                command,
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, streams[index], to) for to, index in enumerate((0, 1, -1))],
                setsid=True,
                setsigmask=(),
                setsigdef=IGNORED_BY_PYTHON,
            )

    def _short_tmp(self) -> dict[str, str]:
        """The link leads to the folder above, so that TMPDIR itself is no link."""
        parent, name = os.path.split(self.plan.sandbox)
        if self.plan.long_tmp and not self._link:
            with suppress(OSError):
                os.symlink(parent, link := f"/tmp/gg-{os.urandom(4).hex()}")
                self._link = link
        return dict.fromkeys(self.plan.long_tmp, f"{self._link}/{name}") if self._link else {}

    def release(self) -> None:
        """Call once the job's processes are gone."""
        if self._link:
            with suppress(OSError):
                os.unlink(self._link)

    def disk_used(self, *, open_up: bool = False) -> int:
        """Bytes. With `open_up`, all that the job has made unreadable is made readable to its owner again."""
        used, paths = 0, [self.plan.sandbox]
        for path in paths:
            with suppress(OSError):
                status = os.lstat(path)
                used += status.st_blocks * 512
                needed = 0o700 if stat.S_ISDIR(status.st_mode) else 0o400 * stat.S_ISREG(status.st_mode)
                if open_up and ~status.st_mode & needed:
                    os.chmod(path, status.st_mode | needed)
                if stat.S_ISDIR(status.st_mode):
                    paths += (f"{path}/{name}" for name in os.listdir(path))
        return used

    def new_files(self) -> list[str]:
        if (staying := self.plan.staying) is None:
            return []
        try:
            entries = [entry for entry in os.scandir(self.plan.sandbox) if entry.name not in staying]
        except OSError:
            return []  # the job has removed its own sandbox
        return [
            entry.name
            for entry in entries
            if os.path.isfile(entry) and self._before.get(entry.name) != _identity(entry.stat())
        ]


def failed(problem: str, path: str, error: OSError) -> FailedError:
    return FailedError(f"problem={problem}", f"cause={error.errno or 0}", "file=" + path.replace("\n", " "))


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _soft_limits(limits: tuple[tuple[str, int], ...]) -> Iterator[None]:
    """Have them for a moment ourselves, since posix_spawn can't set a child's."""
    before = {}
    try:
        for name, limit in limits:
            which = getattr(resource, f"RLIMIT_{name}")
            before[which] = _, hard = resource.getrlimit(which)
            is_allowed = hard == resource.RLIM_INFINITY or 0 <= limit <= hard
            resource.setrlimit(which, (limit if is_allowed else hard, hard))
        yield
    finally:
        for which, limit_pair in before.items():
            resource.setrlimit(which, limit_pair)


def write_file(path: str, content: bytes, mode: int = 0o600) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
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
        raise failed(problem, path, error) from None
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
