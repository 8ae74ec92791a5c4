"""Taking up the nodes that an earlier process of the same DAG had begun. The DAG's file may have changed since."""

from gateway.api.dag_link import DagLink, NodeStatus, Stage
from gateway.dag.journal import Journal
from gateway.dag.machine import UNDER_WAY, Machine
from gateway.dag.node_jobs import NodeJobs
from translators.htcondor.dag.graph import Dag, Kind, Node


def take_up(link: DagLink, dag: Dag, stage: Stage, machine: Machine, jobs: NodeJobs, journal: Journal) -> None:
    stored = {}
    for name, state in link.nodes().items():
        if node := dag.nodes.get(name):
            stored[node] = state
        elif state.status in UNDER_WAY:
            journal.say(f"Warning: the file no longer has the node {name}, so the DAG does not wait for it.")
    live = [node for node in stored if stage is Stage.RUNNING or (stage is Stage.FINAL and node.kind is Kind.FINAL)]
    queued: dict[Node, tuple[int, int, bool]] = {}  # its cluster and size, and whether that submit was noted
    for node in live:
        state = stored[node]
        lost_script = state.status in (NodeStatus.PRE, NodeStatus.POST) and state.status.name not in node.scripts
        if lost_script or state.status in (NodeStatus.READY, NodeStatus.QUEUED):
            # The key decides, since a process may be killed between a submit and storing that it was made.
            if earlier := link.submitted_with(jobs.key_of(node, state.run)):
                queued[node] = *earlier, bool(state.cluster)
            state.status = NodeStatus.QUEUED if earlier else NodeStatus.READY
    machine.resume(stored, only=live)
    for node, (cluster, size, is_noted) in queued.items():
        (jobs.follow if is_noted else jobs.submitted)(node, cluster, size, is_new=False)
