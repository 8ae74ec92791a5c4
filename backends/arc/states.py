"""Polls jobs. The live list does not tell whether a job in the batch system runs yet; the CE's snapshot does."""

import time
from collections.abc import Sequence

from backends.arc.glue import Information
from backends.arc.rest import Element, Rest, text
from backends.base import Attempt, RemoteState, Report

EARLY = ("ACCEPTING", "ACCEPTED", "PREPARING")
FINAL = ("FINISHED", "FAILED", "KILLED", "WIPED")
_BEFORE_BATCH = (*EARLY, "PREPARED", "SUBMITTING")
_FROM_BATCH_ON = ("QUEUING", "RUNNING", "HELD", "EXITINGLRMS", "OTHER", "EXECUTED", "FINISHING", "KILLING")
ALL = (*_BEFORE_BATCH, *_FROM_BATCH_ON, *FINAL)

# The snapshot's `arcrest:` state won't do: for a job that the snapshot lacks, it says RUNNING.
_HAS_STARTED = {"nordugrid:INLRMS:R", "nordugrid:INLRMS:E", "nordugrid:INLRMS:S", "nordugrid:EXECUTED"}
_IS_WAITING = {"nordugrid:INLRMS:Q", "nordugrid:INLRMS:O"}
SNAPSHOT_PAUSE = 3.0  # seconds between looks at the snapshot, at least
_SNAPSHOT_RATE = 20  # and no more jobs a second than this


class Poller:
    def __init__(self, rest: Rest, information: Information) -> None:
        self._rest = rest
        self._information = information
        self._from_snapshots: dict[str, Report] = {}  # by id
        self._next_snapshot = 0.0

    def reports(self, attempts: Sequence[Attempt], live: dict[str, str]) -> dict[str, Report]:
        states = live | self._unlisted([each.remote_id for each in attempts if each.remote_id not in live])
        self._consult_snapshot([each for each in attempts if states.get(each.remote_id) in _FROM_BATCH_ON])
        return {each.token: self._report(each.remote_id, states.get(each.remote_id)) for each in attempts}

    def forget(self, id: str) -> None:
        self._from_snapshots.pop(id, None)

    def _unlisted(self, ids: list[str]) -> dict[str, str]:
        """Ask for the state of each job that the list missed, as it does while one changes state. 404 means gone."""
        return {
            id: text(item.element, "state") if item.status == "200" else item.reason
            for id, item in self._rest.act("status", ids).items()
            if item.status != "404"
        }

    def _report(self, id: str, state: str | None) -> Report:
        if state is None:
            return Report(RemoteState.ABSENT)
        if state in FINAL:
            return Report(RemoteState.ENDED, state)
        if state in _BEFORE_BATCH:
            return Report(RemoteState.QUEUED, state)
        if state not in _FROM_BATCH_ON:
            return Report(RemoteState.UNKNOWN, state)
        known = self._from_snapshots.get(id)
        if known and known.state is RemoteState.STUCK:
            return known
        if known or state in ("EXITINGLRMS", "EXECUTED"):
            return Report(RemoteState.RUNNING, state)
        return Report(RemoteState.QUEUED, "QUEUING" if state == "RUNNING" else state)

    def _consult_snapshot(self, attempts: list[Attempt]) -> None:
        undecided = {each.remote_id: each for each in attempts if each.remote_id not in self._from_snapshots}
        if not undecided or time.monotonic() < self._next_snapshot:
            return
        for id, item in self._rest.act("info", list(undecided)).items():
            activity = item.element.find(".//{*}ComputingActivity")
            if activity is not None and id in undecided and (report := self._read_activity(undecided[id], activity)):
                self._from_snapshots[id] = report
        self._next_snapshot = time.monotonic() + max(SNAPSHOT_PAUSE, len(undecided) / _SNAPSHOT_RATE)

    def _read_activity(self, attempt: Attempt, activity: Element) -> Report | None:
        states = {(state.text or "").strip() for state in activity.iterfind("{*}State")}
        if states & _HAS_STARTED or text(activity, "ExitCode"):
            return Report(RemoteState.RUNNING)
        wanted, queue = attempt.job.wall_time, text(activity, "Queue")
        if (
            wanted
            and states & _IS_WAITING
            and wanted > (limit := self._information.recent().wall_limit(queue) or wanted)
        ):
            return Report(
                RemoteState.STUCK,
                f"the job asks for {wanted} s, but the queue {queue} at {self._rest.host} allows {limit} s, so it can "
                "never start. Ask for less time, or choose another queue.",
            )
        return None
