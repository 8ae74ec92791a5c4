"""Every job's state, at a byte a job, kept current from the store's events.

So a refresh costs as much as has changed since the last one, however many jobs there are, and writes nothing.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.api.hold_groups import Hold, HoldGroups, hold_of
from gateway.api.trend import ENDED, QUEUED, Trend
from gateway.lifecycle import policy
from gateway.lifecycle.events import EventCode
from gateway.lifecycle.states import JobId, Status, status_of
from gateway.store.database import Store
from gateway.store.overview import Change
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.classad.jobad import is_dag

STATES = (*QUEUED, *ENDED)

_NAMES = ("", *STATES)  # a job has no state until its first event is read
_BYTES = {name: number for number, name in enumerate(_NAMES)}
_EVENTS_AT_ONCE = 20_000
# For a job's earlier events. Its latest takes the state from the job itself.
_STATE_AFTER: dict[int, str] = {
    EventCode.SUBMITTED: "idle",
    EventCode.EVICTED: "idle",
    EventCode.RELEASED: "idle",
    EventCode.EXECUTING: "running",
    EventCode.HELD: "held",
    EventCode.ABORTED: "removed",
    EventCode.TERMINATED: "failed",  # only a job that failed can be run again
}


@dataclass
class ClusterSummary:
    name: str
    submitted: int
    began_held: bool
    is_dag: bool
    states: bytearray
    counts: Counter[str] = field(default_factory=Counter)


def state_of(ad: Ad) -> str:
    status = status_of(ad)
    if status is Status.COMPLETED:
        return "succeeded" if policy.succeeded(ad) else "failed"
    return status.name.lower()


def batch_name(ad: Ad) -> str:
    return ad.text("JobBatchName") or ad.text("Cmd").rpartition("/")[2]


class Board:
    def __init__(self, gateway_id: str, since: int = 0) -> None:
        self.gateway_id = gateway_id
        self.batches: dict[int, ClusterSummary] = {}
        self.counts: Counter[str] = Counter()
        self.endings: Counter[str] = Counter()  # from `since` on; never lowered
        self.holds = HoldGroups()
        self.trend = Trend()
        self._since = since
        self._hold_edits = 0
        self._last_event = 0

    def emptied(self, gateway_id: str) -> "Board":
        """Return a new board for another store, which counts endings from the same time."""
        return Board(gateway_id, self._since)

    def catch_up(self, store: Store) -> None:
        """Apply the events since the last call."""
        while True:
            with store.overview.snapshot():
                changes = store.overview.changes(self._last_event, _EVENTS_AT_ONCE)
                self._apply(store, changes)
                if len(changes) < _EVENTS_AT_ONCE:
                    self._forget_pruned(store)
                    self._follow_edits(store)
                    return

    def listing(self, selection: Selection, state: str | None, after: JobId | None) -> tuple[int, Iterator[JobId]]:
        """Return how many jobs match, and those that follow `after`: the latest cluster first, then by proc.

        The iterator reads copies, so it can be used while the board moves on.
        """
        procs: dict[int, set[int]] = {}
        for job in selection.jobs:
            procs.setdefault(job.cluster, set()).add(job.proc)
        named = {*selection.clusters, *procs}
        total, rest = 0, []
        for cluster in sorted(named & self.batches.keys() if named else self.batches, reverse=True):
            states = bytes(self.batches[cluster].states)
            if named and cluster not in selection.clusters:
                states = bytes(byte if proc in procs[cluster] else 0 for proc, byte in enumerate(states))
            count = states.count(_BYTES[state]) if state else len(states) - states.count(0)
            total += count
            if count and (not after or cluster <= after.cluster):
                rest.append((cluster, states, after.proc + 1 if after and cluster == after.cluster else 0))
        fits = re.compile(re.escape(bytes([_BYTES[state]])) if state else b"[^\0]")
        return total, (JobId(cluster, at.start()) for cluster, row, first in rest for at in fits.finditer(row, first))

    def _apply(self, store: Store, changes: list[Change]) -> None:
        moves: Counter[tuple[int, str, str]] = Counter()
        known: dict[tuple[int, str], tuple[str, Hold | None]] = {}
        for event, cluster, proc, when, code, state_key in changes:
            job = JobId(cluster, proc)
            if batch := self.batches.get(cluster) or self._add_batch(store, job):
                old, hold = _NAMES[batch.states[proc]], None
                if state_key:
                    if (cluster, state_key) not in known:
                        known[cluster, state_key] = self._current_state(store, job)
                    new, hold = known[cluster, state_key]
                else:
                    new = "held" if batch.began_held and not old else _STATE_AFTER.get(code, old)
                if hold or (old == "held" and new != old):
                    self.holds.set(job, hold)
                if new != old:
                    self._move(batch, proc, old, new)
                    moves[when, old, new] += 1
                    if new in ENDED and when >= self._since:
                        self.endings[new] += 1
            self._last_event = event
        self.trend.add(moves, time.time())

    def _move(self, batch: ClusterSummary, proc: int, old: str, new: str) -> None:
        batch.states[proc] = _BYTES[new]
        for counts in (batch.counts, self.counts):
            counts[new] += 1
            if old:
                counts[old] -= 1

    def _forget_pruned(self, store: Store) -> None:
        if store.overview.count_clusters() == len(self.batches):
            return
        now = int(time.time())
        for cluster in self.batches.keys() - store.overview.clusters():
            counts = self.batches.pop(cluster).counts
            self.counts -= counts
            # Their last events may have gone unread.
            self.trend.add({(now, state, ""): counts[state] for state in QUEUED if counts[state]}, now)
        for job in [job for job in self.holds.by_job if job.cluster not in self.batches]:
            self.holds.set(job, None)

    def _follow_edits(self, store: Store) -> None:
        if (edits := store.overview.hold_edits()) != self._hold_edits:
            for job in list(self.holds.by_job):
                self.holds.set(job, self._current_state(store, job)[1])
            self._hold_edits = edits

    def _add_batch(self, store: Store, job: JobId) -> ClusterSummary | None:
        if not (size := store.jobs.cluster_size(job.cluster)):
            return None
        ad = store.overview.first_ad(job.cluster)
        held = ad.integer("JobStatus") == Status.HELD
        batch = ClusterSummary(batch_name(ad), ad.integer("QDate"), held, is_dag(ad), bytearray(size))
        return self.batches.setdefault(job.cluster, batch)

    def _current_state(self, store: Store, job: JobId) -> tuple[str, Hold | None]:
        stored = store.jobs.get(job)
        assert stored is not None
        state = state_of(stored.ad)
        return state, hold_of(stored.ad, self.batches[job.cluster].name) if state == "held" else None
