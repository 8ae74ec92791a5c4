"""The Slurm backend: one core over the three ways to reach a site.

A token may get several Slurm jobs, as when a reply is lost. The one that makes its marker is the *owner*: it alone
runs the payload, and only its state counts.
"""

import getpass
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from backends import staging
from backends.base import (
    Attempt,
    CheckStep,
    Context,
    Outcome,
    Parcel,
    PermanentError,
    Report,
    Site,
    SiteError,
    TransientError,
)
from backends.batch.slurm import states
from backends.batch.slurm.access import Resource, find_login, open_access
from backends.batch.slurm.capacity import machine_ads
from backends.batch.slurm.checks import check_extra_args, check_site
from backends.batch.slurm.commands import Commands
from backends.batch.slurm.endings import land
from backends.batch.slurm.scheduler import ArrayTooLargeError, Status, Task
from backends.batch.slurm.upload import Upload
from backends.batch.slurm.visit import SlurmVisit
from backends.batch.slurm.workdir import Trace, Workdir, slots_of
from backends.credentials.tokens import token_info
from backends.transport.ssh import SshShell
from translators.ad import Ad
from translators.batch.slurm import facts, managed, rest_job
from translators.batch.slurm.managed import Batch
from translators.errors import GridgateError, InputError
from translators.job import Job
from translators.translation import Manifest, Order, Translation

TOKENS_PER_CALL = 5000  # keeps command lines at the site far below the kernel's limit

_Item = TypeVar("_Item")


