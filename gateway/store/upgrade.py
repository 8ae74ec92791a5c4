"""Takes over a store from an earlier gridgate: ends its agent, migrates the store, and starts today's agent."""

import re
import sqlite3
from contextlib import AbstractContextManager
from typing import Protocol

from backends.base import HoldCode
from gateway.lifecycle import costs, inputs, policy, usage
from gateway.lifecycle.states import Status
from gateway.store import agent_lock, schema
from gateway.store.attempts import Attempts
from gateway.store.home import Home
from gateway.store.jobs import Jobs, StoredJob
from gateway.store.runs import Runs
from gateway.store.selection import Selection

# Earlier releases stored these two kinds of hold with no subcode, so only their words tell them from others.
FAULT_REASON = "gridgate failed on this job"
_OWN_FILE_MISSING = re.compile(
    r"(No module named|cannot import name '\w+' from) '(gateway|backends|translators)\b"
    r"|\[Errno 2\] .*/(gateway|backends|translators)/[\w/.]+'$"
)
_FIRST_WITH_COSTS = 7


class _Store(Protocol):
    home: Home
    jobs: Jobs
    attempts: Attempts
    runs: Runs

    def transaction(self) -> AbstractContextManager[None]: ...
    def apply(self, job: StoredJob, action: inputs.Action, /) -> object: ...
    def has_work(self) -> bool: ...


def run(store: _Store, connection: sqlite3.Connection, *, as_agent: bool) -> None:
    """Bring the store to today's format, if it has an earlier one. No agent but the caller runs meanwhile."""
    home = store.home
    if not schema.is_outdated(connection, home.database):
        return
    if as_agent:
        _migrate(store, connection)
        return
    with agent_lock.one_starter(home):
        if schema.is_outdated(connection, home.database):  # else another command came first, and any agent is new
            with agent_lock.no_agent(home):
                _migrate(store, connection)
    if store.has_work():
        agent_lock.wake(home)


def _migrate(store: _Store, connection: sqlite3.Connection) -> None:
    """One transaction, so a kill leaves the old format whole."""
    with store.transaction():
        if not schema.is_outdated(connection, store.home.database):
            return
        lacks_costs = connection.execute("PRAGMA user_version").fetchone()[0] < _FIRST_WITH_COSTS
        schema.migrate(connection)
        if lacks_costs:
            _fill_in_costs(store, connection)
        for job in [job for job in store.jobs.queued(Selection(), Status.HELD) if _deserves_release(store, job)]:
            store.apply(job, inputs.Release("gridgate was upgraded"))


def _fill_in_costs(store: _Store, connection: sqlite3.Connection) -> None:
    """Work out from each ad what later steps store as they happen. Format 1 knows a job's runs only as their sum."""
    for job in store.jobs.every(Selection()):
        if kind := policy.failure_kind(job.ad):
            connection.execute("UPDATE jobs SET failure = ? WHERE cluster = ? AND proc = ?", (kind, *job.id))
        if not job.ad.integer("NumJobStarts"):
            continue
        runs = [figures for _, figures in store.runs.read(Selection(jobs=(job.id,)), oldest_first=True)]
        connection.execute("DELETE FROM runs WHERE cluster = ? AND proc = ?", job.id)
        seconds = usage.number(job.ad, "RemoteWallClockTime")
        if not runs and (seconds or job.ad.integer("JobStatus") != Status.RUNNING):
            runs = [{"LastRemoteWallClockTime": seconds}]
        for figures in runs:
            ad = job.ad | figures
            cost = costs.of_run(ad | {"MemoryProvisioned": usage.request(ad, "RequestMemory")})
            store.runs.add(job.id, figures, cost, ad.integer("EnteredCurrentStatus"))


def _deserves_release(store: _Store, job: StoredJob) -> bool:
    """Whether the old agent held the job for a fault of its own, as it does once pip has removed its files."""
    code, reason = job.ad.integer("HoldReasonCode"), job.ad.text("HoldReason")
    if code == HoldCode.CANNOT_EXECUTE:
        return bool(_OWN_FILE_MISSING.match(reason))
    if code != HoldCode.POLICY_UNDEFINED or not reason.startswith(FAULT_REASON):
        return False
    # A job that the hold took back from a site may have run there, and only its owner may run it again.
    held_at = job.ad.integer("EnteredCurrentStatus")
    return not any(
        attempt.remote_id and attempt.stop and (attempt.current or attempt.since >= held_at)
        for attempt in store.attempts.of_job(job.id)
    )
