"""The Gateway: what a program, the command line and the web page all use."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backends.base import HoldCode
from gateway.api import validation
from gateway.errors import StoreError, WaitTimeout
from gateway.lifecycle import inputs
from gateway.operations import waiting
from gateway.operations.control import act, by_user
from gateway.operations.query import known, matching, opened
from gateway.operations.records import Changes, Event, JobInfo, Progress, Report, Submission
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.errors import GridgateError, InputError

if TYPE_CHECKING:
    pass


class Gateway:
    """The queue in `home`: by default $GRIDGATE_HOME, else the XDG state folder.

    It holds nothing open, so it needs no closing and can be shared between threads. Wherever jobs are named, `12`
    or `"12"` is a cluster and `"12.3"` is a job, and `constraint` is a ClassAd expression that they must meet.
    """

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        with _os_errors():
            self._home = Home.find(None if home is None else validation.path("home", home))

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
        from gateway.operations.job_file import Source
        from gateway.operations.submit import submit_source

        validation.check_text(site=site)
        source = Source(*validation.job_file(file, text, commands), items=validation.item_rows(items))
        with _os_errors():
            submitted = submit_source(self._home, source, site=site, strict=strict)
        if not submitted.size:
            raise InputError("it describes no jobs, so nothing is queued; give it at least one item", source.name)
        return submitted

    def query(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """The jobs in the queue, in order of their ids."""
        validation.check_jobs(ids, constraint)
        return self._read(lambda store: store.jobs.queued(Selection.of(ids)), constraint)

    def history(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """The jobs that have left the queue, the latest first."""
        validation.check_jobs(ids, constraint)
        return self._read(lambda store: store.jobs.history(Selection.of(ids)), constraint)

    def wait(
        self, *ids: str | int, timeout: float | None = None, progress: Callable[[Progress], None] | None = None
    ) -> list[JobInfo]:
        """Wait until each job has left the queue, or is held with no `periodic_release` to come, and return them.

        With no ids, it is the jobs now in the queue. Raises WaitTimeout after `timeout` seconds.
        """
        validation.check_jobs(ids)
        validation.check_timeout(timeout)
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
        validation.check_jobs(ids)
        validation.check_timeout(timeout)
        with _os_errors(), opened(self._home) as store:
            return self._events(_named_or_queued(store, ids), follow, timeout)

    def hold(self, *ids: str | int, constraint: str = "", reason: str = "") -> Changes:
        """Stop jobs and keep them in the queue."""
        validation.check_text(reason=reason)
        return self._act(ids, constraint, inputs.Hold(reason or by_user("hold"), HoldCode.USER))

    def release(self, *ids: str | int, constraint: str = "") -> Changes:
        """Let held jobs run."""
        return self._act(ids, constraint, inputs.Release(by_user("release")))

    def remove(self, *ids: str | int, constraint: str = "") -> Changes:
        """Stop jobs for good."""
        return self._act(ids, constraint, inputs.Remove(by_user("rm")))

    def retry(self, *ids: str | int, constraint: str = "") -> Changes:
        """Run again the jobs that ended badly, or were held by anything but the user."""
        return self._act(ids, constraint, inputs.Retry(by_user("retry")))

    def edit(self, *ids: str | int, attributes: Mapping[str, object], constraint: str = "") -> Changes:
        """Set ClassAd attributes. A str is a string; give an expression as an Expr."""
        from gateway.operations.editing import edit

        validation.check_jobs(ids, constraint)
        with _os_errors():
            return edit(self._home, ids, constraint, validation.ad_values(attributes))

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
        from gateway.operations import translate

        validation.check_text(to=to, site=site)
        with _os_errors():
            source = translate.JobText(*validation.job_file(file, text, commands), os.getcwd())
            return translate.report(translate.translate_text(source, to, site=site, home=self._home))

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
        from gateway.operations import translate

        validation.check_text(to=to, site=site)
        with _os_errors():
            source = translate.JobText(*validation.job_file(file, text, commands), os.getcwd())
            return translate.report(translate.audit_text(source, to, site=site, home=self._home))

    def _read(self, jobs: Callable[[Store], Iterable[StoredJob]], constraint: str) -> Iterator[JobInfo]:
        with _os_errors(), opened(self._home) as store:
            for job in matching(jobs(store), constraint):
                yield JobInfo(job.ad)

    def _events(self, selection: Selection, follow: bool, timeout: float | None) -> Iterator[Event]:
        with _os_errors(), opened(self._home) as store:
            last = 0
            for _ in waiting.polling(store, timeout):
                over = not follow or _at_rest(store, selection)  # asked first, so that no last event is missed
                while batch := store.events.read(selection, last):
                    last = batch[-1].id
                    for _id, job, when, code, text in batch:
                        yield Event(job=str(job), time=when, kind=code.name.lower(), text=text)
                if over:
                    return

    def _act(self, ids: tuple[str | int, ...], constraint: str, order: inputs.Action) -> Changes:
        validation.check_jobs(ids, constraint)
        with _os_errors():
            return act(self._home, ids, constraint, order)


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
