"""Whether a job may be queued. `submit`, its dry run, `qedit`, `retry`, `audit` and `why FILE` all ask here."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from backends.registry import is_remote_pool
from gateway.operations.site_checks import Finding, SiteChecks
from gateway.placement import limits
from gateway.placement.prepare import addressing
from gateway.sites.config import Config
from gateway.sites.router import Candidates, Destination, Router, Routing
from gateway.store.events import log_of
from translators.ad import Ad, Value
from translators.classad import own_attributes
from translators.classad.jobad import job_from_ad
from translators.classad.likeness import Memo, Variant
from translators.classad.words import split_words
from translators.errors import InputError
from translators.job import Command, Description, FateKind, Job
from translators.reasons import Cause, Reason
from translators.runner import packs, standard
from translators.translation import Fate, Manifest

Line = tuple[str, str, int]  # a command's name, file and line


@dataclass(frozen=True, eq=False)
class Verdict:
    refusal: InputError | None = None
    findings: tuple[Finding, ...] = ()  # at the sites that the job may go to; if it is refused, at all
    losses: Mapping[Line, Reason] = field(default_factory=dict)  # the commands that one of those sites drops
    remarks: tuple[Reason, ...] = ()  # other warnings
    notes: Mapping[str, Value] = field(default_factory=dict)  # what the broker must know
    unsuited: tuple[Finding, ...] = ()  # at its other sites
    site_index: int = 0  # the first of its sites that suits it

    def strict_refusal(self, known: Iterable[Line] = ()) -> InputError | None:
        """What `--strict` says to losses other than the `known` ones."""
        lost = [str(self.losses[line]) for line in self.losses if line not in set(known)]
        lost += [finding.doubt for finding in self.findings if finding.doubt]
        listing = "".join(f"\n  {text}" for text in lost)
        return InputError(f"--strict refuses a job with dropped commands:{listing}") if lost else None


class Pipeline:
    """All checks of the jobs that have these sites. See SiteChecks for `on_disk` and `manifest`."""

    def __init__(
        self,
        destinations: Sequence[Destination],
        *,
        routing: Routing,
        on_disk: bool,
        limit_sizes: Mapping[str, float],
        manifest: Callable[[Job, str], Manifest] | None = None,
    ) -> None:
        self.sites = [SiteChecks(each, routing=routing, on_disk=on_disk, manifest=manifest) for each in destinations]
        self._environment = Memo(("Environment", "Env"), lambda job: job_from_ad(job.ad))
        self._log = Memo(("UserLog", "Iwd", own_attributes.SKIP_FILE_CHECKS), _check_log) if on_disk else None
        # A remote pool keeps to concurrency limits of its own.
        unlimited = not all(is_remote_pool(site.kind) for site, _ in destinations)
        self._limits = Memo((limits.ATTRIBUTE,), lambda job: _doubtful_limits(job, limit_sizes) if unlimited else ())
        self._alone = Memo(packs.READS, self._why_alone, whole=True)
        self._without_dmtcp = Memo((standard.WANTED, "Requirements"), self._why_no_dmtcp, whole=True)
        self._interval = Memo((standard.WANTED, own_attributes.CHECKPOINT_INTERVAL), _doubtful_interval)
        self._remarked = functools.lru_cache(256)(lambda old, more: replace(old, remarks=(*old.remarks, *more)))
        self._verdict = functools.lru_cache(256)(_at_own_site if routing is Routing.BOUND else _among)

    def judge(self, job: Variant) -> Verdict:
        """Raises InputError for a job that makes no sense anywhere."""
        try:
            if quoted := job.ad.text("Arguments"):
                split_words(quoted)
            self._environment(job)
            if not self.sites:
                job_from_ad(job.ad)
            verdict = self._verdict(*[site.finding(job) for site in self.sites])
            if self._log and not verdict.refusal:
                self._log(job)
            remarks = self._limits(job) + self._interval(job)
            if remarks := remarks + (() if verdict.refusal else self._alone(job) + self._without_dmtcp(job)):
                verdict = self._remarked(verdict, remarks)
        except InputError as error:
            raise at_line(error, job.commands, "queue") from None
        return verdict

    def _why_alone(self, job: Description) -> tuple[Reason, ...]:
        return tuple(Reason(Cause.OTHER, text) for site in self.sites if (text := site.why_alone(job)))

    def _why_no_dmtcp(self, job: Description) -> tuple[Reason, ...]:
        return tuple(Reason(Cause.OTHER, text) for site in self.sites if (text := site.without_dmtcp(job)))


class Warnings:
    """Each warning once, in the order in which they came."""

    def __init__(self) -> None:
        self._texts: dict[str, None] = {}
        self._dropped_by_reader: set[tuple[str, int | None]] = set()
        self._lost: set[Line] = set()

    def add(self, warning: Reason) -> None:
        self._texts[str(warning)] = None
        if warning.code is Cause.DROPPED and warning.line:
            self._dropped_by_reader.add((warning.file, warning.line))

    def add_losses(self, losses: Mapping[Line, Reason]) -> None:
        for line, loss in losses.items():
            if line not in self._lost and (loss.file, loss.line) not in self._dropped_by_reader:
                self._lost.add(line)
                self._texts[str(loss)] = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)


class Admitted(NamedTuple):
    job: Variant  # as it is stored
    candidates: Candidates


class Admission:
    """Admits the jobs of one file in turn. `keep` copies an executable, and gives the copy's path."""

    def __init__(
        self,
        router: Router,
        warnings: Warnings,
        *,
        on_disk: bool = True,
        strict: bool = False,
        keep: Callable[[str], str] | None = None,
    ) -> None:
        self._router = router
        self._warnings = warnings
        self._on_disk = on_disk
        self._strict = strict
        self._keep = keep and functools.cache(lambda path: keep(path) if os.path.isfile(path) else None)
        self._pipelines: dict[Candidates, Pipeline] = {}
        self._routed = Memo(router.reads, self._route, whole=True)  # a plug-in's `login` may read anything
        self._told: Verdict | None = None
        self._notes_for: object = None
        self._notes: dict[str, Value] = {}
        self._as_read = self._first = Ad()  # the statement's first job, before and after admission
        self._firsts_notes: dict[str, Value] = {}

    def admit(self, job: Variant) -> Admitted:
        """Raises InputError if the job can't be queued. Otherwise its ad gains what the gateway notes in it."""
        candidates, pipeline, address = self._routed(job)
        if routed_by := address.get(own_attributes.ROUTED_BY):
            job.ad[own_attributes.ROUTED_BY] = routed_by
        verdict = pipeline.judge(job)
        if verdict is not self._told:
            self._tell(verdict, job.commands)
        executable = pipeline.sites[verdict.site_index].executable(job) if self._keep else ""
        if (address, verdict, executable) != self._notes_for:
            self._notes_for, self._notes = (address, verdict, executable), {**address, **verdict.notes}
            if self._keep and (copy := self._keep(executable)):
                self._notes[own_attributes.EXECUTABLE_COPY] = copy
        return Admitted(self._noted(job, self._notes), candidates)

    def _route(self, job: Description) -> tuple[Candidates, Pipeline, Mapping[str, Value]]:
        try:
            candidates = self._router.route(job.ad)
        except InputError as error:
            raise at_line(error, job.commands, "grid_resource", "universe") from None
        if candidates not in self._pipelines:
            self._pipelines[candidates] = pipeline_for(candidates, self._router.config, on_disk=self._on_disk)
            for site, reason in candidates.passed_over:
                self._warnings.add(left_out(site, reason))
        address = candidates.brokered or addressing(job.ad, candidates.options[0].site)
        return candidates, self._pipelines[candidates], address

    def _tell(self, verdict: Verdict, commands: tuple[Command, ...]) -> None:
        if verdict.refusal:
            raise at_line(verdict.refusal, commands, "queue")
        if self._strict and (refusal := verdict.strict_refusal()):
            raise at_line(refusal, commands)
        self._warnings.add_losses(verdict.losses)
        for remark in verdict.remarks:
            self._warnings.add(remark)
        self._told = verdict

    def _noted(self, job: Variant, notes: dict[str, Value]) -> Variant:
        for name, value in notes.items():
            if value is None:
                job.ad.pop(name, None)
            else:
                job.ad[name] = value
        if job.first is not self._as_read:
            self._as_read, self._first, self._firsts_notes = job.first, Ad(job.ad), notes
        elif notes == self._firsts_notes and job.changed.isdisjoint(("gridresource", "jobuniverse")):
            return Variant(job.ad, job.commands, self._first, job.changes, job.changed)
        return Variant.of(job.ad, job.commands, self._first)


