"""How many jobs each site has, as one round of dispatch goes on."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gateway.placement.choice import Offer
from gateway.store.database import Store


class SiteLoads:
    def __init__(self, store: Store) -> None:
        self.loads = store.attempts.loads()
        self._running: Counter[str] = Counter()
        self._idle: Counter[str] = Counter()
        for endpoint, load in self.loads.items():
            site = store.endpoints.get(endpoint).site  # a site's limits span all its logins
            self._running[site] += load.running
            self._idle[site] += load.idle

    def at(self, site: str, settings: Mapping[str, Any], max_jobs: int, max_idle: float | None = None) -> Offer:
        """The site's load and limits. `max_jobs` and `max_idle` are the defaults."""
        limits = settings.get("max_jobs", max_jobs), settings.get("max_idle", max_idle)
        return Offer(site, self._running[site], self._idle[site], *limits)

    def take(self, site: str) -> None:
        self._idle[site] += 1
