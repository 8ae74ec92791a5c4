"""How many jobs each site has, as one round of dispatch goes on."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from backends.base import Site
from gateway.placement.choice import Offer
from gateway.placement.demand import Reservation


class Load(NamedTuple):
    """An endpoint's attempts that have not ended."""

    site: str = ""
    jobs: int = 0
    idle: int = 0
    reserved: Reservation = Reservation()

    @property
    def running(self) -> int:
        return self.jobs - self.idle


class SiteLoads:
    def __init__(self, by_endpoint: Mapping[int, Load]) -> None:
        self.by_endpoint = by_endpoint
        self._running: Counter[str] = Counter()
        self._idle: Counter[str] = Counter()
        for load in by_endpoint.values():  # a site's limits span all its logins
            self._running[load.site] += load.running
            self._idle[load.site] += load.idle

    def at(self, name: str, site: Site, max_idle: float | None = None) -> Offer:
        """The site's load and limits. `max_idle` is the default for that setting."""
        limits = site.settings.get("max_jobs", site.kind.max_jobs), site.settings.get("max_idle", max_idle)
        return Offer(name, self._running[name], self._idle[name], *limits)

    def take(self, name: str) -> None:
        self._idle[name] += 1
