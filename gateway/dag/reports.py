"""The files that show how a DAG stands: the node status file, the DOT file, metrics, and rescue and save files."""

import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version

from gateway import Status
from gateway.api.dag_link import DagState, NodeStatus, Stage, Workflow
from gateway.dag.journal import Journal
from gateway.dag.machine import Machine
from gateway.dag.node_jobs import NodeJobs
from translators.classad.classads import quote
from translators.errors import InputError
from translators.htcondor.dag import rescue
from translators.htcondor.dag.graph import DotFile, Kind, Node, StatusFile
from translators.text import read_text

_STATUS_NAMES = ("NOT_READY", "READY", "PRERUN", "SUBMITTED", "POSTRUN", "DONE", "ERROR", "FUTILE")
_COUNTS = {
    "Done": NodeStatus.DONE,
    "Pre": NodeStatus.PRE,
    "Queued": NodeStatus.QUEUED,
    "Post": NodeStatus.POST,
    "Ready": NodeStatus.READY,
    "Unready": NodeStatus.NOT_READY,
    "Failed": NodeStatus.FAILED,
    "Futile": NodeStatus.FUTILE,
}
_DRAWN = {
    NodeStatus.PRE: ("Pre", "shape=ellipse style=dotted"),
    NodeStatus.QUEUED: ("R", "shape=ellipse peripheries=2"),
    NodeStatus.POST: ("Post", "shape=ellipse style=dotted"),
    NodeStatus.DONE: ("Done", "shape=ellipse style=bold"),
    NodeStatus.FAILED: ("E", "shape=box"),
}
_REST = 20  # times as long as a file took to write, so that a large DAG's cost little
_TABLE_EVERY = 5.0


