"""What is checked of each job at submit."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from backends import staging
from backends.base import Site
from gateway.placement.fit import placed
from gateway.placement.prepare import job_at
from gateway.sites.router import Candidates, Destination, Router
from gateway.store.events import log_of
from translators import targets
from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.jobad import stream_of
from translators.classad.universes import unsupported_universe
from translators.classad.words import split_words
from translators.errors import InputError, located
from translators.job import Command, Description, FateKind, Job, url_scheme
from translators.translation import PLACEHOLDER_TOKEN, Fate, Order, Translation


class Accepted(NamedTuple):
    ad: Ad
    commands: tuple[Command, ...]
    routing: Candidates
    job: Job  # as the first site that it suits would get it
    streams: staging.StreamChecker | None  # None if no files are checked

    @property
    def executable(self) -> str:
        """The file to copy, if any."""
        job = self.job
        sends_file = job.transfer_executable and job.executable and not url_scheme(job.executable)
        return job.path(job.executable) if sends_file else ""


@dataclass
class Inspector:
    """Refuses what can't run, and warns once of each command that will have no effect."""

    router: Router
    warnings: dict[str, None]  # an ordered set, which the reader adds to as well
    checks: bool = True
    strict: bool = False

    def __post_init__(self) -> None:
        self._audited: tuple[object, object] = (None, None)
        self._warned: set[tuple[str, str, int]] = set()
        self._writable_logs: set[bytes | None] = {None}

    def accept(self, description: Description) -> Accepted:
        ad, commands = description
        try:
            if obstacle := unsupported_universe(ad):
                raise InputError(obstacle)
            routing = self.router.route(ad)
        except InputError as error:
            raise _at(error, commands, "grid_resource", "universe") from None
        for site, reason in routing.passed_over:
            self.warnings[f"{site} is left out of the job's sites: {reason}"] = None
        try:
            return self._inspect(routing.address(ad), commands, routing)
        except InputError as error:
            raise _at(error, commands, "queue") from None

    def accept_like(self, model: Accepted, ad: Ad) -> None:
        """For a job that differs from an accepted one only in its number, arguments and streams."""
        try:
            split_words(ad.text("Arguments"))
        except InputError as error:
            raise _at(error, model.commands, "queue") from None
        if model.streams:
            model.streams.check("output", stream_of(ad, "Out"))
            model.streams.check("error", stream_of(ad, "Err"))

    def _checks_files(self, ad: Ad) -> bool:
        return self.checks and not ad.value(own_attributes.SKIP_FILE_CHECKS)

    def _inspect(self, ad: Ad, commands: tuple[Command, ...], routing: Candidates) -> Accepted:
        """A job with several sites needs to suit only one."""
        errors = []
        for option in routing.options:
            try:
                job = self._checked(ad, commands, option)
                break
            except InputError as error:
                errors.append(error)
        else:
            raise errors[0]
        streams = staging.StreamChecker(job, option.site.kind.site_schemes) if self._checks_files(ad) else None
        if commands is not self._audited[0] or routing is not self._audited[1]:
            self._audited = commands, routing
            self._audit(ad, commands, routing)
        return Accepted(ad, commands, routing, job, streams)

    def _checked(self, ad: Ad, commands: tuple[Command, ...], destination: Destination) -> Job:
        resource = destination.site.resource
        job = job_at(resource, *placed(ad, commands, resource))
        if self._checks_files(ad):
            staging.check(job, destination.site.kind.site_schemes)
            self._check_log(ad, commands)
        return job

    def _check_log(self, ad: Ad, commands: tuple[Command, ...]) -> None:
        log = log_of(ad)
        if log is None or log in self._writable_logs:
            return
        if os.path.isdir(log) or not os.access(log if os.path.exists(log) else os.path.dirname(log), os.W_OK):
            cause = f"can't write the log {os.fsdecode(log)}; name a file in a folder that exists and is yours"
            raise _at(InputError(cause), commands, "log")
        self._writable_logs.add(log)

    def _audit(self, ad: Ad, commands: tuple[Command, ...], routing: Candidates) -> None:
        translations = [_translation(ad, commands, option.site) for option in routing.options]
        usable = [translation for translation in translations if not translation.refusal]
        if not usable:
            raise InputError(translations[0].refusal)
        where = "every site" if routing.brokered else routing.options[0].site.name
        dropped = [{fate[:3]: fate for fate in each.fates if fate.kind is FateKind.DROPPED} for each in usable]
        losses = [
            (fate, located(f"`{fate.command}` is {_how_lost(fate)} at {where}: {fate.reason}", fate.file, fate.line))
            for line, fate in dropped[0].items()
            if all(line in others for others in dropped) and line not in self._warned
        ]
        if losses and self.strict:
            listing = "".join(f"\n  {message}" for _, message in losses)
            raise InputError(f"--strict refuses a job with dropped commands:{listing}", commands[0].file)
        for fate, message in losses:
            self._warned.add(fate[:3])
            place = located("", fate.file, fate.line)
            if not (fate.line and any(warning.startswith(place) for warning in self.warnings)):
                self.warnings[message] = None


def _how_lost(fate: Fate) -> str:
    return "partly dropped" if fate.result else "dropped"


def _translation(ad: Ad, commands: tuple[Command, ...], site: Site) -> Translation:
    target = site.kind.target
    if not target:
        return Translation("", (), ())  # another package's backend: only it knows its language
    try:
        job = job_at(site.resource, *placed(ad, commands, site.resource))
        return targets.write(target, [Order(job, token=PLACEHOLDER_TOKEN)], site.settings)[0]
    except InputError as error:
        if not ad.value(own_attributes.SITES):
            raise
        return Translation(target, (), (), str(error))


def _at(error: InputError, commands: tuple[Command, ...], *meanings: str) -> InputError:
    """Give an error that has no line the line of the command most likely behind it."""
    if error.file or not commands:
        return error
    behind = next((command for name in meanings for command in reversed(commands) if name in command.means), None)
    return InputError(error.cause, (behind or commands[0]).file, behind.line if behind else None)
