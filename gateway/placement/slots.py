"""Shares out the built-in pool by CPUs, memory and GPUs."""

from collections import Counter

from gateway.lifecycle.states import QueuePosition
from gateway.placement.demand import DEMANDS_KEPT, Reservation
from gateway.placement.load import SiteLoads
from gateway.placement.local_pool import LocalPool
from translators.reasons import Cause, Reason

_UNITS = ("CPUs", "MiB of memory", "GPUs")


class SlotAllocator:
    """Small jobs may fill the gaps beside an earlier job that does not fit yet, but only for one poolful."""

    def __init__(self) -> None:
        self._overtaken: Counter[QueuePosition] = Counter()
        self._reserved = Reservation()
        self._jobs = 0
        self._passed_over: dict[QueuePosition, Reservation] = {}

    def begin_round(self, loads: SiteLoads) -> None:
        if len(self._overtaken) > DEMANDS_KEPT:  # most were removed or held meanwhile
            self._overtaken = Counter({head: self._overtaken[head] for head in self._passed_over})
        self._reserved, self._jobs, self._passed_over = Reservation(), 0, {}
        for load in loads.by_endpoint.values():
            self._reserved = self._reserved.plus(load.reserved)
            self._jobs += load.jobs * bool(load.reserved.cpus)

    def is_full(self, pool: LocalPool) -> bool:
        """Whether no job that takes a slot can start, however small."""
        return self._reserved.cpus >= pool.size.cpus or self._jobs >= pool.max_jobs

    def vacancies(self, pool: LocalPool, position: QueuePosition, share: Reservation) -> int:
        """How many jobs with this share may start now."""
        free = pool.size.minus(self._reserved)
        if not share.fits_in(free) or (share.cpus and self.is_full(pool)):
            self._passed_over[position] = share
            return 0
        for earlier, wanted in self._passed_over.items():
            if self._overtaken[earlier] >= pool.size.cpus:
                free = free.minus(wanted)
        return max(0, min((left // asked for asked, left in zip(share, free, strict=True) if asked), default=1))

    def shortage(self, pool: LocalPool, share: Reservation) -> Reason:
        """Why there are no vacancies."""
        for asked, free, size, unit in zip(share, pool.size.minus(self._reserved), pool.size, _UNITS, strict=True):
            if asked and asked > free:
                text = f"{max(0, free)} of its {size} {unit} are free, and the job needs {asked}"
                return Reason(Cause.FULL, f"the built-in pool is full: {text}")
        if self.is_full(pool):
            text = f"your limit on processes (`ulimit -u`) leaves room for {pool.max_jobs} jobs at once"
            return Reason(Cause.FULL, f"the built-in pool is full: {text}")
        return Reason(Cause.RESERVED, "the built-in pool keeps what is free for an earlier, larger job")

    def take(self, share: Reservation) -> None:
        self._overtaken.update(self._passed_over.keys())
        self._reserved = self._reserved.plus(share)
        self._jobs += 1

    def went_elsewhere(self, position: QueuePosition) -> None:
        self._passed_over.pop(position, None)
        self._overtaken.pop(position, None)
