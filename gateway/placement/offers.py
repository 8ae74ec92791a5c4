"""What one site can do for a waiting job now. The agent acts on the answer, and `why` prints it."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from backends.base import Site
from gateway.lifecycle.states import QueuePosition
from gateway.placement import choice
from gateway.placement.choice import Offer, Size
from gateway.placement.demand import Reservation
from gateway.placement.fit import Fit
from gateway.placement.health import Health
from gateway.placement.load import SiteLoads
from gateway.placement.local_pool import LocalPool, Match
from gateway.placement.slots import SlotAllocator
from translators.ad import Ad
from translators.classad import own_attributes
from translators.reasons import Cause, Reason
from translators.runner import packs

_QUEUED_PER_SLOT = 50


class SiteState(NamedTuple):
    """What is known of a site, whatever the job."""

    name: str
    site: Site
    health: Health
    problem: str = ""  # with its settings
    pool: LocalPool | None = None
    has_machines: bool = False  # some machine ads of it are known, however old
    described_at: float = 0  # 0 while its machine ads can't be trusted
    started_since: int = 0  # how many more of our jobs run there than at that time

    def packs(self, ad: Ad) -> bool:
        return not self.pool and packs.is_wanted(self.site.settings, ad)

    def objection(self) -> Reason | None:
        """Why it gets no brokered job now."""
        if objection := self.health.objection(time.time()):
            return objection
        if self.pool or self.described_at > self.health.rested_until:  # after a pause, it must describe itself again
            return None
        return Reason(Cause.NOT_DESCRIBED, "it has not said yet what it offers")


class Prospect(NamedTuple):
    reason: Reason | None  # why the site does not take the job now
    offer: Offer | None = None  # if it will, at the latest once it has room
    fit: Fit = Fit()
    share: Reservation = Reservation()
    has_gaps: bool = False  # a smaller job might start there now

    @property
    def is_hopeless(self) -> bool:
        """Whether waiting won't help."""
        return self.reason is not None and self.reason.code in (Cause.FAILED_THERE, Cause.NO_FIT)

    @property
    def is_reserved(self) -> bool:
        return self.reason is not None and self.reason.code is Cause.RESERVED

    @property
    def is_over_budget(self) -> bool:
        return self.reason is not None and self.reason.code is Cause.BUDGET


class Round(NamedTuple):
    """One round of dispatch: the load of each site, and what is free in the built-in pool."""

    loads: SiteLoads
    slots: SlotAllocator
    over_budget: Callable[[QueuePosition, Site], Reason | None]  # whether the site's budget keeps that job back

    def at_own_site(self, position: QueuePosition, ad: Ad, state: SiteState, match: Match | None) -> Prospect:
        """For a job that is bound to this site. `match` is the built-in pool's, if it is that."""
        if match and match.obstacle:
            return Prospect(Reason(Cause.NO_FIT, match.obstacle))
        if excess := self.over_budget(position, state.site):
            return Prospect(excess, has_gaps=True)
        offer = (self.loads.for_packs if state.packs(ad) else self.loads.at)(state.name, state.site, math.inf)
        if state.problem:
            offer = offer._replace(max_jobs=1)  # that one job then says why it waits
        if state.pool and match and not offer.limit:
            return self._in_pool(position, state.pool, match.share, offer, Fit())
        return Prospect(_limit(offer, state), offer)

    def brokered(
        self, position: QueuePosition, ad: Ad, state: SiteState, match: Match | None, fit: Callable[[], Fit]
    ) -> Prospect:
        """For a job whose site the broker chooses. Of the job it reads only what its demand holds."""
        if state.name in own_attributes.listed(ad, own_attributes.REFUSED_BY):
            return Prospect(Reason(Cause.FAILED_THERE, "it has already failed this job"))
        if state.problem:
            return Prospect(Reason(Cause.BAD_SETTINGS, f"its settings can't be used: {state.problem}"))
        if match and match.obstacle:
            return Prospect(Reason(Cause.NO_FIT, match.obstacle))
        objection = state.objection()
        judged = fit() if state.has_machines or not objection else Fit()
        if judged.obstacle or objection:
            return Prospect(Reason(Cause.NO_FIT, judged.obstacle) if judged.obstacle else objection)
        if excess := self.over_budget(position, state.site):
            return Prospect(excess, has_gaps=True)
        offer = self.loads.at(state.name, state.site)
        if state.packs(ad):  # with a choice of sites, each gets only so much that the others have work too
            most = math.inf if ad.value(own_attributes.ONLY_SITE) else _QUEUED_PER_SLOT * max(1, judged.size.slots)
            offer = self.loads.for_packs(state.name, state.site, most)
        offer = offer._replace(rank=judged.rank, size=judged.size)
        if state.pool and match:
            found = self._in_pool(position, state.pool, match.share, offer, judged)
            comes_first = not found.reason and ad.value(own_attributes.OVERFLOW)
            assert found.offer is not None
            return found._replace(offer=found.offer._replace(rank=choice.FIRST_CHOICE)) if comes_first else found
        offer = offer._replace(size=judged.size.after(state.started_since))
        if state.name in own_attributes.listed(ad, own_attributes.SLOW_AT):
            offer = offer._replace(rank=choice.LAST_RESORT)
        if state.health.on_probation and (offer := offer._replace(max_idle=1)).limit:
            text = f"it has failed jobs, so it gets one at a time: {state.health.last_failure}"
            return Prospect(Reason(Cause.SITE_PAUSED, text), offer, judged)
        return Prospect(_limit(offer, state), offer, judged)

    def _in_pool(
        self, position: QueuePosition, pool: LocalPool, share: Reservation, offer: Offer, fit: Fit
    ) -> Prospect:
        """The pool has no queue: a job that it takes starts."""
        free = self.slots.vacancies(pool, position, share)
        offer = offer._replace(size=Size(fit.size.slots, free), idle=0, max_idle=free)
        reason = self.slots.shortage(pool, share) if offer.limit else None
        return Prospect(reason, offer, fit, share, not self.slots.is_full(pool))


def _limit(offer: Offer, state: SiteState) -> Reason | None:
    if offer.limit and offer.is_packed:
        return Reason(Cause.FULL, f"{offer.running + offer.idle} of your jobs are in its packs, or are next to be")
    if offer.limit == "max_jobs":
        return Reason(
            Cause.FULL, f"it has {offer.running + offer.idle} of your jobs, and its max_jobs is {offer.max_jobs}"
        )
    if not offer.limit:
        return None
    rule = f"its max_idle is {offer.max_idle}" if "max_idle" in state.site.settings else "it gets more as those start"
    return Reason(Cause.FULL, f"{offer.idle} of your jobs are queued there, and {rule}")
