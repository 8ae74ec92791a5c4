"""How large a site's packs are, and how many it gets at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from backends.base import Site
from translators.ad import Ad
from translators.job import MIB, Job, divide_up
from translators.runner import packs
from translators.runner.packs import Shape

_RUNTIME = 1800  # default for pack_runtime
_FIRST_RUNTIME = 300  # while nothing is known of the jobs' length
_WORTH_A_JOB = 120  # seconds of work; a smaller share is not split to shorten the tail
_OVERHEAD = 0.05  # seconds that the node spends on a member besides its run
_MARGIN = 60  # seconds for a pack's own start and end
_MOST_PER_LANE, _MOST_MEMBERS = 500, 5000
_FEW_PACKS = 8  # a small site gets about so many
_MOST_LANES = 8  # a wider pack would wait longer for its node
_SOME_CPUS = 64  # what we try for at a site that is full, or tells nothing
_POOL_MEMORY = 128 * MIB  # what a pool gives a job that asks for none


class Sizes(NamedTuple):
    """For one kind of job at one site, as things stand."""

    lanes: int
    per_lane: int
    seconds: int  # after which a pack starts no more
    cpus: int  # how many of the site's are worth asking for
    node_memory: float  # bytes
    longest: float  # seconds that its queue allows

    def shape(self, members: Sequence[Job], is_pool: bool) -> Shape:
        lanes, limit = min(self.lanes, len(members)), max(packs.time_limit(job) or 0 for job in members)
        memory = max(job.memory or 0 for job in members) or _POOL_MEMORY * is_pool
        # One share more than the lanes', so that a member is stopped for its memory before the site stops them all.
        whole = int(min(memory * (lanes + 1), max(self.node_memory, memory * lanes)))
        disk = max(job.disk or 0 for job in members) * lanes
        wall_time = int(min(self.seconds + limit + _MARGIN, self.longest)) if members[0].wall_time else None
        return Shape(lanes, self.seconds, whole or None, disk or None, wall_time)


def sizes(
    job: Job,
    waiting: int,
    seconds_each: float | None,
    site: Site,
    machines: Sequence[Ad],
    running: int,
    most_packs: int,
) -> Sizes | None:
    """`running` counts the CPUs of our packs there. None if the job's own time limit leaves no time for another."""
    kinds = _kinds_for(job, machines)
    longest = min((ad.integer("MaxWallTime") for ad in kinds if ad.integer("MaxWallTime")), default=math.inf)
    runtime = min(site.settings.get("pack_runtime", _RUNTIME), longest - (job.wall_time or 0) - _MARGIN)
    if runtime < 1:
        return None
    total, free = (sum(ad.integer(name) for ad in kinds) for name in ("TotalCpus", "FreeCpus"))
    cpus = max(job.cpus, min(total or math.inf, max(free + running, _SOME_CPUS)))
    node_memory = min((ad.integer("Memory") * MIB for ad in kinds if ad.integer("Memory")), default=math.inf)
    slots = int(cpus) // job.cpus
    lanes = _lanes(job, site, kinds, slots, most_packs, node_memory)
    per_lane = divide_up(waiting, min(max(slots, lanes), most_packs * lanes))
    if seconds_each is None:
        seconds = runtime if "pack_runtime" in site.settings else min(runtime, _FIRST_RUNTIME)
    else:
        # Each round takes half of what is left, so the last packs are short ones.
        each = seconds_each + _OVERHEAD
        per_lane = min(per_lane, max(divide_up(per_lane, 2), int(_WORTH_A_JOB / each)), max(1, int(runtime / each)))
        seconds = min(runtime, max(_WORTH_A_JOB, 2 * per_lane * each))
    per_lane = max(1, min(per_lane, _MOST_PER_LANE, _MOST_MEMBERS // lanes))
    return Sizes(lanes, per_lane, int(seconds), int(cpus), node_memory, longest)


def _kinds_for(job: Job, machines: Sequence[Ad]) -> list[Ad]:
    """The kinds of node that it may get. The list is empty if the site reports no nodes."""
    queues = job.queue.split(",") if job.queue else [ad.text("Queue") for ad in machines if ad.value("IsDefaultQueue")]
    return [
        ad
        for ad in machines
        if (not queues or not ad.text("Queue") or ad.text("Queue") in queues)
        and ad.integer("Cpus", job.cpus) >= job.cpus
        and ad.integer("Memory", 2**40) * MIB >= (job.memory or 0)
    ]


def _lanes(job: Job, site: Site, kinds: Sequence[Ad], slots: int, most_packs: int, node_memory: float) -> int:
    if job.gpus:
        return 1  # members that ran side by side would all take the same device
    if "pack_cpus" in site.settings:
        return max(1, int(site.settings["pack_cpus"]) // job.cpus)
    fit = min((ad.integer("Cpus") // job.cpus for ad in kinds if ad.integer("Cpus")), default=1)
    fit = max(1, int(min(fit, node_memory / (job.memory or 1))))
    if kinds and all(ad.value("WholeNodes") for ad in kinds):
        return fit
    return min(fit, max(min(divide_up(slots, _FEW_PACKS), _MOST_LANES), divide_up(slots, most_packs)))
