"""How many jobs each site has, as one round of dispatch goes on."""

from collections import Counter

from gateway.agent.worker import Worker
from gateway.store import Store


class Room:
    def __init__(self, store: Store) -> None:
        self.loads = store.attempts.loads()
        self.jobs: Counter[str] = Counter()
        self.idle: Counter[str] = Counter()
        for route, load in self.loads.items():
            site = store.routes.get(route).site  # a site's limits span all its logins
            self.jobs[site] += load.jobs
            self.idle[site] += load.idle

    def takes_more(self, worker: Worker, default_max_idle: float = float("inf")) -> bool:
        site, backend = worker.route.site, worker.backend()
        if not backend:
            return not self.jobs[site]  # its settings are broken: it takes one job, which then says why it waits
        settings = worker.link.site.settings
        most, most_idle = settings.get("max_jobs", backend.max_jobs), settings.get("max_idle", default_max_idle)
        return bool(self.jobs[site] < most and self.idle[site] < most_idle)

    def take(self, site: str) -> None:
        self.jobs[site] += 1
        self.idle[site] += 1
