"""What the agent has worked out about waiting demands: their match in the built-in pool, and why they stall."""

import functools
import math
import time
from collections.abc import Hashable
from itertools import islice
from typing import Any

from gateway.agent.postponed import NotYetError, Postponed
from gateway.lifecycle import policy
from gateway.lifecycle.inputs import READ_AT_START
from gateway.placement.demand import DEMANDS_KEPT, Demand
from gateway.placement.local_pool import LocalPool, Match
from gateway.store.database import Store
from translators.ad import Ad, Expr, Value
from translators.classad.standard import reads_clock
from translators.reasons import Reason

_KEPT_IF_TIMED = 2.0  # seconds


class DemandWidenedError(Exception):
    """The demand was too coarse for the pool's expressions, and its jobs have been sorted anew."""


def forget_oldest(known: dict[Any, Any], most: int) -> None:
    for key in list(islice(known, max(0, len(known) - most))):
        del known[key]


class Matches:
    def __init__(self, store: Store, postponed: Postponed) -> None:
        self._store = store
        self._postponed = postponed
        self._pool: LocalPool | None = None
        self._matches: dict[int, tuple[Match, float]] = {}  # with when it lapses
        self._judged: dict[Hashable, tuple[Ad, dict[str, Value], float]] = {}  # likewise
        self.are_timed = False  # time alone may change one that this round has used
        self._stalls: dict[int, Reason | None] = {}

    def begin_round(self) -> None:
        self.are_timed = False
        forget_oldest(self._matches, DEMANDS_KEPT)
        forget_oldest(self._judged, DEMANDS_KEPT)
        forget_oldest(self._stalls, DEMANDS_KEPT)

    def match(self, pool: LocalPool | None, demand: Demand) -> Match | None:
        """None for a site that is not the built-in pool. Raises DemandWidenedError or NotYetError."""
        if pool is None:
            return None
        if pool is not self._pool:
            self._pool, self._matches = pool, {}
        if demand.id not in self._matches or self._matches[demand.id][1] < time.monotonic():
            if not all(name in demand.ad for name in pool.reads):
                self._store.widen(demand, pool.reads)
                raise DemandWidenedError
            if not self._postponed.do(demand.id, demand.ad, functools.partial(self._work_out, pool, demand)):
                raise NotYetError
        match, lapses = self._matches[demand.id]
        self.are_timed |= lapses < math.inf
        return match

    def judged(self, key: Hashable, ad: Ad) -> dict[str, Value]:
        """The values of those expressions of a job or a demand that its start reads. Raises NotYetError."""
        if not (names := [name for name in READ_AT_START if type(ad.value(name)) is Expr]):
            return {}

        def work_out() -> None:
            self._judged[key] = ad, policy.values_of(ad, names, int(time.time())), time.monotonic() + _KEPT_IF_TIMED

        known = self._judged.get(key)
        if not (known and known[0] == ad and known[2] >= time.monotonic()) and not self._postponed.do(
            (key,), ad, work_out
        ):
            raise NotYetError
        return self._judged[key][1]

    def _work_out(self, pool: LocalPool, demand: Demand) -> None:
        if pool is self._pool:
            match = pool.match(demand.ad)
            is_timed = pool.reads_clock or reads_clock(demand.ad, *demand.ad)
            self._matches[demand.id] = match, time.monotonic() + _KEPT_IF_TIMED if is_timed else math.inf

    def note_stall(self, demand: Demand, reason: Reason | None) -> None:
        if demand.id not in self._stalls:
            self._stalls[demand.id] = self._store.endpoints.stall(demand.id)
        if self._stalls[demand.id] != reason:
            self._stalls[demand.id] = reason
            self._store.endpoints.set_stall(demand.id, reason)
