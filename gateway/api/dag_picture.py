"""A DAG's folded graph with the state of each node, kept between the page's looks at it."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gateway.api.dag_folding import fold
from gateway.lifecycle.nodes import NodeStatus, Shape
from gateway.lifecycle.states import JobId, Status
from gateway.operations import dag_nodes, query
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.selection import Selection

# Those that need the user come first.
STATES = ("failed", "held", "running", "script", "idle", "ready", "not_ready", "futile", "done")

_MOST_KEPT = 8
_NAMES: dict[int, str] = {
    **{status: status.name.lower() for status in NodeStatus},
    NodeStatus.PRE: "script",
    NodeStatus.POST: "script",
    NodeStatus.QUEUED: "idle",
}


class NodeRow(NamedTuple):
    name: str
    state: str
    cluster: int  # of its latest jobs, or 0
    jobs: int
    is_dag: bool
    retries: int
    cause: str


class Picture:
    def __init__(self, dag: int, shape: Shape) -> None:
        self.shape = shape
        self.folded = fold(shape)
        self.counts: list[Counter[str]] = []  # for each box
        self.started = 0.0
        self._dag = dag
        self._places = {name: at for at, name in enumerate(shape.names)}
        self._states: list[str] = []
        self._seen: object = None

    def catch_up(self, store: Store, signs: object) -> None:
        """Read the nodes again, unless the `signs` of change are as they were."""
        if signs == self._seen:
            return
        states, begun = ["not_ready"] * len(self._places), set()
        in_queue = dict.fromkeys(store.dags.queued_clusters(self._dag, Status.RUNNING), "running")
        in_queue |= dict.fromkeys(dag_nodes.held_clusters(store, self._dag), "held")
        for name, status, cluster in store.dags.statuses(self._dag):
            if (at := self._places.get(name)) is not None:
                begun.add(name)
                states[at] = in_queue.get(cluster) or _NAMES[status]
        failed = [at for at, state in enumerate(states) if state == "failed"]
        for at in self.shape.blocked_by(failed, begun, have_ended=True):
            states[at] = "futile"
        self.counts = [Counter(states[at] for at in box.nodes) for box in self.folded.boxes]
        self._states, self._seen = states, signs

    def find(self, box: int | None, state: str, text: str) -> list[int]:
        """The nodes of a box, or of all, that are in this state and have this text in their name."""
        boxes = (each for number, each in enumerate(self.folded.boxes) if box in (None, number))
        by_state: dict[str, list[int]] = {each: [] for each in STATES}
        text = text.casefold()
        for at in sorted(at for each in boxes for at in each.nodes):
            if not text or text in self.shape.names[at].casefold():
                by_state[self._states[at]].append(at)
        return [at for each in STATES if state in ("", each) for at in by_state[each]]

    def row(self, store: Store, at: int) -> NodeRow:
        name, state = self.shape.names[at], self._states[at]
        if not (node := store.dags.node(self._dag, name)):
            return NodeRow(name, state, 0, 0, False, 0, "")
        size = store.jobs.cluster_size(node.cluster)
        is_dag, cause = bool(size and store.dags.state(node.cluster)), node.cause
        if state == "held":
            job = next(store.jobs.queued(Selection((node.cluster,)), Status.HELD), None)
            cause = job.ad.text("HoldReason") if job else "a job of its sub-DAG is held" * is_dag
        return NodeRow(name, state, node.cluster, size, is_dag, node.retry, cause)


class Look(NamedTuple):
    picture: Picture
    store: Store

    def rows(self, nodes: list[int]) -> list[NodeRow]:
        return [self.picture.row(self.store, at) for at in nodes]


class Pictures:
    """Those of the DAGs that were looked at last. Each is folded once."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, int], Picture] = {}
        self._lock = threading.Lock()

    @contextmanager
    def look(self, home: Home, dag: int) -> Iterator[Look | None]:
        """Lend a DAG's picture to one thread at a time. There is none until the DAG's job has read its file."""
        with query.opened(home) as store, self._lock, store.overview.snapshot():
            state, job = store.dags.state(dag), store.jobs.get(JobId(dag, 0))
            if not (state and state.started and job):
                yield None
                return
            picture = self._kept.pop((store.gateway_id, dag), None)
            if not picture or picture.started != state.started:  # a retry reads the file again
                shape = store.dags.shape(dag)
                picture = picture if picture and picture.shape == shape else Picture(dag, shape)
                picture.started = state.started
            self._kept[store.gateway_id, dag] = picture
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            # A job's change is an event, and a script's shows in the counts of the DAG's own ad.
            last_event = store.dags.last_event() if dag_nodes.is_alive(store, dag) else 0
            picture.catch_up(store, (last_event, state, dict(job.ad)))
            yield Look(picture, store)
