"""The answer for a DAG: its failed and held nodes, their causes, and what they block."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from backends.base import HoldCode
from gateway.explain.explanation import Explanation
from gateway.lifecycle import policy
from gateway.lifecycle.nodes import DagStatus, NodeState, NodeStatus, Shape, Stage
from gateway.lifecycle.states import JobId, Status
from gateway.operations import dag_nodes
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.classad import own_attributes
from translators.classad.jobad import is_dag, stream_of
from translators.htcondor.dag.graph import JOIN_PREFIX
from translators.text import last_lines

_MOST_NODES = 10
_MOST_NAMES = 8
_DEEPEST = 3  # sub-DAGs that are looked into
_COUNTED = {
    "Failed": "failed",
    "Futile": "can't run",
    "Queued": "in the queue",
    "Prerun": "at their PRE script",
    "Postrun": "at their POST script",
    "Ready": "ready",
    "Unready": "not ready",
}


def explain(store: Store, job: StoredJob, as_job: Explanation) -> Explanation:
    """`as_job` is the answer for the DAG's own job, which is all there is until that has started."""
    dag, ad = job.id.cluster, job.ad
    if not (state := store.dags.state(dag)):
        return as_job
    counts = [f"{count:,} {words}" for name, words in _COUNTED.items() if (count := ad.integer(f"DAG_Nodes{name}"))]
    tally = ", ".join([f"{ad.integer('DAG_NodesDone'):,} of {ad.integer('DAG_NodesTotal'):,} nodes done", *counts])
    nodes, status, file = _Nodes(store, dag), ad.integer("JobStatus"), store.dags.file(dag)
    details = [*state.cause.split("\n"), *nodes.troubles()]
    if state.stage is Stage.OVER:
        ending = "was removed" if state.status is DagStatus.REMOVED else f"ended with exit code {state.exit_code}"
        details += [f"Submitting it again goes on from {state.rescue_file}."] * bool(state.rescue_file)
        summary = f"DAG {dag}, {file}, {ending}" + (f": {tally}." if "DAG_NodesTotal" in ad else ".")
        command = f"gridgate retry {dag}" if policy.failed(ad) else ""
        return Explanation(summary=summary, since=as_job.since, details=tuple(details), command=command)
    if status == Status.REMOVED and job.token:
        details.insert(0, "It is removed, and ends once its FINAL node has run, if it has one.")
    elif status in (Status.REMOVED, Status.COMPLETED):
        cut_off = (
            f"It is the DAG {file}, and had no process to close it. Submitting it again goes on from what is done."
        )
        return replace(as_job, details=(cut_off, *details))
    elif status != Status.RUNNING:
        if ad.value("HoldReasonCode") == HoldCode.JOB_POLICY and not ad.value(own_attributes.HOLD_CAUSE):
            as_job = replace(as_job, details=(), command=f"gridgate release {job.id}")  # it has held itself
        return replace(as_job, details=(*as_job.details, f"It is the DAG {file}: {tally}.", *details))
    if ad.integer("DAG_Status") == DagStatus.HALTED or os.path.exists(f"{file}.halt"):
        details.insert(0, f"It starts no more nodes while {file}.halt exists.")
    elif ad.integer("DAG_NodesReady") and not nodes.waiting:
        details.append("The ready nodes wait for room under -maxjobs, -maxidle or their category's MAXJOBS.")
    if idle := store.dags.queued_clusters(dag, Status.IDLE):
        details.append(f"Jobs of {len(idle):,} node(s) are idle; `gridgate why {idle[0]}` explains the first.")
    family = [nodes, *(_Nodes(store, each) for each in dag_nodes.family(store, dag)[1:])]
    command = f"gridgate {'retry' if any(each.failed for each in family) else 'wait'} {dag}"
    command = next((f"gridgate why {each.held[0].id}" for each in family if each.held), command)
    return Explanation(
        summary=f"DAG {dag}, {file}, is running: {tally}.", since=as_job.since, details=tuple(details), command=command
    )


