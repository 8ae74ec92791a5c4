"""Feeds the broker what the workers and the store know, and acts on its choices."""

import time
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from gateway.agent.live_config import LiveConfig
from gateway.agent.site_worker import SiteWorker
from gateway.lifecycle import inputs
from gateway.lifecycle.states import JobId
from gateway.placement import choice
from gateway.placement.choice import Offer, Pace, Size
from gateway.placement.demand import Demand, Reservation
from gateway.placement.fit import Fit, fit
from gateway.placement.load import SiteLoads
from gateway.placement.slots import SlotAllocator
from gateway.store.attempts import Load, Unstarted
from gateway.store.database import Store
from gateway.store.jobs import QueuePosition
from translators.ad import Value
from translators.classad import own_attributes

LOOK_AGAIN_AFTER = 2.0
_FITS_KEPT = 1000  # beyond those of waiting jobs
_REFITS_AT_ONCE = 100  # after a new advert; the other jobs go by the old one until a later round


class Placement(NamedTuple):
    worker: SiteWorker
    claim: Reservation
    attributes: dict[str, Value]


class _Candidate(NamedTuple):
    worker: SiteWorker
    fit: Fit
    claim: Reservation
    offer: Offer


class Brokering:
    def __init__(
        self, store: Store, settings: LiveConfig, worker: Callable[[int], SiteWorker], packer: SlotAllocator
    ) -> None:
        self._store = store
        self._settings = settings
        self._worker = worker
        self._packer = packer
        self._fits: dict[tuple[int, int], tuple[object, Fit]] = {}
        self._paces: dict[tuple[int, int], Pace] = {}  # by cluster and route
        self._backlogs: dict[int, int] = {}
        self._stalls: dict[int, str] = {}
        self._refits = 0
        self._look_at = 0.0
        self.watching = False  # some job may come to move, so time alone calls for another round

    def begin_round(self, waiting: Set[int]) -> None:
        """`waiting` holds the demands that have jobs at the gateway."""
        self._paces.clear()
        if time.monotonic() >= self._look_at:
            self._backlogs.clear()  # counting a long one takes too long for every round
        self._refits = 0
        if len(self._fits) > _FITS_KEPT:
            self._fits = {key: known for key, known in self._fits.items() if key[0] in waiting}
        self._stalls = {demand: reasons for demand, reasons in self._stalls.items() if demand in waiting}

    def place(self, turn: QueuePosition, demand: Demand, room: SiteLoads) -> Placement | inputs.Hold | None:
        endpoints = demand.endpoints
        if demand.ad.value(own_attributes.OVERFLOW):
            # While the built-in pool has room, no site is even asked.
            at_home, _ = self._survey(turn, demand, endpoints[:1], room)
            endpoints = endpoints[:1] if at_home and not at_home[0].offer.limit else endpoints
        candidates, verdicts = self._survey(turn, demand, endpoints, room)
        workers = [self._worker(endpoint) for endpoint in endpoints]
        if self._packer.resorted or any(worker.link.backend and worker.advert.is_awaited for worker in workers):
            return None
        self._note_stall(demand, "" if candidates else "; ".join(f"{site}: {why}" for site, why in verdicts.items()))
        if not candidates:
            return self._give_up(turn, demand)
        if all(candidate.offer.limit for candidate in candidates):
            return None
        if demand.id not in self._backlogs:
            self._backlogs[demand.id] = self._store.jobs.count_waiting(demand.id)
        offers = [each.offer._replace(pace=self._pace(turn.cluster, each.worker)) for each in candidates]
        backlog = max(1, self._backlogs[demand.id])
        if not (best := choice.choose(offers, backlog)):
            return None
        chosen = candidates[offers.index(best)]
        self._backlogs[demand.id] -= 1
        self._paces[turn.cluster, chosen.worker.endpoint.id] = best.pace.with_one_more()
        self.watching = True
        verdicts |= {offer.site: choice.verdict(offer, best, offers, backlog) for offer in offers}
        attributes: dict[str, Value] = {
            own_attributes.CHOSEN_QUEUE: chosen.fit.queue or None,
            own_attributes.SITE_REQUIREMENTS: chosen.fit.requirements,
            own_attributes.CHOICE: tuple(verdicts.items()),
        }
        return Placement(chosen.worker, chosen.claim, attributes)

    def move_stuck_jobs(self, room: SiteLoads) -> None:
        """Call after placing, so that only slots which the backlog has left count as vacant."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + LOOK_AGAIN_AFTER
        demand_of = self._store.endpoints.demand
        waiting = [item for item in self._store.attempts.unstarted() if len(demand_of(item.demand).endpoints) > 1]
        self.watching = bool(waiting)
        down = {
            endpoint for endpoint in {item.endpoint for item in waiting} if self._worker(endpoint).health.stored.trouble
        }
        for endpoint in down:
            # What the site may already have stays: it can't confirm a cancel, and may well be running it.
            self._take_back(
                [item for item in waiting if item.endpoint == endpoint and item.unsent], self._worker(endpoint)
            )
        reachable = [item for item in waiting if item.endpoint not in down and not self._worker(item.endpoint).pool]
        leaving = sum(item.leaving for item in reachable)
        vacancies: dict[tuple[int, int], int] = {}
        for item in reachable:
            waited = time.time() - item.began
            if item.leaving or waited <= self._settings.max_wait:
                continue
            if (kind := (item.demand, item.endpoint)) not in vacancies:
                vacancies[kind] = self._vacancies_elsewhere(item, room)
            if vacancies[kind] > leaving:
                leaving += 1
                self._store.report(item.token, inputs.Move(f"it waited {waited:.0f} s there", slow=True))
                self._worker(item.endpoint).due = 0

    def _take_back(self, unsent: list[Unstarted], worker: SiteWorker) -> None:
        for item in unsent:
            self._store.report(item.token, inputs.Move(worker.health.stored.trouble))
        if unsent:
            worker.health.rest()  # a site may describe itself and still take no job
            worker.due = 0

    def _vacancies_elsewhere(self, item: Unstarted, room: SiteLoads) -> int:
        demand = self._store.endpoints.demand(item.demand)
        others = [endpoint for endpoint in demand.endpoints if endpoint != item.endpoint]
        candidates, _ = self._survey(QueuePosition(0, *item.job), demand, others, room)
        return sum(each.offer.vacancies for each in candidates if each.offer.rank != choice.LAST_RESORT)

    def _survey(
        self, turn: QueuePosition, demand: Demand, endpoints: Sequence[int], room: SiteLoads
    ) -> tuple[list[_Candidate], dict[str, str]]:
        """The sites that could take the job, now or once they have room; and why each other one can't."""
        candidates, verdicts = [], {}
        for worker in map(self._worker, endpoints):
            site = worker.endpoint.site
            if site in own_attributes.listed(demand.ad, own_attributes.REFUSED_BY):
                verdicts[site] = "it has already failed this job"
            elif objection := worker.objection() or self._fit(turn.job, demand, worker).obstacle:
                verdicts[site] = objection
            else:
                candidates.append(self._candidate(turn, demand, room, worker))
        return candidates, verdicts

    def _fit(self, job_id: JobId, demand: Demand, worker: SiteWorker) -> Fit:
        if worker.pool:
            match = self._packer.match(worker.pool, demand)
            if not match or match.obstacle:
                return Fit(match.obstacle if match else "it has not been matched yet")
        machines, key = worker.advert.machines, (demand.id, worker.endpoint.id)
        known = self._fits.get(key)
        if not known or (known[0] is not machines and self._refits < _REFITS_AT_ONCE):
            self._refits += bool(known)
            job, backend = self._store.jobs.get(job_id), worker.link.backend
            assert job is not None and backend is not None
            judged = fit(
                job.ad, self._store.jobs.commands(job), worker.link.site, machines, worker.link.site.kind.site_schemes
            )
            self._fits[key] = machines, judged
        return self._fits[key][1]

    def _candidate(self, turn: QueuePosition, demand: Demand, room: SiteLoads, worker: SiteWorker) -> _Candidate:
        judged, backend = self._fit(turn.job, demand, worker), worker.link.backend
        assert backend is not None
        offer = room.at(worker.endpoint.site, worker.link.site.settings, worker.link.site.kind.max_jobs)._replace(
            rank=judged.rank
        )
        if worker.pool and (match := self._packer.match(worker.pool, demand)):
            # The pool has no queue: a job that it takes starts.
            free = self._packer.vacancies(worker.pool, turn, match.claim)
            rank = choice.FIRST_CHOICE if free and demand.ad.value(own_attributes.OVERFLOW) else judged.rank
            size = Size(judged.size.slots, free)
            return _Candidate(worker, judged, match.claim, offer._replace(rank=rank, size=size, idle=0, max_idle=free))
        started = room.loads.get(worker.endpoint.id, Load()).running - worker.advert.running
        offer = offer._replace(size=judged.size.after(started))
        if offer.site in own_attributes.listed(demand.ad, own_attributes.SLOW_AT):
            offer = offer._replace(rank=choice.LAST_RESORT)
        if worker.health.stored.on_probation:
            offer = offer._replace(max_idle=1)
        return _Candidate(worker, judged, Reservation(), offer)

    def _pace(self, cluster: int, worker: SiteWorker) -> Pace:
        if (key := (cluster, worker.endpoint.id)) not in self._paces:
            self._paces[key] = self._store.attempts.pace(*key, time.time())
        return self._paces[key]

    def _note_stall(self, demand: Demand, reasons: str) -> None:
        """For `q`, which has no time to work it out."""
        if self._stalls.get(demand.id) != reasons:
            self._stalls[demand.id] = reasons
            self._store.endpoints.set_stall(demand.id, reasons)

    def _give_up(self, turn: QueuePosition, demand: Demand) -> inputs.Hold | None:
        """A job that every site has refused or can't run is held with the last refusal."""
        if not (refused_by := own_attributes.listed(demand.ad, own_attributes.REFUSED_BY)):
            return None
        for worker in map(self._worker, demand.endpoints):
            if worker.endpoint.site in refused_by or not worker.objection():
                continue
            if not (worker.link.backend and worker.advert.machines and self._fit(turn.job, demand, worker).obstacle):
                return None  # it may yet run there, once the site is back
        job = self._store.jobs.get(turn.job)
        match job and job.ad.value(own_attributes.LAST_REFUSAL):
            case (site, reason, int(code), int(subcode)):
                return inputs.Hold(f"No other site can run it, and at {site}: {reason}", code, subcode)
        return None
