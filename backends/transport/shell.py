"""One exchange with a POSIX shell: a script and its input go out, and a reply comes back between two markers.

Login noise lies outside the markers, and a reply without the second one was cut short, whatever the exit status.
"""

import io
import os
import re
import secrets
import select
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any, NamedTuple, Protocol, cast

from backends.base import CheckStep, TransientError

# Reads one line and leaves the rest of stdin to the script. Even tcsh passes it on unchanged in single quotes.
BOOTSTRAP = 'IFS= read -r s && eval "$(printf %b "$s")"'
SILENCE = 120.0  # seconds without a byte either way

_CHUNK = 1 << 16
_UNSAFE = re.compile(rb"[^ -\[\]-~]")

Stream = Callable[[IO[bytes]], object]


class CutShortError(TransientError):
    """The script may have run, in whole or in part."""


class Reply(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def complaint(self) -> str:
        return last_lines(self.err) or f"exit status {self.status}"


class Shell(Protocol):
    def run(self, script: str, send: Stream | None = None, receive: Stream | None = None) -> Reply:
        """`send` writes the script's stdin, and `receive` reads its stdout in place of `Reply.out`."""

    def check(self) -> Iterator[CheckStep]: ...

    def close(self) -> None: ...


class LocalShell:
    def __init__(self, environ: Mapping[str, str], owner: tuple[int, int] | None = None) -> None:
        self._options: dict[str, Any] = {"env": environ, "cwd": "/"}
        if owner:
            self._options |= {"user": owner[0], "group": owner[1], "extra_groups": []}

    def run(self, script: str, send: Stream | None = None, receive: Stream | None = None) -> Reply:
        return exchange(["/bin/sh", "-c", BOOTSTRAP], script, send, receive, **self._options)

    def check(self) -> Iterator[CheckStep]:
        yield from ()

    def close(self) -> None:
        pass


def last_lines(text: str, count: int = 4) -> str:
    return "; ".join([line.strip()[:300] for line in text.splitlines() if line.strip()][-count:])


def for_printf(text: bytes, unsafe: re.Pattern[bytes]) -> bytes:
    """Spell the unsafe bytes in octal, which `printf %b` turns back."""
    return unsafe.sub(lambda byte: b"\\0%03o" % byte[0][0], text)


def exchange(command: Sequence[str], script: str, send: Stream | None, receive: Stream | None, **options: Any) -> Reply:
    marker = secrets.token_hex(12).encode()
    framed = b"printf %s; printf %s >&2; (\n%s\n); echo %s:$?:" % (marker, marker, os.fsencode(script), marker)
    with _scratch_file() as errors, _started(command, errors, options) as process:
        pipes = _Pipes(process)
        with suppress(BrokenPipeError):  # the reply tells why the other side stopped reading
            pipes.write(for_printf(framed, _UNSAFE) + b"\n")
            if send:
                send(cast(IO[bytes], pipes))
        pipes.end_input()
        out, failure = b"", None
        if pipes.skip_to(marker):
            if receive:
                try:
                    receive(cast(IO[bytes], pipes))
                except TransientError as error:
                    failure = error
                while pipes.read(_CHUNK):
                    pass
            else:
                out = pipes.readall()
        errors.seek(0)
        err = errors.read().rpartition(marker)[2].decode(errors="replace")
    end = re.search(marker + rb":(\d+):", pipes.tail)
    if not end:
        raise CutShortError(last_lines(err) or "the reply was cut short")
    reply = Reply(int(end[1]), os.fsdecode(out.rpartition(marker)[0]), err)
    if failure:
        raise TransientError(f"{failure} ({reply.complaint})") if reply.status else failure
    return reply


def _scratch_file() -> AbstractContextManager[IO[bytes]]:
    """A file for stderr, in memory where possible, so that a full disk does not stop polls."""
    return open(os.memfd_create("stderr"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


@contextmanager
def _started(
    command: Sequence[str], errors: IO[bytes], options: Mapping[str, Any]
) -> Iterator[subprocess.Popen[bytes]]:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, 0, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True, **options
        )
    except OSError as error:
        raise TransientError(f"can't start {command[0]}: {error.strerror}") from None
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)


class _Pipes(io.RawIOBase):
    """A process's stdin and stdout as one file that gives up after a silence."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._stdin, self._stdout = process.stdin, process.stdout
        os.set_blocking(self._stdin.fileno(), False)
        self._unread = b""
        self._ended = False
        self._written = 0
        self.tail = b""  # the last bytes that came, among them the end marker

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:
            if self._wait(writing=True):
                with suppress(BlockingIOError):
                    rest = rest[os.write(self._stdin.fileno(), rest) :]
        self._written += len(data)
        return len(data)

    def tell(self) -> int:
        return self._written

    def end_input(self) -> None:
        self._stdin.close()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread and not self._ended:
            self._wait()
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def skip_to(self, marker: bytes) -> bool:
        while marker not in self._unread and not self._ended:
            self._unread = self._unread[-len(marker) :]
            self._wait()
        _, found, self._unread = self._unread.partition(marker)
        return bool(found)

    def _wait(self, writing: bool = False) -> bool:
        """Take in what has come, and say whether stdin has room."""
        poller = select.poll()
        if writing:
            poller.register(self._stdin, select.POLLOUT)
        if not self._ended:
            poller.register(self._stdout, select.POLLIN)
        ready = dict(poller.poll(SILENCE * 1000))
        if not ready:
            raise CutShortError(f"no answer for {SILENCE:.0f} s")
        if self._stdout.fileno() in ready:
            chunk = os.read(self._stdout.fileno(), _CHUNK)
            self._ended = not chunk
            self._unread += chunk
            self.tail = self.tail[-_CHUNK:] + chunk
        return writing and self._stdin.fileno() in ready
