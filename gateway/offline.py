"""Translating and auditing job files. It needs no store, agent or credentials, and runs and fetches nothing."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backends import staging
from backends.base import Site, SiteError
from gateway import config
from translators import formats, targets
from translators.audit.jobs import Destination, audit_file
from translators.audit.records import Audit, FileAudit, JobAudit, KeptDocument, Sent
from translators.errors import InputError
from translators.job import MIB, Description, Job, url_scheme
from translators.jobad import job_from_ad
from translators.reading import ReadContext
from translators.text import read_text
from translators.translation import Manifest, Order, StagedFile, Translation

if TYPE_CHECKING:
    from gateway.store.attempts import SentAttempt

_LARGEST_UNNAMED_FILE = MIB  # in a folder, a larger one with no known extension is taken for data


class Translated(NamedTuple):
    job: str  # its id
    translation: Translation


def translate(
    file: str | os.PathLike[str], to: str = "", *, site: str = "", warn: Callable[[str], None] = lambda message: None
) -> Iterator[Translated]:
    """Each job of a file as standalone text. `site` names a configured site, whose settings and language apply."""
    chooser = _Chooser(to, site)
    if chooser.target not in targets.TARGETS:
        raise InputError(f"name a language to translate to: one of {', '.join(targets.TARGETS)}")
    name = os.fspath(file)
    for description in _read(name, read_text(name), os.getcwd(), warn):
        try:
            job = _without_unasked_variables(job_from_ad(*description))
        except InputError as error:
            raise InputError(error.cause, name) from None
        ((target, settings),) = chooser.destinations(job)
        manifest = _manifest(job, target) if target in ("xrsl", "adl") else Manifest()
        yield Translated(job.id, targets.write(target, [Order(job, manifest)], settings)[0])


def audit(path: str | os.PathLike[str], to: str = "", *, site: str = "") -> Audit:
    """What `submit` would make of a file, or of each job file under a folder.

    With neither `to` nor `site`, a job is audited for its own target, and a local job for all of them. A file that
    can't be read raises InputError, but in a folder it is listed with its error.
    """
    chooser, name = _Chooser(to, site), os.fspath(path)
    if not os.path.isdir(name):
        return Audit(files=(_audit_file(name, read_text(name), os.getcwd(), chooser),))
    folder, files = os.path.abspath(name), []
    for file in _job_files(folder):
        try:
            files.append(_audit_file(file, read_text(file), os.path.dirname(file), chooser))
        except InputError as error:
            files.append(FileAudit(file=file, error=str(error)))
    if not files:
        raise InputError(f"there is no job file here; their names end in {', '.join(formats.EXTENSIONS)}", name)
    return Audit(files=tuple(files), folder=folder)


def audit_sent(attempts: Iterable["SentAttempt"]) -> Audit:
    """The stored record of what really went to sites."""
    files: dict[str, list[JobAudit]] = {}
    for attempt in attempts:
        when = datetime.fromtimestamp(attempt.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        file = next((fate.file for fate in reversed(attempt.fates) if fate.line), "")
        files.setdefault(file, []).append(
            JobAudit(
                job=attempt.job,
                target=attempt.target,
                fates=attempt.fates,
                documents=tuple(KeptDocument(*document) for document in attempt.documents),
                sent=Sent(attempt.site, when, attempt.identity, attempt.remote_id, attempt.moved),
            )
        )
    return Audit(files=tuple(FileAudit(file=file, jobs=tuple(jobs)) for file, jobs in files.items()))


class _Chooser:
    """Which targets a job is written for, and with which site's settings."""

    def __init__(self, to: str, site: str) -> None:
        if to and to not in (*targets.TARGETS, targets.LOCAL):
            raise InputError(f"`{to}` is not a target; use one of {', '.join(targets.TARGETS)}")
        self._site = self._config.site(site) if site else None
        self.target = to or (_target_of(self._site) if self._site else "")
        if self._site and not (self.target and _serves(self._site, self.target)):
            raise InputError(f"the site `{site}` is `{self._site.resource}`, which does not take {to or 'any target'}")

    @cached_property
    def _config(self) -> config.Config:
        return config.load()

    def destinations(self, job: Job) -> Sequence[Destination]:
        site = self._site or self._own_site(job)
        if not (target := self.target or (_target_of(site) if site else "")):
            return [Destination(target) for target in (targets.LOCAL, *targets.TARGETS)]
        return [Destination(target, site.settings if site and _serves(site, target) else {})]

    def _own_site(self, job: Job) -> Site | None:
        if targets.own_target(job):
            return self._config.site_for(job.grid_resource)
        kind, *names = job.grid_resource.split() or [""]
        # Someone else's file may name a site that is not configured here.
        known = kind.lower() == "site" and " ".join(names) in self._config.site_names
        return self._config.site(names[0]) if known else None


def _target_of(site: Site) -> str:
    return targets.LOCAL if site.resource == config.LOCAL else targets.target_for(site.resource)


def _serves(site: Site, target: str) -> bool:
    return _target_of(site) == ("xrsl" if target == "adl" else target)


def _read(name: str, text: str, cwd: str, warn: Callable[[str], None]) -> Iterator[Description]:
    return formats.read(text, ReadContext(file=name, cwd=cwd, environ=os.environ, now=int(time.time()), warn=warn))


def _without_unasked_variables(job: Job) -> Job:
    """An sbatch script inherits by default. Text that is printed and passed on should not hold this shell's values."""
    if not job.inherited or any("getenv" in command.means for command in job.commands):
        return job
    declared = {name: value for name, value in job.environment.items() if name not in job.inherited}
    return replace(job, environment=declared, inherited=frozenset())


def _audit_file(name: str, text: str, cwd: str, chooser: _Chooser) -> FileAudit:
    warnings: dict[str, None] = {}
    try:
        audited = audit_file(name, text, _read(name, text, cwd, warnings.setdefault), chooser.destinations, _manifest)
    except InputError as error:
        raise error if error.file else InputError(error.cause, name) from None
    return replace(audited, warnings=tuple(warnings))


def _job_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (os.path.join(parent, name) for name in sorted(names) if not name.startswith(".")):
            if os.path.isfile(path) and formats.is_job_file(path, _text_if_small(path)):
                yield path


def _text_if_small(path: str) -> str:
    try:
        return read_text(path, _LARGEST_UNNAMED_FILE) if os.path.getsize(path) <= _LARGEST_UNNAMED_FILE else ""
    except (InputError, OSError):
        return ""


def _manifest(job: Job, target: str) -> Manifest:
    """Empty unless all local inputs exist. Every URL is left to the site while gathering, so none is fetched."""
    schemes = frozenset(map(url_scheme, (job.executable, job.stdin, *(item.source for item in job.inputs))))
    try:
        manifest = staging.gather(job, schemes, Path(os.devnull))
    except SiteError:
        return Manifest()
    if target in ("xrsl", "adl"):
        return manifest
    # For other targets the gateway fetches URLs, and sends them on as files.
    return Manifest((*manifest.files, *(StagedFile(name, job.path(name)) for name, _ in manifest.urls)))
