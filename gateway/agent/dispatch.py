"""Gives waiting jobs an attempt, in order of priority and age, as far as their sites have room."""

import heapq
import math
import os
import time
from collections import Counter
from collections.abc import Callable

from backends.base import Site
from gateway.agent.brokering import LOOK_AGAIN_AFTER, Brokering, Placement, Wait
from gateway.agent.faults import held_on_fault
from gateway.agent.live_config import LiveConfig
from gateway.agent.matches import DemandWidenedError, Matches
from gateway.agent.postponed import NotYetError, Postponed
from gateway.agent.site_worker import SiteWorker
from gateway.lifecycle import costs, inputs
from gateway.lifecycle.states import QueuePosition
from gateway.placement.demand import Demand, line_of
from gateway.placement.load import SiteLoads
from gateway.placement.offers import Round
from gateway.placement.slots import SlotAllocator
from gateway.store.allowances import Allowances
from gateway.store.database import Store
from gateway.store.lines import Place
from gateway.store.restraints import restraint
from translators.classad import own_attributes
from translators.reasons import Reason

_JOBS_AT_ONCE = 2000  # keeps a transaction short
_SECONDS_AT_ONCE = 1.0
_LONGEST_SLEEP = 10
_DEPTH = 20  # demands of one line that a round passes over, in search of one that fits
_SAMPLE = 40  # demands that are looked at now and then wherever they stand, so that each has its turn


