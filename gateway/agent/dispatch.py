"""Gives waiting jobs an attempt, in order of priority and age, as far as their sites have room."""

import heapq
import math
import os
import time
from collections.abc import Callable

from gateway.agent.brokering import LOOK_AGAIN_AFTER, Brokering, Placement
from gateway.agent.faults import held_on_fault
from gateway.agent.live_config import LiveConfig
from gateway.agent.site_worker import SiteWorker
from gateway.lifecycle import inputs
from gateway.placement.demand import THROTTLE, Demand, Reservation
from gateway.placement.load import SiteLoads
from gateway.placement.slots import SlotAllocator
from gateway.store.database import Store
from gateway.store.jobs import QueuePosition
from translators.classad import own_attributes

_JOBS_AT_ONCE = 2000  # keeps a transaction short


class Dispatcher:
    def __init__(self, store: Store, settings: LiveConfig, worker: Callable[[int], SiteWorker]) -> None:
        self._store = store
        self._worker = worker
        self._gateway_id = store.gateway_id
        self._packer = SlotAllocator(store)
        self._brokering = Brokering(store, settings, worker, self._packer)
        self.due = 0.0  # when time alone calls for another round

    def dispatch(self) -> None:
        """Call inside a transaction."""
        jobs, endpoints = self._store.jobs, self._store.endpoints
        room = SiteLoads(self._store)
        line = [
            (turn, endpoints.demand(demand))
            for demand in jobs.waiting_demands()
            if (turn := jobs.first_waiting(demand))
        ]
        brokered = {demand.id for _, demand in line if demand.ad.value(own_attributes.SITES)}
        self._brokering.begin_round(brokered)
        heapq.heapify(line)
        self._packer.begin_round((turn for turn, _ in line), (load.claimed for load in room.loads.values()))
        placed = 0
        while line and placed < _JOBS_AT_ONCE:
            turn, demand = heapq.heappop(line)
            moved_on = True
            with held_on_fault(self._store, turn.job):
                moved_on = self._place(turn, demand, room)
            if moved_on:
                placed += 1
                if following := jobs.first_waiting(demand.id):
                    heapq.heappush(line, (following, demand))
        self._brokering.move_stuck_jobs(room)
        if line or self._packer.resorted:
            self.due = 0
        else:
            self.due = time.monotonic() + LOOK_AGAIN_AFTER if brokered or self._brokering.watching else math.inf

    def _place(self, turn: QueuePosition, demand: Demand, room: SiteLoads) -> bool:
        if (limit := demand.ad.integer(THROTTLE)) > 0 and self._store.attempts.under_way(turn.cluster) >= limit:
            return False
        brokered = demand.ad.value(own_attributes.SITES)
        placement = self._brokering.place(turn, demand, room) if brokered else self._at_own_site(turn, demand, room)
        job = self._store.jobs.get(turn.job) if placement else None
        if placement is None or job is None:
            return False
        if isinstance(placement, inputs.Hold):
            self._store.apply(job, placement)
            return True
        worker, claim, attributes = placement
        self._store.apply(
            job, inputs.Dispatched(self._gateway_id + os.urandom(8).hex(), worker.endpoint, attributes), claim
        )
        room.take(worker.endpoint.site)
        self._packer.went_elsewhere(turn)
        if worker.pool:
            self._packer.take(claim)
        worker.due = 0
        return True

    def _at_own_site(self, turn: QueuePosition, demand: Demand, room: SiteLoads) -> Placement | None:
        worker = self._worker(demand.endpoints[0])
        backend = worker.backend()
        # A site whose settings are broken takes one job, which then says why it waits.
        if room.at(
            worker.endpoint.site, worker.link.site.settings, worker.link.site.kind.max_jobs if backend else 1, math.inf
        ).limit:
            return None
        if not worker.pool:
            return Placement(worker, Reservation(), {})
        match = self._packer.match(worker.pool, demand)
        if match and not match.obstacle and self._packer.vacancies(worker.pool, turn, match.claim):
            return Placement(worker, match.claim, {})
        return None
