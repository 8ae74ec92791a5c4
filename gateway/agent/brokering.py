"""Feeds the broker what the workers and the store know, and acts on its choices."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from gateway.agent.live_config import LiveConfig
from gateway.agent.matches import DemandWidenedError, Matches, forget_oldest
from gateway.agent.postponed import NotYetError, Postponed
from gateway.agent.site_worker import SiteWorker
from gateway.lifecycle import inputs
from gateway.lifecycle.states import JobId, QueuePosition
from gateway.placement import choice
from gateway.placement.choice import Pace
from gateway.placement.demand import DEMANDS_KEPT, Demand, Reservation
from gateway.placement.fit import Fit, fit
from gateway.placement.offers import Prospect, Round
from gateway.store.attempts import Unstarted
from gateway.store.database import Store
from translators.ad import Value
from translators.classad import own_attributes
from translators.reasons import Cause, Reason

LOOK_AGAIN_AFTER = 2.0
_REFITS_AT_ONCE = 100  # after new machine ads; the other jobs go by the old ones until a later round


class Placement(NamedTuple):
    worker: SiteWorker
    share: Reservation
    attributes: dict[str, Value]


class Wait(NamedTuple):
    """A job stays at the gateway."""

    endpoints: Collection[int]  # those that may come to take it
    blocks: bool  # so would any other job that waits for them


class Brokering:
    def __init__(
        self,
        store: Store,
        config: LiveConfig,
        worker: Callable[[int], SiteWorker],
        matches: Matches,
        postponed: Postponed,
    ) -> None:
        self._postponed = postponed
        self._store = store
        self._config = config
        self._worker = worker
        self._matches = matches
        self._fits: dict[tuple[int, int], tuple[object, Fit]] = {}
        self._paces: dict[tuple[str, int], Pace] = {}  # by program and endpoint
        self._backlogs: dict[int, int] = {}
        self._refits = 0
        self._look_at = 0.0
        self.watching = True  # some job may come to move, so time alone calls for another round

    def begin_round(self) -> None:
        self._paces.clear()
        if time.monotonic() >= self._look_at:
            self._backlogs.clear()  # counting a long one takes too long for every round
        self._refits = 0
        if len(self._fits) > DEMANDS_KEPT:
            forget_oldest(self._fits, DEMANDS_KEPT * len({endpoint for _, endpoint in self._fits}))

    def place(self, position: QueuePosition, demand: Demand, now: Round) -> Placement | inputs.Hold | Wait:
        prospects = {}
        if demand.ad.value(own_attributes.OVERFLOW):
            prospects = self._prospects(position, demand, demand.endpoints[:1], now)
        # While the built-in pool has room for a job that overflows, no site is even asked.
        if all(each.reason for each in prospects.values()):
            prospects = self._prospects(position, demand, demand.endpoints, now)
        hoped_for = [worker.endpoint.id for worker, each in prospects.items() if not each.is_hopeless]
        if any(worker.connection.backend and worker.machine_ads.is_awaited for worker in prospects):
            return Wait(hoped_for, blocks=False)
        self._matches.note_stall(demand, _stall(prospects))
        if demand.ad.value(own_attributes.REFUSED_BY) and not hoped_for:
            return self._give_up(position.job) or Wait((), blocks=False)
        if all(each.reason for each in prospects.values()):
            return Wait(hoped_for, blocks=bool(hoped_for) and not any(each.has_gaps for each in prospects.values()))
        return self._choose(position, demand, prospects) or Wait(hoped_for, blocks=False)

    def move_stuck_jobs(self, now: Round) -> None:
        """Call after placing, so that only slots which the backlog has left count as vacant."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + LOOK_AGAIN_AFTER
        waiting = self._store.attempts.unstarted() if self.watching else []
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
            if item.leaving or waited <= self._config.max_wait:
                continue
            if (kind := (item.demand, item.endpoint)) not in vacancies:
                vacancies[kind] = self._vacancies_elsewhere(item, now)
            if vacancies[kind] > leaving:
                leaving += 1
                self._store.report(item.token, inputs.Move(f"it waited {waited:.0f} s there", slow=True))
                self._worker(item.endpoint).due = 0

    def _choose(
        self, position: QueuePosition, demand: Demand, prospects: dict[SiteWorker, Prospect]
    ) -> Placement | None:
        if demand.id not in self._backlogs:
            self._backlogs[demand.id] = self._store.jobs.count_waiting(demand.id)
        program, backlog = self._store.jobs.program(position.cluster), max(1, self._backlogs[demand.id])
        offered = {
            worker: each.offer._replace(pace=self._pace(program, worker))
            for worker, each in prospects.items()
            if each.offer
        }
        offers = list(offered.values())
        if not (best := choice.choose(offers, backlog)):
            return None
        worker = next(worker for worker, offer in offered.items() if offer is best)
        self._backlogs[demand.id] -= 1
        self._paces[program, worker.endpoint.id] = best.pace.with_one_more()
        self.watching = True
        verdicts = _obstacles(prospects) | {
            offer.site: choice.verdict(offer, best, offers, backlog) for offer in offers
        }
        chosen = prospects[worker]
        attributes: dict[str, Value] = {
            own_attributes.CHOSEN_QUEUE: chosen.fit.queue or None,
            own_attributes.SITE_REQUIREMENTS: chosen.fit.requirements,
            own_attributes.CHOICE: tuple(verdicts.items()),
        }
        return Placement(worker, chosen.share, attributes)

    def _take_back(self, unsent: list[Unstarted], worker: SiteWorker) -> None:
        for item in unsent:
            self._store.report(item.token, inputs.Move(worker.health.stored.trouble))
        if unsent:
            worker.health.pause()  # a site may describe itself and still take no job
            worker.due = 0

    def _vacancies_elsewhere(self, item: Unstarted, now: Round) -> int:
        demand = self._store.endpoints.demand(item.demand)
        others = [endpoint for endpoint in demand.endpoints if endpoint != item.endpoint]
        prospects = self._prospects(QueuePosition(0, *item.job), demand, others, now, widen=False)
        offers = [each.offer for each in prospects.values() if each.offer]
        return sum(offer.vacancies for offer in offers if offer.rank != choice.LAST_RESORT)

    def _prospects(
        self, position: QueuePosition, demand: Demand, endpoints: Sequence[int], now: Round, *, widen: bool = True
    ) -> dict[SiteWorker, Prospect]:
        """Raises DemandWidenedError or NotYetError; or, without `widen`, leaves the site out in that case."""
        prospects, is_whole = {}, True
        for worker in map(self._worker, endpoints):
            worker.want_machine_ads()
            state, judge = worker.state(now.loads), functools.partial(self._fit, position.job, demand, worker)
            try:
                with contextlib.nullcontext() if widen else contextlib.suppress(DemandWidenedError):
                    prospects[worker] = now.brokered(
                        position, demand.ad, state, self._matches.match(state.pool, demand), judge
                    )
            except NotYetError:
                is_whole = False  # the other sites are asked all the same, so that one turn does for all
        if widen and not is_whole:
            raise NotYetError
        return prospects

    def _fit(self, job_id: JobId, demand: Demand, worker: SiteWorker) -> Fit:
        machines, key = worker.machine_ads.machines, (demand.id, worker.endpoint.id)
        known = self._fits.get(key)
        if not known or (known[0] is not machines and self._refits < _REFITS_AT_ONCE):
            self._refits += bool(known)
            job = self._store.jobs.get(job_id)
            assert job is not None
            judge = functools.partial(fit, job.ad, self._store.jobs.commands(job), worker.connection.site, machines)
            if not self._postponed.do(key, demand.ad, lambda: self._fits.update({key: (machines, judge())})):
                raise NotYetError
        return self._fits[key][1]

    def _pace(self, program: str, worker: SiteWorker) -> Pace:
        if (key := (program, worker.endpoint.id)) not in self._paces:
            self._paces[key] = self._store.attempts.pace(*key, time.time())
        return self._paces[key]

    def _give_up(self, job_id: JobId) -> inputs.Hold | None:
        """A job that no site is left for is held with the last refusal."""
        job = self._store.jobs.get(job_id)
        match job and job.ad.value(own_attributes.LAST_REFUSAL):
            case (site, reason, int(code), int(subcode), *cause):
                text = f"No other site can run it, and at {site}: {reason}"
                return inputs.Hold(text, code, subcode, Cause(str(cause[0])) if cause else Cause.OTHER)
        return None


def _obstacles(prospects: dict[SiteWorker, Prospect]) -> dict[str, str]:
    return {
        worker.endpoint.site: each.reason.text for worker, each in prospects.items() if each.reason and not each.offer
    }


def _stall(prospects: dict[SiteWorker, Prospect]) -> Reason | None:
    """For `q`, which has no time to work it out; and for `why`, which can't see the jobs ahead."""
    if not any(each.offer for each in prospects.values()):
        return Reason(Cause.NO_FIT, "; ".join(f"{site}: {why}" for site, why in _obstacles(prospects).items()))
    return next((each.reason for each in prospects.values() if each.is_reserved), None)
