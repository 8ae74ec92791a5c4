"""Polls jobs by id. That reads the CE's snapshot, which most renew once a minute.

The live list is kept for when the snapshot stalls: to make it, a CE reads a file for every job of every user.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from backends.arc.absences import Absences
from backends.arc.glue import Information
from backends.arc.rest import Element, Item, Rest, text
from backends.base import Attempt, RemoteState, Report, SiteError

EARLY = ("ACCEPTING", "ACCEPTED", "PREPARING")
FINAL = ("FINISHED", "FAILED", "KILLED", "WIPED")
_BEFORE_BATCH = (*EARLY, "PREPARED", "SUBMITTING")
_FROM_BATCH_ON = ("QUEUING", "RUNNING", "HELD", "EXITINGLRMS", "OTHER", "EXECUTED", "FINISHING", "KILLING")
ALL = (*_BEFORE_BATCH, *_FROM_BATCH_ON, *FINAL)

# The snapshot's `arcrest:` state won't do: for a job that the snapshot lacks, it says RUNNING.
_HAS_STARTED = {"nordugrid:INLRMS:R", "nordugrid:INLRMS:E", "nordugrid:INLRMS:S", "nordugrid:EXECUTED"}
_IS_WAITING = {"nordugrid:INLRMS:Q", "nordugrid:INLRMS:O"}
LIST_PAUSE = 600.0  # seconds between two live lists, and from a job's first poll until the first


class Poller:
    def __init__(self, rest: Rest, information: Information, absences: Absences) -> None:
        self._rest = rest
        self._information = information
        self._absences = absences
        self._from_snapshots: dict[str, Report] = {}  # by id
        self._list_at = math.inf

    def reports(self, attempts: Sequence[Attempt]) -> dict[str, Report]:
        """One call. It asks for the long answer only while some job is not yet known to run."""
        undecided = {each.remote_id: each for each in attempts if each.remote_id not in self._from_snapshots}
        items = self._rest.act("info" if undecided else "status", [each.remote_id for each in attempts])
        states = {id: _state(item) for id, item in items.items() if item.status != "404"}
        states |= {id: state for id, state in self._listed().items() if id in states}
        for id, state in states.items():
            self._absences.forget(id)
            activity = items[id].element.find(".//{*}ComputingActivity")
            if activity is None or id not in undecided or state not in _FROM_BATCH_ON:
                continue
            if report := self._read_activity(undecided[id], activity):
                self._from_snapshots[id] = report
        return {each.token: self._report(each.remote_id, states.get(each.remote_id)) for each in attempts}

    def forget(self, id: str) -> None:
        self._from_snapshots.pop(id, None)
        self._absences.forget(id)

    def _listed(self) -> dict[str, str]:
        """The jobs that have ended by the live list, if that is due. On a large CE it may time out."""
        now = time.monotonic()
        self._list_at = min(self._list_at, now + LIST_PAUSE)
        if now < self._list_at:
            return {}
        self._list_at = now + LIST_PAUSE
        with suppress(SiteError):
            return self._rest.states(FINAL)
        return {}

    def _report(self, id: str, state: str | None) -> Report:
        if state is None:
            return (
                Report(RemoteState.ABSENT)
                if self._absences.is_lost(id)
                else Report(RemoteState.UNKNOWN, self._absences.doubt)
            )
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

    def _read_activity(self, attempt: Attempt, activity: Element) -> Report | None:
        states = {(state.text or "").strip() for state in activity.iterfind("{*}State")}
        if states & _HAS_STARTED or text(activity, "ExitCode"):
            return Report(RemoteState.RUNNING)
        wanted, queue = attempt.job.wall_time, text(activity, "Queue")
        if wanted and states & _IS_WAITING and wanted > (limit := self._wall_limit(queue) or wanted):
            return Report(
                RemoteState.STUCK,
                f"the job asks for {wanted} s, but the queue {queue} at {self._rest.host} allows {limit} s, so it can "
                "never start. Ask for less time, or choose another queue.",
            )
        return None

    def _wall_limit(self, queue: str) -> int | None:
        with suppress(SiteError):  # a CE serves whatever its information file holds, even nothing
            return self._information.recent().wall_limit(queue)
        return None


def _state(item: Item) -> str:
    """From the answer to `status` or to `info`."""
    named = ((state.text or "").strip() for state in item.element.iterfind(".//{*}ComputingActivity/{*}State"))
    state = text(item.element, "state") or next((name[8:] for name in named if name.startswith("arcrest:")), "")
    return state if item.status == "200" else item.reason
