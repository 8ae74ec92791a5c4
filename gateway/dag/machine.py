"""The rules by which nodes run. It starts and stores nothing: it is told what happened, and says what is due."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Mapping

from gateway.api.dag_link import DagState, DagStatus, NodeState, NodeStatus
from gateway.dag.journal import Journal
from gateway.dag.queues import NodeQueue
from translators.htcondor.dag.graph import Dag, Kind, Node
from translators.htcondor.dag.settings import Settings

SUBMIT_FAILED, REMOVED, PRE_FAILED = -1001, -1002, -1004  # values of $RETURN
UNDER_WAY = (NodeStatus.PRE, NodeStatus.QUEUED, NodeStatus.POST)

_LONGEST_PAUSE = 30  # seconds between two tries of a submit


class Machine:
    def __init__(self, dag: Dag, settings: Settings, state: DagState, journal: Journal) -> None:
        self._dag = dag
        self._settings = settings
        self._state = state
        self._journal = journal
        self.states: dict[Node, NodeState] = {}
        self.counts: Counter[NodeStatus] = Counter()  # a SERVICE node counts for nothing
        self.total = sum(node.kind is not Kind.SERVICE for node in dag.nodes.values())
        self.changed: set[Node] = set()  # since the caller last stored them
        self.save_points: list[Node] = []  # that were reached, until the caller has written them
        self.abort: tuple[Node, int] | None = None
        self._futile: set[Node] = set()
        self._missing: list[int] = []  # by each node's index, how many parents it waits for
        self._clear_queues()

    def resume(self, stored: Mapping[Node, NodeState], *, only: Iterable[Node] | None = None) -> None:
        """Take up stored nodes. With `only`, the others stay as they are, since the DAG is closing."""
        for node, state in stored.items():
            self.states[node] = state
            self.counts[state.status] += node.kind is not Kind.SERVICE
        for node in stored if only is None else filter(stored.__contains__, only):
            if stored[node].status is NodeStatus.QUEUED:
                self._to_submit.take(node)
            self._enqueue(node)
        self._survey()

    def start(self) -> None:
        """Begin all that can. Call it again once the PROVISIONER has signalled."""
        first = [] if self._state.is_provisioned else self._dag.of_kind(Kind.PROVISIONER)
        for node in first or self._dag.nodes.values():
            if node.kind is not Kind.FINAL and self._can_begin(node):
                self._begin(node)

    def close(self, final: Node | None) -> None:
        """Begin no other node but the FINAL one."""
        self._clear_queues()
        if final and final not in self.states:
            self._begin(final)

    def status_of(self, node: Node) -> NodeStatus:
        if state := self.states.get(node):
            return state.status
        return NodeStatus.FUTILE if node in self._futile else NodeStatus.NOT_READY

    def count(self, status: NodeStatus) -> int:
        if status is NodeStatus.NOT_READY:
            return self.total - self.counts.total() - len(self._futile)
        return len(self._futile) if status is NodeStatus.FUTILE else self.counts[status]

    @property
    def dag_status(self) -> DagStatus:
        return self._state.status or (DagStatus.NODE_FAILED if self.counts[NodeStatus.FAILED] else DagStatus.FINE)

    @property
    def next_due(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def advance(self, now: float, *, is_halted: bool) -> None:
        """Let the nodes whose pause is over wait for their turn, and take NOOP nodes past their jobs."""
        while self._timers and self._timers[0][0] <= now:
            node = heapq.heappop(self._timers)[-1]
            self.states[node].due = 0
            self._enqueue(node)
        while self._noops and not (is_halted or self.abort):
            node = self._noops.popleft()
            self._state.is_provisioned |= node.kind is Kind.PROVISIONER
            self._after_jobs(node, 0, "")
            if node.kind is Kind.PROVISIONER:
                self.start()

    def next_script(self, kind: str) -> Node | None:
        return self._scripts[kind].pop()

    def next_to_submit(self, *, has_room: bool) -> Node | None:
        """The caller must follow it with `submitted` or `not_submitted`."""
        node = self._unthrottled.popleft() if self._unthrottled else self._to_submit.pop() if has_room else None
        if node:
            self._to_submit.take(node)
        return node

    def submitted(self, node: Node, cluster: int, size: int) -> None:
        state = self._set(node, NodeStatus.QUEUED)
        state.cluster, state.cause = cluster, ""
        self._journal.submitted(node, state, size)

    def not_submitted(self, node: Node, cause: str, now: float, *, may_mend: bool) -> None:
        """With `may_mend`, as for a credential that has expired, it is tried for as long as it takes."""
        state = self._set(node, NodeStatus.READY)
        self._to_submit.release(node)
        state.failed_submits += 1
        state.cause = f"Job submit failed: {cause}"
        self._journal.not_submitted(node, state)
        if may_mend or state.failed_submits < self._settings.max_submit_attempts:
            self._pause(node, now + min(2 ** min(state.failed_submits - 1, 10), _LONGEST_PAUSE))
        else:
            self._after_jobs(node, SUBMIT_FAILED, state.cause)

    def jobs_ended(self, node: Node, code: int, cause: str, output: list[str]) -> None:
        self._to_submit.release(node)
        self.states[node].output = output or None
        self._journal.jobs_ended(node, self.states[node], code)
        self._after_jobs(node, code, cause)

    def script_ended(self, node: Node, kind: str, code: int, output: list[str], now: float) -> None:
        state, script = self.states[node], node.scripts[kind]
        self.changed.add(node)
        if script.defer and code == script.defer[0]:
            self._journal.say(f"Deferring the {kind} script of Node {node.name} for {script.defer[1]} seconds.")
            self._pause(node, now + script.defer[1])
            return
        self._journal.script_ended(node, state, kind, code)
        cause = f"{kind} script {ending(code)}"
        if code:
            state.output = [*(state.output or ()), *output] or None
        if kind == "POST":
            self._conclude(node, code, f"{cause}{f'; before it: {state.cause}' * bool(state.cause)}")
            return
        state.pre_code = code
        if code in (node.abort_on, node.pre_skip) or (code and not self._runs_post_anyway(node)):
            self._conclude(node, 0 if code == node.pre_skip else code, cause, compared=code)
        elif code:
            self._after_jobs(node, PRE_FAILED, cause)
        else:
            self._set(node, NodeStatus.READY)
            self._enqueue(node)

    def retry(self, nodes: list[Node]) -> None:
        """At the user's wish, and so with all their retries anew."""
        for node in nodes:
            self._journal.say(f"Running node {node.name} again, as asked.")
            self._begin(node)
        self._survey()

    def cut_off(self, cause: str) -> None:
        """The DAG ends, and so do the nodes that are under way."""
        for node, state in self.states.items():
            if state.status in UNDER_WAY and node.kind is Kind.SERVICE:
                self._set(node, NodeStatus.DONE)
            elif state.status in UNDER_WAY:
                self._set(node, NodeStatus.FAILED).cause = cause

    def _clear_queues(self) -> None:
        self._to_submit = NodeQueue(self._dag.limits)
        self._scripts = {"PRE": NodeQueue({}), "POST": NodeQueue({})}
        self._unthrottled: deque[Node] = deque()
        self._noops: deque[Node] = deque()
        self._timers: list[tuple[float, int, Node]] = []

    def _survey(self) -> None:
        """Work out anew what each node waits for."""
        self._missing, self._futile = [len(node.parents) for node in self._dag.nodes.values()], set()
        for node, state in self.states.items():
            if state.status in (NodeStatus.DONE, NodeStatus.FAILED):
                self._free_children(node)

    def _free_children(self, node: Node) -> list[Node]:
        """For a node that has ended. Gives the children that no longer wait for it."""
        is_done = self.states[node].status is NodeStatus.DONE
        freed = node.all_children if is_done else node.weak_children or []
        for child in freed:
            self._missing[child.index] -= 1
        doomed = [] if is_done else list(node.children)
        while doomed:
            if (child := doomed.pop()) not in self._futile and child not in self.states:
                self._futile.add(child)
                doomed += child.all_children
        return freed

    def _can_begin(self, node: Node) -> bool:
        return not self._missing[node.index] and node not in self.states

    def _begin(self, node: Node, retry: int = 0) -> None:
        if node.save_file and node not in self.states:
            self.save_points.append(node)
        self._state.runs += 1
        status = self._set(node, NodeStatus.PRE if "PRE" in node.scripts else NodeStatus.READY).status
        self.states[node] = NodeState(status, self._state.runs, retry)
        self._enqueue(node)

    def _enqueue(self, node: Node) -> None:
        state, settings = self.states[node], self._settings
        if state.due:
            heapq.heappush(self._timers, (state.due, node.index, node))
        elif state.status in (NodeStatus.PRE, NodeStatus.POST):
            self._scripts[state.status.name].push(node)
        elif state.status is not NodeStatus.READY:
            return
        elif node.is_noop:
            self._noops.append(node)
        elif not node.is_ordinary:
            self._unthrottled.append(node)
        elif settings.submit_depth_first or (state.retry and settings.retry_node_first):
            self._to_submit.push(node, -state.run)
        else:
            self._to_submit.push(node, state.run if state.retry else 0)

    def _pause(self, node: Node, until: float) -> None:
        self.states[node].due = until
        self._enqueue(node)

    def _runs_post_anyway(self, node: Node) -> bool:
        return self._settings.always_run_post and "POST" in node.scripts

    def _after_jobs(self, node: Node, code: int, cause: str) -> None:
        state = self.states[node]
        state.code, state.cause = code, cause if code else ""
        if "POST" in node.scripts:
            self._set(node, NodeStatus.POST)
            self._enqueue(node)
        else:
            self._conclude(node, code, cause)

    def _conclude(self, node: Node, code: int, cause: str, compared: int | None = None) -> None:
        """`code` is that of the part which ran last. ABORT-DAG-ON looks at `compared`, if that is another."""
        state, compared = self.states[node], code if compared is None else compared
        if aborts := compared == node.abort_on:
            self.abort = self.abort or (node, compared)
        if not code and node.kind is Kind.PROVISIONER and not self._state.is_provisioned:
            code, cause = 1, "its job ended before it set ProvisionerState to 2"
        may_retry = state.retry < node.retries and code != node.unless_exit and state.code != SUBMIT_FAILED
        if code and may_retry and not aborts:
            self._journal.say(f"Retrying node {node.name} (retry #{state.retry + 1} of {node.retries})...")
            self._begin(node, state.retry + 1)
            return
        self._set(node, NodeStatus.FAILED if code else NodeStatus.DONE)
        state.cause, state.output = (cause, state.output) if code else ("", None)
        for child in self._free_children(node):
            if self._can_begin(child) and not self.abort:
                self._begin(child)

    def _set(self, node: Node, status: NodeStatus) -> NodeState:
        is_counted = node.kind is not Kind.SERVICE
        if state := self.states.get(node):
            self.counts[state.status] -= is_counted
        else:
            state = self.states[node] = NodeState(status)
        state.status = status
        self.counts[status] += is_counted
        self.changed.add(node)
        return state


def ending(code: int) -> str:
    """Of something that did not succeed, in DAGMan's words."""
    if code == REMOVED:
        return "was removed"
    return f"died on signal {-code}" if code < 0 else f"failed with status {code}"
