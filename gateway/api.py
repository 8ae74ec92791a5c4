"""The Gateway: what a program, the command line and the web page all use."""

import itertools
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backends.base import HoldCode
from gateway import arguments, config, news, spool, userlog, waiting
from gateway.agent import control
from gateway.errors import StoreError, WaitTimeout
from gateway.home import Home
from gateway.results import Changes, Event, JobInfo, Progress, Report, Submission
from gateway.store import Store, open_store
from gateway.store.attempts import SentAttempt
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from gateway.user import user_name
from translators import classads
from translators.errors import GridgateError, InputError

if TYPE_CHECKING:
    from gateway.sources import Source

_JOBS_PER_TRANSACTION = 50_000  # the agent waits for the store meanwhile


class Gateway:
    """The queue in `home`: by default $GRIDGATE_HOME, else the XDG state folder.

    It holds nothing open, so it needs no closing and can be shared between threads. Wherever jobs are named, `12`
    or `"12"` is a cluster and `"12.3"` is a job, and `constraint` is a ClassAd expression that they must meet.
    """

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        with _os_errors():
            self._home = Home.find(None if home is None else arguments.path("home", home))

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

        arguments.check_text(site=site)
        source = Source(*arguments.job_file(file, text, commands), items=arguments.item_rows(items))
        with _os_errors():
            submitted = submit_source(self._home, source, site=site, strict=strict)
        if not submitted.size:
            raise InputError("it describes no jobs, so nothing is queued; give it at least one item", source.name)
        return submitted

    def query(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """The jobs in the queue, in order of their ids."""
        arguments.check_jobs(ids, constraint)
        return self._read(lambda store: store.jobs.queued(Selection.of(ids)), constraint)

    def history(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """The jobs that have left the queue, the latest first."""
        arguments.check_jobs(ids, constraint)
        return self._read(lambda store: store.jobs.history(Selection.of(ids)), constraint)

    def wait(
        self, *ids: str | int, timeout: float | None = None, progress: Callable[[Progress], None] | None = None
    ) -> list[JobInfo]:
        """Wait until each job has left the queue, or is held with no `periodic_release` to come, and return them.

        With no ids, it is the jobs now in the queue. Raises WaitTimeout after `timeout` seconds.
        """
        arguments.check_jobs(ids)
        arguments.check_timeout(timeout)
        if not (progress is None or callable(progress)):
            raise InputError("progress must be a function that takes a Progress")
        callers: list[OSError] = []

        def show(state: Progress) -> None:
            try:
                if progress:
                    progress(state)
            except OSError as error:
                callers.append(error)
                raise

        with _os_errors(besides=callers), opened(self._home) as store:
            selection = _named_or_queued(store, ids)
            waiting.wait(store, selection, timeout=timeout, until_held=True, progress=show if progress else None)
            return [JobInfo(job.ad) for job in store.jobs.every(selection)]

    def events(self, *ids: str | int, follow: bool = False, timeout: float | None = None) -> Iterator[Event]:
        """The jobs' events so far, oldest first. With `follow`, new ones too, for as long as `wait` would wait."""
        arguments.check_jobs(ids)
        arguments.check_timeout(timeout)
        with _os_errors(), opened(self._home) as store:
            return self._events(_named_or_queued(store, ids), follow, timeout)

    def hold(self, *ids: str | int, constraint: str = "", reason: str = "") -> Changes:
        """Stop jobs and keep them in the queue."""
        arguments.check_text(reason=reason)
        return self._act(ids, constraint, news.Hold(reason or by_user("hold"), HoldCode.USER))

    def release(self, *ids: str | int, constraint: str = "") -> Changes:
        """Let held jobs run."""
        return self._act(ids, constraint, news.Release(by_user("release")))

    def remove(self, *ids: str | int, constraint: str = "") -> Changes:
        """Stop jobs for good."""
        return self._act(ids, constraint, news.Remove(by_user("rm")))

    def retry(self, *ids: str | int, constraint: str = "") -> Changes:
        """Run again the jobs that ended badly, or were held by anything but the user."""
        return self._act(ids, constraint, news.Retry(by_user("retry")))

    def edit(self, *ids: str | int, attributes: Mapping[str, object], constraint: str = "") -> Changes:
        """Set ClassAd attributes. A str is a string; give an expression as an Expr."""
        from gateway.editing import edit

        arguments.check_jobs(ids, constraint)
        with _os_errors():
            return edit(self._home, ids, constraint, arguments.ad_values(attributes))

    def translate(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        commands: Mapping[str, object] | None = None,
        to: str = "",
        site: str = "",
    ) -> Report:
        """Each job as standalone text in the language `to`, or in that of the configured `site`."""
        from gateway import offline

        arguments.check_text(to=to, site=site)
        with _os_errors():
            source = offline.JobText(*arguments.job_file(file, text, commands), os.getcwd())
            return offline.report(offline.translate_text(source, to, site=site, home=self._home))

    def audit(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        commands: Mapping[str, object] | None = None,
        to: str = "",
        site: str = "",
    ) -> Report:
        """What `submit` would send. With neither `to` nor `site`, a local job is audited for every target."""
        from gateway import offline

        arguments.check_text(to=to, site=site)
        with _os_errors():
            source = offline.JobText(*arguments.job_file(file, text, commands), os.getcwd())
            return offline.report(offline.audit_text(source, to, site=site, home=self._home))

    def _read(self, jobs: Callable[[Store], Iterable[StoredJob]], constraint: str) -> Iterator[JobInfo]:
        with _os_errors(), opened(self._home) as store:
            for job in matching(jobs(store), constraint):
                yield JobInfo(job.ad)

    def _events(self, selection: Selection, follow: bool, timeout: float | None) -> Iterator[Event]:
        with _os_errors(), opened(self._home) as store:
            last = 0
            for _ in waiting.moments(store, timeout):
                over = not follow or _at_rest(store, selection)  # asked first, so that no last event is missed
                while batch := store.events.read(selection, last):
                    last = batch[-1].id
                    for _id, job, when, code, text in batch:
                        yield Event(job=str(job), time=when, kind=code.name.lower(), text=text)
                if over:
                    return

    def _act(self, ids: tuple[str | int, ...], constraint: str, order: news.Order) -> Changes:
        arguments.check_jobs(ids, constraint)
        with _os_errors():
            return act(self._home, ids, constraint, order)


@contextmanager
def opened(home: Home) -> Iterator[Store]:
    with open_store(home) as store:
        waiting.revive(store)
        yield store


def submit_source(
    home: Home, source: "Source", *, site: str = "", strict: bool = False, checks: bool = True
) -> Submission:
    from gateway import inspection, submission
    from gateway.routing import Router

    settings, now = config.load(home), int(time.time())
    warnings: dict[str, None] = {}
    router = Router(settings, os.environ, site=site, checks=checks)
    inspector = inspection.Inspector(router, warnings, checks, strict)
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
    """Tell the agent and the user logs of a change. It is stored already, so what goes wrong is only a warning."""
    try:
        if control.running_pid(store.home) or store.has_work():
            control.wake(store.home)
        return userlog.flush(store)
    except (GridgateError, OSError, sqlite3.OperationalError) as error:
        return [f"the change is stored, and the next command will try to act on it: {error}"]


def _named_or_queued(store: Store, ids: Sequence[str | int]) -> Selection:
    return known(store, ids) if ids else Selection(store.jobs.queued_clusters() or (0,))


def _at_rest(store: Store, selection: Selection) -> bool:
    try:
        waiting.wait(store, selection, timeout=0, until_held=True, progress=None)
    except WaitTimeout:
        return False
    return True


@contextmanager
def _os_errors(besides: Sequence[OSError] = ()) -> Iterator[None]:
    """Keeps the API to one family of exceptions."""
    try:
        yield
    except OSError as error:
        if isinstance(error, GridgateError) or error in besides:
            raise
        what = error.filename or "the gateway's folder or the working folder"
        raise StoreError(f"can't use {what}: {error.strerror or error}") from error
