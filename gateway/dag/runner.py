"""One process's run of a DAG. Each turn reads the new events, stores what follows from them, and only then acts."""

import os
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from gateway import Status
from gateway.api.dag_link import (
    HEARTBEAT,
    Changes,
    DagLink,
    DagState,
    DagStatus,
    NodeEvent,
    NodeState,
    NodeStatus,
    Shape,
    Stage,
    Workflow,
)
from gateway.dag import recovery
from gateway.dag.facts import Facts
from gateway.dag.journal import Journal
from gateway.dag.machine import UNDER_WAY, Machine
from gateway.dag.node_jobs import NodeJobs
from gateway.dag.reports import Reports
from gateway.dag.scripts import Run, Scripts
from translators.classad import own_attributes
from translators.htcondor.dag import script_macros
from translators.htcondor.dag.graph import Kind, Node

_EXIT_CODES = {DagStatus.FINE: 0, DagStatus.REMOVED: 2}


class Runner:
    def __init__(self, link: DagLink, workflow: Workflow, state: DagState, journal: Journal, bell: int) -> None:
        """`bell` is an event counter that ends a wait."""
        self._link = link
        self._workflow = workflow
        self._dag = workflow.dag
        self._state = state
        self._journal = journal
        self._bell = bell
        self._machine = Machine(self._dag, workflow.settings, state, journal)
        self._jobs = NodeJobs(link, workflow, self._machine, state, journal)
        self._reports = Reports(workflow, self._machine, self._jobs, state, journal)
        self._facts = Facts(link.dag, workflow, self._machine, self._jobs, state)
        self._scripts = Scripts(link.folder, workflow.environ, lambda: os.eventfd_write(bell, 1))
        self._final = next(iter(self._dag.of_kind(Kind.FINAL)), None)
        self._has_scripts = any(node.scripts for node in self._dag.nodes.values())
        self._holds: deque[tuple[float, Run]] = deque()  # HOLD scripts that are to run, and from when
        self._retries: list[str] = []
        self._ad = link.ad
        self._is_halted = False
        self._has_unsaved_events = False
        self._stored_stage = state.stage

    def run(self, is_stopped: Callable[[], bool]) -> bool:
        """True once the DAG is over; False if the process was told to stop, and a later one is to go on."""
        if self._state.stage in (Stage.NEW, Stage.AGAIN):
            self._begin()
        else:
            self._resume()
        while self._state.stage is not Stage.OVER:
            stops = is_stopped()  # asked first: a removal is stored before its signal is sent
            has_more = self._read_updates()
            self._change_stage()
            self._save()
            if stops and not self._is_removed:
                return False
            if self._state.stage is Stage.CLOSING:
                self._close()
            elif self._stored_stage is not Stage.OVER and not (self._act() or has_more):
                due = self._machine.next_due
                self._link.wait(self._bell, HEARTBEAT if due is None else due - time.time())
        self._finish()
        return True

    @property
    def _is_removed(self) -> bool:
        return self._ad.integer("JobStatus") == Status.REMOVED

    def _begin(self) -> None:
        workflow, state, nodes = self._workflow, self._state, self._dag.nodes
        if state.stage is Stage.AGAIN:
            done = {name for name, old in self._link.nodes().items() if old.status is NodeStatus.DONE}
            Path(workflow.path(workflow.options.beside(".halt"))).unlink(missing_ok=True)
        else:
            done = set(self._link.done_earlier(workflow))
            if workflow.options.rescue_from or workflow.options.save_file:
                workflow.retire_rescues(after=workflow.options.rescue_from or 0)
        Path(workflow.nodes_log).write_bytes(b"")
        self._write_lock()
        self._machine.resume(
            {
                node: NodeState(NodeStatus.DONE)
                for node in nodes.values()
                if node.is_done or (node.name in done and node.is_ordinary)
            }
        )
        self._machine.changed.update(self._machine.states)
        children = [[child.index for child in node.children] for node in nodes.values()]
        weak = [[child.index for child in node.weak_children or ()] for node in nodes.values()]
        submits = (node.submit for node in nodes.values())
        sources = [os.path.basename(each) if isinstance(each, str) else each.name for each in submits]
        self._link.set_shape(Shape(list(nodes), children, weak, sources))
        state.stage, state.status, state.exit_code, state.cause = Stage.RUNNING, DagStatus.FINE, 0, ""
        state.started, state.rescue_file, state.jobs = time.time(), "", {}
        state.is_provisioned = all(node.is_done for node in self._dag.of_kind(Kind.PROVISIONER))
        self._journal.say(f"Dag contains {len(nodes)} total nodes, of which {len(self._machine.states)} are done.")
        self._journal.internal(f"DAGMAN_STARTED {self._link.dag}.0")
        if workflow.options.dump_rescue:
            self._set_closing(DagStatus.FINE, 0, writes_rescue=True)
            self._final = None
        else:
            self._machine.start()
        self._save(afresh=True)

    def _resume(self) -> None:
        state = self._state
        self._journal.flush(state)
        recovery.take_up(self._link, self._dag, state.stage, self._machine, self._jobs, self._journal)
        if state.stage is not Stage.OVER:
            self._write_lock()
            self._journal.say("Running in RECOVERY mode: going on from the stored state.")
            for mark in (f"DAGMAN_STARTED {self._link.dag}.0", "RECOVERY_STARTED", "RECOVERY_FINISHED"):
                self._journal.internal(mark)
        if state.stage is Stage.RUNNING:
            self._machine.start()

    def _read_updates(self) -> bool:
        """Take in the new events, script results and retries. Return whether more events wait."""
        machine, updates, now = self._machine, self._link.updates(self._state.cursor), time.time()
        self._state.cursor, self._ad, self._retries = updates.cursor, self._link.ad, updates.retries
        is_running = self._state.stage is Stage.RUNNING
        self._is_halted = is_running and os.path.exists(self._workflow.path(self._workflow.options.beside(".halt")))
        self._has_unsaved_events |= bool(updates.events)
        self._jobs.handle_events(updates.events, self._on_hold, went_with_dag=self._went_with_the_dag)
        for run, code, output in self._scripts.results():
            script = run.node.scripts[run.kind]
            if run.kind != "HOLD":
                machine.script_ended(run.node, run.kind, code, output, now)
            elif script.defer and code == script.defer[0]:
                self._holds.append((now + script.defer[1], run))
        named = filter(None, map(self._dag.nodes.get, updates.retries if is_running else ()))
        if failed := [node for node in named if machine.status_of(node) is NodeStatus.FAILED]:
            machine.retry(failed)
        machine.advance(now, is_halted=self._is_halted)
        return updates.has_more

    def _went_with_the_dag(self) -> bool:
        """Whether jobs that are seen to be removed may have gone in a removal of the DAG that is not yet acted on."""
        self._ad = self._link.ad
        return self._is_removed and self._state.status is not DagStatus.REMOVED

    def _on_hold(self, node: Node, event: NodeEvent) -> None:
        if "HOLD" in node.scripts:
            self._holds.append((0, self._run_of(node, "HOLD", f"hold-{event.id}")))

    def _change_stage(self) -> None:
        machine, state = self._machine, self._state
        is_newly_removed = self._is_removed and state.status is not DagStatus.REMOVED
        if state.stage is Stage.FINAL:
            result = machine.status_of(self._final) if self._final else NodeStatus.DONE  # the file has been edited
            if is_newly_removed:
                self._scripts.kill_all()
                self._set_closing(DagStatus.REMOVED)
                self._set_over()
            elif result is NodeStatus.FAILED and state.status is not DagStatus.REMOVED:
                self._set_closing(state.status or DagStatus.NODE_FAILED, 1)
                self._set_over()
            elif result in (NodeStatus.DONE, NodeStatus.FAILED):
                state.exit_code *= state.status is DagStatus.REMOVED
                self._set_over()
        elif state.stage is not Stage.RUNNING:
            return
        elif is_newly_removed:
            self._set_closing(DagStatus.REMOVED)
        elif machine.abort:
            node, value = machine.abort
            code = node.abort_return if node.abort_return is not None else value if 0 <= value < 256 else 1
            state.cause = f"Node {node.name} ended with {value}, on which ABORT-DAG-ON stops the DAG."
            self._set_closing(DagStatus.ABORTED, code)
        elif not any(machine.counts[status] for status in (NodeStatus.READY, *UNDER_WAY)):
            self._set_closing(machine.dag_status)
        elif self._is_halted and not (
            machine.counts[NodeStatus.QUEUED] or machine.counts[NodeStatus.POST] or self._scripts.running["PRE"]
        ):
            state.cause = f"It was halted by {self._workflow.options.beside('.halt')}."
            self._set_closing(DagStatus.HALTED)

    def _set_closing(self, status: DagStatus, code: int | None = None, *, writes_rescue: bool = False) -> None:
        state, workflow = self._state, self._workflow
        state.stage, state.status = Stage.CLOSING, status
        state.exit_code = _EXIT_CODES.get(status, 1) if code is None else code
        if (state.exit_code or writes_rescue) and workflow.settings.max_rescue_num and not state.rescue_file:
            number = min(max(workflow.rescue_numbers(), default=0) + 1, workflow.settings.max_rescue_num, 999)
            state.rescue_file = workflow.rescue_name(number)

    def _close(self) -> None:
        state = self._state
        if state.status in (DagStatus.ABORTED, DagStatus.REMOVED):
            self._journal.say(f"Aborting DAG... {state.cause}")
            self._link.remove(None, f"its DAG, job {self._link.dag}.0, was {state.status.name.lower()}")
        self._scripts.kill_all()
        self._holds.clear()
        self._jobs.forget()
        self._write_rescue()
        self._machine.close(self._final)
        if self._final:
            self._journal.say("Starting final node...")
            state.stage = Stage.FINAL
        else:
            self._set_over()
        self._save()

    def _set_over(self) -> None:
        self._state.stage = Stage.OVER
        self._jobs.forget()
        self._machine.cut_off("it was stopped as the DAG ended")

    def _finish(self) -> None:
        """It may be done twice."""
        state, machine = self._state, self._machine
        self._link.remove(None, f"its DAG, job {self._link.dag}.0, has ended")
        if state.rescue_file and not os.path.exists(self._workflow.path(state.rescue_file)):
            self._write_rescue()
        self._reports.changed()
        self._reports.refresh()
        self._reports.metrics(self._link.dag, self._ad.integer("DAGManJobId"))
        counted = ((node, each) for node, each in machine.states.items() if node.kind is not Kind.SERVICE)
        if failed := [(node, each) for node, each in counted if each.status is NodeStatus.FAILED]:
            self._journal.say("ERROR: the following job(s) failed:")
            for node, each in failed:
                self._journal.say(
                    "\n".join([f"      Node Name: {node.name}", f"          Error: {each.cause}", *(each.output or ())])
                )
        elif not state.exit_code:
            self._journal.say("All jobs Completed!")
        Path(self._workflow.path(self._workflow.options.lock)).unlink(missing_ok=True)

    def _write_rescue(self) -> None:
        if name := self._state.rescue_file:
            self._journal.say(f"Writing Rescue DAG to {name}...")
            self._reports.rescue(name, resets_retries=self._workflow.settings.reset_retries_upon_rescue)

    def _write_lock(self) -> None:
        Path(self._workflow.path(self._workflow.options.lock)).write_text(f"{os.getpid()} {self._link.dag}\n")

    def _save(self, *, afresh: bool = False) -> None:
        machine, state, journal = self._machine, self._state, self._journal
        while machine.save_points:
            self._reports.save_point(machine.save_points.pop(0))
        if state.stage is Stage.OVER:
            journal.internal(f"DAGMAN_FINISHED {state.exit_code}")
        wanted = self._facts.of_dag(self._ad, is_halted=self._is_halted)
        attributes = {name: value for name, value in wanted.items() if self._ad.value(name) != value}
        if (
            machine.changed
            or attributes
            or self._retries
            or journal.has_records
            or self._has_unsaved_events
            or state.stage != self._stored_stage
        ):
            nodes = {node.name: machine.states[node] for node in machine.changed}
            if nodes and self._ad.value(own_attributes.QUICK_RUNS):  # it gets on, so it is in no loop of crashes
                attributes[own_attributes.QUICK_RUNS] = None
            changes = Changes(nodes, attributes, journal.post_scripts, self._retries)
            journal.seal(state)
            if not self._link.save(state, changes, self._workflow.nodes_log, durable=self._has_scripts, afresh=afresh):
                state.stage, state.status, state.exit_code, state.rescue_file = Stage.RUNNING, DagStatus.FINE, 0, ""
                os.eventfd_write(self._bell, 1)
                return
            self._reports.changed()
            self._ad |= attributes
            machine.changed, self._retries, self._has_unsaved_events, self._stored_stage = set(), [], False, state.stage
        self._scripts.tidy(journal.say)
        if state.stage is not Stage.OVER:
            self._reports.refresh()
        journal.flush(state)

    def _act(self) -> bool:
        """Gives whether it has submitted anything."""
        machine, scripts = self._machine, self._scripts
        if self._state.stage is not self._stored_stage or machine.changed:
            return True  # nothing is done on a state that is not stored
        for kind in ("POST",) if self._is_halted else ("PRE", "POST"):
            while self._has_room(kind) and (node := machine.next_script(kind)):
                if scripts.start(self._run_of(node, kind, f"{machine.states[node].run}-{kind}")):
                    self._journal.script_started(node, machine.states[node], kind)
        for _ in range(len(self._holds)):
            due, run = self._holds.popleft()
            if due <= time.time() and self._has_room("HOLD"):
                self._journal.say(f"Running HOLD script of Node {run.node.name}...")
                scripts.start(run)
            else:
                self._holds.append((due, run))
        self._journal.flush()
        max_jobs, max_idle = (self._facts.limit(self._ad, name) for name in ("Jobs", "Idle"))
        return not self._is_halted and self._jobs.submit(self._facts.for_jobs(self._ad), max_jobs, max_idle)

    def _has_room(self, kind: str) -> bool:
        limit = self._facts.limit(self._ad, f"{kind.title()}Scripts")
        return not limit or self._scripts.running[kind] < limit

    def _run_of(self, node: Node, kind: str, name: str) -> Run:
        words = script_macros.expanded(node.scripts[kind], self._facts.for_script(node, kind))
        return Run(name, node, kind, words, self._workflow.path(node.folder))
