"""Translating and auditing job files. It needs no store, agent or credentials, and runs and fetches nothing."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backends import registry, staging
from backends.base import Site, SiteError
from gateway.operations import records
from gateway.placement.fit import settled
from gateway.sites import config
from gateway.sites.router import Router
from gateway.store.home import Home
from translators import formats, targets
from translators.ad import Ad
from translators.audit.jobs import Destination, audit_file
from translators.audit.records import Audit, FileAudit, JobAudit, KeptDocument, Sent
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.job import MIB, Description, Job, url_scheme
from translators.reading import ReadContext
from translators.text import read_text
from translators.translation import Manifest, Order, StagedFile, Translation

if TYPE_CHECKING:
    from gateway.store.attempts import SentAttempt

_LARGEST_UNNAMED_FILE = MIB  # in a folder, a larger one with no known extension is taken for data
_NOWHERE = "/job"  # the folder that pasted text is taken to be in


class Translated(NamedTuple):
    job: str  # its id
    translation: Translation


class JobText(NamedTuple):
    name: str
    text: str
    cwd: str
    sealed: bool = False  # see `pasted`
    most_jobs: int | None = None

    def read(self, warn: Callable[[str], None]) -> Iterator[Description]:
        environ = {} if self.sealed else os.environ
        context = ReadContext(
            file=self.name,
            cwd=self.cwd,
            environ=environ,
            now=int(time.time()),
            warn=lambda each: warn(str(each)),
            read_files=not self.sealed,
        )
        descriptions = formats.read(self.text, context)
        yield from itertools.islice(descriptions, self.most_jobs)
        if next(descriptions, None):
            warn(f"{self.name}: it has more jobs; only the first {self.most_jobs:,} were looked at")

    def manifest(self, job: Job, target: str) -> Manifest:
        return Manifest() if self.sealed else _manifest(job, target)


def pasted(name: str, text: str, most_jobs: int) -> JobText:
    """Text that is read with no look at this machine's files, variables or configured sites."""
    return JobText(name, text, _NOWHERE, sealed=True, most_jobs=most_jobs)


def translate(
    file: str | os.PathLike[str], to: str = "", *, site: str = "", warn: Callable[[str], None] = lambda message: None
) -> Iterator[Translated]:
    """Each job of a file as standalone text. `site` names a configured site, whose settings and language apply."""
    name = os.fspath(file)
    return _translate(JobText(name, read_text(name), os.getcwd()), _Chooser(to, site), warn)


def translate_text(source: JobText, to: str, *, site: str = "", home: Home | None = None) -> Audit:
    """As `translate`, in the shape of an audit. The text is meant for use, so nothing in it is masked."""
    warnings: dict[str, None] = {}
    jobs = tuple(
        JobAudit(
            job=job,
            target=written.target,
            fates=written.fates,
            documents=tuple(KeptDocument(each.name, each.sha256, each.text) for each in written.documents),
            refusal=written.refusal,
        )
        for job, written in _translate(source, _Chooser(to, site, home, source.sealed), warnings.setdefault)
    )
    return Audit(files=(FileAudit(file=source.name, jobs=jobs, warnings=tuple(warnings)),))


def audit_text(source: JobText, to: str = "", *, site: str = "", home: Home | None = None) -> Audit:
    return Audit(files=(_audit_file(source, _Chooser(to, site, home, source.sealed)),))


def audit(path: str | os.PathLike[str], to: str = "", *, site: str = "") -> Audit:
    """What `submit` would make of a file, or of each job file under a folder.

    With neither `to` nor `site`, a job is audited for its own target, and a local job for all of them. A file that
    can't be read raises InputError, but in a folder it is listed with its error.
    """
    chooser, name = _Chooser(to, site), os.fspath(path)
    if not os.path.isdir(name):
        return Audit(files=(_audit_file(JobText(name, read_text(name), os.getcwd()), chooser),))
    folder, files = os.path.abspath(name), []
    for file in _job_files(folder):
        try:
            files.append(_audit_file(JobText(file, read_text(file), os.path.dirname(file)), chooser))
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


