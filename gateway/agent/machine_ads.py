"""What a site last said of its capacity. It is asked only while brokered jobs want to know."""

import math
import time
from collections.abc import Sequence

from backends.base import Site
from gateway.placement.load import Load
from gateway.placement.match import advertised
from gateway.store.database import Store
from translators.ad import Ad

_FRESH_FOR = 60.0
_WANTED_FOR = 10.0
_PATIENCE = 5.0  # seconds for which new jobs wait for a site's answer, so that the first to answer does not get all


class MachineAds:
    def __init__(self, store: Store, endpoint: int) -> None:
        self._store = store
        self._endpoint = endpoint
        self._is_local = store.endpoints.get(endpoint).is_local
        self.time, self._described = store.endpoints.machine_ads(endpoint)  # 0 while it can't be trusted
        self.machines: Sequence[Ad] = ()
        self.running = self._count_running()  # jobs of ours, when it was made
        self._awaited_until = 0.0
        self._wanted_until = -math.inf
        self._site: Site | None = None

    def want(self, *, in_trouble: bool) -> None:
        """After a quiet time, jobs wait for fresh ads. A site that was down is asked too, but not waited for."""
        now = time.monotonic()
        if now > self._wanted_until and not self._is_local and (in_trouble or self._is_stale()):
            self.time, self._awaited_until = 0, 0 if in_trouble else now + _PATIENCE
        self._wanted_until = now + _WANTED_FOR

    def is_due(self, not_before: float) -> bool:
        """`not_before` is when a site's pause ends: it is probed before it gets more."""
        outdated = self._is_stale() or self.time < not_before <= time.time()
        return outdated and time.monotonic() < self._wanted_until

    @property
    def is_awaited(self) -> bool:
        return time.monotonic() < self._awaited_until

    def configure(self, site: Site) -> None:
        self._site = site
        self.machines = advertised(site, self._described)

    def renew(self, described: Sequence[Ad]) -> None:
        assert self._site is not None
        self.time, self._described, self.running = time.time(), list(described), self._count_running()
        self._awaited_until = 0
        self._store.endpoints.set_machine_ads(self._endpoint, self.time, described)
        self.configure(self._site)

    def doubt(self) -> None:
        """After any trouble the site must describe itself again."""
        self.time = self._awaited_until = 0

    def _is_stale(self) -> bool:
        return time.time() - self.time > _FRESH_FOR

    def _count_running(self) -> int:
        return self._store.attempts.loads().get(self._endpoint, Load()).running
