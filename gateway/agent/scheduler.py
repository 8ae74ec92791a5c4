"""Gives waiting jobs an attempt, in order of priority and age, as far as their sites have room."""

import heapq
import os
from collections import Counter
from collections.abc import Callable

from gateway import news
from gateway.agent.worker import Worker
from gateway.demand import THROTTLE, Claim, Demand
from gateway.pool import Match, Pool
from gateway.states import JobId
from gateway.store import Store
from gateway.store.jobs import Turn

_JOBS_AT_ONCE = 2000  # keeps a transaction short


class Scheduler:
    def __init__(self, store: Store, worker: Callable[[int], Worker]) -> None:
        self._store = store
        self._worker = worker
        self._gateway_id = store.gateway_id
        self._pool: Pool | None = None
        self._matches: dict[int, Match] = {}
        self._overtaken: Counter[Turn] = Counter()
        self.unfinished = False

    def dispatch(self) -> None:
        """Call inside a transaction."""
        jobs = self._store.jobs
        line = [(turn, demand) for demand in jobs.waiting_demands() if (turn := jobs.first_waiting(demand))]
        self.unfinished = False
        if not line:
            return
        heapq.heapify(line)
        self._overtaken = Counter({turn: self._overtaken[turn] for turn, _ in line if turn in self._overtaken})
        room = _Room(self._store)
        for _ in range(_JOBS_AT_ONCE):
            while line and not self._place(line[0][0], self._store.routes.demand(line[0][1]), room):
                heapq.heappop(line)
            if not line:
                return
            _, demand = heapq.heappop(line)
            if following := jobs.first_waiting(demand):
                heapq.heappush(line, (following, demand))
        self.unfinished = True

    def _place(self, turn: Turn, demand: Demand, room: "_Room") -> bool:
        if (limit := demand.ad.integer(THROTTLE)) > 0 and self._store.attempts.under_way(turn.cluster) >= limit:
            return False
        worker = self._worker(demand.routes[0])
        backend = worker.backend()
        # A site whose settings are broken takes one job, which then says why it waits.
        most = worker.link.site.settings.get("max_jobs", backend.max_jobs) if backend else 1
        if room.jobs_at[worker.route.site] >= most:
            return False
        claim = self._claim(turn, demand, worker.pool, room) if worker.pool else Claim()
        if claim is None:
            return False
        job = self._store.jobs.get(JobId(turn.cluster, turn.proc))
        assert job is not None
        self._store.order(job, news.Dispatched(self._gateway_id + os.urandom(8).hex(), worker.route), claim)
        room.jobs_at[worker.route.site] += 1
        worker.due = 0
        return True

    def _claim(self, turn: Turn, demand: Demand, pool: Pool, room: "_Room") -> Claim | None:
        """Small jobs may fill the gaps beside a job that does not fit yet, but only for one poolful."""
        if pool is not self._pool:
            self._pool, self._matches = pool, {}
        if demand.id not in self._matches:
            if not all(name in demand.ad for name in pool.reads):
                self._store.widen(demand, pool.reads)
                self.unfinished = True
                return None
            self._matches[demand.id] = pool.match(demand.ad)
        claim, obstacle = self._matches[demand.id]
        if obstacle:
            return None
        free = pool.size.minus(room.claimed)
        if not claim.fits_in(free):
            room.passed_over.append((turn, claim))
            return None
        for earlier, reserved in room.passed_over:
            if self._overtaken[earlier] >= pool.size.cpus:
                free = free.minus(reserved)
        if not claim.fits_in(free):
            return None
        self._overtaken.update(earlier for earlier, _ in room.passed_over)
        room.claimed = room.claimed.plus(claim)
        return claim


class _Room:
    """What is taken, as one round of dispatch goes on."""

    def __init__(self, store: Store) -> None:
        self.jobs_at: Counter[str] = Counter()
        self.claimed = Claim()
        self.passed_over: list[tuple[Turn, Claim]] = []
        for route, load in store.attempts.loads().items():
            self.jobs_at[store.routes.get(route).site] += load.jobs
            self.claimed = self.claimed.plus(load.claimed)
