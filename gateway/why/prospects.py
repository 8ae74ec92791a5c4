"""A job that no site has yet: what stands between it and each of its sites."""

import math
import shlex
import time
from collections.abc import Sequence
from typing import NamedTuple

from backends import registry
from backends.base import Site
from gateway import analysis, broker
from gateway.agent.room import Room
from gateway.broker import choice
from gateway.broker.choice import Offer
from gateway.broker.fit import Fit, fit
from gateway.demand import Claim
from gateway.pool import Pool
from gateway.store import Store
from gateway.store.attempts import Load
from gateway.why.knowledge import Known
from translators import targets
from translators.ad import Ad
from translators.job import Command

HAS_ROOM = "it has room"


class Verdict(NamedTuple):
    text: str
    can_start: bool | None
    command: str = ""
    offer: Offer | None = None  # of a site that fits and is in good standing


def verdicts(
    store: Store, ad: Ad, commands: tuple[Command, ...], sites: Sequence[Known], backlog: int
) -> list[Verdict]:
    room = Room(store)
    found = [_verdict(store, ad, commands, known, room) for known in sites]
    offers = [each.offer for each in found if each.offer]
    too_slow = "it has room, but quicker sites will finish the backlog first"
    return [
        each._replace(text=too_slow)
        if each.offer and not each.offer.limit and choice.is_too_slow(each.offer, offers, backlog)
        else each
        for each in found
    ]


def trouble(known: Known) -> Verdict | None:
    """What keeps the gateway from using the site at all."""
    check = shlex.join(["gridgate", "sites", "check", known.route.site])
    if known.is_credential:
        # The agent may know more, such as that `refresh_command` fails.
        return Verdict(known.health.trouble or known.problem, None, "gridgate credentials info")
    if known.problem:
        return Verdict(known.problem, None, check)
    return Verdict(known.health.objection(0), None, check) if known.health.trouble else None


def advice(ad: Ad, sites: Sequence[Known]) -> list[str]:
    """Why the job fits none of the machines that are known, and last the edit that mends it, if one does."""
    if ad.value(broker.SITES):
        # The broker may use any queue of any site.
        machines = [
            machine | {"Queue": f"{known.route.site} {machine.text('Queue')}", "IsDefaultQueue": None}
            for known in sites
            for machine in known.machines
        ]
        return analysis.advice(ad | {"BatchQueue": None}, machines) if machines else []
    (known,) = sites
    if known.pool:
        return analysis.advice(ad, known.machines) if known.pool.match(ad).obstacle else []
    if not (known.site and known.described_at):
        return []
    settings = known.site.settings
    queue = ad.text("BatchQueue") or (ad.integer("RequestGPUs") and settings.get("gpu_queue")) or settings.get("queue")
    # Only a pool matches a job's requirements against attributes like those that it has shown us.
    requirements = ad.value("Requirements") if targets.target_for(known.site.resource) == "condor" else None
    return analysis.advice(ad | {"BatchQueue": queue, "Requirements": requirements}, known.machines)


def _verdict(store: Store, ad: Ad, commands: tuple[Command, ...], known: Known, room: Room) -> Verdict:
    name, brokered = known.route.site, bool(ad.value(broker.SITES))
    if name in broker.listed(ad, broker.REFUSED_BY):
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
    max_jobs = registry.backend_for(known.site.resource).max_jobs
    offer = room.at(name, known.site.settings, max_jobs, None if brokered else math.inf)
    offer = offer._replace(
        rank=judged.rank,
        size=judged.size,
        pace=store.attempts.pace(ad.integer("ClusterId"), known.route.id, time.time()),
    )
    if known.pool:
        shortage = _shortage(known.pool, ad, room.loads.get(known.route.id, Load()).claimed)
        return Verdict(shortage or HAS_ROOM, True, offer=offer._replace(idle=0, max_idle=0 if shortage else 1))
    if brokered and known.health.on_probation:
        offer = offer._replace(max_idle=1)
        if offer.limit:
            text = f"it has failed jobs, so it gets one at a time: {known.health.last_failure}"
            return Verdict(text, fits, offer=offer)
    return Verdict(_limit(offer, known.site) or HAS_ROOM, fits, offer=offer)


def _fit(ad: Ad, commands: tuple[Command, ...], known: Known) -> Fit:
    if known.pool and (obstacle := known.pool.match(ad).obstacle):
        return Fit(obstacle)
    if not (known.site and (known.pool or known.described_at)):
        return Fit()
    if ad.value(broker.SITES):
        return fit(ad, commands, known.site, known.machines, registry.backend_for(known.site.resource).site_schemes)
    return Fit("it has no machine that fits the job") if advice(ad, [known]) else Fit()


def _shortage(pool: Pool, ad: Ad, claimed: Claim) -> str:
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
