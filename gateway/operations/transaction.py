"""Submits that learn their clusters at once, and are queued together later or not at all."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

from gateway.operations.admission import Warnings
from gateway.operations.control import announce
from gateway.operations.job_file import JobFile
from gateway.operations.submit import Batch
from gateway.sites import config
from gateway.sites.router import Router
from gateway.store.database import open_store
from gateway.store.home import Home
from translators.ad import Ad
from translators.errors import InputError


class Added(NamedTuple):
    cluster: int
    first_proc: int
    size: int
    ad: Ad  # of the cluster's first job


class Transaction:
    """Closing it forgets what was not committed."""

    def __init__(self, home: Home, environ: Mapping[str, str]) -> None:
        loaded = config.load(home)
        self._warnings, self._told = Warnings(), set[str]()
        self._others = list(loaded.warnings)
        with ExitStack() as stack:
            self._store = stack.enter_context(open_store(home))
            self._batch = stack.enter_context(closing(Batch(self._store, Router(loaded, environ), self._warnings)))
            self.close = stack.pop_all().close

    def add(self, file: JobFile, *, same_cluster: bool = False) -> Added:
        size = self._batch.extend(file) if same_cluster else self._batch.add(file, needs_jobs=True)
        if not size:
            raise InputError("it describes no jobs", file.name)
        intake = self._batch.last
        return Added(intake.cluster, intake.size - size, size, intake.first_ad)

    def commit(self) -> None:
        with self._store.transaction():
            self._batch.publish()
        self._others += announce(self._store)

    def new_warnings(self) -> list[str]:
        new = [warning for warning in (*self._others, *self._warnings) if warning not in self._told]
        self._told.update(new)
        return new