class Reports:
    def __init__(self, workflow: Workflow, machine: Machine, jobs: NodeJobs, state: DagState, journal: Journal) -> None:
        self._workflow = workflow
        self._dag = workflow.dag
        self._machine = machine
        self._jobs = jobs
        self._state = state
        self._journal = journal
        self._stale = {"table", "status", "dot"}
        self._due = dict.fromkeys(self._stale, 0.0)
        self._drawings = itertools.count()

    def changed(self) -> None:
        self._stale |= {"table", "status"} | ({"dot"} if self._dag.dot_file and self._dag.dot_file.updates else set())

    def refresh(self) -> None:
        """Write what has changed and is due. At the DAG's end, all is due."""
        status, dot = self._dag.status_file, self._dag.dot_file
        if status and self._is_due("status", always=status.always):
            self._write_timed("status", status.name, self._status(status), status.interval)
        if dot and self._is_due("dot"):
            names = (dot.name if dot.overwrites else f"{dot.name}.{number}" for number in self._drawings)
            name = next(name for name in names if dot.overwrites or not os.path.exists(self._workflow.path(name)))
            self._write_timed("dot", name, self._dot(dot), 1)
        if self._is_due("table"):
            self._due["table"] = time.monotonic() + _TABLE_EVERY
            counts = "".join(f"{self._machine.count(status):>9}" for status in _COUNTS.values())
            heads = "".join(f"{name.replace('Unready', 'Un-Ready'):>9}" for name in _COUNTS)
            status_line = f"DAG status: {self._machine.dag_status:d}"
            self._journal.say(
                f"{status_line}\nOf {self._machine.total} nodes total:\n{heads}\n{'      ===' * 8}\n{counts}"
            )

    def rescue(self, name: str, *, resets_retries: bool = True) -> None:
        states = self._machine.states
        done, failed = (self._with_status(status) for status in (NodeStatus.DONE, NodeStatus.FAILED))
        retries = [
            (node, node.retries - (0 if resets_retries or node not in states else states[node].retry))
            for node in self._dag.nodes.values()
            if node.retries and node.is_ordinary
        ]
        self._write(name, [rescue.text(self._dag, done, failed, retries, datetime.now(UTC))])

    def save_point(self, node: Node) -> None:
        name = self._workflow.options.save_path(node.save_file)
        self._journal.say(f"Writing Save File to {name}...")
        try:
            os.makedirs(os.path.dirname(path := self._workflow.path(name)), exist_ok=True)
            if os.path.exists(path):
                os.replace(path, f"{path}.old")
            self.rescue(name)
        except OSError as error:
            self._journal.say(f"Warning: can't write {name}: {error.strerror}")

    def metrics(self, dag: int, parent: int) -> None:
        state, now, is_first_version = self._state, time.time(), self._workflow.settings.metrics_file_version == 1
        stem, rescued = self._workflow.options.rescue_stem, state.rescued_from
        metrics: dict[str, object] = {
            "client": "gridgate",
            "version": version("gridgate"),
            "type": "metrics",
            "start_time": round(state.started, 3),
            "end_time": round(now, 3),
            "duration": round(now - state.started, 3),
            "exitcode": state.exit_code,
            "dagman_id": str(dag),
            "parent_dagman_id": str(parent or ""),
            "rescue_dag_number": int(number) if (number := rescued.removeprefix(stem)).isdecimal() else 0,
            "DagStatus": int(self._machine.dag_status if state.exit_code else 0),
        }
        unit = "jobs" if is_first_version else "nodes"  # the first version called nodes jobs
        groups = {unit: set(Kind) - {Kind.SUBDAG, Kind.SERVICE}, f"dag_{unit}": {Kind.SUBDAG}}
        for name, kinds in (groups if is_first_version else groups | {"service_nodes": {Kind.SERVICE}}).items():
            statuses = [self._machine.status_of(node) for node in self._dag.nodes.values() if node.kind in kinds]
            metrics[name] = len(statuses)
            metrics[f"{name}_failed"] = statuses.count(NodeStatus.FAILED)
            metrics[f"{name}_succeeded"] = statuses.count(NodeStatus.DONE)
        ran = sum(bool(state.run) for state in self._machine.states.values())
        metrics |= {f"total_{unit}": len(self._dag.nodes), f"total_{unit}_run": ran}
        if not is_first_version:
            metrics |= {"metrics_version": 2, "has_final_node": bool(self._dag.of_kind(Kind.FINAL))}
            metrics |= {"provisioner_nodes": len(self._dag.of_kind(Kind.PROVISIONER))}
            metrics |= {f"jobs_{what}": state.jobs.get(what, 0) for what in ("submitted", "succeeded", "failed")}
        self._write_if_possible(self._workflow.options.beside(".metrics"), [json.dumps(metrics, indent=4), "\n"])

    def _with_status(self, status: NodeStatus) -> list[Node]:
        nodes = (node for node in self._dag.nodes.values() if node.kind is not Kind.SERVICE)
        return [node for node in nodes if self._machine.status_of(node) is status]

    def _is_due(self, file: str, *, always: bool = False) -> bool:
        if (always or file in self._stale) and (self._state.stage is Stage.OVER or time.monotonic() >= self._due[file]):
            self._stale.discard(file)
            return True
        return False

    def _write_timed(self, file: str, name: str, parts: Iterable[str], interval: float) -> None:
        began = time.monotonic()
        self._write_if_possible(name, parts)
        self._due[file] = began + max(interval, (time.monotonic() - began) * _REST)

    def _write_if_possible(self, name: str, parts: Iterable[str]) -> None:
        try:
            self._write(name, parts)
        except (OSError, InputError) as error:
            self._journal.say(f"Warning: can't write {name}: {getattr(error, 'strerror', error)}")

    def _write(self, name: str, parts: Iterable[str]) -> None:
        """A reader never sees half a file."""
        path = self._workflow.path(name)
        with open(f"{path}.tmp", "w", errors="surrogateescape") as file:
            file.writelines(parts)
        os.replace(f"{path}.tmp", path)

    def _status(self, file: StatusFile) -> Iterator[str]:
        machine, now, is_over = self._machine, int(time.time()), self._state.stage is Stage.OVER
        status = NodeStatus.QUEUED if not is_over else NodeStatus.FAILED if self._state.exit_code else NodeStatus.DONE
        yield _ad(
            Type='"DagStatus"',
            DagFiles="{\n" + ",\n".join(f"    {quote(name)}" for name in self._dag.files) + "\n  }",
            Timestamp=now,
            DagStatus=status,
            NodesTotal=machine.total,
            **{f"Nodes{name}": machine.count(status) for name, status in _COUNTS.items()},
            JobProcsHeld=self._jobs.counts[Status.HELD],
            JobProcsIdle=self._jobs.counts[Status.IDLE] + self._jobs.counts[Status.HELD],
        )
        for node in (node for node in self._dag.nodes.values() if node.kind is not Kind.SERVICE):
            state, status = machine.states.get(node), machine.status_of(node)
            counts = self._jobs.counts_of(state.cluster if state else 0)
            details = "Had an ancestor node fail" if status is NodeStatus.FUTILE else state.cause if state else ""
            if status is NodeStatus.QUEUED:
                details = "not_idle" if counts[Status.RUNNING] else "idle"
            yield _ad(
                Type='"NodeStatus"',
                Node=quote(node.name),
                NodeStatus=status,
                StatusDetails=quote(details),
                RetryCount=state.retry if state else 0,
                JobProcsQueued=counts.total(),
                JobProcsHeld=counts[Status.HELD],
            )
        yield _ad(Type='"StatusEnd"', EndTime=now, NextUpdate=0 if is_over else now + file.interval)

    def _dot(self, file: DotFile) -> Iterator[str]:
        yield f'digraph DAG {{\n    label="DAGMan Job status at {time.ctime()}";\n\n'
        if file.header:
            yield read_text(self._workflow.path(file.header)) + "\n"
        for node in self._dag.nodes.values():
            mark, style = _DRAWN.get(self._machine.status_of(node), ("I", "shape=ellipse"))
            yield f"    {quote(node.name)} [{style} label={quote(f'{node.name} ({mark})')}];\n"
        for node in self._dag.nodes.values():
            yield from (
                f"    {quote(node.name)} -> {quote(child.name)};\n" for child in dict.fromkeys(node.all_children)
            )
        yield "}\n"


def _ad(**attributes: str | int) -> str:
    def line(name: str, value: str | int) -> str:
        remark = f' /* "STATUS_{_STATUS_NAMES[value]}" */' if isinstance(value, NodeStatus) else ""
        return f"  {name} = {value};{remark}\n"

    return f"[\n{''.join(itertools.starmap(line, attributes.items()))}]\n"