class SlurmBackend:
    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        self._resource = Resource.parse(site.resource)
        self._facts = facts.SlurmFacts.from_settings(site.settings)
        if self._resource.url and (lost := rest_job.unsayable(self._facts.extra_args)):
            raise InputError(f"--{lost[0]} in the site setting `extra_args` can't be said to slurmrestd; remove it")
        self._site = site
        self._login = login
        self._context = context
        self._scheduler, self._files, self._workdir_path = open_access(site, login, context.gateway_id)
        self._workdir = Workdir(self._files, managed.gateway_folder(self._workdir_path, context.gateway_id))
        self._array_size: int | None = site.settings.get("max_array_size")
        # These three only save work.
        self._created: set[str] = set()
        self._owners: dict[str, Task] = {}
        self._endings: dict[str, tuple[Task, Status]] = {}

    @staticmethod
    def login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
        return find_login(site, environ)

    def interactive_login(self) -> int:
        """Run ssh on the user's terminal, and leave the connection up for the agent. Gives ssh's exit status."""
        if not isinstance(self._files, SshShell):
            raise InputError("this site is not reached over SSH, so there is nothing to log in to")
        return self._files.interactive_login()

    def identity(self) -> str:
        with suppress(GridgateError, KeyError, OSError):
            if self._resource.url:
                return token_info(self._login["token_file"]).identity
            return self._resource.host or getpass.getuser()
        return "unknown"

    def translate(self, orders: Sequence[Order]) -> Sequence[Translation]:
        if self._array_size is None and len(orders) > 1:
            with suppress(SiteError):  # `create` will meet the same trouble, and report it
                limit = self._scheduler.max_array_size()
                self._array_size = managed.DEFAULT_ARRAY_SIZE if limit is None else limit
        size = managed.DEFAULT_ARRAY_SIZE if self._array_size is None else self._array_size
        rest = bool(self._resource.url)
        return managed.write(orders, self._facts, workdir=self._workdir_path, max_array_size=size, rest=rest)

    def create(self, parcels: Sequence[Parcel]) -> Mapping[str, str | SiteError]:
        upload = Upload(parcels[:TOKENS_PER_CALL])
        results: dict[str, str | SiteError] = dict(upload.failures)
        arrays = list(_arrays(p for p in parcels[:TOKENS_PER_CALL] if p.attempt.token not in results))
        slots = {t: f"{task.slot} {batch.clusters}" for _, batch, tasks in arrays for t, task in tasks.items()}
        if not slots:
            return results
        try:
            before = self._workdir.stage(upload, slots)
        except SiteError:
            if len(upload.failures) > len(results):
                return upload.failures
            raise
        for token in slots:
            self._owners.pop(token, None)
        results |= self._find(before)
        for token, trace in before.items():
            if trace.is_marked and token not in results:
                results[token] = PermanentError("this attempt was stopped earlier. Release the job to send it anew.")

        for translation, batch, tasks in arrays:
            if not (wanted := {token: task for token, task in tasks.items() if token not in results}):
                continue
            elements = "" if len(wanted) == len(batch.tokens) else _ranges(task.element for task in wanted.values())
            try:
                number, cluster = self._scheduler.submit(translation, elements)
            except SiteError as error:
                if isinstance(error, ArrayTooLargeError):
                    self._array_size = len(batch.tokens) // 2
                results |= dict.fromkeys(wanted, error)
                if isinstance(error, PermanentError):
                    continue
                break
            for token, task in wanted.items():
                task = task._replace(number=number, cluster=cluster)
                results[token] = task.remote_id
                if token not in before:
                    self._owners[token] = task
                    self._created.add(token)
        return results

    def find(self, attempts: Sequence[Attempt]) -> Mapping[str, str]:
        return self._find(self._workdir.inspect(attempt.token for attempt in attempts))

    def start(self, parcels: Sequence[Parcel]) -> Mapping[str, SiteError]:
        return {}  # the marker makes it safe for a job to start before its id is stored

    def poll(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        tasks = {attempt.token: self._owners.get(attempt.token) or _task(attempt) for attempt in attempts}
        doubtful = [token for token in tasks if token not in self._owners]
        numbers = {task.number for task in tasks.values()}
        only = numbers.pop() if len(numbers) == 1 and not doubtful else ""
        queue = self._queue((task.cluster for task in tasks.values()), only)
        # A duplicate ends only after the owner has made the marker, so reading the markers second misses none.
        if doubtful:
            for token, trace in self._workdir.inspect(doubtful).items():
                if trace.owner or len(trace.slots) == 1:
                    tasks[token] = self._owners[token] = _owner(trace, tasks[token], queue)
        for token, task in tasks.items():
            if task in queue and states.has_ended(queue[task]):
                self._endings[token] = task, queue[task]
        return {token: states.report(queue.get(task)) for token, task in tasks.items()}

    def collect(self, attempts: Sequence[Attempt]) -> Mapping[str, Outcome | SiteError]:
        results: dict[str, Outcome | SiteError] = {}
        for part in _parts(attempts):
            traces = self._workdir.close(attempt.token for attempt in part)
            statuses = self._last_statuses(part, traces)
            for token, status in statuses.items():
                if status and not states.has_ended(status) and not traces[token].is_closed:
                    results[token] = TransientError(f"Slurm has the job as {status.state}, so its outputs must wait")
            for attempt in part:
                if attempt.token not in self._created:  # a killed collect may have led another group with this one
                    with staging.landing_folder(attempt, self._context.folder):
                        pass
            results |= self._land([attempt for attempt in part if attempt.token not in results], traces, statuses)
        return results

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        for part in _parts(attempts):
            try:
                traces = list(self._workdir.close(attempt.token for attempt in part).values())
            except TransientError:
                self._cancel(part, [])  # a full or broken file system must not keep jobs running
                raise
            self._cancel(part, traces)

    def clean(self, attempts: Sequence[Attempt]) -> None:
        for part in _parts(attempts):
            tokens = [attempt.token for attempt in part]
            traces = self._workdir.close(tokens)
            unsettled = [a for a in part if a.token not in self._endings or len(traces[a.token].slots) > 1]
            self._cancel(unsettled, [traces[attempt.token] for attempt in unsettled])
            self._workdir.remove(tokens, slots_of(list(traces.values())))
            for token in tokens:
                self._owners.pop(token, None)
                self._endings.pop(token, None)
                self._created.discard(token)

    def sweep(self, keep: Callable[[str], bool]) -> Sequence[str]:
        tokens, logs, old_marks = self._workdir.leftovers()
        logs -= slots_of(list(self._workdir.inspect(tokens).values()))
        unwanted = sorted(token for token in tokens if not keep(token))
        for part in _parts(unwanted):
            traces = list(self._workdir.close(part).values())
            self._cancel([], traces)
            self._workdir.remove(part, slots_of(traces))
        self._workdir.remove([], logs)
        if expired := [token for token in old_marks - tokens if not keep(token)]:
            self._workdir.unmark(expired)
        return [f"jobs/{token}" for token in unwanted] + [f"logs/{slot}" for slot in sorted(logs)]

    def describe(self) -> Sequence[Ad]:
        return machine_ads(self._scheduler.node_kinds(), self._resource.machine)

    def check(self) -> Iterator[CheckStep]:
        wanted = self._facts.queue or self._facts.extra_args.get("partition") or ""
        for step in check_site(self._scheduler, self._workdir, self._workdir_path, wanted):
            yield step
            if not step.passed:
                return
        if self._facts.extra_args and isinstance(self._scheduler, Commands):
            order = Order(Job(executable="/bin/true", iwd="/"), Manifest(), self._context.gateway_id + "0" * 16)
            yield check_extra_args(self._scheduler, self.translate([order])[0])

    def visit(self, attempt: Attempt) -> SlurmVisit:
        folder = managed.gateway_folder(self._workdir_path, self._context.gateway_id)
        return SlurmVisit(self._site, self._login, self._files, folder, attempt)

    def close(self) -> None:
        self._scheduler.close()

    def _queue(self, clusters: Iterable[str], number: str = "") -> dict[Task, Status]:
        return {task: status for name in set(clusters) for task, status in self._scheduler.queue(name, number).items()}

    def _find(self, traces: Mapping[str, Trace]) -> dict[str, str]:
        traces = {token: trace for token, trace in traces.items() if not trace.is_closed}
        queue = self._queue(cluster for trace in traces.values() for cluster in trace.clusters)
        by_slot = {task.slot: task for task in sorted(queue, key=lambda task: not states.has_ended(queue[task]))}
        found = {}
        for token, trace in traces.items():
            tasks = [by_slot[slot] for slot in trace.slots if slot in by_slot]
            if trace.owner:
                likely = trace.owner._replace(cluster=min(trace.clusters, default=""))
                found[token] = _owner(trace, likely, queue).remote_id
            elif tasks:
                found[token] = min(tasks, key=lambda task: states.has_ended(queue[task])).remote_id
        return found

    def _last_statuses(self, attempts: Sequence[Attempt], traces: Mapping[str, Trace]) -> dict[str, Status | None]:
        statuses: dict[str, Status | None] = {}
        unseen = {}
        for attempt in attempts:
            known = self._owners.get(attempt.token) or _task(attempt)
            task = _owner(traces[attempt.token], known, {})
            ending = self._endings.get(attempt.token)
            if ending and ending[0] == task:
                statuses[attempt.token] = ending[1]
            else:
                unseen[attempt.token] = task
        queue = self._queue(task.cluster for task in unseen.values())
        history = self._scheduler.history([task for task in unseen.values() if task not in queue and task.number])
        ended = {task: status for task, status in history.items() if states.has_ended(status)}
        return statuses | {token: queue.get(task) or ended.get(task) for token, task in unseen.items()}

    def _land(
        self, attempts: Sequence[Attempt], traces: Mapping[str, Trace], statuses: Mapping[str, Status | None]
    ) -> dict[str, Outcome | SiteError]:
        """One stream for all. If a job's files break it, halves are tried until that job stands alone."""
        if not attempts:
            return {}
        with staging.landing_folder(attempts[0], self._context.folder) as folder:
            try:
                trouble = self._workdir.fetch((attempt.token for attempt in attempts), folder)
            except PermanentError as error:
                trouble = error
            if not trouble or len(attempts) == 1:
                return {t: land(job, folder / t, traces[t], statuses[t], trouble) for t, job, _ in attempts}
        half = len(attempts) // 2
        return self._land(attempts[:half], traces, statuses) | self._land(attempts[half:], traces, statuses)

    def _cancel(self, attempts: Sequence[Attempt], traces: Sequence[Trace]) -> None:
        """Goes by tags and never by a stored number, so it takes duplicates too, and nobody else's job."""
        tasks = [_task(attempt) for attempt in attempts if attempt.remote_id]
        slots = slots_of(traces) | {task.slot for task in tasks}
        placed = {task.slot: task.cluster for task in tasks}
        guessed = [name for trace in traces if not placed.keys() >= set(trace.slots) for name in trace.clusters]
        queue = self._queue([*placed.values(), *guessed])
        if live := [task for task, status in queue.items() if task.slot in slots and not states.has_ended(status)]:
            self._scheduler.cancel(live)


def _task(attempt: Attempt) -> Task:
    return Task.parse(attempt.remote_id) or Task("", "", attempt.token)


def _owner(trace: Trace, known: Task, queue: Mapping[Task, Status]) -> Task:
    """The marker does not name a cluster."""
    if not trace.owner:
        return known
    candidates = [trace.owner._replace(cluster=cluster) for cluster in (known.cluster, *trace.clusters)]
    return next(filter(queue.__contains__, candidates), candidates[0])


def _arrays(parcels: Iterable[Parcel]) -> Iterator[tuple[Translation, Batch, dict[str, Task]]]:
    """Each script, with the tasks that it will make for those of its tokens that are here."""
    by_script: dict[str, list[Parcel]] = {}
    for parcel in parcels:
        by_script.setdefault(parcel.translation.documents[0].text, []).append(parcel)
    for script, members in by_script.items():
        batch = Batch.of(script)
        here, tag = {parcel.attempt.token for parcel in members}, batch.tag
        tasks = {t: Task("", str(n) if batch.is_array else "", tag) for n, t in enumerate(batch.tokens) if t in here}
        yield members[0].translation, batch, tasks


def _ranges(elements: Iterable[str]) -> str:
    runs: list[list[int]] = []
    for element in map(int, elements):
        if runs and runs[-1][1] == element - 1:
            runs[-1][1] = element
        else:
            runs.append([element, element])
    return ",".join(f"{first}-{last}" for first, last in runs)


def _parts(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    return (items[start : start + TOKENS_PER_CALL] for start in range(0, len(items), TOKENS_PER_CALL))
