"""Selects jobs by id and constraint."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from gateway.operations import waiting
from gateway.operations.constraints import narrow
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from gateway.store.sent import SentAttempt
from translators.classad import classads
from translators.errors import InputError


@contextmanager
def opened(home: Home) -> Iterator[Store]:
    """Open the store, and start the agent if unfinished jobs have none."""
    with open_store(home) as store:
        waiting.ensure_agent(store)
        yield store


def sent_attempts(home: Home, job_or_cluster: str) -> list[SentAttempt]:
    """Return the record of what was sent to sites for a job, or for each job of a cluster."""
    with opened(home) as store:
        jobs = [job.id for job in store.jobs.every(known(store, [job_or_cluster]))]
        return [attempt for job in jobs for attempt in store.sent.of_job(job)]


def find(
    read: Callable[[Selection], Iterable[StoredJob]], selection: Selection, constraint: str
) -> Iterable[StoredJob]:
    """The selected jobs that `read` gives and that meet the constraint."""
    if selection == Selection():
        selection, constraint = narrow(constraint)
    return matching(read(selection), constraint)


def matching(jobs: Iterable[StoredJob], constraint: str) -> Iterable[StoredJob]:
    if not constraint:
        return jobs
    matches = classads.matcher(classads.parse(constraint))
    return (job for job in jobs if matches(job.ad))


def chosen(ids: Sequence[str | int], constraint: str) -> Selection:
    """Return the selection for a change. Naming no jobs is an error, so that it can't mean all of them."""
    if not ids and not constraint:
        raise InputError("name some jobs, or give a constraint; the constraint `true` means all")
    return Selection.of(ids)


def known(store: Store, ids: Sequence[str | int]) -> Selection:
    """Return the selection of these ids. Raises InputError for one that is in neither the queue nor the history."""
    for name in ids:
        if not store.jobs.count(Selection.of([name])):
            raise InputError(f"there is no job {name}; `gridgate q` and `gridgate history` list them")
    return Selection.of(ids)
