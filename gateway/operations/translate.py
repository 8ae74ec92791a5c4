"""Translating and auditing job files. It needs no store, agent or credentials, and runs and fetches nothing."""

import functools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from backends import staging
from backends.base import PermanentError, SiteError
from gateway.operations import admission, records, submit
from gateway.operations.admission import Pipeline, Verdict
from gateway.operations.audit_sites import Chooser, Chosen
from gateway.operations.job_file import JobFile
from gateway.operations.site_checks import Finding
from gateway.placement.prepare import without_declared
from gateway.sites.router import Destination, Routing
from gateway.store.home import Home
from gateway.store.sent import SentAttempt
from translators import targets
from translators.audit.jobs import audit_file
from translators.audit.records import Audit, FileAudit, JobAudit, KeptDocument, Sent
from translators.classad import own_attributes
from translators.classad.jobad import job_from_ad
from translators.classad.likeness import Memo
from translators.errors import InputError, located
from translators.job import Description, FateKind, Job, url_scheme
from translators.reasons import Cause
from translators.text import read_text
from translators.translation import Manifest, Order, StagedFile, Translation


class Translated(NamedTuple):
    job: str  # its id
    translation: Translation


def translate(
    file: str | os.PathLike[str], to: str = "", *, site: str = "", warn: Callable[[str], None] = lambda message: None
) -> Iterator[Translated]:
    """Each job of a file as standalone text. `site` names a configured site, whose settings and language apply."""
    name = os.fspath(file)
    return _translate(JobFile(name, read_text(name)), Chooser(to, site), warn)


def translate_text(source: JobFile, to: str, *, site: str = "", home: Home | None = None) -> Audit:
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
        for job, written in _translate(source, Chooser(to, site, home, source.sealed), warnings.setdefault)
    )
    return Audit(files=(FileAudit(file=source.name, jobs=jobs, warnings=tuple(warnings)),))


def audit_text(source: JobFile, to: str = "", *, site: str = "", home: Home | None = None) -> Audit:
    return Audit(files=(audit_job_file(source, Chooser(to, site, home, source.sealed)),))


def audit(path: str | os.PathLike[str], to: str = "", *, site: str = "", pack: bool = False) -> Audit:
    """What `submit` would make of a file, or of each job file under a folder.

    With neither `to` nor `site`, a job is audited for its own target, and a local job for all of them. A file that
    can't be read raises InputError, but in a folder it is listed with its error.
    """
    name = os.fspath(path)
    if os.path.isdir(name):
        from gateway.operations.audit_folder import audit_folder

        return audit_folder(name, to, site, lambda file, *rest: audit_job_file(replace(file, pack=pack), *rest))
    return Audit(files=(audit_job_file(JobFile(name, read_text(name), pack=pack), Chooser(to, site)),))


def audit_sent(attempts: Iterable[SentAttempt]) -> Audit:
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


def _translate(file: JobFile, chooser: Chooser, warn: Callable[[str], None]) -> Iterator[Translated]:
    if chooser.target not in targets.TARGETS:
        raise InputError(f"name a language to translate to: one of {', '.join(targets.TARGETS)}")
    warn = functools.cache(warn)  # each warning once
    for description in file.read(
        lambda warning: warn(str(warning)), int(time.time()), config=chooser.config, keeps_cluster=True
    ):
        (site,) = chooser.choose(description.ad).sites
        try:
            job = _without_unasked_variables(job_from_ad(*without_declared(description, site)))
        except InputError as error:
            raise InputError(error.cause, file.name) from None
        lists_inputs = targets.site_target(chooser.target) == "xrsl" and not file.sealed
        manifest = _manifest(job, chooser.target) if lists_inputs else Manifest()
        (written,) = targets.write(chooser.target, [Order(job, manifest)], site.settings)
        yield Translated(job.id, targets.with_cluster_macro(written, lambda text: warn(located(text, file.name, None))))


def _without_unasked_variables(job: Job) -> Job:
    """An sbatch script inherits by default. Text that is printed and passed on should not hold this shell's values."""
    if not job.inherited or any("getenv" in command.means for command in job.commands):
        return job
    declared = job.declared_environment
    return replace(job, environment=declared, inherited=frozenset())


def audit_job_file(
    file: JobFile, chooser: Chooser, note: Callable[[Finding], None] = lambda finding: None
) -> FileAudit:
    """The jobs go through admission, as at a submit that looks for no file, tool or credential."""

    def pipelines(job: Description) -> tuple[Chosen, list[Pipeline]]:
        chosen = chooser.choose(job.ad)
        sites = [Destination(site, {}) for site in chosen.sites]
        manifest = None if file.sealed else functools.partial(_manifest, refuse_clash=True)
        groups = [[site] for site in sites] if chosen.routing is Routing.BOUND else [sites]
        sizes = chooser.config.concurrency_limits
        return chosen, [
            Pipeline(group, routing=chosen.routing, on_disk=False, limit_sizes=sizes, manifest=manifest)
            for group in groups
        ]

    warnings, now, routed = admission.Warnings(), int(time.time()), Memo(chooser.reads, pipelines)
    kinds: Counter[tuple[str, tuple[Verdict, ...]]] = Counter()
    for job in submit.new_jobs(file.read(warnings.add, now, config=chooser.config), now, on_disk=False):
        chosen, checks = routed(job)
        job.ad[own_attributes.ROUTED_BY] = chosen.read or None
        kinds[chosen.fault, tuple(pipeline.judge(job) for pipeline in checks)] += 1
    audited = []
    for (fault, verdicts), count in kinds.items():
        for verdict in verdicts:
            for finding in verdict.unsuited:
                warnings.add(admission.left_out(finding.site.name, admission.why_unsuited(finding)))
            for remark in verdict.remarks:
                warnings.add(remark)
        findings = [finding for verdict in verdicts for finding in verdict.findings]
        for finding in findings:
            note(finding)
        audited.append((findings[0].job, [_as_audited(finding, fault) for finding in findings], count))
    return replace(audit_file(file.name, file.text, audited), warnings=tuple(warnings))


def _as_audited(finding: Finding, fault: str) -> Translation:
    """`fault` is that of the job's `grid_resource`."""
    written = finding.translation
    fates = tuple(
        fate._replace(kind=FateKind.DROPPED, result="", reason=fault)
        if fault and "grid_resource" in command.means
        else fate
        for command, fate in zip(finding.job.commands, written.fates, strict=False)
    )
    target = finding.site.kind.target or written.target or finding.site.name
    return Translation(target, written.documents, fates, finding.refusal.cause if finding.refusal else "")


def _manifest(job: Job, target: str, *, refuse_clash: bool = False) -> Manifest:
    """Empty unless all local inputs exist. Every URL is left to the site while gathering, so none is fetched."""
    schemes = frozenset(map(url_scheme, (job.executable, job.stdin, *(item.source for item in job.inputs))))
    try:
        manifest = staging.gather(job, schemes, Path(os.devnull))
    except SiteError as error:
        # Names alone don't show a clash, since two folders of one name are merged.
        if refuse_clash and isinstance(error, PermanentError) and error.cause is Cause.NAME_CLASH:
            raise InputError(str(error)) from None
        return Manifest()
    if targets.site_target(target) == "xrsl":
        return manifest
    # For other targets the gateway fetches URLs, and sends them on as files.
    return Manifest((*manifest.files, *(StagedFile(name, job.path(name)) for name, _ in manifest.urls)))
