"""The built-in pool as a backend. The gateway decides what fits; this runs it.

A lock on an attempt's record is the proof of life: it is taken before the job is handed to a starter, and the kernel
lets go of it when the starter does, however that happens.
"""

import fcntl
import getpass
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from backends.base import (
    Attempt,
    CheckStep,
    Context,
    HoldCode,
    Outcome,
    Parcel,
    PermanentError,
    RemoteState,
    Report,
    Site,
    SiteError,
    TransientError,
    Usage,
)
from backends.credentials.files import write_private
from backends.local import layout, processes
from backends.local.endings import conclude, fields_of
from backends.local.locks import try_lock
from backends.local.machine import Machine, free_disk
from backends.local.planning import marks_of, plans_for
from backends.local.starters import Starters
from backends.local.visit import LocalVisit
from backends.staging.endings import usage_of
from backends.staging.files import failure
from backends.staging.results import record_in
from translators import local
from translators.ad import Ad
from translators.runner import parallel
from translators.translation import Order, Translation

SHORTAGE_PAUSE = 10  # seconds without new jobs after one could not start for lack of disk or processes


class LocalBackend:
    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        self._machine = Machine(site.settings)
        self._dmtcp: str = site.settings.get("dmtcp", "")
        self._context = context
        self._folder = os.path.abspath(context.folder / "jobs")
        self._lock = threading.RLock()
        self._starters: Starters | None = None
        self._states: dict[str, RemoteState] = {}  # what we know without looking at the disk
        self._gpus: dict[str, tuple[str, ...]] = {}  # of running attempts
        self._unwanted: set[str] = set()  # cleaned while they ran
        self._shortage: tuple[float, TransientError] | None = None
        self._closed = False
        self._reports = {state: Report(state, usage=Usage(host=self._machine.host)) for state in RemoteState}

    @staticmethod
    def login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
        return {}

    def identity(self) -> str:
        try:
            return f"{getpass.getuser()}@{self._machine.host}"
        except (KeyError, OSError):
            return f"{os.getuid()}@{self._machine.host}"

    def translate(self, orders: Sequence[Order]) -> Sequence[Translation]:
        return local.write(orders)

    def create(self, parcels: Sequence[Parcel]) -> Mapping[str, str | SiteError]:
        """Nothing exists before `start`, so the token serves as the id."""
        ids: dict[str, str | SiteError] = {}
        for parcel in parcels:
            token = parcel.attempt.token
            if refusal := local.refusal(parcel.attempt.job):
                ids[token] = PermanentError(refusal)
                continue
            ids[token] = token
            with self._lock:
                if self._state(token) is RemoteState.ABSENT:
                    self._states[token] = RemoteState.QUEUED
        return ids

    def find(self, attempts: Sequence[Attempt]) -> Mapping[str, str]:
        with self._lock:
            return {token: token for token, _, _ in attempts if self._state(token) is not RemoteState.ABSENT}

    def start(self, parcels: Sequence[Parcel]) -> Mapping[str, SiteError]:
        failures: dict[str, SiteError] = {}
        for parcel in parcels:
            try:
                with self._lock:
                    self._start(parcel)
                    self._state(parcel.attempt.token)  # takes it up, if an earlier agent started it
            except SiteError as error:
                failures[parcel.attempt.token] = error
            except (OSError, RuntimeError) as error:  # the second is for want of a thread
                cause = f"the pool can't start jobs in {self._folder}: {getattr(error, 'strerror', '') or error}"
                failures[parcel.attempt.token] = TransientError(f"{cause}; they wait until it can")
        return failures

    def poll(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        with self._lock:
            return {attempt.token: self._reports[self._state(attempt.token)] for attempt in attempts}

    def read_usage(self, attempts: Sequence[Attempt]) -> Mapping[str, Usage]:
        records = {token: record_in(self._sandbox(token) + layout.USAGE) for token, _, _ in attempts}
        return {
            token: usage_of(record)._replace(host=self._machine.host) for token, record in records.items() if record
        }

    def renew(self, attempt: Attempt, name: str, content: bytes) -> None:
        for node in range(parallel.node_count(attempt.job)):
            if os.path.exists(path := f"{layout.node_sandbox(self._sandbox(attempt.token), node)}/{name}"):
                write_private(path, content)

    def collect(self, attempts: Sequence[Attempt]) -> Mapping[str, Outcome | SiteError]:
        return {attempt.token: self._collect(attempt) for attempt in attempts}

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            self._cancel(attempt.token)

    def suspend(self, attempt: Attempt, stopped: bool) -> None:
        fields = fields_of(self._sandbox(attempt.token))
        if starter := self._live_starter(fields):
            processes.send_to_tree(starter, signal.SIGSTOP if stopped else signal.SIGCONT)
            if processes.descendants(starter):
                return
        if stopped:
            raise TransientError("none of its processes is running")

    def clean(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            self._clean(attempt.token)

    def sweep(self, keep: Callable[[str], bool]) -> Sequence[str]:
        tokens = [token for token in self._tokens() if token.startswith(self._context.gateway_id) and not keep(token)]
        for token in tokens:
            self._clean(token)
        return tokens

    def describe(self) -> Sequence[Ad]:
        most = {"MaxJobsRunning": self._machine.max_jobs} if self._machine.max_jobs else {}
        return [self._machine.ad | {"Disk": free_disk(self._context.folder), **most}]

    def check(self) -> Iterator[CheckStep]:
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            usable = os.access(self._folder, os.W_OK) and not os.statvfs(self._folder).f_flag & os.ST_NOEXEC
        except OSError:
            usable = False
        cure = "" if usable else "set GRIDGATE_HOME to a folder where you may write and execute files"
        yield CheckStep("folder", usable, self._folder, cure)
        if usable:
            ad = self._machine.ad
            yield CheckStep("size", True, f"{ad['Cpus']} CPUs, {ad['Memory']} MiB, {ad['GPUs']} GPUs")
            if self._dmtcp:
                from backends.transport.dmtcp import check_dmtcp  # here, so that running jobs does not load them
                from backends.transport.shell import LocalShell

                yield check_dmtcp(LocalShell(os.environ), self._dmtcp, "this machine")

    def visit(self, attempt: Attempt) -> LocalVisit:
        return LocalVisit(attempt.job, self._sandbox(attempt.token))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            starters, self._starters = self._starters, None
        if starters:
            starters.close()

    def _sandbox(self, token: str) -> str:
        return f"{self._folder}/{token}"

    def _tokens(self) -> list[str]:
        try:
            return sorted({name.partition(".")[0] for name in os.listdir(self._folder)})
        except FileNotFoundError:
            return []

    def _start(self, parcel: Parcel) -> None:
        token, job, _ = parcel.attempt
        if self._states.get(token) is RemoteState.RUNNING:
            return
        if self._starters is None:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            self._starters = Starters(self._ended)
        sandbox = self._sandbox(token)
        record = os.open(sandbox + layout.RECORD, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            if not try_lock(record, fcntl.LOCK_EX) or (os.fstat(record).st_size and "starter" in fields_of(sandbox)):
                self._states.pop(token, None)
                return
            self._states[token] = RemoteState.QUEUED
            if self._shortage and time.monotonic() < self._shortage[0]:
                raise TransientError(str(self._shortage[1]))
            gpus = self._free_gpus(job.gpus * parallel.node_count(job)) if job.gpus else ()
            os.write(record, f"host={self._machine.host}\nboot={self._machine.boot}\ngpus={','.join(gpus)}\n".encode())
            self._starters.run(token, plans_for(job, parcel.manifest, sandbox, self._machine, gpus), record)
            self._states[token], self._gpus[token] = RemoteState.RUNNING, gpus
        finally:
            os.close(record)

    def _free_gpus(self, count: int) -> tuple[str, ...]:
        if count > len(self._machine.gpus):
            cause = f"the job asks for {count} GPUs and the pool has {len(self._machine.gpus)}"
            raise PermanentError(f"{cause}; lower request_gpus, or set gpus under [pool] in the config")
        for token in self._tokens():
            self._state(token)  # takes up those that an earlier agent started
        taken = {gpu for gpus in self._gpus.values() for gpu in gpus}
        free = tuple(gpu for gpu in self._machine.gpus if gpu not in taken)
        if len(free) < count:
            raise TransientError("the pool's GPUs are in use; the job waits for them")
        return free[:count]

    def _state(self, token: str) -> RemoteState:
        """The attempt's state. One that an earlier agent left running is watched from now on. Call with the lock."""
        if state := self._states.get(token):
            return state
        sandbox = self._sandbox(token)
        try:
            record = os.open(sandbox + layout.RECORD, os.O_RDONLY)
        except FileNotFoundError:
            return RemoteState.ABSENT
        except OSError as error:
            raise TransientError(f"the pool can't read {error.filename}: {error.strerror}") from None
        if try_lock(record, fcntl.LOCK_SH):
            os.close(record)
            self._end_strays(token)
            self._states[token] = RemoteState.ENDED
        else:
            self._states[token] = RemoteState.RUNNING
            self._gpus[token] = tuple(fields_of(sandbox).get("gpus", "").split(","))
            threading.Thread(target=self._await, args=(token, record), name="local-job", daemon=True).start()
        return self._states[token]

    def _await(self, token: str, record: int) -> None:
        try:
            fcntl.flock(record, fcntl.LOCK_SH)
        finally:
            os.close(record)
        self._ended([token], [token])

    def _end_strays(self, token: str) -> None:
        """Kill the processes of a job whose starter was killed, since nobody would record their end or stop them."""
        fields = fields_of(self._sandbox(token))
        if "starter" in fields and "end" not in fields:
            for mark in marks_of(self._sandbox(token)):
                processes.kill_marked(mark)

    def _ended(self, tokens: list[str], doubtful: list[str]) -> None:
        if self._closed:
            return
        for token in doubtful:
            with suppress(OSError):
                self._end_strays(token)
        with self._lock:
            for token in tokens:
                self._states[token] = RemoteState.ENDED
                self._gpus.pop(token, None)
            unwanted = self._unwanted.intersection(tokens)
            self._unwanted -= unwanted
        self._context.wake()
        for token in unwanted:
            with suppress(SiteError):  # left to `sweep`
                self._clean(token)

    def _collect(self, attempt: Attempt) -> Outcome | SiteError:
        try:
            outcome, shortage = conclude(attempt.job, self._sandbox(attempt.token), self._machine.boot)
        except SiteError as error:
            return error
        except OSError as error:
            return failure(f"can't read the job's record in {self._folder}", error, HoldCode.OUTPUT_TRANSFER)
        if shortage:
            self._shortage = (time.monotonic() + SHORTAGE_PAUSE, shortage)
        return outcome

    def _cancel(self, token: str) -> None:
        sandbox = self._sandbox(token)
        with self._lock:
            state = self._state(token)
            if state is RemoteState.QUEUED:
                del self._states[token]
                self._context.wake()
            if state is not RemoteState.RUNNING:
                return
        try:
            # A second name for the record takes no space, so a job that has filled the disk can still be stopped.
            with suppress(FileExistsError):
                os.link(sandbox + layout.RECORD, sandbox + layout.CANCEL)
            fields = fields_of(sandbox)
        except OSError as error:
            raise TransientError(f"the pool can't write in {self._folder}: {error.strerror}") from None
        if starter := self._live_starter(fields):
            processes.send([starter], signal.SIGUSR1)

    def _live_starter(self, fields: Mapping[str, str]) -> int:
        return int(fields.get("starter", 0)) if "end" not in fields and fields.get("boot") == self._machine.boot else 0

    def _clean(self, token: str) -> None:
        with self._lock:
            if self._state(token) is RemoteState.RUNNING:
                self._unwanted.add(token)
                self._cancel(token)
                return
            self._states.pop(token, None)
        try:
            layout.remove(self._sandbox(token))
        except OSError as error:
            raise TransientError(f"the pool can't remove {error.filename}: {error.strerror}") from None
