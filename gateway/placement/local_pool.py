"""Matchmaking for the built-in pool: whether a job can ever run there, and what share it takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from backends import registry
from backends.base import Context, Site
from gateway.placement.demand import Reservation
from gateway.sites.config import LOCAL, Config
from gateway.sites.connect import advertised
from gateway.store.home import Home
from translators.ad import Ad
from translators.classad import classads
from translators.classad.jobad import universe_of

_UNMATCHED_UNIVERSES = ("local", "scheduler")  # these start at once and take no slot


class Match(NamedTuple):
    claim: Reservation
    obstacle: str = ""  # why the job can never run here as it is


class LocalPool:
    def __init__(self, site: Site, described: Sequence[Ad]) -> None:
        self.machine = machine = advertised(site, described)[0]
        self.size = Reservation(machine.integer("Cpus"), machine.integer("Memory"), machine.integer("GPUs"))

    @classmethod
    def of(cls, home: Home, config: Config) -> "LocalPool":
        site = config.site(LOCAL)
        backend = registry.backend_for(LOCAL)(site, {}, Context(home.folder, ""))
        try:
            return cls(site, backend.describe())
        finally:
            backend.close()

    def match(self, job: Ad) -> Match:
        if universe_of(job) in _UNMATCHED_UNIVERSES:
            return Match(Reservation())
        nodes = max(1, job.integer("MaxHosts", 1))
        claim = Reservation(
            nodes * max(1, self._request(job, "RequestCpus")),
            nodes * self._request(job, "RequestMemory"),
            nodes * self._request(job, "RequestGPUs"),
        )
        for asked, most, unit, attribute in (
            (claim.cpus, self.size.cpus, "CPUs", "RequestCpus"),
            (claim.memory, self.size.memory, "MiB of memory", "RequestMemory"),
            (claim.gpus, self.size.gpus, "GPUs", "RequestGPUs"),
            (self._request(job, "RequestDisk"), self.machine.integer("Disk"), "KiB of disk", "RequestDisk"),
        ):
            if asked > most:
                return Match(claim, f"it asks for {asked} {unit} ({attribute}) and the built-in pool has {most}")
        requirements = job.value("Requirements")
        if requirements is not None and not classads.is_true(classads.evaluate(requirements, job, self.machine)):
            return Match(
                claim, f"the built-in pool does not meet its Requirements, {classads.unparse_old(requirements)}"
            )
        start = self.machine.value("Start")
        if start is not None and not classads.is_true(classads.evaluate(start, self.machine, job)):
            return Match(claim, f"the pool's `start` setting, {classads.unparse_old(start)}, does not accept it")
        return Match(claim)

    @property
    def reads(self) -> set[str]:
        """The job attributes that the pool's own expressions may read."""
        return {name for _, value in self.machine.pairs() for name in classads.references(value)} - {"currenttime"}

    def _request(self, job: Ad, name: str) -> int:
        value = classads.evaluate(job.value(name), job, self.machine)
        return math.ceil(value) if isinstance(value, int | float) and 0 < value < 2**62 else 0
