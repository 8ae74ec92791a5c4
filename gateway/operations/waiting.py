"""Polls the store, or a user log, until jobs have ended."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gateway.errors import WaitTimeout
from gateway.lifecycle import policy
from gateway.lifecycle.events import EventCode
from gateway.lifecycle.states import JobId, Status
from gateway.operations import dag_nodes
from gateway.operations.records import Progress
from gateway.store import agent_lock, userlog
from gateway.store.database import Store
from gateway.store.selection import Selection
from translators.errors import InputError

_PROGRESS_EVERY = 0.25
_NOTES_EVERY = 2.0


class LogEntry(NamedTuple):
    job: str
    kind: str  # as in Event; empty for an event that gridgate does not write
    text: str
    is_new: bool  # it was written after the wait began


def polling(store: Store, timeout: float | None) -> Iterator[float]:
    """Yield the seconds passed, often at first and then less so. Restart the agent if it dies meanwhile."""
    began = checked = time.monotonic()
    while True:
        spent = time.thread_time()  # by the clock, a look on a busy machine would seem costly
        yield time.monotonic() - began
        now = time.monotonic()
        if timeout is not None and now - began >= timeout:
            raise WaitTimeout(f"jobs are still unfinished after {timeout:g} s; they go on")
        if now - checked > 1:
            checked = now
            store.home.lease()
            ensure_agent(store)
        pause = min(1.0, max(0.02, (now - began) / 100, (time.thread_time() - spent) * 10))
        time.sleep(pause if timeout is None else max(0, min(pause, began + timeout - now)))


def ensure_agent(store: Store) -> None:
    """Start the agent if there are unfinished jobs and it is not running, as after a crash or a reboot."""
    if not agent_lock.is_running(store.home) and store.has_work():
        agent_lock.wake(store.home)


def wait(
    store: Store,
    selection: Selection,
    *,
    timeout: float | None,
    until_held: bool,
    progress: Callable[[Progress], None] | None = None,
    notes: Callable[[Store, Selection], Sequence[str]] = lambda store, selection: (),
) -> None:
    """Return once the jobs have left the queue or, with `until_held`, are held for good. `notes` says why they wait."""
    total = (
        store.jobs.count(selection) if selection.clusters or selection.jobs else store.jobs.counts(selection).total()
    )
    shown_at, noted_at, noted = -_PROGRESS_EVERY, -_NOTES_EVERY / 2, tuple[str, ...]()
    for elapsed in polling(store, timeout):
        over = all_left_or_held(store, selection) if until_held else not store.jobs.any_queued(selection)
        if progress and (over or elapsed - shown_at >= _PROGRESS_EVERY):
            if over or elapsed - noted_at >= _NOTES_EVERY:
                noted_at, noted = elapsed, () if over else tuple(notes(store, selection))
            shown_at, counts = elapsed, store.jobs.counts(selection)
            idle, running, held = counts[Status.IDLE], counts[Status.RUNNING], counts[Status.HELD]
            if dag := dag_nodes.dag_among(store, selection):
                progress(replace(dag_nodes.progress(store, dag), notes=noted))
            else:
                progress(Progress(idle, running, held, max(0, total - idle - running - held), noted))
        if over:
            userlog.flush(store)
            return


def follow_log(
    store: Store,
    log: str,
    selection: Selection,
    *,
    timeout: float | None,
    enough: float | None,
    on_pending: Callable[[Selection], None],
) -> Iterator[LogEntry]:
    """Yield the selected jobs' entries in a user log, until all those jobs have ended, or `enough` of them.

    Every few seconds, `on_pending` is given the log's unfinished clusters.
    """

    def is_selected(job: JobId) -> bool:
        return selection == Selection() or job.cluster in selection.clusters or job in selection.jobs

    if not os.path.isfile(log):
        raise InputError(f"there is no user log {log}; name the file of the job's `log` command, or a job id")
    userlog.flush(store)
    kinds = {int(code): code.name.lower() for code in EventCode}
    with open(log, "rb") as file:
        follower, noted_at = userlog.Follower(file), 0.0
        for look, elapsed in enumerate(polling(store, timeout)):
            if elapsed - noted_at > _NOTES_EVERY:
                noted_at = elapsed
                on_pending(Selection(tuple({job.cluster for job in follower.pending})))
            for code, job, text in follower.read():
                if is_selected(job):
                    yield LogEntry(str(job), kinds.get(code, ""), text, is_new=look > 0)
            if not any(map(is_selected, follower.pending)):
                if not any(map(is_selected, follower.ended)):
                    raise InputError(f"{log} tells of no such job")
                return
            if enough and sum(map(is_selected, follower.ended)) >= enough:
                return


def all_left_or_held(store: Store, selection: Selection) -> bool:
    """Whether each job has ended, or is held with no `periodic_release` to come."""
    if store.jobs.any_queued(selection, besides_held=True):
        return False
    now = int(time.time())
    return all(
        job.ad.integer("JobStatus") == Status.COMPLETED
        or (job.ad.integer("JobStatus") == Status.HELD and not policy.will_leave_hold(job.ad, now))
        for job in store.jobs.queued(selection)
    )
