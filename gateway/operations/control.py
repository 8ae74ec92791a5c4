"""Holds, releases, removes and vacates jobs."""

import itertools
import sqlite3
from collections.abc import Iterable, Mapping, Sequence

from gateway.lifecycle import inputs
from gateway.lifecycle.states import JobId
from gateway.operations.query import chosen, find
from gateway.operations.records import Changes
from gateway.store import agent_lock, userlog
from gateway.store.database import Store, open_store
from gateway.store.home import Home, user_name
from gateway.store.jobs import StoredJob
from translators.classad import own_attributes
from translators.classad.standard import has_expressions
from translators.errors import GridgateError

JOBS_PER_TRANSACTION = 5000  # the agent waits for the store meanwhile
_MAY_STILL_RUN = (
    "is in a running pack. Unless all of that is stopped, it may run there or have run, with no result kept"
)


def act(home: Home, ids: Sequence[str | int], constraint: str, action: inputs.Action) -> Changes:
    selection = chosen(ids, constraint)
    refusals, warnings = {}, []
    with open_store(home) as store:
        remaining = iter(list(map(_marked, find(store.jobs.queued, selection, constraint))))
        while batch := dict(itertools.islice(remaining, JOBS_PER_TRANSACTION)):
            costly = filter(None, map(store.jobs.get, filter(batch.get, batch)))
            foreseen = {job.id: store.foresee(job, action) for job in costly}
            with store.transaction():
                for job in filter(None, map(store.jobs.get, batch)):
                    refusals[job.id] = refusal = store.apply_foreseen(job, action, foreseen.get(job.id)).refusal
                    if not refusal and own_attributes.is_in_unseen_pack(job.ad):
                        warnings.append(f"job {job.id} {_MAY_STILL_RUN}")
        if isinstance(action, inputs.Remove):
            store.spool.tidy({job.cluster for job, refusal in refusals.items() if not refusal})
        return changes_of(refusals, [*announce(store), *warnings])


def changes_of(refusals: Mapping[JobId, str], warnings: Iterable[str] = ()) -> Changes:
    """Sum up what a command did. A job whose refusal is empty was changed."""
    done = tuple(str(job) for job, why in refusals.items() if not why)
    return Changes(done, {str(job): str(why) for job, why in refusals.items() if why}, tuple(warnings))


def _marked(job: StoredJob) -> tuple[JobId, bool]:
    """Return the job's id, and whether it has expressions. Those are evaluated before the store is locked."""
    return job.id, has_expressions(job.ad)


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
