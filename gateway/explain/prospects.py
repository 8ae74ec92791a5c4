"""A job that no site has yet: what stands between it and each of its sites."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from gateway.explain import remedies
from gateway.explain.explanation import Explanation
from gateway.explain.site_facts import SiteFacts
from gateway.lifecycle import costs, policy
from gateway.lifecycle.inputs import READ_AT_START
from gateway.lifecycle.states import QueuePosition
from gateway.placement import choice, match
from gateway.placement.fit import fit
from gateway.placement.load import SiteLoads
from gateway.placement.offers import Prospect, Round
from gateway.placement.slots import SlotAllocator
from gateway.store.allowances import Allowances
from gateway.store.database import Store
from translators.ad import Ad
from translators.classad import own_attributes
from translators.job import Command
from translators.reasons import Cause, Reason

_TOO_SLOW = Reason(Cause.TOO_SLOW, "it has room, but quicker sites will finish the backlog first")


class Waiting(NamedTuple):
    """A job at the gateway, or one that is not even submitted."""

    ad: Ad
    commands: tuple[Command, ...]
    backlog: int  # how many like it wait, itself included
    program: str = ""  # see `Jobs.program`
    stall: Reason | None = None  # what the agent last noted


def explain(store: Store, job: Waiting, sites: Sequence[SiteFacts]) -> Explanation:
    """Its summary is what the job waits for, to follow "waits for"; empty if a site has room."""
    found = prospects(store, job, sites)
    chances = {_can_start(each, known) for each, known in zip(found, sites, strict=True)}
    can_start = True if True in chances else None if None in chances else False
    reasons = [each.reason for each in found]
    advised = advice(job.ad, sites) if can_start is False else remedies.Advice()
    has_offer = any(each.offer for each in found)
    cures = (reason.cure for reason in reasons if reason and reason.cure and not has_offer)
    table = {
        known.endpoint.site: each.text if each else "it has room" for known, each in zip(sites, reasons, strict=True)
    }
    if not all(reasons):
        cause = ""
    elif not job.ad.value(own_attributes.SITES):
        cause = "; ".join(f"{site}: {text}" for site, text in table.items())
    elif has_offer:
        cause = "room at one of its sites"
    else:
        cause = "a site that fits it, and none does" if can_start is False else "one of its sites to be usable"
    return Explanation(
        summary=cause,
        waits=True,
        can_start=can_start,
        sites=site_table(job.ad, table),
        details=advised.causes,
        command=next(cures, advised.cure),
    )


def prospects(store: Store, job: Waiting, sites: Sequence[SiteFacts]) -> list[Prospect]:
    """As the agent's next round would see them."""
    claim = costs.claim_of(job.ad | policy.values_of(job.ad, READ_AT_START, int(time.time())))
    allowances = Allowances(store)
    now = Round(SiteLoads(store.attempts.loads()), SlotAllocator(), lambda _, site: allowances.objection(site, claim))
    now.slots.begin_round(now.loads)
    found = []
    for known in sites:
        each = _prospect(job, known, now)
        if each.offer:
            pace = store.attempts.pace(job.program, known.endpoint.id, time.time())
            each = each._replace(offer=each.offer._replace(pace=pace))
        found.append(each)
    offers = [each.offer for each in found if each.offer]
    return [
        each._replace(reason=_TOO_SLOW)
        if each.offer and not each.reason and choice.is_too_slow(each.offer, offers, job.backlog)
        else each
        for each in found
    ]


def advice(ad: Ad, sites: Sequence[SiteFacts]) -> remedies.Advice:
    """Why the job fits none of the machines that are known, and the command that mends it, if one does."""
    own = {known.endpoint.site for known in sites}
    pools = list(dict.fromkeys(name for known in sites for name in known.pools if name not in own))
    if ad.value(own_attributes.SITES) and len(sites) > 1:
        # Unless the job names a queue, two sites' queues of one name must not count as one.
        machines = [
            machine if ad.value("BatchQueue") else machine | {"Queue": f"{known.endpoint.site} {machine.text('Queue')}"}
            for known in sites
            for machine in known.machines
        ]
        return remedies.advice(ad, machines, pools) if machines else remedies.Advice()
    (known,) = sites
    site = known.state.site
    if not (known.state.pool or known.state.described_at):
        return remedies.Advice()
    # A batch system is sent only the requirements that it can express, and knows attributes that it does not show.
    is_matched = site.kind.matches_requirements or ad.value(own_attributes.SITES)
    matched = match.as_matched(ad if is_matched else ad | {"Requirements": None}, site)
    return remedies.advice(matched, known.machines, pools)


def site_table(ad: Ad, verdicts: dict[str, str]) -> tuple[tuple[str, str], ...]:
    if not ad.value(own_attributes.SITES):
        return ()
    left_out = {
        site: f"it was left out at submit: {why}"
        for site, why in own_attributes.pairs(ad, own_attributes.PASSED_OVER).items()
    }
    return tuple((verdicts | left_out).items())


def _prospect(job: Waiting, known: SiteFacts, now: Round) -> Prospect:
    ad, state = job.ad, known.state
    position = QueuePosition(0, ad.integer("ClusterId"), ad.integer("ProcId"))
    matched = state.pool.match(ad) if state.pool else None
    if ad.value(own_attributes.SITES):
        found = now.brokered(position, ad, state, matched, lambda: fit(ad, job.commands, state.site, known.machines))
    elif not state.pool and advice(ad, [known]).causes:
        found = Prospect(Reason(Cause.NO_FIT, "it has no machine that fits the job"))  # the site will find that out
    else:
        found = now.at_own_site(position, ad, state, matched)
    if known.trouble and not found.is_hopeless:
        return Prospect(known.trouble)
    if found.reason and found.reason.code is Cause.SITE_PAUSED:
        return found._replace(reason=found.reason._replace(cure="gridgate sites list"))
    if state.pool and not found.reason and job.stall and job.stall.code is Cause.RESERVED:
        return found._replace(reason=job.stall)
    if not found.reason and job.stall and job.stall.code is Cause.BUDGET:
        return found._replace(reason=job.stall._replace(text=f"for the job ahead of it, {job.stall.text}"))
    return found


def _can_start(prospect: Prospect, known: SiteFacts) -> bool | None:
    if prospect.is_hopeless or (prospect.is_over_budget and prospect.reason and prospect.reason.cure):
        return False
    return True if known.state.pool or known.state.described_at else None
