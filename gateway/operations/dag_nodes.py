"""The nodes of a DAG that has been submitted: how they stand, and running failed ones again."""

from collections.abc import Iterable
from dataclasses import replace

from gateway.lifecycle.nodes import NodeState, NodeStatus, Stage
from gateway.lifecycle.states import JobId, Status
from gateway.operations.records import NodeInfo, Progress
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.classad.jobad import is_dag
from translators.errors import InputError

_NOT_BEGUN = NodeState(NodeStatus.NOT_READY)


def dag_among(store: Store, selection: Selection) -> StoredJob | None:
    """The DAG's own job, if that is all that the selection names."""
    named = [*selection.jobs, *(JobId(cluster, 0) for cluster in selection.clusters)]
    job = store.jobs.get(named[0]) if len(named) == 1 else None
    return job if job and is_dag(job.ad) else None


def required_dag(store: Store, name: str | int) -> StoredJob:
    if not (job := dag_among(store, Selection.of([name]))):
        raise InputError(f"job {name} is not a DAG; `gridgate q -dag` and `gridgate history` list them")
    return job


def with_nodes(store: Store, selection: Selection) -> Selection:
    """As in `condor_q`, a DAG's cluster stands for the jobs of its nodes too."""
    nodes = (cluster for dag in selection.clusters for cluster in store.dags.queued_clusters(dag))
    return selection._replace(clusters=(*selection.clusters, *nodes))


def family(store: Store, dag: int) -> list[int]:
    """The DAG, and all sub-DAGs below it that are in the queue."""
    found = [dag]
    for each in found:
        found += store.dags.queued_subdags(each)
    return found


def nodes(store: Store, dag: int) -> list[NodeInfo]:
    shape, states = store.dags.shape(dag), store.dags.nodes(dag)
    failed = [at for at, name in enumerate(shape.names) if states.get(name, _NOT_BEGUN).status is NodeStatus.FAILED]
    futile = {shape.names[at] for at in shape.blocked_by(failed, set(states), have_ended=True)}
    return [
        NodeInfo(
            name=name,
            state=(NodeStatus.FUTILE if name in futile else state.status).name.lower(),
            cluster=state.cluster or None,
            retries=state.retry,
            cause=state.cause,
        )
        for name in shape.names
        for state in [states.get(name, _NOT_BEGUN)]
    ]


def held_clusters(store: Store, dag: int) -> set[int]:
    """Those of its nodes that have a held job, in a sub-DAG too."""
    held = set(store.dags.queued_clusters(dag, Status.HELD))
    for subdag in store.dags.queued_subdags(dag):
        if any(store.dags.queued_clusters(each, Status.HELD) for each in family(store, subdag)):
            held.add(subdag)
    return held


def progress(store: Store, job: StoredJob) -> Progress:
    """It counts nodes. One that has failed, or can't run for a failure, is done with."""
    dag, ad = job.id.cluster, job.ad
    held = held_clusters(store, dag)
    running = len(set(store.dags.queued_clusters(dag, Status.RUNNING)) - held)
    total = ad.integer("DAG_NodesTotal", 1)
    done = sum(ad.integer(f"DAG_Nodes{state}") for state in ("Done", "Failed", "Futile"))
    if not store.jobs.any_queued(Selection((dag,))):
        return Progress(0, 0, 0, total, ())
    return Progress(max(0, total - done - running - len(held)), running, len(held), done, ())


def retry(store: Store, job: StoredJob) -> str | None:
    """Ask a living DAG to run its failed nodes again, or the one that this job belongs to. Call inside a transaction.

    Gives why it can't, or "" once it is asked. None means that no living DAG is concerned, and the job is on its own.
    """
    status = job.ad.integer("JobStatus")
    if is_dag(job.ad) and is_alive(store, job.id.cluster):
        refusals = [retry_nodes(store, each, None) for each in family(store, job.id.cluster)]
        return refusals[0] * all(refusals)
    if is_dag(job.ad) and store.dags.state(job.id.cluster) and not is_alive(store, job.ad.integer("DAGManJobId")):
        latest = store.dags.of_file(store.dags.file(job.id.cluster))[0]
        if latest != job.id.cluster:
            return f"has been followed by job {latest}, which ran the same DAG"
    dag, name = job.ad.integer("DAGManJobId"), job.ad.text("DAGNodeName")
    if status in (Status.COMPLETED, Status.REMOVED) and is_alive(store, dag):
        state = store.dags.nodes(dag, troubled=True).get(name)
        if state and state.cluster == job.id.cluster:
            return retry_nodes(store, dag, [name])
        return f"is not the last job of a failed node; its DAG, job {dag}, decides what runs"
    return None


def retry_nodes(store: Store, dag: int, names: Iterable[str] | None) -> str:
    """None means all that have failed."""
    failed = [name for name, state in store.dags.nodes(dag, troubled=True).items() if state.status is NodeStatus.FAILED]
    wanted = failed if names is None else list(names)
    if others := sorted(set(wanted).difference(failed)):
        return f"has no failed node {others[0]}"
    state = store.dags.state(dag)
    if not state or state.stage is not Stage.RUNNING:
        return f"can't have single nodes retried now; once the DAG has ended, `gridgate retry {dag}` goes on with it"
    store.dags.add_retries(dag, wanted)
    store.wake_dag(dag)
    return "" if wanted else "has no failed node"


def reopen(store: Store, ad: Ad) -> None:
    """A DAG's job that had ended is to run again. Call inside a transaction."""
    dag = ad.integer("ClusterId")
    if is_dag(ad) and (state := store.dags.state(dag)) and state.stage is Stage.OVER:
        store.dags.save(dag, replace(state, stage=Stage.AGAIN))


def is_alive(store: Store, dag: int) -> bool:
    counts = store.jobs.counts(Selection((dag,)))
    return any(counts[status] for status in (Status.IDLE, Status.RUNNING, Status.HELD))
