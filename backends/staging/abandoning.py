"""Lets a transfer stop once nobody wants its job's files any more."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, NamedTuple

from backends.base import PermanentError
from translators.job import Job

_ABANDONED: ContextVar[Container[str]] = ContextVar("abandoned", default=())
_MOVING: ContextVar[tuple[Job, ...]] = ContextVar("moving", default=())


@contextmanager
def of(job_ids: Container[str]) -> Iterator[None]:
    """Meanwhile, another thread may add to `job_ids`."""
    before = _ABANDONED.set(job_ids)
    try:
        yield
    finally:
        _ABANDONED.reset(before)


@contextmanager
def moving(*jobs: Job) -> Iterator[None]:
    """The transfers made meanwhile are these jobs'."""
    before = _MOVING.set(jobs)
    try:
        yield
    finally:
        _MOVING.reset(before)


def is_abandoned(job: Job) -> bool:
    return job.id in _ABANDONED.get()


def check() -> None:
    """Call between the steps of a transfer. Raises PermanentError once one of its jobs is abandoned."""
    if _ABANDONED.get() and any(map(is_abandoned, _MOVING.get())):
        raise PermanentError("the transfer was stopped")


class Checked(NamedTuple):
    """A file that checks before each read."""

    file: IO[bytes]

    def read(self, size: int = -1, /) -> bytes:
        check()
        return self.file.read(size)