def pipeline_for(candidates: Candidates, config: Config, *, on_disk: bool) -> Pipeline:
    routing = Routing.of(candidates.brokered)
    return Pipeline(candidates.options, routing=routing, on_disk=on_disk, limit_sizes=config.concurrency_limits)


def left_out(site: str, reason: str) -> Reason:
    return Reason(Cause.LEFT_OUT, f"{site} is left out of the job's sites: {reason}")


def at_line(error: InputError, commands: tuple[Command, ...], *meanings: str) -> InputError:
    """Give an error that has no line the line of the command most likely behind it."""
    if error.file or not commands:
        return error
    behind = next((command for name in meanings for command in reversed(commands) if name in command.means), None)
    return type(error)(error.cause, (behind or commands[0]).file, behind.line if behind else None)


def _check_log(job: Description) -> None:
    log = log_of(job.ad)
    if log is None or job.ad.value(own_attributes.SKIP_FILE_CHECKS):
        return
    if os.path.isdir(log) or not os.access(log if os.path.exists(log) else os.path.dirname(log), os.W_OK):
        cause = f"can't write the log {os.fsdecode(log)}; name a file in a folder that exists and is yours"
        raise at_line(InputError(cause), job.commands, "log")


def _doubtful_limits(job: Description, sizes: Mapping[str, float]) -> tuple[Reason, ...]:
    causes = limits.doubts(limits.of_job(job.ad), sizes)
    errors = (at_line(InputError(cause), job.commands, "concurrency_limits") for cause in causes)
    return tuple(Reason(Cause.OTHER, str(error)) for error in errors)


