"""The jobs of a DAG's nodes: submitting them, following their events, and what they come to."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field

from gateway import Status
from gateway.api.dag_link import Batch, DagLink, DagState, EventCode, LoginError, NodeEvent, Turn, Warnings, Workflow
from gateway.dag.journal import Journal
from gateway.dag.machine import REMOVED, Machine, ending
from translators.ad import Ad
from translators.classad.jobad import stream_of
from translators.errors import InputError
from translators.htcondor.dag.graph import Kind, Node, Tolerance
from translators.text import last_lines

_SECONDS_AT_ONCE = 5.0  # for the nodes that are queued together, and so may share an array
_SECONDS_AT_FIRST, _LARGE = 0.3, 10_000  # a DAG of so many nodes took long to read, and should be seen to start
_GATHERING = 2.0
_PROVISIONED = 2  # ProvisionerState
_ENDS = (EventCode.TERMINATED, EventCode.ABORTED)


@dataclass(eq=False)
class _Queued:
    node: Node
    cluster: int
    size: int
    counts: Counter[Status] = field(default_factory=Counter)
    failures: dict[int, int] = field(default_factory=dict)  # each bad job's code, in the order in which they came


class NodeJobs:
    def __init__(self, link: DagLink, workflow: Workflow, machine: Machine, state: DagState, journal: Journal) -> None:
        self._link = link
        self._workflow = workflow
        self._settings = workflow.settings
        self._machine = machine
        self._state = state
        self._journal = journal
        self._queued: dict[int, _Queued] = {}
        self._unsettled: dict[int, None] = {}  # clusters to look at, whether or not they have an event
        self._warnings, self._warned = Warnings(), 0
        self._submitted_at = 0.0
        self._throttled = 0  # nodes in the queue that count against -maxjobs
        self.counts: Counter[Status] = Counter()

    def key_of(self, node: Node, run: int) -> str:
        return f"dag {self._link.dag} run {run} of {node.name}"

    def follow(self, node: Node, cluster: int, size: int, *, is_new: bool) -> None:
        queued = self._queued[cluster] = _Queued(node, cluster, size)
        self._throttled += node.is_ordinary
        self._unsettled[cluster] = None
        if self._journal.state_log:
            ad = self._link.job(cluster, 0)
            self._journal.tags[node] = ad.text(ad.text("job_tag_name").lstrip("+") or "pegasus_site") or "-"
        if not is_new:
            for ad in sorted(self._link.jobs(cluster), key=lambda ad: ad.integer("EnteredCurrentStatus")):
                self._note_end(queued, ad)

    def forget(self) -> None:
        for queued in list(self._queued.values()):
            self._drop(queued)

    def counts_of(self, cluster: int) -> Counter[Status]:
        return self._queued[cluster].counts if cluster in self._queued else Counter()

    def handle_events(
        self, events: Iterable[NodeEvent], on_hold: Callable[[Node, NodeEvent], None], went_with_dag: Callable[[], bool]
    ) -> None:
        """A node whose jobs went with the DAG has not failed, and gets no POST script and no retry."""
        for event in events:
            if queued := self._queued.get(event.job.cluster):
                self._unsettled[queued.cluster] = None
                self._journal.event(queued.node, self._machine.states[queued.node], event)
                if event.code is EventCode.HELD:
                    on_hold(queued.node, event)
                elif event.code in _ENDS:
                    self._note_end(queued, self._link.job(*event.job))
        clusters, self._unsettled = self._unsettled, {}
        for queued in filter(None, map(self._queued.get, clusters)):
            self._settle(queued, went_with_dag)

    def submit(self, turn: Turn, max_jobs: int, max_idle: int) -> bool:
        """Queue the nodes that are due, all in one step. Gives whether there were any."""
        began, idle, queued = time.monotonic(), self.counts[Status.IDLE] + self.counts[Status.HELD], self._throttled

        def next_node() -> Node | None:
            has_room = (not max_jobs or queued < max_jobs) and (not max_idle or idle < max_idle)
            return self._machine.next_to_submit(has_room=has_room)

        # Room that comes a job at a time is left to gather, or each node would get an array of its own.
        is_trickle = max_idle * 0.9 < idle and max_idle and began < self._submitted_at + _GATHERING
        if began < self._submitted_at + self._settings.submit_delay or is_trickle or not (node := next_node()):
            return False
        is_late = not self._submitted_at and self._machine.total > _LARGE
        nodes, until = [], began + (_SECONDS_AT_FIRST if is_late else _SECONDS_AT_ONCE)
        with closing(self._link.batch(self._workflow, self._warnings)) as batch:
            while node:
                if size := self._add(batch, node, turn):
                    nodes.append(node)
                    idle, queued = idle + size, queued + node.is_ordinary
                is_over = self._settings.submit_delay or time.monotonic() > until
                node = None if is_over or self._machine.abort else next_node()
            is_final = any(node.kind is Kind.FINAL for node in nodes)
            published = self._link.publish(batch, despite_removal=is_final) if nodes else None
        for node, (cluster, size) in zip(nodes, published or (), strict=False):
            self.submitted(node, cluster, size, is_new=True)
        self._submitted_at = time.monotonic()
        for warning in list(self._warnings)[self._warned :]:
            self._warned += 1
            self._journal.say(f"Warning: {warning}")
        return True

    def submitted(self, node: Node, cluster: int, size: int, *, is_new: bool) -> None:
        self._machine.submitted(node, cluster, size)
        self._tally("submitted", size)
        self.follow(node, cluster, size, is_new=is_new)

    def facts(self, cluster: int) -> dict[str, object]:
        """For a script's macros."""
        codes = [_code(ad) for ad in self._link.jobs(cluster)] if cluster else []
        exits = Counter(sorted(code for code in codes if code is not None and code != REMOVED))
        return {
            "CLUSTERID": cluster or -1,
            "JOBID": f"{cluster or -1}.{len(codes) - 1}",
            "JOB_COUNT": len(codes),
            "JOB_ABORT_COUNT": codes.count(REMOVED),
            "EXIT_CODES": ",".join(map(str, exits)),
            "EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in exits.items()),
            "EXIT_CODE_LIST": ",".join("" if code in (None, REMOVED) else str(code) for code in codes),
        }

    def _add(self, batch: Batch, node: Node, turn: Turn) -> int:
        """Gives the number of its jobs, which is 0 if it can't be submitted."""
        state, workflow = self._machine.states[node], self._workflow
        most = 1 if self._settings.prohibit_multi_jobs or node.kind is Kind.PROVISIONER else 0
        try:
            written = self._subdag_file(node) if node.kind is Kind.SUBDAG else ""
            file = workflow.job_file(node, turn._replace(retry=state.retry), written, most)
            return batch.add(file, self.key_of(node, state.run), needs_jobs=True)
        except InputError as error:
            self._machine.not_submitted(node, str(error), time.time(), may_mend=isinstance(error, LoginError))
            return 0

    def _subdag_file(self, node: Node) -> str:
        """The sub-DAG's own job tells of any mistake in it, and fails."""
        if not self._settings.generate_subdag_submits:
            return f"{node.submit}.condor.sub"
        inner = self._workflow.subdag(node, force=self._workflow.options.force)
        if not os.path.isfile(inner.file):
            raise InputError(f"there is no file {inner.file}")
        try:
            return self._link.write_subdag(inner)
        except OSError as error:
            raise InputError(f"can't write {error.filename}: {error.strerror}") from None

    def _note_end(self, queued: _Queued, ad: Ad) -> None:
        if code := _code(ad):
            queued.failures.setdefault(ad.integer("ProcId"), code)

    def _settle(self, queued: _Queued, went_with_dag: Callable[[], bool]) -> None:
        node, counts = queued.node, self._link.counts(queued.cluster)
        self.counts.subtract(queued.counts)
        self.counts.update(counts)
        queued.counts = counts
        if node.kind is Kind.PROVISIONER and not self._state.is_provisioned:
            self._unsettled[queued.cluster] = None  # its signal is an edit, which has no event
            if self._link.job(queued.cluster, 0).integer("ProvisionerState") >= _PROVISIONED:
                self._state.is_provisioned = True
                self._machine.start()
        if counts[Status.IDLE] or counts[Status.RUNNING] or counts[Status.HELD]:
            if reason := self._reason_to_give_up(queued):
                self._link.remove(queued.cluster, reason)
            return
        if counts[Status.REMOVED]:  # a retry must not meet a job that its site has yet to stop
            self._unsettled[queued.cluster] = None
            return
        for ad in self._link.jobs(queued.cluster):
            self._note_end(queued, ad)
        if not (queued.failures and went_with_dag()):
            self._conclude(queued)

    def _tolerance(self, node: Node) -> Tolerance:
        return node.tolerance or Tolerance(self._settings.node_job_failure_tolerance)

    def _has_failed(self, queued: _Queued) -> bool:
        amount, is_percent, _ = self._tolerance(queued.node)
        return len(queued.failures) > (queued.size * amount // 100 if is_percent else amount)

    def _reason_to_give_up(self, queued: _Queued) -> str:
        fails_fast = self._tolerance(queued.node).fails_fast
        if self._has_failed(queued) and (
            self._settings.remove_job_list_on_failure if fails_fast is None else fails_fast
        ):
            return f"another job of the DAG node {queued.node.name} has failed"
        if 0 < self._settings.max_job_holds <= queued.counts[Status.HELD]:
            return f"the DAG node {queued.node.name} has {queued.counts[Status.HELD]} held jobs, which is its limit"
        return ""

    def _conclude(self, queued: _Queued) -> None:
        self._drop(queued)
        self._tally("failed", len(queued.failures))
        self._tally("succeeded", queued.size - len(queued.failures))
        if not self._has_failed(queued):
            self._machine.jobs_ended(queued.node, 0, "", [])
            return
        proc, code = next(iter(queued.failures.items()))
        ad = self._link.job(queued.cluster, proc)
        reason = f": {ad.text('RemoveReason')}" * (code == REMOVED)
        output = last_lines(os.path.join(ad.text("Iwd"), stderr)) if (stderr := stream_of(ad, "Err")) else []
        self._machine.jobs_ended(
            queued.node, code, f"Job proc ({queued.cluster}.{proc}.0) {ending(code)}{reason}", output
        )

    def _drop(self, queued: _Queued) -> None:
        del self._queued[queued.cluster]
        self._throttled -= queued.node.is_ordinary
        self.counts.subtract(queued.counts)

    def _tally(self, what: str, jobs: int) -> None:
        self._state.jobs[what] = self._state.jobs.get(what, 0) + jobs


def _code(ad: Ad) -> int | None:
    """As $RETURN has it; None if it has not ended. One that `leave_in_queue` kept may have been removed since."""
    status = ad.integer("JobStatus")
    if status == Status.COMPLETED or (status == Status.REMOVED and ad.integer("LastJobStatus") == Status.COMPLETED):
        return -ad.integer("ExitSignal") if ad.value("ExitBySignal") else ad.integer("ExitCode")
    return REMOVED if status == Status.REMOVED else None
