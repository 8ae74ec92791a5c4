"""Lets a transfer stop once nobody wants its job's files any more."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from backends.base import PermanentError
from translators.job import Job

_ABANDONED: ContextVar[Container[str]] = ContextVar("abandoned", default=())


@contextmanager
def of(job_ids: Container[str]) -> Iterator[None]:
    """Meanwhile, another thread may add to `job_ids`."""
    before = _ABANDONED.set(job_ids)
    try:
        yield
    finally:
        _ABANDONED.reset(before)


def check(*jobs: Job) -> None:
    """Call between the steps of a transfer for these jobs. Raises PermanentError if all are abandoned."""
    if (abandoned := _ABANDONED.get()) and all(job.id in abandoned for job in jobs):
        raise PermanentError("the transfer was stopped")
