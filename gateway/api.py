"""The Gateway: what a program, the command line and the web page all use."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backends.base import HoldCode
from gateway import config, news, spool, userlog, waiting
from gateway.agent import control
from gateway.home import Home
from gateway.results import Changes, JobInfo, Progress, Submission
from gateway.store import Store, open_store
from gateway.store.attempts import SentAttempt
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from gateway.user import user_name
from translators import classads
from translators.ad import Value
from translators.errors import InputError
from translators.text import read_text

if TYPE_CHECKING:
    from gateway.sources import Source

_JOBS_PER_TRANSACTION = 50_000  # the agent waits for the store meanwhile


class Gateway:
    """The queue in `home`: by default $GRIDGATE_HOME, else the XDG state folder.

    It holds nothing open, so it needs no closing and can be shared between threads. Wherever jobs are named, `12`
    or `"12"` is a cluster and `"12.3"` is a job, and `constraint` is a ClassAd expression that they must meet.
    """

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self._home = Home.find(home)

    def submit(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        commands: Mapping[str, object] | None = None,
        items: Iterable[Mapping[str, object]] | None = None,
        site: str = "",
        strict: bool = False,
    ) -> Submission:
        """Queue the jobs of a `file`, of its `text`, or of a mapping of submit `commands`: all of them, or none.

        Each of `items` makes a job, with its keys as macros. `site` overrides `grid_resource`. With `strict`, a
        command that would be dropped is an InputError rather than a warning.
        """
        from gateway.sources import Source

        if sum(given is not None for given in (file, text, commands)) != 1:
            raise InputError("give exactly one of file, text and commands")
        rows = None if items is None else [{name: str(value) for name, value in row.items()} for row in items]
        if file is not None:
            source = Source(os.fspath(file), read_text(os.fspath(file)), items=rows)
        elif commands is not None:
            source = Source("<commands>", _submit_text(commands), items=rows)
        else:
            source = Source("<text>", text or "", items=rows)
        return submit_source(self._home, source, site=site, strict=strict)

    def query(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """The jobs in the queue, in order of their ids."""
        with opened(self._home) as store:
            for job in matching(store.jobs.queued(Selection.of(ids)), constraint):
                yield JobInfo(job.ad)

    def history(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """The jobs that have left the queue, the latest first."""
        with opened(self._home) as store:
            for job in matching(store.jobs.history(Selection.of(ids)), constraint):
                yield JobInfo(job.ad)

    def wait(
        self, *ids: str | int, timeout: float | None = None, progress: Callable[[Progress], None] | None = None
    ) -> list[JobInfo]:
        """Wait until each job has left the queue, or is held with no `periodic_release` to come, and return them.

        With no ids, it is the jobs now in the queue. Raises WaitTimeout after `timeout` seconds.
        """
        with opened(self._home) as store:
            selection = known(store, ids) if ids else Selection(store.jobs.queued_clusters() or (0,))
            waiting.wait(store, selection, timeout=timeout, until_held=True, progress=progress)
            return [JobInfo(job.ad) for job in store.jobs.every(selection)]

    def hold(self, *ids: str | int, constraint: str = "", reason: str = "") -> Changes:
        return act(self._home, ids, constraint, news.Hold(reason or by_user("hold"), HoldCode.USER))

    def release(self, *ids: str | int, constraint: str = "") -> Changes:
        return act(self._home, ids, constraint, news.Release(by_user("release")))

    def remove(self, *ids: str | int, constraint: str = "") -> Changes:
        return act(self._home, ids, constraint, news.Remove(by_user("rm")))

    def edit(self, *ids: str | int, attributes: Mapping[str, Value], constraint: str = "") -> Changes:
        """Set ClassAd attributes. A str is a string; give an expression as an Expr."""
        from gateway.editing import edit

        return edit(self._home, ids, constraint, attributes)

    def retry(self, *ids: str | int, constraint: str = "") -> Changes:
        """Run again the jobs that ended badly, or were held by anything but the user."""
        return act(self._home, ids, constraint, news.Retry(by_user("retry")))


@contextmanager
def opened(home: Home) -> Iterator[Store]:
    with open_store(home) as store:
        waiting.revive(store)
        yield store


def submit_source(
    home: Home, source: "Source", *, site: str = "", strict: bool = False, checks: bool = True
) -> Submission:
    from gateway import submission
    from gateway.routing import Router

    settings, now = config.load(home), int(time.time())
    warnings: dict[str, None] = {}
    router = Router(settings, os.environ, site=site, checks=checks)
    inspector = submission.Inspector(router, warnings, checks, strict)
    with open_store(home) as store:
        cluster, size = submission.enqueue(
            store, lambda cluster: source.read(cluster, now, warnings.setdefault), inspector, now
        )
        problems = announce(store)
    return Submission(cluster, size, (*settings.warnings, *warnings, *problems))


def act(home: Home, ids: Sequence[str | int], constraint: str, order: news.Order) -> Changes:
    selection = chosen(ids, constraint)
    done, refused = [], {}
    with open_store(home) as store:
        jobs = store.jobs.every if isinstance(order, news.Retry) else store.jobs.queued
        remaining = iter([job.id for job in matching(jobs(selection), constraint)])
        while batch := list(itertools.islice(remaining, _JOBS_PER_TRANSACTION)):
            with store.transaction():
                for job in filter(None, map(store.jobs.get, batch)):
                    if refusal := store.order(job, order).refusal:
                        refused[str(job.id)] = refusal
                    else:
                        done.append(job.id)
        if isinstance(order, news.Retry):
            for cluster in {job.cluster for job in done}:
                spool.Spool(home, cluster).reopen()
        elif isinstance(order, news.Remove):
            spool.tidy(store)
        announce(store)
    return Changes(tuple(map(str, done)), refused)


def sent_attempts(home: Home, job_or_cluster: str) -> list[SentAttempt]:
    with opened(home) as store:
        jobs = [job.id for job in store.jobs.every(known(store, [job_or_cluster]))]
        return [attempt for job in jobs for attempt in store.attempts.sent(job)]


def matching(jobs: Iterable[StoredJob], constraint: str) -> Iterable[StoredJob]:
    if not constraint:
        return jobs
    matches = classads.matcher(classads.parse(constraint))
    return (job for job in jobs if matches(job.ad))


def chosen(ids: Sequence[str | int], constraint: str) -> Selection:
    if not ids and not constraint:
        raise InputError("name some jobs, or give a constraint; the constraint `true` means all")
    return Selection.of(ids)


def known(store: Store, ids: Sequence[str | int]) -> Selection:
    for name in ids:
        if not store.jobs.count(Selection.of([name])):
            raise InputError(f"there is no job {name}; `gridgate q` and `gridgate history` list them")
    return Selection.of(ids)


def by_user(verb: str) -> str:
    return f"via gridgate {verb} (by user {user_name()})"


def announce(store: Store) -> list[str]:
    """Tell the agent and the user logs of a change. Gives the logs' problems."""
    if control.running_pid(store.home) or store.has_work():
        control.wake(store.home)
    return userlog.flush(store)


def _submit_text(commands: Mapping[str, object]) -> str:
    for name, value in commands.items():
        if len(f"{name} = {value}".splitlines()) > 1 or str(value).rstrip().endswith("\\"):
            raise InputError(f"the value of `{name}` has a line break or ends in a backslash, which a command can't")
    return "".join(f"{name} = {value}\n" for name, value in commands.items()) + "queue\n"