def notes(store: Store, dag: int) -> list[str]:
    """A line for each node that needs the user, for those who wait for the DAG."""
    lines: list[str] = []
    for nodes in (_Nodes(store, each) for each in dag_nodes.family(store, dag)):
        lines += [
            *map(_held, nodes.held),
            *(_troubled(*item) for item in [*nodes.failed, *nodes.waiting][:_MOST_NODES]),
        ]
    return lines[: 2 * _MOST_NODES]


class _Nodes:
    def __init__(self, store: Store, dag: int, depth: int = 0) -> None:
        self._store, self._dag, self._depth = store, dag, depth
        troubled = sorted(store.dags.nodes(dag, troubled=True).items(), key=lambda item: item[1].run)
        self.failed = [item for item in troubled if item[1].status is NodeStatus.FAILED]
        self.waiting = [
            item for item in troubled if item[1].status in (NodeStatus.READY, NodeStatus.PRE) or item[1].due
        ]
        self._held_clusters = store.dags.queued_clusters(dag, Status.HELD)
        firsts = (
            next(store.jobs.queued(Selection((each,)), Status.HELD), None) for each in self._held_clusters[:_MOST_NODES]
        )
        self.held = list(filter(None, firsts))

    def troubles(self) -> Iterator[str]:
        for name, state in self.failed[:_MOST_NODES]:
            yield _troubled(name, state)
            yield from (f"  | {line}" for line in state.output or ())
            yield from self._inside(state.cluster)
            yield from self._blocks(name, have_ended=True)
        if len(self.failed) > _MOST_NODES:
            yield f"... and {len(self.failed) - _MOST_NODES:,} more failed nodes."
        for job in self.held:
            yield _held(job)
            stderr = stream_of(job.ad, "Err")
            yield from (
                f"  | {line}" for line in (last_lines(os.path.join(job.ad.text("Iwd"), stderr)) if stderr else ())
            )
            yield from self._blocks(job.ad.text("DAGNodeName"), have_ended=False)
        if len(self._held_clusters) > _MOST_NODES:
            yield f"... and {len(self._held_clusters) - _MOST_NODES:,} more held nodes."
        yield from (_troubled(*item) for item in self.waiting[:_MOST_NODES])
        for cluster in self._store.dags.queued_subdags(self._dag):
            if inside := list(self._inside(cluster)):
                yield from (f"In the sub-DAG that is job {cluster}:", *inside)

    def _inside(self, cluster: int) -> Iterator[str]:
        job = self._store.jobs.get(JobId(cluster, 0))
        if job and is_dag(job.ad) and self._depth < _DEEPEST:
            yield from (f"  {line}" for line in _Nodes(self._store, cluster, self._depth + 1).troubles())

    def _blocks(self, name: str, *, have_ended: bool) -> Iterator[str]:
        shape, begun = self._graph
        found = shape.blocked_by([shape.names.index(name)], begun, have_ended=have_ended) if name in shape.names else []
        if names := [shape.names[at] for at in found if not shape.names[at].startswith(JOIN_PREFIX)]:
            more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
            yield f"  It blocks {', '.join(names[:_MOST_NAMES])}{more}."

    @cached_property
    def _graph(self) -> tuple[Shape, set[str]]:
        return self._store.dags.shape(self._dag), set(self._store.dags.nodes(self._dag))


def _troubled(name: str, state: NodeState) -> str:
    if state.status is not NodeStatus.FAILED:
        return f"Node {name} waits to try again: {state.cause}"
    return f"Node {name} failed{f' after {state.retry + 1} tries' * bool(state.retry)}: {state.cause}"


def _held(job: StoredJob) -> str:
    return f"Node {job.ad.text('DAGNodeName')} waits, since job {job.id} is held: {job.ad.text('HoldReason')}"
