"""Notices a step of the clock, so that no job seems to have run or waited for longer than it has."""

import logging
import time
from pathlib import Path

from gateway.lifecycle import inputs
from gateway.store.database import Store

_LEAST_STEP = 10  # seconds


class Clock:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        boot, booted_at = store.clock()
        self._booted_at = booted_at if boot == self._boot else None

    def follow_steps(self) -> None:
        """Call outside a transaction. The time since boot never steps, and goes on while the machine sleeps."""
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        step = 0 if self._booted_at is None else round(booted_at - self._booted_at)
        if self._booted_at is not None and abs(step) < _LEAST_STEP:
            self._booted_at = booted_at
            return
        with self._store.transaction(durable=False):
            for job in filter(None, map(self._store.jobs.get, self._store.jobs.timed() if step else ())):
                self._store.apply(job, inputs.ClockStepped(step))
            self._store.set_clock(self._boot, booted_at)
        self._booted_at = booted_at
        if step:
            logging.warning("the clock was stepped by %+d s", step)
