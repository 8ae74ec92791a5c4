"""Gives waiting jobs an attempt, in order of priority and age, as far as their sites have room."""

import heapq
import math
import os
import time
from collections.abc import Callable

from gateway.agent.brokering import LOOK_AGAIN_AFTER, Brokering, Placement
from gateway.agent.faults import held_on_fault
from gateway.agent.live_config import LiveConfig
from gateway.agent.matches import DemandWidenedError, Matches
from gateway.agent.site_worker import SiteWorker
from gateway.lifecycle import inputs
from gateway.lifecycle.states import QueuePosition
from gateway.placement.demand import Demand
from gateway.placement.load import SiteLoads
from gateway.placement.offers import Round
from gateway.placement.slots import SlotAllocator
from gateway.store.database import Store
from gateway.store.restraints import restraint
from translators.classad import own_attributes

_JOBS_AT_ONCE = 2000  # keeps a transaction short
_LONGEST_SLEEP = 10


class Dispatcher:
    def __init__(self, store: Store, config: LiveConfig, worker: Callable[[int], SiteWorker]) -> None:
        self._store = store
        self._config = config
        self._worker = worker
        self._gateway_id = store.gateway_id
        self._slots = SlotAllocator()
        self._matches = Matches(store)
        self._brokering = Brokering(store, config, worker, self._matches)
        self.due = 0.0  # when time alone calls for another round

    def dispatch(self) -> None:
        """Call inside a transaction."""
        jobs, endpoints = self._store.jobs, self._store.endpoints
        jobs.wake_due(time.time())
        now = Round(SiteLoads(self._store.attempts.loads()), self._slots)
        line = [
            (position, endpoints.demand(demand))
            for demand in jobs.waiting_demands()
            if (position := jobs.first_waiting(demand))
        ]
        brokered = {demand.id for _, demand in line if demand.ad.value(own_attributes.SITES)}
        self._brokering.begin_round(brokered)
        self._matches.begin_round({demand.id for _, demand in line})
        heapq.heapify(line)
        self._slots.begin_round((position for position, _ in line), now.loads)
        placed, widened = 0, False
        while line and placed < _JOBS_AT_ONCE:
            position, demand = heapq.heappop(line)
            moved_on = True
            with held_on_fault(self._store, position.job):
                try:
                    moved_on = self._place(position, demand, now)
                except DemandWidenedError:
                    moved_on, widened = False, True
            if moved_on:
                placed += 1
                if following := jobs.first_waiting(demand.id):
                    heapq.heappush(line, (following, demand))
        self._brokering.move_stuck_jobs(now)
        if line or widened:
            self.due = 0
        else:
            pause = LOOK_AGAIN_AFTER if brokered or self._brokering.watching else math.inf
            if next_due := jobs.next_due():  # the monotonic clock stands still while the machine sleeps
                pause = min(pause, next_due - time.time(), _LONGEST_SLEEP)
            self.due = time.monotonic() + pause

    def _place(self, position: QueuePosition, demand: Demand, now: Round) -> bool:
        if restraint(self._store, position.cluster, demand.ad, self._config.concurrency_limits):
            return False
        place = self._brokering.place if demand.ad.value(own_attributes.SITES) else self._at_own_site
        placement = place(position, demand, now)
        job = self._store.jobs.get(position.job) if placement else None
        if placement is None or job is None:
            return False
        if isinstance(placement, inputs.Hold):
            self._store.apply(job, placement)
            return True
        worker, share, attributes = placement
        token = self._gateway_id + os.urandom(8).hex()
        if not self._store.apply(job, inputs.Dispatched(token, worker.endpoint, attributes), share).attempt:
            return True  # it needs no run, or has missed its time
        now.loads.take(worker.endpoint.site)
        self._slots.went_elsewhere(position)
        if worker.pool:
            self._slots.take(share)
        worker.due = 0
        return True

    def _at_own_site(self, position: QueuePosition, demand: Demand, now: Round) -> Placement | None:
        worker = self._worker(demand.endpoints[0])
        state = worker.state(now.loads)
        prospect = now.at_own_site(position, state, self._matches.match(state.pool, demand))
        self._matches.note_stall(demand, prospect.reason if prospect.is_reserved else None)
        return None if prospect.reason else Placement(worker, prospect.share, {})
