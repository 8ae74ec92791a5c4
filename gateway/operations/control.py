"""Holds, releases, removes, vacates and retries jobs."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from gateway.lifecycle import inputs, policy
from gateway.lifecycle.states import JobId, Status
from gateway.operations import dag_nodes
from gateway.operations.query import chosen, find
from gateway.operations.records import Changes
from gateway.store import agent_lock, userlog
from gateway.store.database import Foreseen, Store, open_store
from gateway.store.home import Home, user_name
from gateway.store.jobs import StoredJob
from translators.classad import own_attributes
from translators.classad.standard import has_expressions
from translators.errors import GridgateError, InputError

_JOBS_PER_TRANSACTION = 5000  # the agent waits for the store meanwhile
_MAY_STILL_RUN = (
    "is in a running pack. Unless all of that is stopped, it may run there or have run, with no result kept"
)


def act(home: Home, ids: Sequence[str | int], constraint: str, action: inputs.Action) -> Changes:
    selection = chosen(ids, constraint)
    done: list[JobId] = []
    unfit: dict[str, str] = {}
    with open_store(home) as store:
        if isinstance(action, inputs.Retry):
            fit = _fit_to_retry(store, find(store.jobs.every, selection, constraint), unfit)
            remaining = iter(list(map(_marked, fit)))
        else:
            remaining = iter(list(map(_marked, find(store.jobs.queued, selection, constraint))))
        refused = dict(unfit)
        while batch := dict(itertools.islice(remaining, _JOBS_PER_TRANSACTION)):
            costly = filter(None, map(store.jobs.get, filter(batch.get, batch)))
            foreseen = {job.id: store.foresee(job, action) for job in costly}
            with store.transaction():
                for job in filter(None, map(store.jobs.get, batch)):
                    if refusal := _apply(store, job, action, foreseen.get(job.id)):
                        refused[str(job.id)] = refusal
                        if isinstance(action, inputs.Retry) and policy.failed(job.ad):
                            unfit[str(job.id)] = refusal
                    else:
                        done.append(job.id)
                        if own_attributes.is_in_unseen_pack(job.ad):
                            unfit[str(job.id)] = _MAY_STILL_RUN
        if isinstance(action, inputs.Retry):
            for cluster in {job.cluster for job in done}:
                store.spool.reopen(cluster)
        elif isinstance(action, inputs.Remove):
            store.spool.tidy({job.cluster for job in done})
        announce(store)
    return Changes(tuple(map(str, done)), refused, tuple(f"job {job} {why}" for job, why in unfit.items()))


def retry_nodes(home: Home, dag: str | int, names: Sequence[str]) -> None:
    """Have a living DAG run these failed nodes again."""
    with open_store(home) as store:
        job = dag_nodes.required_dag(store, dag)
        with store.transaction():
            if refusal := dag_nodes.retry_nodes(store, job.id.cluster, names):
                raise InputError(f"job {job.id} {refusal}; see `gridgate why {job.id.cluster}`")
        announce(store)


def _marked(job: StoredJob) -> tuple[JobId, bool]:
    """With whether it has expressions, which are evaluated before the store is locked."""
    return job.id, has_expressions(job.ad)


def _apply(store: Store, job: StoredJob, action: inputs.Action, foreseen: Foreseen | None) -> str:
    """Gives the refusal, if any."""
    if not isinstance(action, inputs.Retry):
        return store.apply_foreseen(job, action, foreseen).refusal
    by_dag = dag_nodes.retry(store, job)
    if by_dag is not None and not (job.ad.integer("JobStatus") == Status.HELD and policy.failed(job.ad)):
        return by_dag
    if (
        not (refusal := store.apply_foreseen(job, action, foreseen).refusal)
        and job.ad.integer("JobStatus") == Status.COMPLETED
    ):
        dag_nodes.reopen(store, job.ad)
    return refusal


def _fit_to_retry(store: Store, jobs: Iterable[StoredJob], refused: dict[str, str]) -> Iterator[StoredJob]:
    """A failed job that `submit` would refuse now would only fail again."""
    from gateway.operations.readmission import Readmission  # loads the translators, which `rm` and `hold` don't need
    from gateway.sites import config

    checks = Readmission(store, config.load(store.home))
    for job in jobs:
        is_own = not dag_nodes.is_alive(store, job.ad.integer("DAGManJobId"))  # a DAG submits its node anew
        if policy.failed(job.ad) and is_own and (refusal := checks.judge(job).refusal):
            refused[str(job.id)] = f"can't run as it is: {refusal.cause}"
        else:
            yield job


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
