"""Holds, releases, removes, vacates and retries jobs."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from gateway.lifecycle import inputs, policy
from gateway.lifecycle.states import JobId
from gateway.operations.query import chosen, matching
from gateway.operations.records import Changes
from gateway.store import agent_lock, userlog
from gateway.store.database import Store, open_store
from gateway.store.home import Home, user_name
from gateway.store.jobs import StoredJob
from translators.errors import GridgateError

_JOBS_PER_TRANSACTION = 5000  # the agent waits for the store meanwhile


def act(home: Home, ids: Sequence[str | int], constraint: str, action: inputs.Action) -> Changes:
    selection = chosen(ids, constraint)
    done: list[JobId] = []
    unfit: dict[str, str] = {}
    with open_store(home) as store:
        if isinstance(action, inputs.Retry):
            remaining = iter(list(_fit_to_retry(store, matching(store.jobs.every(selection), constraint), unfit)))
        else:
            remaining = iter([job.id for job in matching(store.jobs.queued(selection), constraint)])
        refused = dict(unfit)
        while batch := list(itertools.islice(remaining, _JOBS_PER_TRANSACTION)):
            with store.transaction():
                for job in filter(None, map(store.jobs.get, batch)):
                    if refusal := store.apply(job, action).refusal:
                        refused[str(job.id)] = refusal
                    else:
                        done.append(job.id)
        if isinstance(action, inputs.Retry):
            for cluster in {job.cluster for job in done}:
                store.spool.reopen(cluster)
        elif isinstance(action, inputs.Remove):
            store.spool.tidy({job.cluster for job in done})
        announce(store)
    return Changes(tuple(map(str, done)), refused, tuple(f"job {job} {why}" for job, why in unfit.items()))


def _fit_to_retry(store: Store, jobs: Iterable[StoredJob], refused: dict[str, str]) -> Iterator[JobId]:
    """A failed job that `submit` would refuse now would only fail again."""
    from gateway.operations.readmission import Readmission  # loads the translators, which `rm` and `hold` don't need
    from gateway.sites import config

    checks = Readmission(store, config.load(store.home))
    for job in jobs:
        if policy.failed(job.ad) and (refusal := checks.judge(job).refusal):
            refused[str(job.id)] = f"can't run as it is: {refusal.cause}"
        else:
            yield job.id


def by_user(verb: str) -> str:
    return f"via gridgate {verb} (by user {user_name()})"


def announce(store: Store) -> list[str]:
    """Tell the agent and the user logs of a change. It is stored already, so what goes wrong is only a warning."""
    try:
        if agent_lock.is_running(store.home) or store.has_work():
            agent_lock.wake(store.home)
        return userlog.flush(store)
    except (GridgateError, OSError, sqlite3.OperationalError) as error:
        return [f"the change is stored, and the next command will try to act on it: {error}"]
