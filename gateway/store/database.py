"""The SQLite store. Commands and the agent each open it, and change a job only through the lifecycle."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from gateway.lifecycle import costs, inputs, machine
from gateway.lifecycle.states import AttemptState, Status
from gateway.placement import demand, limits
from gateway.placement.demand import Demand, Reservation
from gateway.store import codec, pruning, room, schema, upgrade, wake_calls, write_lock
from gateway.store.attempts import Attempts
from gateway.store.dags import Dags
from gateway.store.endpoints import Endpoints
from gateway.store.events import Events
from gateway.store.home import Home
from gateway.store.intake import Intake
from gateway.store.jobs import Jobs, StoredJob
from gateway.store.lines import Lines
from gateway.store.listeners import Listeners
from gateway.store.overview import Overview
from gateway.store.run_times import RunTimes
from gateway.store.runs import Runs
from gateway.store.selection import Selection
from gateway.store.sent import SentRecords
from gateway.store.spool import Spool
from translators.classad.jobad import is_dag

_CLEANUP_PATIENCE = 120  # seconds for which a clean-up at a silent site keeps the agent up
_NO_SHARE = Reservation()
_OF_DAGS = ("dagmanjobid", "otherjobremoverequirements")


class Foreseen(NamedTuple):
    """A step that was worked out with no lock held, and the state that it starts from."""

    job: StoredJob
    attempt: AttemptState | None
    step: machine.Step


class Store:
    def __init__(self, home: Home, connection: sqlite3.Connection) -> None:
        self.home = home
        self._connection = connection
        self._durable: bool | None = None
        self._version = 0  # changes when another process has written
        self.endpoints = Endpoints(connection)
        self.jobs = Jobs(connection)
        self.lines = Lines(connection, self.jobs)
        self.attempts = Attempts(connection, self.endpoints)
        self.sent = SentRecords(connection, self.endpoints)
        self.spool = Spool(home.spool, connection, self.jobs, lambda: self.transaction(durable=False))
        self.events = Events(connection)
        self.runs = Runs(connection)
        self.run_times = RunTimes(connection)
        self.dags = Dags(connection)
        self._dags_concerned: set[int] = set()  # by the present transaction
        self.overview = Overview(connection)
        self.listeners = Listeners(connection)

    @property
    def gateway_id(self) -> str:
        return str(self._connection.execute("SELECT value FROM meta WHERE key = 'gateway_id'").fetchone()[0])

    @property
    def next_cluster(self) -> int:
        return int(self._connection.execute("SELECT value + 1 FROM meta WHERE key = 'cluster'").fetchone()[0])

    def check_format(self) -> None:
        """For a process that keeps the store open, and that an upgrade does not end. Raises StoreError."""
        schema.is_outdated(self._connection, self.home.database)

    def clock(self) -> tuple[str, float]:
        """The id of the boot in which an agent last ran, and when that boot was by the clock of the time."""
        stored = self._connection.execute("SELECT value FROM meta WHERE key = 'clock'").fetchone()
        boot, booted_at = codec.load(stored[0]) if stored else ("", 0)
        return boot, booted_at

    def set_clock(self, boot: str, booted_at: float) -> None:
        self._connection.execute("INSERT OR REPLACE INTO meta VALUES ('clock', ?)", (codec.dump([boot, booted_at]),))

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """Any commit outlives a killed process. A durable one also outlives a power cut."""
        if durable != self._durable:
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        write_lock.take(self._connection, self.home.database)
        try:
            with self._connection:
                yield
        except BaseException:
            self.endpoints.forget()
            raise
        while self._dags_concerned:
            wake_calls.call(self.home.dag_pipe(self._dags_concerned.pop()))

    @contextmanager
    def turn(self, *, durable: bool) -> Iterator[None]:
        """A transaction that may reuse the rows of the turn before, if nothing else has been written since."""
        kept = self.jobs.recent, self.attempts.recent
        with self.transaction(durable=durable):
            version = self._connection.execute("PRAGMA data_version").fetchone()[0]
            for recent in kept:
                if version != self._version:
                    recent.forget()
                recent.trusted = True
            self._version = 0  # until it is committed
            try:
                yield
            finally:
                for recent in kept:
                    recent.trusted = False
        self._version = version

    def intake(self) -> Intake:
        with self.transaction(durable=False):
            return Intake(self._connection)

    def has_work(self) -> bool:
        has_jobs = self.jobs.any_waiting_or_watched() or self.attempts.any_open(time.time() - _CLEANUP_PATIENCE)
        return has_jobs or bool(self.listeners.due(1))

    def apply(self, job: StoredJob, action: inputs.Action, share: Reservation = _NO_SHARE) -> machine.Step:
        """Apply an action to a job that was read in this transaction."""
        return self._apply(job, self.attempt_of(job), action, share)

    def remove_all(self, clusters: Iterable[int], reason: str) -> None:
        """Remove these clusters' unfinished jobs. Call inside a transaction."""
        for job in (job for cluster in clusters for job in self.jobs.queued(Selection((cluster,)))):
            if job.ad.integer("JobStatus") != Status.COMPLETED:
                self.apply(job, inputs.Remove(reason))

    def wake_dag(self, dag: int) -> None:
        """Once the present transaction is committed."""
        self._dags_concerned.add(dag)

    def foresee(self, job: StoredJob, action: inputs.Action) -> Foreseen:
        attempt = self.attempt_of(job)
        return Foreseen(job, attempt, machine.step(job.ad, attempt, action, int(time.time())))

    def apply_foreseen(self, job: StoredJob, action: inputs.Action, foreseen: Foreseen | None) -> machine.Step:
        """As `apply`, but with the step that was worked out beforehand, if there is one and it still fits."""
        if foreseen and self._still_fits(foreseen):
            return self._record(job, foreseen.attempt, foreseen.step, int(time.time()))
        return self.apply(job, action)

    def foresee_report(self, token: str, item: inputs.Input) -> Foreseen | None:
        if not (found := self._with_job(token)):
            return None
        job, attempt = found
        return Foreseen(job, attempt, machine.step(job.ad, attempt, item, int(time.time())))

    def carry_out(self, foreseen: Foreseen) -> bool:
        """Call inside a transaction. It does nothing, and gives False, if the job has changed meanwhile."""
        if fits := self._still_fits(foreseen):
            self._record(*foreseen, int(time.time()))
        return fits

    def report(self, token: str, *items: inputs.Input) -> None:
        """Apply updates of one attempt."""
        for item in items:
            if found := self._with_job(token):
                self._apply(*found, item, _NO_SHARE)

    def prune(self, before: float) -> dict[int, int]:
        """Forget the clusters that finished before then, and give the size of each."""
        pruned = {}
        for cluster in pruning.finished_clusters(self._connection, before):
            with self.transaction(durable=False):
                if pruning.finished_clusters(self._connection, before, cluster):  # not retried since
                    pruned[cluster] = self.jobs.cluster_size(cluster)
                    pruning.forget(self._connection, cluster)
            if cluster in pruned:
                self.spool.discard(cluster)
        if pruned:
            with self.transaction(durable=False):
                self.run_times.forget_unused()
        if pruned and not self.has_work():  # it would keep a busy agent waiting; freed pages are reused anyway
            self._connection.execute("VACUUM")
        return pruned

    def widen(self, narrow: Demand, names: Iterable[str]) -> None:
        """Sort a demand's waiting jobs anew, now that matching also reads these attributes."""
        while turn := self.jobs.first_waiting(narrow.id):
            job = self.jobs.get(turn.job)
            assert job is not None
            shape = demand.shape(job.ad, [*narrow.ad, *names], matched=False)
            self.jobs.save(job._replace(demand=self.endpoints.add_demand(narrow.endpoints, shape)))

    def _still_fits(self, foreseen: Foreseen) -> bool:
        job, attempt, _ = foreseen
        return self.jobs.get(job.id) == job and (not attempt or self.attempts.get(attempt.token) == (job.id, attempt))

    def _apply(
        self, job: StoredJob, before: AttemptState | None, item: inputs.Input, share: Reservation
    ) -> machine.Step:
        now = int(time.time())
        step = machine.step(job.ad, before, item, now)
        if isinstance(item, inputs.Dispatched) and step.attempt and not before:
            ad, program = job.ad | item.judged if item.judged else job.ad, self.jobs.program(job.id.cluster)
            self.attempts.add(job.id, step.attempt, share, program, limits.of_job(ad), costs.claim_of(ad))
        return self._record(job, before, step, now)

    def _with_job(self, token: str) -> tuple[StoredJob, AttemptState] | None:
        """None if the attempt's job has been pruned."""
        found = self.attempts.get(token)
        return (job, found[1]) if found and (job := self.jobs.get(found[0])) else None

    def attempt_of(self, job: StoredJob) -> AttemptState | None:
        current = self.attempts.get(job.token) if job.token else None
        return current[1] if current else None

    def _record(self, job: StoredJob, before: AttemptState | None, step: machine.Step, now: int) -> machine.Step:
        token = job.token
        if step.attempt and step.attempt != before:
            if before:
                self.attempts.update(job.id, step.attempt)
            if not before or before.current:
                token = step.attempt.token if step.attempt.current else None
        if step.changes or token != job.token:
            job = job._replace(ad=job.ad | step.changes, token=token)
            self.jobs.save(self._reshaped(job) if job.ad.integer("JobStatus") == Status.IDLE and not token else job)
            if job.ad.has_any(_OF_DAGS):
                self._tell_dags(job, step)
        if step.run and step.cost:
            self.runs.add(job.id, step.run, step.cost, now)
        if step.events:
            self.events.add(job.id, job.ad, step.events, now)
        return step

    def _tell_dags(self, job: StoredJob, step: machine.Step) -> None:
        """A DAG's removal reaches its nodes from here, since its own process may be dead."""
        if dag := job.ad.integer("DAGManJobId"):
            self.wake_dag(dag)
        if is_dag(job.ad):
            self.wake_dag(job.id.cluster)
            if step.changes.get("JobStatus") == Status.REMOVED:
                self.remove_all(self.dags.queued_clusters(job.id.cluster), f"its DAG, job {job.id}, was removed")

    def _reshaped(self, job: StoredJob) -> StoredJob:
        """A job that waits again may ask for something else: it was edited, or a request reads NumJobStarts."""
        old = self.endpoints.demand(job.demand)
        return job._replace(
            demand=self.endpoints.add_demand(old.endpoints, demand.shape(job.ad, old.ad, matched=False))
        )


@contextmanager
def open_store(home: Home, *, as_agent: bool = False) -> Iterator[Store]:
    """Open the store, upgrading it first if an earlier gridgate wrote it."""
    home.create()
    room.free_reserve_if_full(home)
    home.lease()
    with ExitStack() as later, schema.connect(home.database) as connection, ExitStack() as sooner:
        sooner.callback(room.keep_log_if_full, home, later)
        store = Store(home, connection)
        upgrade.run(store, connection, as_agent=as_agent)
        if as_agent:
            room.reserve(home)
        yield store
