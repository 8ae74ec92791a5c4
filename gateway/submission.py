"""From what a reader yields to a cluster in the store: every job is checked, and all are queued or none."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from backends import staging
from gateway import demand, lifecycle
from gateway.config import LOCAL
from gateway.derive import job_at
from gateway.routing import Destination, Router
from gateway.spool import Spool
from gateway.states import Status
from gateway.store import Store
from gateway.store.events import log_of
from gateway.user import user_name
from translators import targets
from translators.ad import Ad
from translators.errors import InputError, located
from translators.job import Command, Description, FateKind, Job, url_scheme
from translators.jobad import UNIVERSES
from translators.submit.retired import cannot_run
from translators.translation import Order

_NO_TOKEN = "0" * 24


class Accepted(NamedTuple):
    ad: Ad
    commands: tuple[Command, ...]
    destination: Destination
    executable: str  # the file to copy, if any


@dataclass
class Inspector:
    """Refuses what can't run, and warns once of each command that will have no effect."""

    router: Router
    warnings: dict[str, None]  # an ordered set, which the reader adds to as well
    checks: bool = True
    strict: bool = False

    def __post_init__(self) -> None:
        self._audited: tuple[object, object] = (None, None)
        self._warned: set[tuple[str, int, str]] = set()
        self._writable_logs: set[bytes | None] = {None}

    def accept(self, description: Description) -> Accepted:
        ad, commands = description
        try:
            if obstacle := cannot_run(ad):
                raise InputError(obstacle)
            destination = self.router.destination(ad)
        except InputError as error:
            raise _at(error, commands, "grid_resource", "universe") from None
        try:
            return self._inspect(_addressed(ad, destination), commands, destination)
        except InputError as error:
            raise _at(error, commands, "queue") from None

    def _inspect(self, ad: Ad, commands: tuple[Command, ...], destination: Destination) -> Accepted:
        job = job_at(destination.site.resource, ad, commands)
        if self.checks and not ad.value("GridgateSkipFileChecks"):
            staging.check(job, destination.backend.site_schemes)
            self._check_log(ad, commands)
        if commands is not self._audited[0] or destination is not self._audited[1]:
            self._audited = commands, destination
            self._audit(job, destination)
        sends_file = job.transfer_executable and job.executable and not url_scheme(job.executable)
        return Accepted(ad, commands, destination, job.path(job.executable) if sends_file else "")

    def _check_log(self, ad: Ad, commands: tuple[Command, ...]) -> None:
        log = log_of(ad)
        if log is None or log in self._writable_logs:
            return
        if os.path.isdir(log) or not os.access(log if os.path.exists(log) else os.path.dirname(log), os.W_OK):
            cause = f"can't write the log {os.fsdecode(log)}; name a file in a folder that exists and is yours"
            raise _at(InputError(cause), commands, "log")
        self._writable_logs.add(log)

    def _audit(self, job: Job, destination: Destination) -> None:
        site = destination.site
        target = LOCAL if site.resource == LOCAL else targets.own_target(job)
        if not target:
            return  # another package's backend: only it knows its language
        (translation,) = targets.write(target, [Order(job, token=_NO_TOKEN)], site.settings)
        if translation.refusal:
            raise InputError(translation.refusal)
        losses = [
            (fate, located(f"`{fate.command}` is dropped at {site.name}: {fate.reason}", fate.file, fate.line))
            for fate in translation.fates
            if fate.kind is FateKind.DROPPED and (fate.file, fate.line, fate.command) not in self._warned
        ]
        if losses and self.strict:
            listing = "".join(f"\n  {message}" for _, message in losses)
            raise InputError(f"--strict refuses a job with dropped commands:{listing}", job.commands[0].file)
        for fate, message in losses:
            self._warned.add((fate.file, fate.line, fate.command))
            place = located("", fate.file, fate.line)
            if not (fate.line and any(warning.startswith(place) for warning in self.warnings)):
                self.warnings[message] = None


def with_state(descriptions: Iterable[Description], now: int) -> Iterator[Description]:
    """Add what the queue knows of a new job."""
    owner = user_name()
    states = {held: Ad({"Owner": owner, **lifecycle.initial(held, now)}) for held in (False, True)}
    for ad, commands in descriptions:
        yield Description(ad | states[ad.integer("JobStatus") == Status.HELD], commands)


def enqueue(
    store: Store, read: Callable[[int], Iterable[Description]], inspector: Inspector, now: int
) -> tuple[int, int]:
    """`read` is given the cluster's number. Gives that number and the count of jobs."""
    intake = store.intake()
    spool = Spool(store.home, intake.cluster)
    demands: dict[tuple[object, ...], int] = {}
    try:
        for description in with_state(read(intake.cluster), now):
            job = inspector.accept(description)
            if job.executable in spool or os.path.isfile(job.executable):
                job.ad["GridgateExecutable"] = spool.keep(job.executable)
            intake.add(job.ad, job.commands, _demand_of(store, job, demands))
        if intake.size:
            with store.transaction():
                intake.publish(now)
    except BaseException:
        if not store.jobs.cluster_size(intake.cluster):
            spool.discard()
            intake.abandon()
        raise
    if not intake.size:
        intake.abandon()
    return intake.cluster, intake.size


def _demand_of(store: Store, job: Accepted, known: dict[tuple[object, ...], int]) -> int:
    site, _, login = job.destination
    shape = demand.shape(job.ad, matched=site.resource == LOCAL)
    key = (id(job.destination), *shape.items())
    if key not in known:
        with store.transaction(durable=False):
            known[key] = store.routes.add_demand([store.routes.add(site, login).id], shape)
    return known[key]


def _addressed(ad: Ad, destination: Destination) -> Ad:
    """Make the ad say where the job really goes, whether its file named a site or a flag did."""
    resource = destination.site.resource
    if resource == LOCAL:
        ad.pop("GridResource", None)
    else:
        ad["GridResource"] = resource
    if ad.integer("JobUniverse") in (UNIVERSES["vanilla"], UNIVERSES["grid"]):
        ad["JobUniverse"] = UNIVERSES["vanilla" if resource == LOCAL else "grid"]
    return ad


def _at(error: InputError, commands: tuple[Command, ...], *meanings: str) -> InputError:
    """Give an error that has no line the line of the command most likely behind it."""
    if error.file or not commands:
        return error
    behind = next((command for name in meanings for command in reversed(commands) if name in command.means), None)
    return InputError(error.cause, (behind or commands[0]).file, behind.line if behind else None)
