"""The pipe to the helper, a child that runs gridgate's own Python. It is started by the first call."""

import atexit
import json
import os
import subprocess
import threading
from contextlib import suppress
from typing import Any, Dict, List, Optional

_PATIENCE = 10  # seconds for which an exit waits for the helper's


class CallError(Exception):
    def __init__(self, message: str, is_input: bool = False) -> None:
        super().__init__(message)
        self.is_input = is_input


class Helper:
    def __init__(self) -> None:
        self.command: List[str] = []
        self._process: Optional["subprocess.Popen[bytes]"] = None
        self._sent: Optional[Dict[str, Any]] = None  # the surroundings that the helper has
        self._owner, self._lock, self._is_busy = os.getpid(), threading.RLock(), False

    def call(self, name: str, **arguments: Any) -> Any:
        if self._owner != os.getpid():
            self.after_fork()
        with self._lock:
            if self._is_busy:  # a signal handler has come between a request and its reply
                return self._call_another(name, arguments)
            self._is_busy = True
            try:
                reply = self._exchange(name, arguments)
                if reply.get("again"):
                    reply = self._exchange(name, arguments)
            finally:
                self._is_busy = False
        if "result" not in reply:
            raise CallError(reply.get("error", "the gateway moves between hosts; try again"), "is_input" in reply)
        return reply["result"]

    def after_fork(self) -> None:
        """The helper is the parent's. A child that kept its pipe open would keep it alive."""
        process, self._process, self._sent = self._process, None, None
        self._owner, self._lock, self._is_busy = os.getpid(), threading.RLock(), False
        if process:
            process.returncode = 0
            _close_pipes(process)

    def close(self, patience: float = _PATIENCE) -> None:
        process, self._process, self._sent = self._process, None, None
        if process and self._owner == os.getpid():
            _close_pipes(process)
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)

    def _call_another(self, name: str, arguments: Dict[str, Any]) -> Any:
        other = Helper()
        other.command = self.command
        try:
            return other.call(name, **arguments)
        finally:
            other.close()

    def _exchange(self, name: str, arguments: Dict[str, Any]) -> Dict[str, Any]:
        process, surroundings = self._running(), _surroundings()
        request = {"call": name, "arguments": arguments, "surroundings": surroundings != self._sent and surroundings}
        unsent = memoryview(json.dumps(request).encode() + b"\n")
        assert process.stdin and process.stdout
        parts = [b""]
        try:
            with suppress(BrokenPipeError):  # it may have said why
                while unsent:
                    unsent = unsent[os.write(process.stdin.fileno(), unsent) :]
            while not parts[-1].endswith(b"\n"):
                parts.append(os.read(process.stdout.fileno(), 1 << 16))
                if not parts[-1]:
                    raise CallError("gridgate's helper ended without an answer; query to see if the call took effect")
        except BaseException:
            self.close(patience=0.2)  # its reply would pass for that of the next call
            raise
        self._sent = surroundings
        reply: Dict[str, Any] = json.loads(b"".join(parts).decode())
        if reply.get("is_last"):
            self.close()
        return reply

    def _running(self) -> "subprocess.Popen[bytes]":
        if self._process and self._process.poll() is None:
            return self._process
        self.close()
        try:
            # In a session of its own, a Ctrl-C that the client survives does not reach it.
            self._process = subprocess.Popen(
                self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise CallError(f"can't start {self.command[0]}: {error.strerror}; run `gridgate shims` again") from None
        return self._process


def _close_pipes(process: "subprocess.Popen[bytes]") -> None:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()


def _surroundings() -> Dict[str, Any]:
    """What a job takes from its submitter."""
    folder, inode = "a deleted folder", 0
    with suppress(OSError):
        folder, inode = os.getcwd(), os.stat(".").st_ino
    with open("/proc/self/status", "rb") as status:  # `os.umask` would change it under other threads
        umask = next((int(line.split()[1], 8) for line in status if line.startswith(b"Umask:")), 0o022)
    return {"folder": folder, "inode": inode, "umask": umask, "variables": dict(os.environ), "host": os.uname()[1]}


HELPER = Helper()
atexit.register(HELPER.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=HELPER.after_fork)
