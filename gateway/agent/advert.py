"""What a site last said of its capacity. It is asked only while brokered jobs want to know."""

import time
from collections.abc import Sequence

from backends.base import Site
from gateway.capacity import advertised
from gateway.store import Store
from translators.ad import Ad

_FRESH_FOR = 60.0
_WANTED_FOR = 10.0


class Advert:
    def __init__(self, store: Store, route: int) -> None:
        self._store = store
        self._route = route
        self.time, self._described = store.routes.advert(route)
        self.machines: Sequence[Ad] = ()
        self._wanted_since = 0.0
        self._wanted_until = 0.0
        self._site: Site | None = None
        self._failed = False
        if time.time() - self.time > _FRESH_FOR:
            self.time = 0

    def want(self) -> None:
        now = time.monotonic()
        if now > self._wanted_until:
            self._wanted_since = now
        self._wanted_until = now + _WANTED_FOR

    def is_due(self, not_before: float) -> bool:
        """`not_before` is when a site's rest ends: it is probed before it gets more."""
        stale = time.time() - self.time > _FRESH_FOR or self.time < not_before <= time.time()
        return stale and time.monotonic() < self._wanted_until

    def is_awaited(self, patience: float) -> bool:
        return not self.time and not self._failed and time.monotonic() - self._wanted_since < patience

    def configure(self, site: Site) -> None:
        self._site = site
        self.machines = advertised(site, self._described)

    def renew(self, described: Sequence[Ad]) -> None:
        assert self._site is not None
        self.time, self._described = time.time(), list(described)
        self._store.routes.set_advert(self._route, self.time, described)
        self.configure(self._site)

    def doubt(self) -> None:
        """After any trouble the site must describe itself again."""
        self.time, self._failed = 0, True
