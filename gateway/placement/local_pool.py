"""Whether a job can ever run in the built-in pool, and what share of it the job takes."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from backends.base import Site
from gateway.placement import match
from gateway.placement.demand import Reservation, takes_slot
from translators.ad import Ad
from translators.classad import classads, standard


class Match(NamedTuple):
    share: Reservation
    obstacle: str = ""  # why the job can never run here as it is


class LocalPool:
    def __init__(self, site: Site, described: Sequence[Ad]) -> None:
        self.machine = machine = match.advertised(site, described)[0]
        self.size = Reservation(machine.integer("Cpus"), machine.integer("Memory"), machine.integer("GPUs"))
        self.max_jobs = machine.integer("MaxJobsRunning", sys.maxsize)
        self.reads_clock = standard.reads_clock(machine, *machine)

    def match(self, job: Ad) -> Match:
        if not takes_slot(job):
            return Match(Reservation())
        nodes = max(1, job.integer("MaxHosts", 1))
        cpus, memory, gpus = (
            match.amount(classads.evaluate(standard.asked(job, name), job, self.machine))
            for name in ("RequestCpus", "RequestMemory", "RequestGPUs")
        )
        share = Reservation(nodes * max(1, cpus), nodes * memory, nodes * gpus)
        return Match(
            share, match.obstacle(match.conditions(job, [self.machine]), [self.machine], "in the built-in pool")
        )

    @property
    def reads(self) -> set[str]:
        """The job attributes that the pool's own expressions may read."""
        return {name for _, value in self.machine.pairs() for name in classads.references(value)} - {"currenttime"}
