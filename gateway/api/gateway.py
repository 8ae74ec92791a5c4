"""`Gateway`: the public methods, which check their arguments and call an operation."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backends.base import HoldCode
from gateway.api import validation
from gateway.api.front_end import FrontEnd
from gateway.errors import StoreError
from gateway.explain.notices import notes
from gateway.lifecycle import inputs
from gateway.operations import dag_nodes, feed, waiting
from gateway.operations.control import act, by_user
from gateway.operations.query import find, known, opened
from gateway.operations.records import (
    AgentInfo,
    Changes,
    Diagnosis,
    DryRun,
    Event,
    JobInfo,
    NodeInfo,
    Progress,
    Report,
    SiteInfo,
    Submission,
)
from gateway.store import agent_lock
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.errors import GridgateError, InputError

if TYPE_CHECKING:
    from translators.audit.records import Audit


class Gateway:
    """The queue in `home`: by default $GRIDGATE_HOME, else the XDG state folder.

    It holds nothing open, so it needs no closing and can be shared between threads. Wherever jobs are named, `12`
    or `"12"` is a cluster and `"12.3"` is a job, and `constraint` is a ClassAd expression that they must meet.
    """

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        with _os_errors():
            self._home = Home.find(None if home is None else validation.path("home", home))
        self._front = FrontEnd(self._home)

    def submit(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        commands: Mapping[str, object] | None = None,
        items: Iterable[Mapping[str, object]] | None = None,
        macros: Mapping[str, object] | None = None,
        append: Sequence[str] = (),
        cwd: str | os.PathLike[str] | None = None,
        environ: Mapping[str, str] | None = None,
        site: str = "",
        strict: bool = False,
        key: str = "",
        arguments: Sequence[str] = (),
        pack: bool = False,
        after: Sequence[int] = (),
    ) -> Submission:
        """Queue the jobs of a `file`, of its `text`, or of a mapping of submit `commands`: all of them, or none.

        Each of `items` makes a job, with its keys as macros. `macros` are defined before the file is read, and the
        lines of `append` are read before each queue statement. `cwd` and `environ` stand in for this process's own.
        `site` overrides `grid_resource`. With `strict`, a command that would be dropped is an InputError rather than
        a warning. A submit with the `key` of an earlier one queues nothing, and returns that one's cluster.
        `arguments` are those of a batch script. With `pack`, many of the jobs are bundled into each job at the site.
        The jobs start only once all those of the clusters `after` have succeeded.
        """
        from gateway.api import job_files
        from gateway.operations.submit import submit, submitted_before

        validation.check_text(site=site, key=key)
        validation.check_clusters("after", after)
        with _os_errors():
            if key and (earlier := submitted_before(self._home, key)):  # its files may be gone by now
                return earlier
            source = job_files.given(file, text, commands, items, macros, append, cwd, environ, arguments, pack)
            submitted = submit(self._home, source, site=site, strict=strict, key=key, after=after)
        if not submitted.size:
            raise InputError("it describes no jobs, so nothing is queued; give it at least one item", source.name)
        return submitted

    def submit_dag(
        self,
        *files: str | os.PathLike[str],
        cwd: str | os.PathLike[str] | None = None,
        environ: Mapping[str, str] | None = None,
        site: str = "",
        force: bool = False,
        use_dag_dir: bool = False,
        max_jobs: int | None = None,
        max_idle: int | None = None,
        priority: int | None = None,
        batch_name: str = "",
        key: str = "",
        pack: bool = False,
    ) -> Submission:
        """Check a DAG, and queue the job that runs it. `wait`, `why`, `retry` and `remove` take that job's cluster.

        The arguments are those of `submit`, and the flags of `gridgate submit-dag`.
        """
        from gateway.api import job_files
        from gateway.operations.submit import submitted_before
        from translators.htcondor.dag.options import Options

        if not files:
            raise InputError("name at least one DAG file")
        validation.check_text(site=site, batch_name=batch_name, key=key)
        validation.check_flags(force=force, use_dag_dir=use_dag_dir, pack=pack)
        for name, number in (("max_jobs", max_jobs), ("max_idle", max_idle), ("priority", priority)):
            validation.check_integer(name, 0 if number is None else number, -(2**31) * (name == "priority"), 2**31 - 1)
        options = Options(
            files=tuple(validation.path("a file", file) for file in files),
            site=site,
            force=force,
            use_dag_dir=use_dag_dir,
            max_jobs=max_jobs,
            max_idle=max_idle,
            priority=priority,
            batch_name=batch_name,
            pack=pack,
        )
        with _os_errors():
            earlier = submitted_before(self._home, key) if key else None
            return earlier or self._front.submit_dag(options, *job_files.surroundings(cwd, environ), key=key)

    def nodes(self, dag: str | int) -> list[NodeInfo]:
        """Return a DAG's nodes, in the order of its files. There are none until its job has started."""
        with _os_errors(), opened(self._home) as store:
            return dag_nodes.nodes(store, dag_nodes.required_dag(store, validation.check_job(dag)).id.cluster)

    def dry_run(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        commands: Mapping[str, object] | None = None,
        items: Iterable[Mapping[str, object]] | None = None,
        macros: Mapping[str, object] | None = None,
        append: Sequence[str] = (),
        cwd: str | os.PathLike[str] | None = None,
        environ: Mapping[str, str] | None = None,
        site: str = "",
        strict: bool = False,
        arguments: Sequence[str] = (),
        pack: bool = False,
    ) -> DryRun:
        """Return the jobs that `submit` would queue, numbered as cluster 1, or raise its error. Nothing is queued."""
        from gateway.api import job_files

        validation.check_text(site=site)
        with _os_errors():
            source = job_files.given(file, text, commands, items, macros, append, cwd, environ, arguments, pack)
            ads, warnings = self._front.dry_run(source, site=site, strict=strict, checks=True, cluster=1)
            return DryRun(jobs=tuple(map(JobInfo, ads)), warnings=tuple(warnings))

    def query(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """Yield the jobs in the queue, in order of their ids."""
        validation.check_jobs(ids, constraint)
        return self._read(lambda store: store.jobs.queued, ids, constraint)

    def history(self, *ids: str | int, constraint: str = "") -> Iterator[JobInfo]:
        """Yield the jobs that have left the queue, the latest first."""
        validation.check_jobs(ids, constraint)
        return self._read(lambda store: store.jobs.history, ids, constraint)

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
            waiting.wait(
                store, selection, timeout=timeout, until_held=True, progress=show if progress else None, notes=notes
            )
            return [JobInfo(job.ad) for job in store.jobs.every(selection)]

    def events(
        self, *ids: str | int, follow: bool = False, timeout: float | None = None, after: str | None = None
    ) -> Iterator[Event]:
        """Yield the jobs' events so far, oldest first. With `follow`, new ones too, for as long as `wait` would wait.

        `after` is the `cursor` of the last event that was handled, or "" to start at the first. With `after` and no
        ids, the feed has every job: those in the history, and those that are submitted meanwhile.
        """
        validation.check_jobs(ids)
        validation.check_timeout(timeout)
        validation.check_text(after="" if after is None else after)
        with _os_errors(), opened(self._home) as store:
            selection = _named_or_queued(store, ids) if after is None else known(store, ids)
            return self._events(selection, feed.position(store, after or ""), follow, timeout)

    def why(self, job: str | int, *, ask_sites: bool = False) -> Diagnosis:
        """Say why a job is where it is. For a cluster, explain the job that most needs it.

        It answers from the store, unless `ask_sites` lets it take up to 10 s to ask a waiting job's sites.
        """
        from gateway.explain.job import why

        validation.check_flags(ask_sites=ask_sites)
        with _os_errors():
            answer = why(self._home, validation.check_job(job), ask_sites=ask_sites)
        return Diagnosis(text=answer.text, can_start=answer.can_start, command=answer.command)

    def tail(self, job: str | int, *, stderr: bool = False, max_bytes: int = 1024) -> bytes:
        """Return the end of a job's stdout or stderr: from its site while it runs, and then from the fetched file."""
        from gateway.operations import attach

        validation.check_flags(stderr=stderr)
        validation.check_integer("max_bytes", max_bytes, 0, attach.MOST_BYTES)
        with _os_errors():
            return attach.tail(self._home, validation.check_job(job), stderr=stderr, most=max_bytes)

    def hold(self, *ids: str | int, constraint: str = "", reason: str = "", subcode: int = 0) -> Changes:
        """Stop jobs and keep them in the queue. `subcode` becomes their HoldReasonSubCode."""
        validation.check_text(reason=reason)
        validation.check_integer("subcode", subcode, 0, 2**53)
        return self._act(ids, constraint, inputs.Hold(reason or by_user("hold"), HoldCode.USER, subcode))

    def release(self, *ids: str | int, constraint: str = "", reason: str = "") -> Changes:
        """Let held jobs run."""
        validation.check_text(reason=reason)
        return self._act(ids, constraint, inputs.Release(reason or by_user("release")))

    def remove(self, *ids: str | int, constraint: str = "", reason: str = "", force: bool = False) -> Changes:
        """Stop jobs for good. With `force`, they leave the queue before their site confirms that they have stopped."""
        validation.check_text(reason=reason)
        validation.check_flags(force=force)
        return self._act(ids, constraint, inputs.Remove(reason or by_user("rm"), force=force))

    def vacate(self, *ids: str | int, constraint: str = "") -> Changes:
        """Stop running jobs and let them start again."""
        return self._act(ids, constraint, inputs.Vacate())

    def retry(
        self,
        *ids: str | int,
        constraint: str = "",
        fresh: bool = False,
        site: str = "",
        changes: Mapping[str, object] | None = None,
    ) -> Changes:
        """Run again the jobs that ended badly, or were held by anything but the user, and a DAG's failed nodes.

        With `fresh`, they get the executable and the inputs as they are now. They go to `site`, and `changes` are
        submit commands, such as {"request_memory": "2GB"}. A change that `submit` would refuse is an InputError.
        """
        from gateway.operations.retrying import retry

        validation.check_jobs(ids, constraint)
        validation.check_flags(fresh=fresh)
        validation.check_text(site=site)
        commands = validation.commands("changes", {} if changes is None else changes)
        with _os_errors():
            return retry(self._home, ids, constraint, fresh=fresh, site=site, commands=commands)

    def move(self, *ids: str | int, site: str, constraint: str = "") -> Changes:
        """Send jobs that wait or are held to another site. One that a failure has held is released too."""
        from gateway.operations.moving import move

        validation.check_jobs(ids, constraint)
        if not validation.text("site", site):
            raise InputError("name the site that the jobs are to go to")
        with _os_errors():
            return move(self._home, ids, constraint, site)

    def edit(
        self, *ids: str | int, attributes: Mapping[str, object], constraint: str = "", strict: bool = False
    ) -> Changes:
        """Set ClassAd attributes. A str is a string; give an expression as an Expr.

        A change that `submit` would refuse is an InputError, and so, with `strict`, is one that a site would drop.
        """
        from gateway.operations.editing import edit

        validation.check_jobs(ids, constraint)
        with _os_errors():
            return edit(self._home, ids, constraint, validation.ad_values(attributes), strict=strict)

    def set_priority(self, *ids: str | int, priority: int, relative: bool = False, constraint: str = "") -> Changes:
        """Set the jobs' priority or, if `relative`, add to it. Jobs with a higher one start first."""
        validation.check_integer("priority", priority, -(2**31), 2**31 - 1)
        validation.check_flags(relative=relative)
        validation.check_jobs(ids, constraint)
        from gateway.operations.editing import set_priority

        with _os_errors():
            return set_priority(self._home, ids, constraint, priority, relative=relative)

    def translate(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        commands: Mapping[str, object] | None = None,
        to: str = "",
        site: str = "",
    ) -> Report:
        """Write each job as standalone text in the language `to`, or in that of the configured `site`."""
        from gateway.operations.translate import translate_text

        return self._report(translate_text, (file, text, commands), to, site)

    def audit(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        commands: Mapping[str, object] | None = None,
        to: str = "",
        site: str = "",
    ) -> Report:
        """Report what `submit` would send. With neither `to` nor `site`, a local job is audited for every target."""
        from gateway.operations.dags.audit import audit_any

        return self._report(audit_any, (file, text, commands), to, site)

    def audit_sent(self, job: str | int) -> Report:
        """Report what was really sent for a job or a cluster, with one Translation for each attempt."""
        from gateway.operations import translate

        with _os_errors():
            return translate.report(self._front.audit_sent(validation.check_job(job)))

    def sites(self) -> list[SiteInfo]:
        """Return the built-in pool, the configured sites, and others that jobs have lately used. It asks none."""
        with _os_errors(), self._front.queue() as queue:
            return [state.info(time.time()) for state in queue.site_states()]

    def prune(self, *, older_than: float) -> dict[int, int]:
        """Forget the clusters whose last job left the queue this many seconds ago. Return the size of each."""
        from gateway.operations.prune import prune

        validation.check_seconds("older_than", older_than)
        with _os_errors():
            return prune(self._home, time.time() - older_than)

    def agent(self) -> AgentInfo:
        """Say whether the background process is running."""
        with _os_errors():
            return AgentInfo(pid=agent_lock.running_pid(self._home), stopped=agent_lock.is_stopped(self._home))

    def start_agent(self, *, take_over: bool = False) -> int:
        """Start the agent unless it runs, and return its pid. `take_over` takes the state folder from another host."""
        validation.check_flags(take_over=take_over)
        with _os_errors():
            return agent_lock.start(self._home, take_over=take_over)

    def stop_agent(self) -> None:
        """Stop the agent until `start_agent`. Running jobs go on, and no other job starts."""
        with _os_errors():
            agent_lock.stop(self._home)

    def _report(
        self, write: Callable[..., "Audit"], source: tuple[object, object, object], to: str, site: str
    ) -> Report:
        from gateway.api import job_files
        from gateway.operations.translate import report

        validation.check_text(to=to, site=site)
        with _os_errors():
            return report(write(job_files.given(*source), to, site=site, home=self._home))

    def _read(
        self,
        jobs: Callable[[Store], Callable[[Selection], Iterable[StoredJob]]],
        ids: Sequence[str | int],
        constraint: str,
    ) -> Iterator[JobInfo]:
        with _os_errors(), opened(self._home) as store:
            for job in find(jobs(store), Selection.of(ids), constraint):
                yield JobInfo(job.ad)

    def _events(self, selection: Selection, after: int, follow: bool, timeout: float | None) -> Iterator[Event]:
        with _os_errors(), opened(self._home) as store:
            yield from feed.events(store, selection, after, follow=follow, timeout=timeout)

    def _act(self, ids: tuple[str | int, ...], constraint: str, action: inputs.Action) -> Changes:
        validation.check_jobs(ids, constraint)
        with _os_errors():
            return act(self._home, ids, constraint, action)


def _named_or_queued(store: Store, ids: Sequence[str | int]) -> Selection:
    return known(store, ids) if ids else Selection(store.jobs.queued_clusters() or (0,))


@contextmanager
def _os_errors(besides: Sequence[OSError] = ()) -> Iterator[None]:
    """Raise an OSError as a StoreError, so that the API has one family of exceptions."""
    try:
        yield
    except OSError as error:
        if isinstance(error, GridgateError) or error in besides:
            raise
        what = error.filename or "the state folder or the working folder"
        raise StoreError(f"can't use {what}: {error.strerror or error}") from error
