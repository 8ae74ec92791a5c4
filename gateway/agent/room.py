"""How many jobs each site has, as one round of dispatch goes on."""

from collections import Counter

from backends.base import Site
from gateway.broker.choice import Offer
from gateway.store import Store


class Room:
    def __init__(self, store: Store) -> None:
        self.loads = store.attempts.loads()
        self._running: Counter[str] = Counter()
        self._idle: Counter[str] = Counter()
        for route, load in self.loads.items():
            site = store.routes.get(route).site  # a site's limits span all its logins
            self._running[site] += load.running
            self._idle[site] += load.idle

    def at(self, site: Site, default_max_jobs: int, default_max_idle: float | None = None) -> Offer:
        """The site's load and limits, which is all that an Offer needs for a job with no other site."""
        limits = site.settings.get("max_jobs", default_max_jobs), site.settings.get("max_idle", default_max_idle)
        return Offer(site.name, self._running[site.name], self._idle[site.name], *limits)

    def take(self, site: str) -> None:
        self._idle[site] += 1
