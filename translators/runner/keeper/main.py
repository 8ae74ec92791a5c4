"""Starts or restarts the program, saves it when that is due, and ends as the program ends.

Arguments: the settings in JSON, the sandbox, the job's record, the checkpoint's archive, the runner's list of files
to send home (or nothing), and the program's command line.
"""

import json
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from typing import Any, Dict, List, Mapping, NoReturn, Optional, Sequence, Set

from . import folders
from .dmtcp import Dmtcp, UnusableError, check_process, check_program
from .files import FOLDER, IMAGES, STATE, Files, State
from .gate import Gate
from .tree import STOPS, Tree, fix_addresses, has_stop_pending

REQUEST = FOLDER + "/request"  # it is there while DMTCP has the program, and any change to it asks for a checkpoint

_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)
_AWAITED = (signal.SIGCHLD, *_PASSED_ON, *STOPS)
_NEVER = float("inf")
_NOTED_AT_ONCE = 10000  # checkpoints; a record that grew without end could not be read
# In seconds.
_BETWEEN_LOOKS = 1  # at the disk
_TRIES_AT_A_STOP = 3
_LAST_WORDS = 5  # for a program that could not be saved, from SIGTERM to SIGKILL
_STRAGGLERS = 10  # from when the gate holds one process until it must hold all
_MOST_BETWEEN_TRIES = 60
_AFTERMATH = 1  # of a checkpoint or a restart, in which a crash is still blamed on DMTCP
_MOST_TO_BEGIN = 120  # from asking for images until the first is begun
_LEAST_MARGIN, _USUAL_MARGIN = 10, 300  # before a time limit