def report(audit: Audit) -> records.Report:
    """An audit in the Python API's own records."""
    jobs = (
        records.Translation(
            job=job.job,
            target=job.target,
            count=job.count,
            documents={document.name: document.text for document in job.documents},
            fates=tuple(
                records.Fate(command=command, file=place, line=line, fate=kind.value, result=result, reason=reason)
                for command, place, line, kind, result, reason in job.fates
            ),
            refusal=job.refusal,
        )
        for file in audit.files
        for job in file.jobs
    )
    return records.Report(jobs=tuple(jobs), warnings=tuple(each for file in audit.files for each in file.warnings))


class _Chooser:
    """Which targets a job is written for, and with which site's settings."""

    def __init__(self, to: str, site: str, home: Home | None = None, sealed: bool = False) -> None:
        self._home, self._sealed = home, sealed
        if to and to not in (*targets.TARGETS, targets.LOCAL):
            raise InputError(f"`{to}` is not a target; use one of {', '.join(targets.TARGETS)}")
        self._site = self._config.site(site) if site else None
        self.target = to or (_target_of(self._site) if self._site else "")
        if self._site and not (self.target and _serves(self._site, self.target)):
            raise InputError(f"the site `{site}` is `{self._site.resource}`, which does not take {to or 'any target'}")

    @cached_property
    def _config(self) -> config.Config:
        return config.parse("", "") if self._sealed else config.load(self._home)

    def destinations(self, job: Job) -> Sequence[Destination]:
        by_target = {_target_of(site): site for site in reversed(self._brokers_sites(job.ad))}
        if by_target and not self.target:
            return [Destination(target, site.settings) for target, site in sorted(by_target.items())]
        first = next((site for site in by_target.values() if _serves(site, self.target)), None)
        site = self._site or first or self._own_site(job)
        if not (target := self.target or (_target_of(site) if site else "")):
            return [Destination(target) for target in (targets.LOCAL, *targets.TARGETS)]
        return [Destination(target, site.settings if site and _serves(site, target) else {})]

    def as_sent(self, description: Description) -> Description:
        return settled(*description) if self._brokers_sites(description.ad) else description

    def _brokers_sites(self, ad: Ad) -> list[Site]:
        """Of an `auto` or routed job; none unless one that speaks a known language is configured here."""
        names = () if self._site else self._router.choices(ad)[0]
        sites = [self._config.site(name) for name in names if name in self._config.site_names]
        sites = [site for site in sites if _target_of(site)]
        return sites if any(site.name != config.LOCAL for site in sites) else []

    @cached_property
    def _router(self) -> Router:
        return Router(self._config, {})

    def _own_site(self, job: Job) -> Site | None:
        if job.grid_resource and registry.kind_of(job.grid_resource).target not in ("", targets.LOCAL):
            return self._config.site_for(job.grid_resource)
        kind, *names = job.grid_resource.split() or [""]
        # Someone else's file may name a site that is not configured here.
        known = kind.lower() == "site" and " ".join(names) in self._config.site_names
        return self._config.site(names[0]) if known else None


def _target_of(site: Site) -> str:
    return site.kind.target


def _serves(site: Site, target: str) -> bool:
    return _target_of(site) == ("xrsl" if target == "adl" else target)


def _translate(source: JobText, chooser: _Chooser, warn: Callable[[str], None]) -> Iterator[Translated]:
    if chooser.target not in targets.TARGETS:
        raise InputError(f"name a language to translate to: one of {', '.join(targets.TARGETS)}")
    for description in source.read(warn):
        try:
            job = _without_unasked_variables(job_from_ad(*description))
        except InputError as error:
            raise InputError(error.cause, source.name) from None
        ((target, settings),) = chooser.destinations(job)
        manifest = source.manifest(job, target) if target in ("xrsl", "adl") else Manifest()
        yield Translated(job.id, targets.write(target, [Order(job, manifest)], settings)[0])


def _without_unasked_variables(job: Job) -> Job:
    """An sbatch script inherits by default. Text that is printed and passed on should not hold this shell's values."""
    if not job.inherited or any("getenv" in command.means for command in job.commands):
        return job
    declared = job.declared_environment
    return replace(job, environment=declared, inherited=frozenset())


def _audit_file(source: JobText, chooser: _Chooser) -> FileAudit:
    warnings: dict[str, None] = {}
    name, descriptions = source.name, map(chooser.as_sent, source.read(warnings.setdefault))
    try:
        audited = audit_file(name, source.text, descriptions, chooser.destinations, source.manifest)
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
