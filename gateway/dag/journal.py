"""A DAG's two logs: FILE.dagman.out, and the job state log. Tools parse both, so the words are DAGMan's."""

import os
import time

from gateway.api.dag_link import DagState, EventCode, NodeEvent, NodeState
from translators.htcondor.dag.graph import Node
from translators.text import printable

_EVENTS = {
    EventCode.SUBMITTED: "SUBMIT",
    EventCode.EXECUTING: "EXECUTE",
    EventCode.EVICTED: "JOB_EVICTED",
    EventCode.TERMINATED: "JOB_TERMINATED",
    EventCode.ABORTED: "JOB_ABORTED",
    EventCode.HELD: "JOB_HELD",
    EventCode.RELEASED: "JOB_RELEASED",
    EventCode.SENT: "GRID_SUBMIT",
}


class Journal:
    """Lines gather until `flush`, so that they tell only of what is stored."""

    def __init__(self, debug_log: str) -> None:
        self._debug_log = debug_log
        self._lines: list[str] = []
        self._records: list[str] = []
        self.state_log = ""  # its path, if there is one
        self.tags: dict[Node, str] = {}
        self.post_scripts: list[tuple[str, int, int]] = []

    def say(self, text: str) -> None:
        stamp = _stamp(time.time())
        self._lines += (f"{stamp} {printable(line)}\n" for line in text.split("\n"))

    def internal(self, text: str) -> None:
        self._record(f"INTERNAL *** {text} ***")

    def submitted(self, node: Node, state: NodeState, size: int) -> None:
        self.say(
            f"Submitting HTCondor Node {node.name} job(s)...\n\tassigned HTCondor ID ({state.cluster}.{size - 1}.0)"
        )

    def not_submitted(self, node: Node, state: NodeState) -> None:
        self.say(f"ERROR: submit attempt {state.failed_submits} of Node {node.name}: {state.cause}")
        self._of_node(node, state, "SUBMIT_FAILURE", "-")

    def event(self, node: Node, state: NodeState, event: NodeEvent) -> None:
        if name := _EVENTS.get(event.code):
            self.say(f"Event: ULOG_{name} for HTCondor Node {node.name} ({event.job}.0) {{{_stamp(event.time)}}}")
            self._of_node(node, state, name, str(event.job), event.time)

    def jobs_ended(self, node: Node, state: NodeState, code: int) -> None:
        self.say(f"Node {node.name} job proc ({state.cluster}.0.0) {_result(code)}.\nNode {node.name} job completed")
        self._of_node(node, state, "JOB_FAILURE" if code else "JOB_SUCCESS", str(code))

    def script_started(self, node: Node, state: NodeState, kind: str) -> None:
        self.say(f"Running {kind} script of Node {node.name}...")
        self._of_node(node, state, f"{kind}_SCRIPT_STARTED", _job(state))

    def script_ended(self, node: Node, state: NodeState, kind: str, code: int) -> None:
        self.say(f"{kind} Script of node {node.name} {_result(code)}.")
        if kind == "POST":
            self.post_scripts.append((node.name, state.cluster, code))
            self._of_node(node, state, "POST_SCRIPT_TERMINATED", _job(state))
        self._of_node(node, state, f"{kind}_SCRIPT_{'FAILURE' if code else 'SUCCESS'}", _job(state))

    @property
    def has_records(self) -> bool:
        return bool(self._records)

    def seal(self, state: DagState) -> None:
        """Put the job state log's new lines in the state that is about to be stored. Then a kill loses none."""
        if self._records:
            state.state_log = _size(self.state_log), "".join(self._records)

    def flush(self, state: DagState | None = None) -> None:
        """With the stored state, the job state log gets what it lacks of that state's lines."""
        if self._lines:
            with open(self._debug_log, "a", errors="backslashreplace") as log:
                log.writelines(self._lines)
        self._lines = []
        if not state:
            return
        size, text = state.state_log
        if text and self.state_log and (lacking := text.encode()[max(0, _size(self.state_log) - size) :]):
            with open(self.state_log, "ab") as records:
                records.write(lacking)
        self._records, self.post_scripts, state.state_log = [], [], (0, "")

    def _of_node(self, node: Node, state: NodeState, event: str, job: str, when: int = 0) -> None:
        self._record(f"{node.name} {event} {job} {self.tags.get(node, '-')} - {state.run}", when)

    def _record(self, text: str, when: int = 0) -> None:
        if self.state_log:
            self._records.append(f"{when or int(time.time())} {text}\n")


def _stamp(when: float) -> str:
    return time.strftime("%m/%d/%y %H:%M:%S", time.localtime(when))


def _result(code: int) -> str:
    if not code:
        return "completed successfully"
    return f"failed with signal {-code}" if -256 < code < 0 else f"failed with status {code}"


def _job(state: NodeState) -> str:
    return f"{state.cluster}.0" if state.cluster else "-"


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0
