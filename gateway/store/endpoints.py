"""Where jobs may go: endpoints (the table `routes`) with their health, and the demands that point at them."""

import functools
import sqlite3
from collections.abc import Mapping, Sequence

from backends.base import Site
from gateway.lifecycle.states import Endpoint
from gateway.placement.demand import DEMANDS_KEPT, Demand, line_of
from gateway.placement.health import Health
from gateway.store import codec
from translators.ad import Ad, Value
from translators.reasons import Cause, Reason


class Endpoints:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute
        self._endpoints: dict[int, Endpoint] = {}
        self.demand = functools.lru_cache(DEMANDS_KEPT)(self._read_demand)

    def add(self, site: Site, login: Mapping[str, str]) -> Endpoint:
        place = codec.dump([site.name, site.resource, dict(sorted(login.items()))])
        self._sql("INSERT OR IGNORE INTO routes (place) VALUES (?)", (place,))
        return self.get(self._sql("SELECT id FROM routes WHERE place = ?", (place,)).fetchone()[0])

    def get(self, endpoint: int) -> Endpoint:
        if endpoint not in self._endpoints:
            (place,) = self._sql("SELECT place FROM routes WHERE id = ?", (endpoint,)).fetchone()
            self._endpoints[endpoint] = Endpoint(endpoint, *codec.load(place))
        return self._endpoints[endpoint]

    def all(self) -> list[Endpoint]:
        return [self.get(endpoint) for (endpoint,) in self._sql("SELECT id FROM routes").fetchall()]

    def of_demand(self, demand: int) -> list[Endpoint]:
        """Return the endpoints that the demand's jobs may go to."""
        return list(map(self.get, self.demand(demand).endpoints))

    def health(self, endpoint: int) -> Health:
        return Health(**codec.load(self._sql("SELECT health FROM routes WHERE id = ?", (endpoint,)).fetchone()[0]))

    def set_health(self, endpoint: int, health: Health) -> None:
        self._sql("UPDATE routes SET health = ? WHERE id = ?", (codec.dump(health._asdict()), endpoint))

    def machine_ads(self, endpoint: int) -> tuple[float, list[Ad]]:
        """When the site last described itself, and how."""
        when, ads = codec.load(self._sql("SELECT advert FROM routes WHERE id = ?", (endpoint,)).fetchone()[0])
        return when, [Ad(codec.load_attributes(ad)) for ad in ads]

    def set_machine_ads(self, endpoint: int, when: float, ads: Sequence[Ad]) -> None:
        advert = codec.dump([when, [codec.dump_attributes(ad) for ad in ads]])
        self._sql("UPDATE routes SET advert = ? WHERE id = ?", (advert, endpoint))

    def polling(self, resource: str) -> tuple[float, float]:
        """When the site was last polled, and how many seconds its budget then needed to recover."""
        stored = self._sql("SELECT value FROM meta WHERE key = ?", (f"polled {resource}",)).fetchone()
        polled_at, debt = codec.load(stored[0]) if stored else (0, 0)
        return polled_at, debt

    def set_polling(self, resource: str, polled_at: float, debt: float) -> None:
        row = f"polled {resource}", codec.dump([polled_at, debt])
        self._sql("INSERT OR REPLACE INTO meta (key, value) VALUES (?, ?)", row)

    def last_check(self, site: str, resource: str) -> tuple[float, str]:
        """When `sites check` last tried the site at this address, and what failed. The time is 0 if it never has."""
        stored = self._sql("SELECT value FROM meta WHERE key = ?", (f"checked {codec.dump(site)}",)).fetchone()
        checked, when, failure = codec.load(stored[0]) if stored else ("", 0, "")
        return (when, failure) if checked == resource else (0, "")

    def set_last_check(self, site: Site, when: float, failure: str) -> None:
        row = f"checked {codec.dump(site.name)}", codec.dump([site.resource, when, failure])
        self._sql("INSERT OR REPLACE INTO meta (key, value) VALUES (?, ?)", row)

    def add_demand(self, endpoints: Sequence[int], shape: Mapping[str, Value]) -> int:
        """Return the id of the demand with these endpoints and attributes, creating it if needed."""
        key = codec.dump(list(endpoints)), codec.dump_attributes(dict(sorted(shape.items())))
        known = self._sql("SELECT id FROM demands WHERE routes = ? AND ad = ?", key).fetchone()
        if not known:
            query = "INSERT OR IGNORE INTO demands (routes, ad, line) VALUES (?, ?, ?)"
            self._sql(query, (*key, line_of(Ad(shape), endpoints)))
            return self.add_demand(endpoints, shape)
        return int(known[0])

    def _read_demand(self, demand: int) -> Demand:
        endpoints, ad = self._sql("SELECT routes, ad FROM demands WHERE id = ?", (demand,)).fetchone()
        return Demand(demand, tuple(codec.load(endpoints)), Ad(codec.load_attributes(ad)))

    def stall(self, demand: int) -> Reason | None:
        """Why the agent last placed none of its jobs, where only the agent can know, or working it out takes long."""
        (stored,) = self._sql("SELECT stall FROM demands WHERE id = ?", (demand,)).fetchone()
        if not stored:
            return None
        code, text = codec.load(stored)
        return Reason(Cause(code), text)

    def set_stall(self, demand: int, reason: Reason | None) -> None:
        self._sql("UPDATE demands SET stall = ? WHERE id = ?", (codec.dump(reason[:2]) if reason else "", demand))

    def forget(self) -> None:
        """After a rollback, an id may be given out again."""
        self._endpoints.clear()
        self.demand.cache_clear()
