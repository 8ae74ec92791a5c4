"""Holds, releases, removes, vacates and retries jobs."""

import itertools
import sqlite3
from collections.abc import Sequence

from gateway.lifecycle import inputs
from gateway.operations.query import chosen, matching
from gateway.operations.records import Changes
from gateway.store import agent_lock, spool, userlog
from gateway.store.database import Store, open_store
from gateway.store.home import Home, user_name
from translators.errors import GridgateError

_JOBS_PER_TRANSACTION = 50_000  # the agent waits for the store meanwhile


def act(home: Home, ids: Sequence[str | int], constraint: str, order: inputs.Action) -> Changes:
    selection = chosen(ids, constraint)
    done, refused = [], {}
    with open_store(home) as store:
        jobs = store.jobs.every if isinstance(order, inputs.Retry) else store.jobs.queued
        remaining = iter([job.id for job in matching(jobs(selection), constraint)])
        while batch := list(itertools.islice(remaining, _JOBS_PER_TRANSACTION)):
            with store.transaction():
                for job in filter(None, map(store.jobs.get, batch)):
                    if refusal := store.apply(job, order).refusal:
                        refused[str(job.id)] = refusal
                    else:
                        done.append(job.id)
        if isinstance(order, inputs.Retry):
            for cluster in {job.cluster for job in done}:
                spool.Spool(home, cluster).reopen()
        elif isinstance(order, inputs.Remove):
            spool.tidy(store)
        announce(store)
    return Changes(tuple(map(str, done)), refused)


def by_user(verb: str) -> str:
    return f"via gridgate {verb} (by user {user_name()})"


def announce(store: Store) -> list[str]:
    """Tell the agent and the user logs of a change. It is stored already, so what goes wrong is only a warning."""
    try:
        if agent_lock.running_pid(store.home) or store.has_work():
            agent_lock.wake(store.home)
        return userlog.flush(store)
    except (GridgateError, OSError, sqlite3.OperationalError) as error:
        return [f"the change is stored, and the next command will try to act on it: {error}"]
