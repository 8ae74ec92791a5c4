"""One job inside a starter: the runner's work without a shell, ending in the same record."""

import errno
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from backends import fingerprints
from backends.local import layout, processes
from backends.local.plan import Plan
from backends.local.sandbox import FailedError, Sandbox, write_file

_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
AWAITED = (signal.SIGCHLD, signal.SIGUSR1, *_STOPS)
_MOST_BETWEEN_WALKS = 600  # seconds
_KILL_PATIENCE = 10  # seconds; a process can be stuck in the kernel, or belong to root


class Run:
    """A plain job. Parallel and checkpointing jobs differ in `_prepare`, `_execute` and `_has_ended`."""

    def __init__(self, plans: list[Plan], record: int) -> None:
        self._nodes = [Sandbox(plan, lambda: self._stop_request(0)) for plan in plans]
        self._first = self._nodes[0]
        self._plan = plans[0]
        self._record = record
        self._user = self._system = 0.0
        self._peak = 0  # of the whole tree, as sampled
        self._largest = 0  # of any one process, as the kernel saw it
        self._disk = 0
        self._began = self._started = 0.0  # when the payload started, by the calendar and by the monotonic clock
        self._told_at = self._walked_at = 0.0  # seconds into the run
        self._warning = self._plan.warning if self._plan.wall_time else None
        self._reusable = True

    def run(self) -> bool:
        """Run the job and write its record. Returns whether the starter can take another job."""
        self._append_to_record(f"starter={os.getpid()}")  # from here on, the attempt is never started again
        try:
            self._prepare()
            self._began, self._started = time.time(), time.monotonic()
            problems = self._execute(self._started)
        except FailedError as failure:
            self._wind_up()
            self._append_to_record(*failure.args, "end")
            return self._reusable
        self._wind_up()
        lines = [*problems, self._first.ending, "waiter=starter", f"received={sum(n.received for n in self._nodes)}"]
        lines += (*self._fingerprints(), *self._usage(self._user, self._system))
        for node in self._nodes:
            if names := node.new_files():
                self._write_when_possible(node.plan.sandbox + layout.NEW_FILES, os.fsencode("\0".join(names)))
        self._append_to_record(*filter(None, lines))
        return self._reusable

    def _wind_up(self) -> None:
        self._kill_all()
        self._disk = max(self._disk, sum(node.disk_used(open_up=True) for node in self._nodes))
        for node in self._nodes:
            node.release()

    def _fingerprints(self) -> list[str]:
        """Of the streams that went straight to their files, where the next job may write as soon as this has ended."""
        streams = {"stdout": self._plan.stdout, "stderr": self._plan.stderr}
        return [
            f"wrote={name} {fingerprints.of_file(path)}"
            for name, path in streams.items()
            if path != os.devnull and not path.startswith(self._plan.sandbox)
        ]

    def _usage(self, user: float, system: float) -> tuple[str, ...]:
        """The last lines of a record."""
        times = f"began={self._began}", f"started={self._started}", f"ended={time.monotonic()}"
        peaks = f"memory={max(self._peak, self._largest)}", f"disk={self._disk}"
        return *times, *peaks, f"user={user}", f"system={system}", "end"

    def _tell_usage(self, tree: list[int]) -> None:
        """For the agent, while the job runs. Walking a large sandbox is slow, so that is done ever less often."""
        age = time.monotonic() - self._started
        if age < self._told_at + 1:
            return
        self._told_at = age
        if age >= min(2 * self._walked_at, self._walked_at + _MOST_BETWEEN_WALKS):
            self._walked_at, self._disk = age, max(self._disk, sum(node.disk_used() for node in self._nodes))
        user, system = processes.cpu_of(tree)
        text = "\n".join(self._usage(self._user + user, self._system + system)) + "\n"
        with suppress(OSError):
            write_file(self._plan.sandbox + layout.USAGE, text.encode())

    def _prepare(self) -> None:
        self._first.fill()

    def _execute(self, started: float) -> list[str]:
        """Run the payload. Returns the record's lines on why it did not end by itself."""
        self._first.spawn()
        if reason := self._watch(started):
            self._stop(reason)
        return [reason]

    def _has_ended(self) -> bool:
        return bool(self._first.ending)

    def _on_ending(self, node: Sandbox, line: str) -> None:
        node.ending = line

    def _append_to_record(self, *lines: str) -> None:
        self._write_when_possible(self._record, os.fsencode("\n".join(lines) + "\n"))

    def _write_when_possible(self, target: int | str, data: bytes) -> None:
        """Write, and wait while the disk is full, since failing would cost a finished job its result."""
        while data:
            try:
                if isinstance(target, str):
                    write_file(target, data)
                    return
                data = data[os.write(target, data) :]
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or self._stop_request(1):
                    raise

    def _stop_request(self, timeout: float) -> str:
        """Wait for a signal. The agent's SIGUSR1 may be meant for an earlier job, so only the file counts."""
        received = signal.sigtimedwait(AWAITED, timeout)
        if received and received.si_signo in _STOPS:
            self._reusable = False
            return f"interrupted={signal.Signals(received.si_signo).name[3:]}"
        return "problem=cancelled" if os.access(self._plan.sandbox + layout.CANCEL, os.F_OK) else ""

    def _watch(self, started: float) -> str:
        """Wait until the job ends or must be stopped. Returns the record's line for the reason to stop it, if any."""
        plan = self._plan
        pause = 0.1
        next_look = started + pause
        while True:
            reason = self._stop_request(max(0, next_look - time.monotonic()))
            self._reap()
            if self._has_ended():
                # At shutdown the job may get its SIGTERM a moment before we get ours.
                if not reason and self._first.ending == f"signal={signal.SIGTERM:d}":
                    reason = self._stop_request(0.2)
                return reason if reason.startswith("interrupted") else ""
            if reason:
                return reason
            if (now := time.monotonic()) >= next_look:
                tree = processes.descendants(os.getpid())
                if self._uses_too_much(tree):
                    return "problem=memory"
                self._tell_usage(tree)
                if reason := self._overtime(started):
                    return reason
                pause = min(pause * 1.3, 1 if plan.memory or plan.wall_time else 5)
                next_look = now + pause

    def _overtime(self, started: float) -> str:
        left = self._plan.wall_time - (time.monotonic() - started)
        if self._warning and left <= self._warning[1] and not self._first.ending:
            processes.send([self._first.pid], self._warning[0])
            self._warning = None
        return "problem=time" if self._plan.wall_time and left < 0 else ""

    def _uses_too_much(self, tree: list[int]) -> bool:
        used = processes.memory_of(tree)
        if len(tree) > 1 and used > self._peak:
            used = processes.memory_of(tree, exact=True)
        self._peak = max(self._peak, used)
        return 0 < self._plan.memory < used

    def _stop(self, reason: str) -> None:
        """Send the job its kill signal and wait out its grace period, unless it is over its memory."""
        if reason == "problem=memory":
            return
        tree = processes.descendants(os.getpid())
        processes.send(tree, self._plan.kill_signal)
        processes.send(tree, signal.SIGCONT)
        self._wait_while(lambda: True, self._plan.grace)

    def _wait_while(self, condition: Callable[[], bool], seconds: float) -> None:
        """Wait while the condition holds and the job has a process left, for at most `seconds`."""
        deadline = time.monotonic() + seconds
        while self._reap() and condition() and (left := deadline - time.monotonic()) > 0:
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
        """Collect the ended processes and their usage. Returns whether any is left."""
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
            code = os.waitstatus_to_exitcode(status)
            for node in self._nodes:
                if node.pid == pid and not node.ending:
                    self._on_ending(node, f"signal={-code}" if code < 0 else f"exit={code}")
