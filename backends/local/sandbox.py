"""A starter's work in one sandbox: filling it, starting the payload, and finding the new files."""

import errno
import os
import signal
from collections.abc import Callable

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
        self.pid = 0
        self.ending = ""  # the record's line, once the main process has ended

    def fill(self) -> None:
        plan = self.plan
        source = plan.sandbox
        try:
            os.mkdir(plan.sandbox, 0o700)
            for name, content in plan.texts:
                write_file(f"{plan.sandbox}/{name}", content)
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
                if sent == _COPY_STEP and (reason := self._stop_request()):
                    raise FailedError(reason)
            if self.plan.staying is not None and "/" not in name and name not in self.plan.staying:
                # Dated back, so that a change shows even within one tick of a coarse clock.
                earlier = os.fstat(writer.fileno()).st_mtime_ns - _CLOCK_GRAIN
                os.utime(writer.fileno(), ns=(earlier, earlier))
                self._before[name] = _identity(os.fstat(writer.fileno()))

    def empty_streams(self) -> None:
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
        try:
            opened.append(_open_stream("stdin", plan.stdin, os.O_RDONLY))
            for path in dict.fromkeys((plan.stdout, plan.stderr)):
                opened.append(_open_stream("streams", path, _APPEND if append else _APPEND | os.O_TRUNC))
            program = _find(plan.program, plan.environment.get("PATH", ""))
            self.ending = ""
            self.pid = os.posix_spawn(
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
                raise failed("process", plan.program, OSError(number, "")) from None
            raise FailedError(f"errno={number}") from None
        finally:
            for descriptor in opened:
                os.close(descriptor)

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


def write_file(path: str, content: bytes) -> None:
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
