"""Periodic job policy, in slices small enough that a long queue takes a fixed share of the agent's time."""

import math
import time

from gateway.agent.faults import held_on_fault
from gateway.lifecycle import inputs
from gateway.lifecycle.states import JobId
from gateway.store.database import Store

_JOBS_AT_ONCE = 200
_SHORTEST_ROUND = 1.0
_REST_PER_CPU_SECOND = 150
_START = JobId(0, 0)


class PolicyWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._after = _START
        self.due = math.inf
        self._rest_until = 0.0

    def apply(self, now: float) -> bool:
        """Call inside a transaction. True if a job changed."""
        if now < self._rest_until:
            self.due = self._rest_until
            return False
        began = time.thread_time()
        batch = self._store.jobs.watched(self._after, _JOBS_AT_ONCE)
        changed = False
        for job_id in batch:
            with held_on_fault(self._store, job_id):
                if job := self._store.jobs.get(job_id):
                    changed |= bool(self._store.apply(job, inputs.Tick()).changes)
        round_over = len(batch) < _JOBS_AT_ONCE
        rest = 0 if changed else (time.thread_time() - began) * _REST_PER_CPU_SECOND
        self._rest_until = now + min(max(rest, _SHORTEST_ROUND if round_over else 0), 5)
        self.due = self._rest_until if batch or self._after != _START else math.inf
        self._after = _START if round_over else batch[-1]
        return changed
