"""Watching the store until jobs stop moving."""

import time
from collections.abc import Callable, Iterator

from gateway.errors import WaitTimeout
from gateway.explain.notices import notes
from gateway.lifecycle import policy
from gateway.lifecycle.states import Status
from gateway.operations.records import Progress
from gateway.store import agent_lock, userlog
from gateway.store.database import Store
from gateway.store.selection import Selection

_PROGRESS_EVERY = 0.25
NOTES_EVERY = 2.0


def polling(store: Store, timeout: float | None) -> Iterator[float]:
    """Yields the seconds passed, often at first and then less so. Revives an agent that has died meanwhile."""
    began = checked = time.monotonic()
    while True:
        looked = time.monotonic()
        yield looked - began
        now = time.monotonic()
        if timeout is not None and now - began >= timeout:
            raise WaitTimeout(f"jobs are still unfinished after {timeout:g} s; they go on")
        if now - checked > 1:
            checked = now
            store.home.lease()
            revive(store)
        pause = min(1.0, max(0.02, (now - began) / 100, (now - looked) * 10))
        time.sleep(pause if timeout is None else max(0, min(pause, began + timeout - now)))


def revive(store: Store) -> None:
    """After a crash or a reboot, any command that finds unfinished jobs starts the agent."""
    if agent_lock.running_pid(store.home) is None and store.has_work():
        agent_lock.wake(store.home)


def wait(
    store: Store,
    selection: Selection,
    *,
    timeout: float | None,
    until_held: bool,
    progress: Callable[[Progress], None] | None,
) -> None:
    total = (
        store.jobs.count(selection) if selection.clusters or selection.jobs else store.jobs.counts(selection).total()
    )
    shown_at, noted_at, noted = -_PROGRESS_EVERY, -NOTES_EVERY / 2, tuple[str, ...]()
    for elapsed in polling(store, timeout):
        over = _only_lasting_holds(store, selection) if until_held else not store.jobs.any_queued(selection)
        if progress and (over or elapsed - shown_at >= _PROGRESS_EVERY):
            if over or elapsed - noted_at >= NOTES_EVERY:
                noted_at, noted = elapsed, () if over else tuple(notes(store, selection))
            shown_at, counts = elapsed, store.jobs.counts(selection)
            idle, running, held = counts[Status.IDLE], counts[Status.RUNNING], counts[Status.HELD]
            progress(Progress(idle, running, held, max(0, total - idle - running - held), noted))
        if over:
            userlog.flush(store)
            return


def _only_lasting_holds(store: Store, selection: Selection) -> bool:
    if store.jobs.any_queued(selection, besides_held=True):
        return False
    now = int(time.time())
    return all(
        job.ad.integer("JobStatus") == Status.HELD and not policy.will_leave_hold(job.ad, now)
        for job in store.jobs.queued(selection)
    )
