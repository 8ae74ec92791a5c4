"""Feeds the broker what the workers and the store know, and acts on its choices."""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from gateway import broker, news
from gateway.agent.packing import Packer
from gateway.agent.room import Room
from gateway.agent.settings import Settings
from gateway.agent.worker import Worker
from gateway.broker import choice
from gateway.broker.choice import Offer
from gateway.broker.fit import Fit, fit
from gateway.demand import Claim, Demand
from gateway.store import Store
from gateway.store.attempts import Pace
from gateway.store.jobs import Turn
from translators.ad import Value

_FIRST_ANSWER_PATIENCE = 5.0  # seconds for which jobs wait for sites that have not described themselves yet
_LOOK_FOR_SLOW_EVERY = 2.0
_BACKLOG_COUNTED = 20_000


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
        self._paces: dict[int, dict[int, Pace]] = {}
        self._backlogs: Counter[int] = Counter()
        self._look_at = 0.0
        self._any_unstarted = False

    def begin_round(self) -> None:
        self._paces.clear()
        self._backlogs.clear()

    def place(self, turn: Turn, demand: Demand, room: Room) -> Placement | news.Hold | None:
        workers = [self._worker(route) for route in demand.routes]
        candidates, verdicts = self._survey(turn, demand, room)
        if any(worker.link.backend and worker.advert.is_awaited(_FIRST_ANSWER_PATIENCE) for worker in workers):
            return None
        if not candidates:
            return self._give_up(turn, demand, workers)
        if not any(candidate.offer.has_room for candidate in candidates):
            return None
        if demand.id not in self._backlogs:
            self._backlogs[demand.id] = self._store.jobs.count_waiting(demand.id, _BACKLOG_COUNTED)
        offers, backlog = [candidate.offer for candidate in candidates], self._backlogs[demand.id]
        if not (best := choice.choose(offers, backlog)):
            return None
        chosen = candidates[offers.index(best)]
        self._backlogs[demand.id] -= 1
        self._any_unstarted = True
        paces, route = self._paces[turn.cluster], chosen.worker.route.id
        paces[route] = Pace(best.under_way + 1, best.turnaround)
        verdicts |= {offer.site: choice.verdict(offer, best, offers, backlog) for offer in offers}
        attributes: dict[str, Value] = {
            broker.QUEUE: chosen.fit.queue or None,
            broker.REQUIREMENTS: chosen.fit.requirements,
            broker.CHOICE: tuple(verdicts.items()),
        }
        return Placement(chosen.worker, chosen.claim, attributes)

    def move_stuck_jobs(self, room: Room) -> bool:
        """True while some brokered job waits at a site, and so must be looked at again."""
        if time.monotonic() < self._look_at:
            return self._any_unstarted
        self._look_at = time.monotonic() + _LOOK_FOR_SLOW_EVERY
        unstarted = [item for item in self._store.attempts.unstarted() if len(self._demand(item.demand).routes) > 1]
        self._any_unstarted = bool(unstarted)
        promised: Counter[str] = Counter()
        for item in unstarted:
            worker = self._worker(item.route)
            waited = time.time() - item.began
            if trouble := worker.health.stored.trouble:
                # What the site may already have stays: it can't confirm a cancel, and may well be running it.
                if item.unsent:
                    self._store.report(item.token, news.Move(trouble))
            elif waited > self._settings.max_wait and not worker.pool:
                turn = Turn(0, *item.job)
                for other in self._survey(turn, self._demand(item.demand), room)[0]:
                    offer = other.offer
                    if other.worker is not worker and offer.has_room and offer.free_cpus > promised[offer.site]:
                        promised[offer.site] += 1
                        self._store.report(item.token, news.Move(f"it waited {waited:.0f} s there", slow=True))
                        worker.due = 0
                        break
        return self._any_unstarted

    def _demand(self, demand: int) -> Demand:
        return self._store.routes.demand(demand)

    def _survey(self, turn: Turn, demand: Demand, room: Room) -> tuple[list[_Candidate], dict[str, str]]:
        """The sites that could take the job, now or once they have room; and why each other one can't."""
        candidates, verdicts = [], {}
        for worker in map(self._worker, demand.routes):
            site = worker.route.site
            if objection := worker.objection() or _refusal(demand, site):
                verdicts[site] = objection
            elif (judged := self._fit(turn, demand, worker)).obstacle:
                verdicts[site] = judged.obstacle
            else:
                candidates.append(self._candidate(turn, demand, room, worker, judged))
        slow = demand.ad.text(broker.SLOW_AT)
        if others := [candidate for candidate in candidates if candidate.offer.site != slow]:
            if len(others) < len(candidates):
                verdicts[slow] = "the job waited too long there"
            candidates = others
        return candidates, verdicts

    def _fit(self, turn: Turn, demand: Demand, worker: Worker) -> Fit:
        if worker.pool:
            match = self._packer.match(worker.pool, demand)
            if not match or match.obstacle:
                return Fit(match.obstacle if match else "it has not been matched yet")
        machines, key = worker.advert.machines, (demand.id, worker.route.id)
        if key not in self._fits or self._fits[key][0] is not machines:
            job, backend = self._store.jobs.get(turn.job), worker.link.backend
            assert job is not None and backend is not None
            judged = fit(job.ad, self._store.jobs.commands(job), worker.link.site, machines, backend.site_schemes)
            self._fits[key] = machines, judged
        return self._fits[key][1]

    def _candidate(self, turn: Turn, demand: Demand, room: Room, worker: Worker, judged: Fit) -> _Candidate:
        if turn.cluster not in self._paces:
            self._paces[turn.cluster] = self._store.attempts.paces(turn.cluster, time.time())
        site, pace = worker.route.site, self._paces[turn.cluster].get(worker.route.id, Pace())
        offer = Offer(site, judged.rank, under_way=pace.under_way, turnaround=pace.turnaround)
        if worker.pool and (match := self._packer.match(worker.pool, demand)):
            has_room = room.takes_more(worker) and self._packer.has_room(worker.pool, turn, match.claim)
            rank = math.inf if demand.ad.value(broker.OVERFLOW) and has_room else judged.rank
            offer = offer._replace(rank=rank, has_room=has_room, cpus=worker.pool.size.cpus, free_cpus=int(has_room))
            return _Candidate(worker, judged, match.claim, offer)
        size = choice.size_of(worker.advert.machines, judged.queue)
        jobs_that_fit = size.free_cpus // max(1, demand.ad.integer("RequestCpus", 1))
        max_idle = 1 if worker.health.stored.on_probation else jobs_that_fit + choice.DEFAULT_MAX_IDLE
        offer = offer._replace(
            has_room=room.takes_more(worker, max_idle) and (max_idle > 1 or not room.idle[site]),
            cpus=size.cpus,
            free_cpus=jobs_that_fit - room.idle[site],
            waiting=max(size.waiting, room.idle[site]),
        )
        return _Candidate(worker, judged, Claim(), offer)

    def _give_up(self, turn: Turn, demand: Demand, workers: list[Worker]) -> news.Hold | None:
        """A job that every site has refused or can't run is held with the last refusal."""
        if not demand.ad.value(broker.REFUSED_BY):
            return None
        if any(worker.objection() and not _refusal(demand, worker.route.site) for worker in workers):
            return None
        job = self._store.jobs.get(turn.job)
        match job and job.ad.value(broker.LAST_REFUSAL):
            case (site, reason, int(code), int(subcode)):
                return news.Hold(f"No other site can run it, and at {site}: {reason}", code, subcode)
        return None


def _refusal(demand: Demand, site: str) -> str:
    refused = demand.ad.value(broker.REFUSED_BY)
    return "it has already failed this job" if isinstance(refused, tuple) and site in refused else ""