class Dispatcher:
    def __init__(
        self, store: Store, config: LiveConfig, worker: Callable[[int], SiteWorker], postponed: Postponed
    ) -> None:
        self._store = store
        self._config = config
        self._worker = worker
        self._gateway_id = store.gateway_id
        self._slots = SlotAllocator()
        self._allowances = Allowances(store)
        self._matches = Matches(store, postponed)
        self._brokering = Brokering(store, config, worker, self._matches, postponed)
        self._sampled = 0  # the last demand of the last sample
        self._sample_at = 0.0
        self._unserved: list[int] = []  # sampled demands that the last round did not get to
        self._looks_again = False  # time alone may change what a waiting job can do
        self.due = 0.0  # when time alone calls for another round

    def job_waits_at_site(self) -> None:
        self._brokering.watching = True

    def dispatch(self) -> None:
        """Call inside a transaction."""
        jobs = self._store.jobs
        jobs.wake_due(time.time())
        now = Round(SiteLoads(self._store.attempts.loads()), self._slots, self._over_budget)
        self._brokering.begin_round()
        self._matches.begin_round()
        self._slots.begin_round(now.loads)
        is_done = self._serve_lines(now)
        self._looks_again |= self._matches.are_timed
        self._brokering.move_stuck_jobs(now)
        pause = LOOK_AGAIN_AFTER if self._looks_again or self._brokering.watching else math.inf
        if next_due := jobs.next_due():  # the monotonic clock stands still while the machine sleeps
            pause = min(pause, next_due - time.time(), _LONGEST_SLEEP)
        self.due = time.monotonic() + pause if is_done else 0

    def _serve_lines(self, now: Round) -> bool:
        """Returns False if another round must follow at once."""
        lines = self._store.lines
        # The flag tells a sampled demand from the one that is next in its line.
        heap = sorted([*((front, False) for front in lines.fronts()), *((each, True) for each in self._sample())])
        passed_over: Counter[str] = Counter()
        waiting: set[int] = set()
        self._looks_again, is_done = False, True
        until = time.monotonic() + _SECONDS_AT_ONCE
        for _ in range(_JOBS_AT_ONCE):
            if not heap or time.monotonic() > until:
                break
            place, is_sampled = heapq.heappop(heap)
            wait = None
            if place.demand not in waiting and self._store.jobs.first_waiting(place.demand) == place.position:
                try:
                    wait = self._serve(place, now)
                except DemandWidenedError:
                    is_done = False
                except NotYetError:
                    heap.append((place, is_sampled))
                    break  # no later job may take its slot meanwhile
                if wait:
                    waiting.add(place.demand)
                elif (following := lines.place_of(place.demand)) and is_sampled:
                    heapq.heappush(heap, (following, True))
            if is_sampled:
                continue
            if wait and self._stays(place, wait):
                passed_over[place.line] += 1
                self._looks_again |= passed_over[place.line] >= _DEPTH
                if wait.blocks or passed_over[place.line] >= _DEPTH:
                    continue
            if following := lines.behind(place):
                heapq.heappush(heap, (following, False))
        self._unserved = [place.demand for place, is_sampled in heap if is_sampled]
        return is_done and not heap

    def _sample(self) -> list[Place]:
        demands = self._unserved
        if self._looks_again and not demands and time.monotonic() >= self._sample_at:
            self._sample_at = time.monotonic() + LOOK_AGAIN_AFTER
            demands = self._store.lines.demands(self._sampled, _SAMPLE)
            self._sampled = demands[-1] if len(demands) == _SAMPLE else 0
        return list(filter(None, map(self._store.lines.place_of, demands)))

    def _stays(self, place: Place, wait: Wait) -> bool:
        return line_of(self._store.endpoints.demand(place.demand).ad, wait.endpoints) == place.line

    def _serve(self, place: Place, now: Round) -> Wait | None:
        """None if the job waits no longer. Raises DemandWidenedError or NotYetError."""
        demand = self._store.endpoints.demand(place.demand)
        self._looks_again |= bool(demand.ad.value(own_attributes.SITES))
        wait = None
        with held_on_fault(self._store, place.position.job, DemandWidenedError, NotYetError):
            wait = self._place(place.position, demand, now)
        if wait and not self._stays(place, wait):
            self._store.lines.move(demand.id, line_of(demand.ad, wait.endpoints))
        return wait

    def _place(self, position: QueuePosition, demand: Demand, now: Round) -> Wait | None:
        sizes = self._config.concurrency_limits
        asked = demand.ad | self._matches.judged(demand.id, demand.ad) if sizes else demand.ad
        if restraint(self._store, position.cluster, asked, sizes):
            return Wait(demand.endpoints, blocks=True)
        place = self._brokering.place if demand.ad.value(own_attributes.SITES) else self._at_own_site
        placement = place(position, demand, now)
        if isinstance(placement, Wait):
            return placement
        job = self._store.jobs.get(position.job)
        assert job is not None
        if isinstance(placement, inputs.Hold):
            self._store.apply(job, placement)
            return None
        worker, share, attributes = placement
        token = self._gateway_id + os.urandom(8).hex()
        order = inputs.Dispatched(token, worker.endpoint, attributes, self._matches.judged(job.id, job.ad))
        if not self._store.apply(job, order, share).attempt:
            return None  # it needs no run, or has missed its time
        now.loads.take(worker.endpoint.site)
        if "budget" in worker.connection.site.settings:
            claim, program = costs.claim_of(job.ad | order.judged), self._store.jobs.program(job.id.cluster)
            self._allowances.take(worker.connection.site, claim, program, worker.endpoint.id)
        self._slots.went_elsewhere(position)
        if worker.pool:
            self._slots.take(share)
        return None

    def _over_budget(self, position: QueuePosition, site: Site) -> Reason | None:
        """Raises NotYetError."""
        if "budget" not in site.settings or not (job := self._store.jobs.get(position.job)):
            return None
        excess = self._allowances.objection(site, costs.claim_of(job.ad | self._matches.judged(job.id, job.ad)))
        self._looks_again |= excess is not None
        return excess

    def _at_own_site(self, position: QueuePosition, demand: Demand, now: Round) -> Placement | Wait:
        worker = self._worker(demand.endpoints[0])
        state = worker.state(now.loads)
        prospect = now.at_own_site(position, demand.ad, state, self._matches.match(state.pool, demand))
        self._matches.note_stall(demand, prospect.reason if prospect.is_reserved or prospect.is_over_budget else None)
        if prospect.is_hopeless:
            return Wait((), blocks=False)
        if prospect.reason:
            return Wait(demand.endpoints, blocks=not prospect.has_gaps)
        return Placement(worker, prospect.share, {})
