"""Feeds the broker what the workers and the store know, and acts on its choices."""

import time
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from gateway import broker, news
from gateway.agent.packing import Packer
from gateway.agent.room import Room
from gateway.agent.settings import Settings
from gateway.agent.worker import Worker
from gateway.broker import choice
from gateway.broker.choice import Offer, Pace, Size
from gateway.broker.fit import Fit, fit
from gateway.demand import Claim, Demand
from gateway.states import JobId
from gateway.store import Store
from gateway.store.attempts import Load, Unstarted
from gateway.store.jobs import Turn
from translators.ad import Value

LOOK_AGAIN_AFTER = 2.0
_FITS_KEPT = 1000  # beyond those of waiting jobs
_REFITS_AT_ONCE = 100  # after a new advert; the other jobs go by the old one until a later round


class Placement(NamedTuple):
    worker: Worker
    claim: Claim
    attributes: dict[str, Value]


class _Candidate(NamedTuple):
    worker: Worker
    fit: Fit
    claim: Claim
    offer: Offer


class Brokering:
    def __init__(self, store: Store, settings: Settings, worker: Callable[[int], Worker], packer: Packer) -> None:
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

    def place(self, turn: Turn, demand: Demand, room: Room) -> Placement | news.Hold | None:
        routes = demand.routes
        if demand.ad.value(broker.OVERFLOW):
            # While the built-in pool has room, no site is even asked.
            at_home, _ = self._survey(turn, demand, routes[:1], room)
            routes = routes[:1] if at_home and not at_home[0].offer.limit else routes
        candidates, verdicts = self._survey(turn, demand, routes, room)
        workers = [self._worker(route) for route in routes]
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
        self._paces[turn.cluster, chosen.worker.route.id] = best.pace.with_one_more()
        self.watching = True
        verdicts |= {offer.site: choice.verdict(offer, best, offers, backlog) for offer in offers}
        attributes: dict[str, Value] = {
            broker.QUEUE: chosen.fit.queue or None,
            broker.REQUIREMENTS: chosen.fit.requirements,
            broker.CHOICE: tuple(verdicts.items()),
        }
        return Placement(chosen.worker, chosen.claim, attributes)

    def move_stuck_jobs(self, room: Room) -> None:
        """Call after placing, so that only slots which the backlog has left count as vacant."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + LOOK_AGAIN_AFTER
        demand_of = self._store.routes.demand
        waiting = [item for item in self._store.attempts.unstarted() if len(demand_of(item.demand).routes) > 1]
        self.watching = bool(waiting)
        down = {route for route in {item.route for item in waiting} if self._worker(route).health.stored.trouble}
        for route in down:
            # What the site may already have stays: it can't confirm a cancel, and may well be running it.
            self._take_back([item for item in waiting if item.route == route and item.unsent], self._worker(route))
        reachable = [item for item in waiting if item.route not in down and not self._worker(item.route).pool]
        leaving = sum(item.leaving for item in reachable)
        vacancies: dict[tuple[int, int], int] = {}
        for item in reachable:
            waited = time.time() - item.began
            if item.leaving or waited <= self._settings.max_wait:
                continue
            if (kind := (item.demand, item.route)) not in vacancies:
                vacancies[kind] = self._vacancies_elsewhere(item, room)
            if vacancies[kind] > leaving:
                leaving += 1
                self._store.report(item.token, news.Move(f"it waited {waited:.0f} s there", slow=True))
                self._worker(item.route).due = 0

    def _take_back(self, unsent: list[Unstarted], worker: Worker) -> None:
        for item in unsent:
            self._store.report(item.token, news.Move(worker.health.stored.trouble))
        if unsent:
            worker.health.rest()  # a site may describe itself and still take no job
            worker.due = 0

    def _vacancies_elsewhere(self, item: Unstarted, room: Room) -> int:
        demand = self._store.routes.demand(item.demand)
        others = [route for route in demand.routes if route != item.route]
        candidates, _ = self._survey(Turn(0, *item.job), demand, others, room)
        return sum(each.offer.vacancies for each in candidates if each.offer.rank != choice.LAST_RESORT)

    def _survey(
        self, turn: Turn, demand: Demand, routes: Sequence[int], room: Room
    ) -> tuple[list[_Candidate], dict[str, str]]:
        """The sites that could take the job, now or once they have room; and why each other one can't."""
        candidates, verdicts = [], {}
        for worker in map(self._worker, routes):
            site = worker.route.site
            if site in broker.listed(demand.ad, broker.REFUSED_BY):
                verdicts[site] = "it has already failed this job"
            elif objection := worker.objection() or self._fit(turn.job, demand, worker).obstacle:
                verdicts[site] = objection
            else:
                candidates.append(self._candidate(turn, demand, room, worker))
        return candidates, verdicts

    def _fit(self, job_id: JobId, demand: Demand, worker: Worker) -> Fit:
        if worker.pool:
            match = self._packer.match(worker.pool, demand)
            if not match or match.obstacle:
                return Fit(match.obstacle if match else "it has not been matched yet")
        machines, key = worker.advert.machines, (demand.id, worker.route.id)
        known = self._fits.get(key)
        if not known or (known[0] is not machines and self._refits < _REFITS_AT_ONCE):
            self._refits += bool(known)
            job, backend = self._store.jobs.get(job_id), worker.link.backend
            assert job is not None and backend is not None
            judged = fit(job.ad, self._store.jobs.commands(job), worker.link.site, machines, backend.site_schemes)
            self._fits[key] = machines, judged
        return self._fits[key][1]

    def _candidate(self, turn: Turn, demand: Demand, room: Room, worker: Worker) -> _Candidate:
        judged, backend = self._fit(turn.job, demand, worker), worker.link.backend
        assert backend is not None
        offer = room.at(worker.route.site, worker.link.site.settings, backend.max_jobs)._replace(rank=judged.rank)
        if worker.pool and (match := self._packer.match(worker.pool, demand)):
            # The pool has no queue: a job that it takes starts.
            free = self._packer.vacancies(worker.pool, turn, match.claim)
            rank = choice.FIRST_CHOICE if free and demand.ad.value(broker.OVERFLOW) else judged.rank
            size = Size(judged.size.slots, free)
            return _Candidate(worker, judged, match.claim, offer._replace(rank=rank, size=size, idle=0, max_idle=free))
        started = room.loads.get(worker.route.id, Load()).running - worker.advert.running
        offer = offer._replace(size=judged.size.after(started))
        if offer.site in broker.listed(demand.ad, broker.SLOW_AT):
            offer = offer._replace(rank=choice.LAST_RESORT)
        if worker.health.stored.on_probation:
            offer = offer._replace(max_idle=1)
        return _Candidate(worker, judged, Claim(), offer)

    def _pace(self, cluster: int, worker: Worker) -> Pace:
        if (key := (cluster, worker.route.id)) not in self._paces:
            self._paces[key] = self._store.attempts.pace(*key, time.time())
        return self._paces[key]

    def _note_stall(self, demand: Demand, reasons: str) -> None:
        """For `q`, which has no time to work it out."""
        if self._stalls.get(demand.id) != reasons:
            self._stalls[demand.id] = reasons
            self._store.routes.set_stall(demand.id, reasons)

    def _give_up(self, turn: Turn, demand: Demand) -> news.Hold | None:
        """A job that every site has refused or can't run is held with the last refusal."""
        if not (refused_by := broker.listed(demand.ad, broker.REFUSED_BY)):
            return None
        for worker in map(self._worker, demand.routes):
            if worker.route.site in refused_by or not worker.objection():
                continue
            if not (worker.link.backend and worker.advert.machines and self._fit(turn.job, demand, worker).obstacle):
                return None  # it may yet run there, once the site is back
        job = self._store.jobs.get(turn.job)
        match job and job.ad.value(broker.LAST_REFUSAL):
            case (site, reason, int(code), int(subcode)):
                return news.Hold(f"No other site can run it, and at {site}: {reason}", code, subcode)
        return None
