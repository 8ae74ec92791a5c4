"""Packing jobs into the built-in pool by CPUs, memory and GPUs."""

from collections import Counter
from collections.abc import Iterable

from gateway.placement.demand import Demand, Reservation
from gateway.placement.local_pool import LocalPool, Match
from gateway.store.database import Store
from gateway.store.jobs import QueuePosition


class SlotAllocator:
    """Small jobs may fill the gaps beside an earlier job that does not fit yet, but only for one poolful."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pool: LocalPool | None = None
        self._matches: dict[int, Match] = {}
        self._overtaken: Counter[QueuePosition] = Counter()
        self._claimed = Reservation()
        self._passed_over: dict[QueuePosition, Reservation] = {}
        self.resorted = False  # jobs have changed demand, so another round is needed

    def begin_round(self, heads: Iterable[QueuePosition], claims: Iterable[Reservation]) -> None:
        self._overtaken = Counter({turn: self._overtaken[turn] for turn in heads if turn in self._overtaken})
        self._claimed, self._passed_over, self.resorted = Reservation(), {}, False
        for claim in claims:
            self._claimed = self._claimed.plus(claim)

    def match(self, pool: LocalPool, demand: Demand) -> Match | None:
        """None if the demand was too coarse for this pool's expressions, and its jobs have been sorted anew."""
        if pool is not self._pool:
            self._pool, self._matches = pool, {}
        if demand.id not in self._matches:
            if not all(name in demand.ad for name in pool.reads):
                self._store.widen(demand, pool.reads)
                self.resorted = True
                return None
            self._matches[demand.id] = pool.match(demand.ad)
        return self._matches[demand.id]

    def vacancies(self, pool: LocalPool, turn: QueuePosition, claim: Reservation) -> int:
        """How many jobs with this claim may start now."""
        free = pool.size.minus(self._claimed)
        if not claim.fits_in(free):
            self._passed_over[turn] = claim
            return 0
        for earlier, reserved in self._passed_over.items():
            if self._overtaken[earlier] >= pool.size.cpus:
                free = free.minus(reserved)
        return max(0, min((left // asked for asked, left in zip(claim, free, strict=True) if asked), default=1))

    def take(self, claim: Reservation) -> None:
        self._overtaken.update(self._passed_over.keys())
        self._claimed = self._claimed.plus(claim)

    def went_elsewhere(self, turn: QueuePosition) -> None:
        self._passed_over.pop(turn, None)