def _doubtful_interval(job: Description) -> tuple[Reason, ...]:
    if not standard.is_asked_for(job.ad) or job.ad.integer(own_attributes.CHECKPOINT_INTERVAL) >= 0:
        return ()
    cause = "a negative checkpoint_interval acts as 0, so no periodic checkpoint is made; give the seconds between them"
    return (Reason(Cause.OTHER, str(at_line(InputError(cause), job.commands, "checkpoint_interval"))),)


def _at_own_site(*findings: Finding) -> Verdict:
    """There is one finding, or none if the site of a stored job is gone."""
    refusal = next((finding.refusal for finding in findings), None)
    return Verdict(refusal, findings, _losses(findings, len(findings)), _doubts(findings))


def _among(*findings: Finding) -> Verdict:
    """A job with several sites needs to suit only one. It goes to none that loses more of it than the best does."""
    usable = [finding for finding in findings if not finding.refusal]
    if not usable:
        return _at_own_site(*findings)
    accepted = min((finding.needed for finding in usable), key=len).keys()
    suited = tuple(finding for finding in usable if finding.needed.keys() <= accepted)
    suited = tuple(finding for finding in suited if not finding.hopeless) or suited
    others = [finding for finding in findings if finding not in suited]
    # The broker judges for itself, with the settings of the day. But it looks for no tool, and asks no plug-in.
    unseen = [finding for finding in others if finding.lacks_tool or not finding.site.kind.target]
    notes: dict[str, Value] = {
        own_attributes.ACCEPTED_LOSSES: tuple(sorted(accepted)) or None,
        own_attributes.UNSUITED: tuple((each.site.name, " ".join(sorted(each.needed))) for each in others) or None,
        own_attributes.RULED_OUT: tuple((each.site.name, why_unsuited(each)) for each in unseen) or None,
    }
    return Verdict(
        None, suited, _losses(suited, len(findings)), _doubts(suited), notes, tuple(others), findings.index(suited[0])
    )


def why_unsuited(finding: Finding) -> str:
    if finding.refusal:
        return finding.refusal.cause
    return finding.hopeless or "; ".join(dict.fromkeys(finding.needed.values()))


def _losses(findings: Sequence[Finding], sites: int) -> dict[Line, Reason]:
    dropped: dict[Line, tuple[Fate, dict[str, None]]] = {}
    for finding in findings:
        for fate in finding.translation.fates:
            if fate.kind is FateKind.DROPPED:
                dropped.setdefault(fate[:3], (fate, {}))[1][finding.site.name] = None
    losses = {}
    for line, (fate, names) in dropped.items():
        where = "every site" if len(names) == sites > 1 else " and ".join(names)
        text = f"`{fate.command}` is {'partly dropped' if fate.result else 'dropped'} at {where}: {fate.reason}"
        losses[line] = Reason(Cause.DROPPED, text, file=fate.file, line=fate.line)
    return losses


def _doubts(findings: Sequence[Finding]) -> tuple[Reason, ...]:
    return tuple(Reason(Cause.OTHER, finding.doubt) for finding in findings if finding.doubt)
