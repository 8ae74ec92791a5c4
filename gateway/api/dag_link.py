"""All that the process which runs a DAG needs of the queue. It is not public."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from sqlite3 import OperationalError
from typing import NamedTuple

from backends.base import HoldCode
from gateway.lifecycle import events, inputs
from gateway.lifecycle.events import EventCode as EventCode
from gateway.lifecycle.nodes import DagState as DagState
from gateway.lifecycle.nodes import DagStatus as DagStatus
from gateway.lifecycle.nodes import NodeState as NodeState
from gateway.lifecycle.nodes import NodeStatus as NodeStatus
from gateway.lifecycle.nodes import Shape as Shape
from gateway.lifecycle.nodes import Stage as Stage
from gateway.lifecycle.states import JobId, Status
from gateway.operations import control, waiting
from gateway.operations.admission import Warnings as Warnings
from gateway.operations.dags import submit as dag_submit
from gateway.operations.dags.checks import macro_faults as macro_faults
from gateway.operations.dags.workflow import Turn as Turn
from gateway.operations.dags.workflow import Workflow as Workflow
from gateway.operations.submit import Batch as Batch
from gateway.sites import config
from gateway.sites.router import LoginError as LoginError
from gateway.sites.router import Router
from gateway.store import agent_lock, userlog
from gateway.store import dag_scripts as dag_scripts
from gateway.store.dags import NodeEvent as NodeEvent
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from gateway.store.wake_calls import WakeCalls
from translators.ad import Ad, Value
from translators.errors import InputError

HEARTBEAT = agent_lock.HEARTBEAT
DatabaseError = OperationalError  # `linked` turns it into a StoreError
_EVENTS_AT_ONCE = 20_000


class Updates(NamedTuple):
    cursor: int
    events: list[NodeEvent]
    has_more: bool
    retries: list[str]  # failed nodes that the user wants run again


class Changes(NamedTuple):
    """What a turn stores besides the DAG's own state."""

    nodes: Mapping[str, NodeState]
    attributes: Mapping[str, Value]  # of the DAG's job
    post_scripts: Sequence[tuple[str, int, int]]  # node, cluster and exit code, for the nodes' log
    retries: Sequence[str]  # those that have been acted on


@contextmanager
def linked(job_ad_file: str) -> Iterator["DagLink"]:
    """`job_ad_file` is the one in the sandbox of the DAG's job."""
    if not (home := Home.around(job_ad_file) if job_ad_file else None):
        raise InputError("this runs only as the job of a DAG; start one with `gridgate submit-dag FILE`")
    token = os.path.basename(os.path.dirname(job_ad_file))
    with open_store(home) as store:
        if not (found := store.attempts.get(token)):
            raise InputError(f"{job_ad_file} belongs to no job; start a DAG with `gridgate submit-dag FILE`")
        home.dag_folder(found[0].cluster).mkdir(parents=True, exist_ok=True)
        with closing(WakeCalls(home.dag_pipe(found[0].cluster))) as calls:
            yield DagLink(store, found[0], calls)


