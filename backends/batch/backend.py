"""The Backend for any batch system. A subclass names its dialect.

A token may get several batch jobs, as when a reply is lost. The one that makes its marker is the *owner*: it alone
runs the payload, and only its state counts.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import ClassVar, NamedTuple, TypeVar

from backends import staging
from backends.base import (
    Attempt,
    CheckStep,
    Context,
    FullError,
    Outcome,
    Parcel,
    PermanentError,
    RemoteState,
    Report,
    Site,
    SiteError,
    TransientError,
    UnsureError,
    Usage,
)
from backends.batch.accounting import LateAccounting
from backends.batch.capacity import machine_ads
from backends.batch.checks import check_site
from backends.batch.dialect import ArrayTooLargeError, BatchDialect, SubmitLimitError
from backends.batch.endings import land
from backends.batch.tasks import Task, TaskStatus
from backends.batch.upload import Upload
from backends.batch.visit import BatchVisit
from backends.batch.workdir import Trace, Workdir, elements_of
from backends.batch.workdirs import Workdirs
from backends.halving import by_halves
from backends.staging import abandoning
from backends.staging.endings import usage_of
from backends.transport.dmtcp import check_dmtcp
from translators import runner
from translators.ad import Ad
from translators.batch.script import JobArray, may_be_requeued
from translators.errors import GridgateError
from translators.runner import parallel
from translators.translation import Order, Translation

TOKENS_PER_CALL = 5000  # keeps command lines at the site far below the kernel's limit

_Item = TypeVar("_Item")


class _Submission(NamedTuple):
    """A script, and the tasks that it is to make, by token. They have no job id yet."""

    translation: Translation
    array: JobArray
    tasks: dict[str, Task]


class BatchBackend:
    dialect: ClassVar[type[BatchDialect]]

    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        self._context = context
        self._dialect = self.dialect(site, login, context.gateway_id)
        self._files = self._dialect.access.shell_for_files(self._dialect.user_id)
        self._workdirs = Workdirs(self._files, self._dialect.access.folder, context.folder)
        self._accounting = LateAccounting(self._dialect, self._workdirs)
        self._array_size: int | None = site.settings.get("max_array_size")
        self._dmtcp: str = site.settings.get("dmtcp", "")
        # These only save work.
        self._running: set[str] = set()  # already reported so
        self._recorded: set[str] = set()  # seen once with a record that would do
        self._cancelled: set[str] = set()
        self._created: set[str] = set()
        self._owners: dict[str, Task] = {}
        self._endings: dict[str, tuple[Task, TaskStatus | None]] = {}  # None: no longer listed

    @classmethod
    def login(cls, site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
        return cls.dialect.find_login(site, environ)

    def interactive_login(self) -> int:
        return self._dialect.access.interactive_login()

    def identity(self) -> str:
        with suppress(GridgateError, KeyError, OSError):
            return self._dialect.identity()
        return "unknown"

    def translate(self, orders: Sequence[Order]) -> Sequence[Translation]:
        default = self._dialect.default_array_size
        if self._array_size is None and len(orders) > 1:
            with suppress(SiteError):  # `create` will meet the same error, and report it
                limit = self._dialect.max_array_size()
                self._array_size = default if limit is None else limit
        return self._dialect.write(orders, default if self._array_size is None else self._array_size)

    def create(self, parcels: Sequence[Parcel]) -> Mapping[str, str | SiteError]:
        upload = Upload(parcels[:TOKENS_PER_CALL])
        results: dict[str, str | SiteError] = dict(upload.failures)
        scripts = list(_scripts(p for p in parcels[:TOKENS_PER_CALL] if p.attempt.token not in results))
        elements = {t: f"{task.element} {array.servers}" for _, array, tasks in scripts for t, task in tasks.items()}
        if not elements:
            return results
        try:
            before = self._workdirs.stage(upload, elements)
        except SiteError:
            if len(upload.failures) > len(results):
                return upload.failures
            raise
        for token in elements:
            self._owners.pop(token, None)
        results |= self._find(before)
        for token, trace in before.items():
            if trace.is_marked and token not in results:
                results[token] = PermanentError("this attempt was stopped earlier. Release the job to send it anew.")

        submissions = list(self._submissions(scripts, results))
        for submission in submissions:
            made = self._submit(submission)
            for token, task in made.items():
                results[token] = task.remote_id if isinstance(task, Task) else task
                if isinstance(task, Task) and token not in before:
                    self._owners[token] = task
                    self._created.add(token)
            if any(isinstance(error, TransientError | UnsureError) for error in made.values()):
                break
        if any(isinstance(result, FullError) for result in results.values()):
            # They will come again under another tag. A note left behind would have us search the queue for it.
            unsent = [
                t for each in submissions for t in each.tasks if t not in results or isinstance(results[t], FullError)
            ]
            with suppress(SiteError):
                self._workdirs.current.retract(unsent)
        return results

    def find(self, attempts: Sequence[Attempt]) -> Mapping[str, str]:
        return self._find(self._workdirs.inspect(attempt.token for attempt in attempts))

    def start(self, parcels: Sequence[Parcel]) -> Mapping[str, SiteError]:
        return {}  # the marker makes it safe for a job to start before its id is stored

    def poll(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        with suppress(TransientError):
            self._workdirs.note(attempt.token for attempt in attempts)  # version 0.1.0 kept no such notes
        tasks = {attempt.token: self._owners.get(attempt.token) or _task(attempt) for attempt in attempts}
        doubtful = [token for token in tasks if token not in self._owners]
        job_ids = {task.job_id for task in tasks.values()}
        only = job_ids.pop() if len(job_ids) == 1 and not doubtful else ""
        queue = self._queue((task.server for task in tasks.values()), only)
        # A duplicate ends only after the owner has made the marker, so reading the markers second misses none.
        if doubtful:
            for token, trace in self._workdirs.inspect(doubtful).items():
                if trace.owner or len(trace.elements) == 1:
                    tasks[token] = self._owners[token] = _owner(trace, tasks[token], queue)
        if self._dialect.history_delay:
            for part in _parts([token for token in tasks.keys() - self._cancelled if tasks[token] not in queue]):
                queue = self._accounting.statuses({token: tasks[token] for token in part}) | queue
        for token, task in tasks.items():
            if task not in queue or queue[task].has_ended:
                self._endings[token] = task, queue.get(task)
            elif queue[task].state is RemoteState.RUNNING:
                self._running.add(token)
        absent = TaskStatus(RemoteState.ABSENT, "", f"{self._dialect.system} no longer lists the job")
        statuses = {token: queue.get(task, absent) for token, task in tasks.items()}
        return {token: Report(status.state, status.detail) for token, status in statuses.items()}

    def read_records(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        """Only a success counts as an end, or that of a job we cancelled. For any other, the system may know why."""
        owned = [attempt for attempt in attempts if attempt.token in self._owners]
        reports = {}
        for part in _parts(owned):
            records = self._workdirs.records(attempt.token for attempt in part)
            for token, job, _ in part:
                record, is_cancelled = records.get(token), token in self._cancelled
                has_succeeded = record and record.exit_code == 0 and not record.interrupted
                is_over = record and (is_cancelled or (has_succeeded and not may_be_requeued(job)))
                if is_over and token in self._recorded:
                    self._endings[token] = self._owners[token], TaskStatus(RemoteState.ENDED, "", "")
                    reports[token] = Report(RemoteState.ENDED, "COMPLETED")
                elif is_over and parallel.node_count(job) == 1:
                    # One more look gives the system time to log what the job can't know, such as a killed child.
                    self._recorded.add(token)
                    self._context.wake()
                if token in records and token not in self._running and token not in reports:
                    self._running.add(token)
                    reports[token] = Report(RemoteState.RUNNING, "RUNNING")
        return reports

    def read_usage(self, attempts: Sequence[Attempt]) -> Mapping[str, Usage]:
        listings = (self._workdirs.records((each.token for each in part), runner.USAGE) for part in _parts(attempts))
        return {token: usage_of(record) for records in listings for token, record in records.items() if record}

    def renew(self, attempt: Attempt, name: str, content: bytes) -> None:
        self._workdirs.renew(attempt.token, name, content)

    def collect(self, attempts: Sequence[Attempt]) -> Mapping[str, Outcome | SiteError]:
        results: dict[str, Outcome | SiteError] = {}
        for part in _parts(attempts):
            traces = self._workdirs.close(attempt.token for attempt in part)
            statuses = self._last_statuses(part, traces)
            for token, status in statuses.items():
                if status and not status.has_ended and not traces[token].is_closed:
                    seen = f"{self._dialect.system} has the job as {status.name}"
                    results[token] = TransientError(f"{seen}, so its outputs must wait")
            for attempt in part:
                if attempt.token not in self._created:  # a killed collect may have led another group with this one
                    with staging.landing_folder(attempt, self._context.folder):
                        pass
            results |= self._land([attempt for attempt in part if attempt.token not in results], traces, statuses)
        return results

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        for part in _parts(attempts):
            try:
                traces = list(self._workdirs.close(attempt.token for attempt in part).values())
            except TransientError:
                self._cancel(part, [])  # a full or broken file system must not keep jobs running
                raise
            self._cancel(part, traces)
            self._cancelled.update(attempt.token for attempt in part)

    def suspend(self, attempt: Attempt, stopped: bool) -> None:
        if task := Task.parse(attempt.remote_id, attempt.token):
            self._dialect.signal(task, "STOP" if stopped else "CONT")

    def clean(self, attempts: Sequence[Attempt]) -> None:
        for part in _parts(attempts):
            tokens = [attempt.token for attempt in part]
            traces = self._workdirs.close(tokens)
            unsettled = [a for a in part if a.token not in self._endings or len(traces[a.token].elements) > 1]
            self._cancel(unsettled, [traces[attempt.token] for attempt in unsettled])
            self._workdirs.remove(tokens, {token: elements_of([traces[token]]) for token in tokens})
            for token in tokens:
                self._owners.pop(token, None)
                self._endings.pop(token, None)
                self._accounting.forget(token)
                for known in (self._created, self._running, self._recorded, self._cancelled):
                    known.discard(token)

    def sweep(self, keep: Callable[[str], bool]) -> Sequence[str]:
        return [name for workdir in self._workdirs.all for name in self._sweep(workdir, keep)]

    def describe(self) -> Sequence[Ad]:
        return machine_ads(self._dialect.node_kinds(), self._dialect.access.machine)

    def check(self) -> Iterator[CheckStep]:
        for step in check_site(self._dialect, self._workdirs.current, self._context.gateway_id):
            yield step
            if not step.passed:
                return
        if self._dmtcp:
            yield check_dmtcp(self._files, self._dmtcp, self._dialect.access.machine)

    def visit(self, attempt: Attempt) -> BatchVisit:
        return BatchVisit(self._dialect, self._files, lambda: self._workdirs.folder_of(attempt.token), attempt)

    def close(self) -> None:
        self._dialect.close()

    def _sweep(self, workdir: Workdir, keep: Callable[[str], bool]) -> list[str]:
        tokens, logs, old_marks = workdir.leftovers()
        logs -= elements_of(list(workdir.inspect(tokens).values()))
        unwanted = sorted(token for token in tokens if not keep(token))
        for part in _parts(unwanted):
            traces = list(workdir.close(part).values())
            self._cancel([], traces)
            workdir.remove(part, elements_of(traces))
        workdir.remove([], logs)
        if expired := [token for token in old_marks - tokens if not keep(token)]:
            workdir.unmark(expired)
        return [f"jobs/{token}" for token in unwanted] + [f"logs/{element}" for element in sorted(logs)]

    def _submit(self, submission: _Submission, *, is_last_try: bool = False) -> Mapping[str, Task | SiteError]:
        translation, array, tasks = submission
        indexes = [] if len(tasks) == len(array.tokens) else [_indexes(run) for run in _runs(tasks)]
        try:
            job_id, server = self._dialect.submit(translation, indexes)
        except SubmitLimitError as error:
            return dict.fromkeys(tasks, error.hopeless) if is_last_try else self._after_limit(submission, error)
        except SiteError as error:
            if isinstance(error, ArrayTooLargeError):
                self._array_size = len(array.tokens) // 2
            return dict.fromkeys(tasks, error)
        return {token: task._replace(job_id=job_id, server=server) for token, task in tasks.items()}

    def _after_limit(self, submission: _Submission, error: SubmitLimitError) -> Mapping[str, Task | SiteError]:
        """Where the user has no job at all, one task alone tells a limit from an account that may submit nothing."""
        tasks = submission.tasks
        if error.is_shared or self._owners.copy().keys() - self._endings.copy().keys() or self._has_jobs():
            return dict.fromkeys(tasks, error)
        first = next(iter(tasks))
        result = self._submit(submission._replace(tasks={first: tasks[first]}), is_last_try=True)[first]
        return {**dict.fromkeys(tasks, result if isinstance(result, PermanentError) else error), first: result}

    def _has_jobs(self) -> bool:
        with suppress(SiteError):
            return self._dialect.has_jobs()
        return True

    def _submissions(self, scripts: Iterable[_Submission], settled: Container[str]) -> Iterator[_Submission]:
        """The submits that the scripts need for their tokens that are not `settled`."""
        for script in scripts:
            if wanted := {token: task for token, task in script.tasks.items() if token not in settled}:
                for tasks in [wanted] if self._dialect.takes_several_ranges else _runs(wanted):
                    yield script._replace(tasks=tasks)

    def _queue(self, servers: Iterable[str], job_id: str = "") -> dict[Task, TaskStatus]:
        return {task: status for name in set(servers) for task, status in self._dialect.queue(name, job_id).items()}

    def _find(self, traces: Mapping[str, Trace]) -> dict[str, str]:
        """The remote ids of those tokens that have an owner, or a task in the queue."""
        traces = {token: trace for token, trace in traces.items() if not trace.is_closed}
        queue = self._queue(server for trace in traces.values() for server in trace.servers)
        by_element = {task.element: task for task in sorted(queue, key=lambda task: not queue[task].has_ended)}
        found = {}
        for token, trace in traces.items():
            tasks = [by_element[element] for element in trace.elements if element in by_element]
            if trace.owner:
                likely = trace.owner._replace(server=min(trace.servers, default=""))
                found[token] = _owner(trace, likely, queue).remote_id
            elif tasks:
                found[token] = min(tasks, key=lambda task: queue[task].has_ended).remote_id
        return found

    def _last_statuses(self, attempts: Sequence[Attempt], traces: Mapping[str, Trace]) -> dict[str, TaskStatus | None]:
        statuses: dict[str, TaskStatus | None] = {}
        unseen, unlisted = {}, {}
        for attempt in attempts:
            known = self._owners.get(attempt.token) or _task(attempt)
            task = _owner(traces[attempt.token], known, {})
            seen, status = self._endings.get(attempt.token, (None, None))
            if seen != task:
                unseen[attempt.token] = task
            elif status:
                statuses[attempt.token] = status
            else:
                unlisted[attempt.token] = task
        queue, tasks = self._queue(task.server for task in unseen.values()), unseen | unlisted
        history = self._dialect.history([task for task in tasks.values() if task not in queue and task.job_id])
        ended = {task: status for task, status in history.items() if status.has_ended}
        return statuses | {token: queue.get(task) or ended.get(task) for token, task in tasks.items()}

    def _land(
        self, attempts: Sequence[Attempt], traces: Mapping[str, Trace], statuses: Mapping[str, TaskStatus | None]
    ) -> dict[str, Outcome | SiteError]:
        """Fetch the outputs in one stream, and land them. A job whose files break the stream is fetched alone."""

        def fetch(part: Sequence[Attempt]) -> dict[str, Outcome | SiteError] | None:
            with staging.landing_folder(part[0], self._context.folder) as folder:
                try:
                    with abandoning.moving(*(attempt.job for attempt in part)):
                        unread = self._workdirs.fetch((attempt.token for attempt in part), folder)
                except PermanentError as error:
                    unread = error
                if unread and len(part) > 1:
                    return None
                return {t: land(self._dialect, job, folder / t, traces[t], statuses[t], unread) for t, job, _ in part}

        return {token: result for landed in by_halves(fetch, attempts) for token, result in landed.items()}

    def _cancel(self, attempts: Sequence[Attempt], traces: Sequence[Trace]) -> None:
        """Cancel by tag and never by a stored id, which takes duplicates too, and nobody else's job."""
        tasks = [_task(attempt) for attempt in attempts if attempt.remote_id]
        elements = elements_of(traces) | {task.element for task in tasks}
        placed = {task.element: task.server for task in tasks}
        guessed = [name for trace in traces if not placed.keys() >= set(trace.elements) for name in trace.servers]
        queue = self._queue([*placed.values(), *guessed])
        if live := [task for task, status in queue.items() if task.element in elements and not status.has_ended]:
            self._dialect.cancel(live)


