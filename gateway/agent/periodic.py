"""Periodic job policy. It is judged while the store is not locked, and in slices that take a fixed share of a core."""

import math
import time
from contextlib import suppress

from gateway.agent.faults import held_on_fault
from gateway.lifecycle import inputs
from gateway.lifecycle.states import JobId
from gateway.store.database import Foreseen, Store

_JOBS_AT_ONCE = 200
_SECONDS_AT_ONCE = 0.1
_SHORTEST_ROUND = 1.0
_LONGEST_REST = 5.0
_REST_PER_CPU_SECOND = 150
_REST_AMONG_RUNNING = 5  # a running job costs its site, so a round of those is never drawn out
_START = JobId(0, 0)


class _Sweep:
    """Goes round either the running jobs, or all others."""

    def __init__(self, store: Store, *, running: bool) -> None:
        self._store = store
        self._running = running
        self._after = _START
        self._unpaid = 0.0  # CPU seconds that no rest has made up for
        self._rest_until = 0.0
        self.due = math.inf

    def judge(self, now: float) -> dict[JobId, Foreseen | None]:
        """The jobs that are to change. None stands for one that could not be judged."""
        if now < self._rest_until:
            self.due = self._rest_until
            return {}
        batch = self._store.jobs.watched(self._after, _JOBS_AT_ONCE, running=self._running)
        found: dict[JobId, Foreseen | None] = {}
        began, spent, had_work = time.thread_time(), 0.0, bool(batch) or self._after != _START
        for self._after in batch:
            found[self._after] = None
            with suppress(Exception):
                job = self._store.jobs.get(self._after)
                found[self._after] = foreseen = job and self._store.foresee(job, inputs.Tick())
                if not (foreseen and foreseen.step.changes):
                    del found[self._after]
            if (spent := time.thread_time() - began) > _SECONDS_AT_ONCE:
                break
        if is_over := len(batch) < _JOBS_AT_ONCE and self._after == (batch or [self._after])[-1]:
            self._after = _START
        self._rest_until = now + self._rest(0 if found else spent, is_over)
        self.due = self._rest_until if had_work else math.inf
        return found

    def _rest(self, spent: float, is_over: bool) -> float:
        self._unpaid += spent
        if self._running and not is_over:
            return spent * _REST_AMONG_RUNNING
        rest, self._unpaid = self._unpaid * _REST_PER_CPU_SECOND, 0.0
        return min(max(rest, _SHORTEST_ROUND * is_over), _LONGEST_REST)


class PolicyWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sweeps = _Sweep(store, running=True), _Sweep(store, running=False)
        self._found: dict[JobId, Foreseen | None] = {}

    @property
    def due(self) -> float:
        return min(sweep.due for sweep in self._sweeps)

    def judge(self, now: float) -> bool:
        """Call outside a transaction. True if a job is to change."""
        self._found = {job: foreseen for sweep in self._sweeps for job, foreseen in sweep.judge(now).items()}
        return bool(self._found)

    def apply(self) -> None:
        """Call inside a transaction."""
        for job_id, foreseen in self._found.items():
            with held_on_fault(self._store, job_id):
                if foreseen:
                    self._store.carry_out(foreseen)
                elif job := self._store.jobs.get(job_id):
                    self._store.apply(job, inputs.Tick())  # fails again, and so holds the job