class DagLink:
    def __init__(self, store: Store, job: JobId, calls: WakeCalls) -> None:
        self._store = store
        self._job = job
        self._calls = calls
        self._looked_after = 0.0
        self.dag = job.cluster
        self.folder = store.home.dag_folder(self.dag)

    @property
    def ad(self) -> Ad:
        return self._own().ad

    def begin(self, file: str) -> DagState:
        """Raises InputError if another job runs this file."""
        dags = self._store.dags
        with self._store.transaction(durable=False):
            if rival := dag_submit.live_run(self._store, file, besides=self.dag):
                raise InputError(f"it is running already, as job {rival}", file)
            dags.add(self.dag, file)
            state = dags.state(self.dag)
            assert state is not None
            if state.stage in (Stage.NEW, Stage.AGAIN):
                state.cursor = dags.last_event()
            return state

    def nodes(self) -> dict[str, NodeState]:
        return self._store.dags.nodes(self.dag)

    def done_earlier(self, workflow: Workflow) -> list[str]:
        """The nodes that were done in a run which was cut off before it could write a rescue file."""
        earlier = self._store.dags.nodes(dag_submit.unfinished_run(self._store, workflow, besides=self.dag))
        return [name for name, state in earlier.items() if state.status is NodeStatus.DONE]

    def set_shape(self, shape: Shape) -> None:
        with self._store.transaction(durable=False):
            self._store.dags.save_shape(self.dag, shape)

    def updates(self, after: int) -> Updates:
        cursor, found = self._store.dags.events(self.dag, after, _EVENTS_AT_ONCE)
        return Updates(cursor, found, cursor - after >= _EVENTS_AT_ONCE, self._store.dags.retries(self.dag))

    def counts(self, cluster: int) -> Counter[Status]:
        return self._store.jobs.counts(Selection((cluster,)))

    def job(self, cluster: int, proc: int) -> Ad:
        stored = self._store.jobs.get(JobId(cluster, proc))
        return stored.ad if stored else Ad()

    def jobs(self, cluster: int) -> Iterator[Ad]:
        return (job.ad for job in self._store.jobs.every(Selection((cluster,))))

    def save(self, state: DagState, changes: Changes, log: str, *, durable: bool, afresh: bool = False) -> bool:
        """With `afresh`, the nodes that are not given are forgotten.

        It stores nothing, and gives False, if the DAG would close just as the user asks for a retry.
        """
        store, now = self._store, int(time.time())
        with store.transaction(durable=durable):
            is_failing = state.stage is Stage.CLOSING and state.status is DagStatus.NODE_FAILED
            if is_failing and set(store.dags.retries(self.dag)).difference(changes.retries):
                return False
            if afresh:
                store.dags.forget_nodes(self.dag)
            store.dags.save(self.dag, state)
            store.dags.save_nodes(self.dag, changes.nodes)
            store.dags.drop_retries(self.dag, changes.retries)
            for node, cluster, code in changes.post_scripts:
                event = events.post_script_ended(node, code)
                store.events.add_to_log(JobId(cluster, 0), os.fsencode(log), [event], now)
            if changes.attributes:
                job = self._own()
                store.jobs.save(job._replace(ad=job.ad | changes.attributes))
        userlog.flush(store)  # before any script that reads a log is started
        return True

    def submitted_with(self, key: str) -> tuple[int, int] | None:
        return self._store.jobs.submitted_with(key)

    def batch(self, workflow: Workflow, warnings: Warnings) -> Batch:
        router = Router(config.load(self._store.home), workflow.environ, site=workflow.options.site)
        return Batch(self._store, router, warnings)

    def write_subdag(self, workflow: Workflow) -> str:
        """-force counts only the first time that this DAG runs the file. Later it goes on from its rescue file."""
        if max(self._store.dags.of_file(workflow.file), default=0) > self.dag:
            workflow = replace(workflow, options=replace(workflow.options, force=False))
        return dag_submit.write_files(self._store.home, workflow)

    def publish(self, batch: Batch, *, despite_removal: bool) -> list[tuple[int, int]] | None:
        """None if the DAG was removed meanwhile: that removal would never reach these jobs."""
        with self._store.transaction():
            if self.ad.integer("JobStatus") == Status.REMOVED and not despite_removal:
                return None
            published = batch.publish()
        control.announce(self._store)
        return published

    def remove(self, cluster: int | None, reason: str) -> None:
        """Remove a node's jobs, or with None those of all nodes."""
        with self._store.transaction():
            self._store.remove_all(
                self._store.dags.queued_clusters(self.dag) if cluster is None else (cluster,), reason
            )
        control.announce(self._store)

    def hold(self, reason: str) -> None:
        with self._store.transaction():
            self._store.apply(self._own(), inputs.Hold(reason, HoldCode.JOB_POLICY))
        control.announce(self._store)

    def wait(self, other: int, timeout: float) -> None:
        """Wait until the store changes, or the event counter `other` is raised. It restarts an agent that has died."""
        self._calls.wait(other, max(0, min(timeout, HEARTBEAT)))
        if time.monotonic() - self._looked_after >= HEARTBEAT / 2:
            self._looked_after = time.monotonic()
            self._store.check_format()
            self._store.home.lease()
            waiting.ensure_agent(self._store)

    def _own(self) -> StoredJob:
        if not (job := self._store.jobs.get(self._job)):
            raise InputError(f"job {self._job} has been pruned")
        return job