def _task(attempt: Attempt) -> Task:
    return Task.parse(attempt.remote_id, attempt.token) or Task("", "", attempt.token)


def _owner(trace: Trace, known: Task, queue: Mapping[Task, TaskStatus]) -> Task:
    """The task that made the marker, else `known`. A marker names no server, so the queue decides that."""
    if not trace.owner:
        return known
    candidates = [trace.owner._replace(server=server) for server in (known.server, *trace.servers)]
    return next(filter(queue.__contains__, candidates), candidates[0])


def _scripts(parcels: Iterable[Parcel]) -> Iterator[_Submission]:
    """Group the parcels by script. Some of a script's tokens may be missing from them."""
    by_array: dict[JobArray, list[Parcel]] = {}
    for parcel in parcels:
        assert isinstance(parcel.translation.group, JobArray)
        by_array.setdefault(parcel.translation.group, []).append(parcel)
    for array, members in by_array.items():
        here = {parcel.attempt.token for parcel in members}
        numbered = zip(array.indexes, array.tokens, strict=True)
        tasks = {t: Task("", str(index) if array.is_array else "", array.tag) for index, t in numbered if t in here}
        yield _Submission(members[0].translation, array, tasks)


def _runs(tasks: Mapping[str, Task]) -> list[dict[str, Task]]:
    """Split an array's tasks at each gap in their indexes."""
    runs = groupby(enumerate(tasks.items()), lambda item: int(item[1][1].array_index or 0) - item[0])
    return [dict(pair for _, pair in run) for _, run in runs]


def _indexes(run: Mapping[str, Task]) -> range:
    first = int(next(iter(run.values())).array_index)
    return range(first, first + len(run))


def _parts(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    return (items[start : start + TOKENS_PER_CALL] for start in range(0, len(items), TOKENS_PER_CALL))
