"""A job that no site has yet: what stands between it and each of its sites."""

import math
import shlex
import time
from collections.abc import Sequence
from typing import NamedTuple

from backends.base import Site
from gateway.explain import remedies
from gateway.explain.site_facts import SiteFacts
from gateway.placement import choice
from gateway.placement.choice import Offer
from gateway.placement.demand import Reservation
from gateway.placement.fit import Fit, fit
from gateway.placement.load import SiteLoads
from gateway.placement.local_pool import LocalPool
from gateway.store.attempts import Load
from gateway.store.database import Store
from translators.ad import Ad
from translators.classad import own_attributes
from translators.job import Command

HAS_ROOM = "it has room"


class Verdict(NamedTuple):
    text: str
    can_start: bool | None
    command: str = ""
    offer: Offer | None = None  # of a site that fits and is in good standing


def verdicts(
    store: Store, ad: Ad, commands: tuple[Command, ...], sites: Sequence[SiteFacts], backlog: int
) -> list[Verdict]:
    room = SiteLoads(store)
    found = [_verdict(store, ad, commands, known, room) for known in sites]
    offers = [each.offer for each in found if each.offer]
    too_slow = "it has room, but quicker sites will finish the backlog first"
    return [
        each._replace(text=too_slow)
        if each.offer and not each.offer.limit and choice.is_too_slow(each.offer, offers, backlog)
        else each
        for each in found
    ]


def trouble(known: SiteFacts) -> Verdict | None:
    """What keeps the gateway from using the site at all."""
    check = shlex.join(["gridgate", "sites", "check", known.endpoint.site])
    if known.is_credential:
        # The agent may know more, such as that `refresh_command` fails.
        return Verdict(known.health.trouble or known.problem, None, "gridgate credentials info")
    if known.problem:
        return Verdict(known.problem, None, check)
    return Verdict(known.health.objection(0), None, check) if known.health.trouble else None


def advice(ad: Ad, sites: Sequence[SiteFacts]) -> list[str]:
    """Why the job fits none of the machines that are known, and last the edit that mends it, if one does."""
    if ad.value(own_attributes.SITES):
        # The broker may use any queue of any site.
        machines = [
            machine | {"Queue": f"{known.endpoint.site} {machine.text('Queue')}", "IsDefaultQueue": None}
            for known in sites
            for machine in known.machines
        ]
        return remedies.advice(ad | {"BatchQueue": None}, machines) if machines else []
    (known,) = sites
    if known.pool:
        return remedies.advice(ad, known.machines) if known.pool.match(ad).obstacle else []
    if not (known.site and known.described_at):
        return []
    settings = known.site.settings
    queue = ad.text("BatchQueue") or (ad.integer("RequestGPUs") and settings.get("gpu_queue")) or settings.get("queue")
    # Only a pool matches a job's requirements against attributes like those that it has shown us.
    requirements = ad.value("Requirements") if known.site.kind.matches_requirements else None
    return remedies.advice(ad | {"BatchQueue": queue, "Requirements": requirements}, known.machines)


def _verdict(store: Store, ad: Ad, commands: tuple[Command, ...], known: SiteFacts, room: SiteLoads) -> Verdict:
    name, brokered = known.endpoint.site, bool(ad.value(own_attributes.SITES))
    if name in own_attributes.listed(ad, own_attributes.REFUSED_BY):
        return Verdict("it has already failed this job", False)
    judged = _fit(ad, commands, known)
    if judged.obstacle:
        return Verdict(judged.obstacle, False)
    fits = True if known.pool or known.described_at else None
    if problem := trouble(known):
        return problem._replace(can_start=fits)
    if brokered and (objection := known.health.objection(time.time())):
        return Verdict(objection, fits, "gridgate sites list")
    if brokered and not fits:
        return Verdict("it has not said yet what it offers", None)
    assert known.site is not None
    max_jobs = known.site.kind.max_jobs
    offer = room.at(name, known.site.settings, max_jobs, None if brokered else math.inf)
    offer = offer._replace(
        rank=judged.rank,
        size=judged.size,
        pace=store.attempts.pace(ad.integer("ClusterId"), known.endpoint.id, time.time()),
    )
    if known.pool:
        shortage = _shortage(known.pool, ad, room.loads.get(known.endpoint.id, Load()).claimed)
        return Verdict(shortage or HAS_ROOM, True, offer=offer._replace(idle=0, max_idle=0 if shortage else 1))
    if brokered and known.health.on_probation:
        offer = offer._replace(max_idle=1)
        if offer.limit:
            text = f"it has failed jobs, so it gets one at a time: {known.health.last_failure}"
            return Verdict(text, fits, offer=offer)
    return Verdict(_limit(offer, known.site) or HAS_ROOM, fits, offer=offer)


def _fit(ad: Ad, commands: tuple[Command, ...], known: SiteFacts) -> Fit:
    if known.pool and (obstacle := known.pool.match(ad).obstacle):
        return Fit(obstacle)
    if not (known.site and (known.pool or known.described_at)):
        return Fit()
    if ad.value(own_attributes.SITES):
        return fit(ad, commands, known.site, known.machines, known.site.kind.site_schemes)
    return Fit("it has no machine that fits the job") if advice(ad, [known]) else Fit()


def _shortage(pool: LocalPool, ad: Ad, claimed: Reservation) -> str:
    units = ("CPUs", "MiB of memory", "GPUs")
    for asked, free, size, unit in zip(pool.match(ad).claim, pool.size.minus(claimed), pool.size, units, strict=True):
        if asked and asked > free:
            return f"the built-in pool is full: {max(0, free)} of its {size} {unit} are free, and the job needs {asked}"
    return ""


def _limit(offer: Offer, site: Site) -> str:
    if offer.limit == "max_jobs":
        return f"it has {offer.running + offer.idle} of your jobs, and its max_jobs is {offer.max_jobs}"
    if offer.limit:
        rule = f"its max_idle is {offer.max_idle}" if "max_idle" in site.settings else "it gets more as those start"
        return f"{offer.idle} of your jobs are queued there, and {rule}"
    return ""