class Keeper:
    def __init__(self, arguments: Sequence[str]) -> None:
        settings, sandbox, self._record, self._archive, self._listing, *self._command = arguments
        self._settings: Dict[str, Any] = json.loads(settings)
        self._given_sandbox, self._sandbox = sandbox, os.path.realpath(sandbox)
        self._environ = _original_environ()
        self._began = time.monotonic()
        self._images_to_restart = 0
        self._due = self._began + (self._settings["interval"] or _NEVER)
        self._limit = self._began + _time_left(self._settings["limit"], self._environ)
        self._margin = _first_margin(self._limit - self._began)
        self._asked_at: Optional[float] = None  # while a checkpoint is under way
        self._held_at: Optional[float] = None
        self._waited = 0  # by looks and not by the clock, which runs on while a job is suspended
        self._pause = 0.05  # before the next try
        self._request, self._next_look = b"", self._began
        self._unsettled: Set[int] = set()
        self._stop, self._stopped_at = 0, _NEVER
        self._is_near_limit = False
        self._suspect_until = 0.0
        self._obstacle = ""
        self._saved, self._saved_at = 0, 0.0

    def run(self) -> NoReturn:
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        resumes = os.path.exists(self._sandbox + "/" + STATE)
        try:
            self._start()
        except (UnusableError, OSError, ValueError, KeyError) as error:
            if resumes:
                self._note("problem=restart", "detail=%s" % error)
                os._exit(126)
            self._note("unsaved=%s" % error)
            self._become(self._command, self._environ)
        while self._tree.status is None:
            self._turn()
        self._end_as(self._tree.status)

    @property
    def _is_restarting(self) -> bool:
        return self._gate.restarted < self._images_to_restart

    def _start(self) -> None:
        self._files = Files(self._sandbox, self._settings["staying"])
        state = self._files.saved_state()
        if state:
            self._files.restore_streams(state)
        else:
            check_program(self._command[0])
            self._files.clear_images()
        own, images = self._sandbox + "/" + FOLDER, self._sandbox + "/" + IMAGES
        self._dmtcp = Dmtcp(self._settings["dmtcp"], own, images, self._environ)
        earlier, names = state["sandboxes"] if state else [], folders.present(self._given_sandbox, self._environ)
        self._sandboxes, moves = folders.remembered(earlier, names), folders.moves(earlier, names)
        self._links = folders.Links(moves)
        self._gate = Gate(lambda: os.kill(os.getpid(), signal.SIGCHLD))
        coordinator = self._dmtcp.start_coordinator(self._gate)
        open(self._sandbox + "/" + REQUEST, "wb").close()
        if state:
            self._restore(state, moves)
            # DMTCP 4.2 can't lower the end of the heap. If its own lies above the program's, as it does half the time
            # for one that is not position-independent, the program crashes when malloc next grows the heap.
            fix_addresses()
        command = self._dmtcp.restart() if state else self._dmtcp.launch(self._command)
        self._tree = Tree(lambda: self._become(command, self._dmtcp.environment(moves)), [coordinator])
        self._gate.open()

    def _restore(self, state: State, moves: Mapping[str, str]) -> None:
        if state["in_place"] != self._settings["in_place"]:
            raise UnusableError("it was made %s" % ("in the initialdir" if state["in_place"] else "in a sandbox"))
        is_next_start = self._settings["starts"] <= state["starts"] + 1
        self._files.restore(state, has_run_since=not (state["is_last"] and is_next_start))
        os.chdir(folders.moved(state["folder"], moves))
        self._links.await_room()
        self._links.make()
        self._images_to_restart = len(self._dmtcp.images(".dmtcp"))

    def _become(self, command: Sequence[str], environ: Mapping[str, str]) -> NoReturn:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
        try:
            os.execve(command[0], list(command), environ)
        except OSError as error:
            self._note("errno=%s" % error.errno)
        os._exit(126)

    def _turn(self) -> None:
        wake_at = min(self._due, self._limit - self._margin) if self._asked_at is None else _NEVER
        wake_at = wake_at if self._gate.admitting.is_set() else 0
        received = signal.sigtimedwait(_AWAITED, max(0.01, min(wake_at - time.monotonic(), 0.5)))
        now = time.monotonic()
        if received and received.si_signo in _PASSED_ON:
            self._tree.signal_main(received.si_signo)
        elif received and received.si_signo in STOPS and not self._stop:
            self._stop, self._stopped_at, self._due, self._pause = received.si_signo, now, now, 0.05
        self._tend(now)
        if not self._stop:
            self._tree.deliver_withheld()
        if not self._gate.admitting.is_set() and not self._is_restarting and self._dmtcp.sees_all_running():
            self._gate.admitting.set()
        if now >= self._next_look:
            self._next_look = now + _BETWEEN_LOOKS
            self._look_for_request()
            self._links.make()
            self._end_if_dmtcp_failed()
            self._end_if_dmtcp_hangs()
        if now >= self._limit - self._margin:
            self._is_near_limit, self._limit, self._due = True, _NEVER, now
        try:
            if self._gate.held:
                self._save_when_all_are_held(now)
            elif now >= self._due and self._asked_at is None and self._tree.status is None:
                self._ask_for_images(now)
        except (UnusableError, OSError) as error:
            self._try_again(str(error))

    def _tend(self, now: float) -> None:
        """A script would go on without a child that DMTCP has crashed, and its results would be wrong."""
        if self._asked_at is not None or self._is_restarting or not self._gate.admitting.is_set():
            self._suspect_until = now + _AFTERMATH
        before = self._tree.crashes
        self._tree.tend()
        if self._tree.crashes > before and now < self._suspect_until:
            self._end_if_dmtcp_failed()
            self._fail("one of the job's processes crashed during a checkpoint or a restart")

    def _look_for_request(self) -> None:
        with suppress(OSError), open(self._sandbox + "/" + REQUEST, "rb") as file:
            request = file.read()
            if request != self._request and self._asked_at is None:
                self._request, self._due = request, 0

    def _ask_for_images(self, now: float) -> None:
        if self._is_restarting or not self._gate.admitting.is_set():
            raise UnusableError("the job has yet to go on from its last checkpoint")
        living = [process for process in self._tree.processes() if not process.is_zombie]
        for process in living:
            check_process(process)
        folders.common_to([process.pid for process in living])
        if not self._dmtcp.ask_for_images():
            raise UnusableError("DMTCP's coordinator did not begin it")
        self._asked_at = now

    def _save_when_all_are_held(self, now: float) -> None:
        self._held_at = self._held_at or now
        images = len(self._dmtcp.images())
        if self._gate.held < images and now < self._held_at + _STRAGGLERS:
            return
        self._end_if_dmtcp_failed()
        processes = self._tree.processes()
        pids = [process.pid for process in processes if not process.is_zombie]
        if not len(pids) == images == self._gate.held or self._tree.pid not in pids:
            raise UnusableError("DMTCP did not save all of the job's processes")
        for process in processes:
            if not process.is_zombie:
                check_process(process)
        # A restart loses an exit status that has yet to be collected, and delivers a signal that was pending.
        # What the program has left so since the last try, it does not mean to take.
        before = self._unsettled
        self._unsettled = {each.pid for each in processes if each.is_zombie or has_stop_pending(each.pid)}
        if self._unsettled - before:
            raise UnusableError("a process was just ending")
        self._files.clear_images(but=self._dmtcp.images())
        is_last = bool(self._stop or self._is_near_limit)
        state = {name: self._settings[name] for name in ("in_place", "starts")}
        state.update(is_last=is_last, sandboxes=self._sandboxes, folder=folders.common_to(pids))
        self._files.save(self._archive, pids, state)
        self._list_archive()
        self._saved, self._saved_at = self._saved + 1, time.time()
        if self._saved <= _NOTED_AT_ONCE:  # the keeper may be killed
            self._note_saved()
        self._obstacle = ""
        if is_last:
            self._leave()
        finished = time.monotonic()
        self._margin = max(self._margin, 2 * (finished - (self._asked_at or now)))
        self._pause = 0.05
        self._go_on(finished + (self._settings["interval"] or _NEVER))

    def _list_archive(self) -> None:
        """At once, so that it comes home even if the runner is killed."""
        if self._listing:
            with open(self._listing, "ab") as listing:
                listing.write(os.fsencode(os.path.relpath(self._archive, self._given_sandbox)) + b"\0")
            self._listing = ""

    def _note_saved(self) -> None:
        self._note("saved=%d" % self._saved, "saved_at=%d" % self._saved_at)

    def _go_on(self, due: float) -> None:
        self._due, self._asked_at, self._held_at = due, None, None
        self._gate.release()

    def _try_again(self, obstacle: str) -> None:
        """Most obstacles pass, as when a process was caught in the middle of an exec."""
        now = time.monotonic()
        self._obstacle = obstacle
        self._pause = min(2 * self._pause, 0.2 if self._stop else _MOST_BETWEEN_TRIES)
        self._go_on(now + self._pause)
        if now > self._stopped_at + _TRIES_AT_A_STOP:
            self._tree.signal_all(self._stop)
            while self._tree.status is None and time.monotonic() < now + _LAST_WORDS:
                signal.sigtimedwait([signal.SIGCHLD], 0.1)
                self._tree.tend()
            self._leave()

    def _leave(self) -> NoReturn:
        """End a program that is to go on in another run."""
        if not self._stop:
            self._note("problem=limit")
        self._kill_all()
        _die_by(self._stop or signal.SIGTERM)

    def _end_if_dmtcp_failed(self) -> None:
        """Also if only a child was hit, since the job's results could not be trusted."""
        complaint = self._dmtcp.complaint()
        if complaint:
            self._fail(complaint)

    def _end_if_dmtcp_hangs(self) -> None:
        """A checkpoint can't be called off, so the job would stand still for ever."""
        is_waiting = self._asked_at is not None and not self._dmtcp.images()
        self._waited = self._waited + _BETWEEN_LOOKS if is_waiting else 0
        if self._waited > _MOST_TO_BEGIN:
            self._fail("it did not begin a checkpoint in %d s" % _MOST_TO_BEGIN)

    def _fail(self, detail: str) -> NoReturn:
        if not self._stop:
            self._note("problem=restart" if self._is_restarting else "problem=dmtcp", "detail=" + detail)
        self._kill_all()
        _die_by(self._stop or signal.SIGTERM)

    def _end_as(self, status: int) -> NoReturn:
        self._end_if_dmtcp_failed()
        if self._is_restarting:
            self._fail("the program ended before it was whole")
        self._kill_all()
        if os.WIFSIGNALED(status):
            _die_by(os.WTERMSIG(status))
        os._exit(os.WEXITSTATUS(status))

    def _kill_all(self) -> None:
        """The coordinator goes last, since a process that the gate holds would go on without it."""
        if self._saved > _NOTED_AT_ONCE:
            self._note_saved()
        if self._obstacle:
            self._note("unsaved=" + self._obstacle)
        deadline = time.monotonic() + _STRAGGLERS
        while self._tree.processes() and time.monotonic() < deadline:
            self._tree.signal_all(signal.SIGKILL)
            signal.sigtimedwait([signal.SIGCHLD], 0.01)
            self._tree.tend()
        self._dmtcp.stop_coordinator()
        self._links.remove()
        with suppress(OSError):
            self._files.clear_images()

    def _note(self, *lines: str) -> None:
        with suppress(OSError), open(self._record, "ab") as record:
            record.write(b"".join(os.fsencode(line.replace("\n", " ")) + b"\n" for line in lines))


def _original_environ() -> Dict[str, str]:
    with open("/proc/self/environ", "rb") as original:  # Python adds LC_CTYPE to os.environ
        entries: List[str] = os.fsdecode(original.read()).split("\0")
    return dict(entry.partition("=")[::2] for entry in entries if entry.find("=") > 0)


def _time_left(limit: int, environ: Mapping[str, str]) -> float:
    """Slurm tells when it will end the job, also by a partition's limit. A time that has passed is another job's."""
    end = environ.get("SLURM_JOB_END_TIME", "")
    by_slurm = int(end) - time.time() if end.isdecimal() else 0
    return min(limit or _NEVER, by_slurm if by_slurm > 0 else _NEVER)


def _first_margin(time_left: float) -> float:
    """How long before its limit a job is saved, until a checkpoint has shown that it needs longer."""
    return min(max(time_left / 10, _LEAST_MARGIN), time_left / 2, _USUAL_MARGIN)


def _die_by(number: int) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    os._exit(128 + number)


def main() -> NoReturn:
    Keeper(sys.argv[1:]).run()
