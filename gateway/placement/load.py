"""How many jobs each site has, as one round of dispatch goes on."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from backends.base import Site
from gateway.placement.choice import Offer
from gateway.placement.demand import Reservation

_MEMBERS_PER_JOB = 20  # bounds the agent's memory


def max_jobs(site: Site) -> int:
    return int(site.settings.get("max_jobs", site.kind.max_jobs))


class Load(NamedTuple):
    """An endpoint's attempts that have not ended."""

    site: str = ""
    jobs: int = 0
    idle: int = 0
    reserved: Reservation = Reservation()
    spared: int = 0  # how many fewer jobs the site sees, for those that are in packs or wait for one

    @property
    def running(self) -> int:
        return self.jobs - self.idle


class SiteLoads:
    def __init__(self, by_endpoint: Mapping[int, Load]) -> None:
        self.by_endpoint = by_endpoint
        self._running: Counter[str] = Counter()
        self._idle: Counter[str] = Counter()
        self._spared: Counter[str] = Counter()
        for load in by_endpoint.values():  # a site's limits span all its logins
            self._running[load.site] += load.running
            self._idle[load.site] += load.idle
            self._spared[load.site] += load.spared

    def at(self, name: str, site: Site, max_idle: float | None = None) -> Offer:
        """The site's load and limits. `max_idle` is the default for that setting."""
        spared, idle = self._spared[name], site.settings.get("max_idle", max_idle)
        return Offer(name, self._running[name], self._idle[name], max_jobs(site) + spared, idle and idle + spared)

    def for_packs(self, name: str, site: Site, max_idle: float) -> Offer:
        """For a job that may be packed. The site's own limits count packs, and are kept as those are made."""
        most = _MEMBERS_PER_JOB * max(max_jobs(site), site.kind.max_jobs)
        return Offer(name, self._running[name], self._idle[name], most, max_idle, is_packed=True)

    def take(self, name: str) -> None:
        self._idle[name] += 1
