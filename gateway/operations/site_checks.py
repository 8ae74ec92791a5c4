"""The checks of a job against one site. Each runs once for all jobs that agree in what it reads."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from backends import staging
from backends.base import Site
from backends.staging import doubts
from gateway.placement.demand import takes_slot
from gateway.placement.fit import needed_losses
from gateway.placement.prepare import addressing, declared_of, job_at
from gateway.sites import connect
from gateway.sites.router import Destination, Routing
from translators import targets
from translators.ad import Ad
from translators.classad import own_attributes, systems
from translators.classad.jobad import UNIVERSES, job_from_ad, stream_of
from translators.classad.likeness import Memo, TranslationMemo, Variant
from translators.classad.universes import is_interactive, unsupported_universe
from translators.errors import InputError
from translators.job import Description, FateKind, Job, url_scheme
from translators.runner import packs, parallel, standard
from translators.translation import PLACEHOLDER_TOKEN, Manifest, Order, Translation

# What the check of a job's files reads. The streams, which differ most often, are checked apart.
_FILES = (
    *("Iwd", "Cmd", "TransferExecutable", "In", "TransferInput", "PreserveRelativePaths", "ShouldTransferFiles"),
    *("TransferOutput", "TransferOutputRemaps", "OutputDestination", "TransferCheckpoint", "SuccessCheckpointExitCode"),
    *("JobUniverse", "WantParallelScheduling", "MaxHosts", "ArcRSL", "EC2AccessKeyId", "EC2SecretAccessKey"),
    own_attributes.EXECUTABLE_COPY,
    own_attributes.INPUTS,
    own_attributes.OUTPUTS,
    *(own_attributes.SKIP_FILE_CHECKS, own_attributes.AFTER),
    *(own_attributes.MAY_RUN_IN_PLACE, own_attributes.PROXY_FILE, own_attributes.TOKEN_FILE),
    *("ContainerImage", "ContainerImageFullPath", "DockerImage", "InteractiveJob", "DAGManJobId"),
    *("Requirements", "Remote_Requirements"),
)
_NO_WINDOWS = "the job requires Windows, so it can never start in the built-in pool; it needs a remote pool"


@dataclass(frozen=True, eq=False)
class Finding:
    """How a job fares at a site. Jobs that fare alike mostly share one."""

    site: Site
    job: Job  # the first of those
    translation: Translation
    refusal: InputError | None = None
    needed: Mapping[str, str] = field(default_factory=dict)  # see `needed_losses`
    lacks_tool: bool = False  # that is the refusal
    doubt: str = ""  # what is odd about its files, or why a plug-in could not be asked
    hopeless: str = ""  # why it would wait there for ever, though it is not refused


class _Files(NamedTuple):
    streams: staging.StreamChecker
    executable: str  # the file to copy, if any
    doubt: str


class SiteChecks:
    """Without `on_disk`, no file or tool of this machine is looked for. A `manifest` makes the documents complete."""

    def __init__(
        self,
        destination: Destination,
        *,
        routing: Routing,
        on_disk: bool,
        manifest: Callable[[Job, str], Manifest] | None,
    ) -> None:
        self._site, self._login = destination
        self._on_disk = on_disk
        self._manifest = manifest
        self._routing = routing
        self._translated = TranslationMemo(self._translate)
        self._files = Memo(_FILES, self._check_files)
        self._doubted = functools.lru_cache(64)(lambda found, doubt: replace(found, doubt=doubt))

    def finding(self, job: Variant) -> Finding:
        """Raises InputError for a job that makes no sense anywhere."""
        found = self._translated(job)
        if found.refusal:
            return found
        files = self._files(job)
        if isinstance(files, InputError):
            return replace(found, refusal=files)
        try:
            files.streams.check("output", stream_of(job.ad, "Out"))
            files.streams.check("error", stream_of(job.ad, "Err"))
        except InputError as error:
            return replace(found, refusal=error)
        return self._doubted(found, files.doubt) if files.doubt else found

    def why_alone(self, description: Description) -> str:
        """Why a job that is to be packed here can't be; empty if it can, or is not to be."""
        reason = self._why_alone(self._job(description)) if self._is_to_be_packed(description.ad) else ""
        kind = self._site.kind
        return reason and f"at {self._site.name or kind.target} the job goes alone, and not in a pack, since {reason}"

    def without_dmtcp(self, description: Description) -> str:
        """The warning for a job that wants DMTCP, unless this site is known to have it."""
        if not self._on_disk or not standard.is_asked_for(description.ad):
            return ""
        job, kind = self._job(description), self._site.kind
        if reason := standard.why_not(job):
            return f"the job runs as vanilla, with no checkpoints by DMTCP, since {reason}"
        is_absent = not kind.find_tool(job, standard.LAUNCHER)
        is_unsure = not job.dmtcp and not kind.gateway_allots_slots
        return standard.warning(self._site.name, job.dmtcp, is_absent=is_absent) if is_absent or is_unsure else ""

    def executable(self, job: Variant) -> str:
        """The file of this machine that is sent as the job's program, if there is one."""
        files = self._files(job)
        return "" if isinstance(files, InputError) else files.executable

    def _is_to_be_packed(self, ad: Ad) -> bool:
        return not self._site.kind.gateway_allots_slots and packs.is_wanted(self._site.settings, ad)

    def _why_alone(self, job: Job) -> str:
        return packs.why_alone(job, self._site.kind.site_schemes, self._site.kind.matches_requirements)

    def _job(self, description: Description) -> Job:
        ad, commands = description
        undecided = {
            own_attributes.SITES: None if self._routing is Routing.BOUND else (self._site.name,),
            own_attributes.CHOSEN_QUEUE: None,
            # A job goes to its only site even if no machine there meets them, and then they are the site's to express.
            own_attributes.SITE_REQUIREMENTS: ad.value("Requirements") if self._routing is Routing.ONLY_SITE else None,
        }
        return job_at(self._site, ad | undecided | addressing(ad, self._site), commands)

    def _check_files(self, description: Description) -> _Files | InputError:
        on_disk = self._on_disk and not description.ad.value(own_attributes.SKIP_FILE_CHECKS)
        schemes = self._site.kind.site_schemes
        try:
            job = self._job(description)
            staging.check(job, schemes, on_disk=on_disk)
            doubt = "; ".join(map(str, doubts.about(job))) if on_disk else ""
        except InputError as error:
            return error
        sends_file = job.transfer_executable and job.executable and not url_scheme(job.executable)
        streams = staging.StreamChecker(job, schemes, on_disk=on_disk)
        return _Files(streams, job.path(job.executable) if sends_file else "", doubt)

    def _translate(self, description: Description) -> Finding:
        description = Description(Ad(description.ad), description.commands)
        job = job_from_ad(*description)
        if "\0" in "".join((*job.arguments, *job.environment, *job.environment.values())):
            staging.check(job, frozenset(), on_disk=False)
        found = Finding(self._site, job, Translation(self._site.kind.target, (), ()))
        try:
            found = self._write(replace(found, job=self._job(description)))
            if refusal := _unstartable(found.job, self._site) or found.translation.refusal:
                raise InputError(refusal)
        except InputError as error:
            return replace(found, refusal=error)
        try:
            if self._on_disk and self._site.kind.check_tools:
                self._site.kind.check_tools(found.job)
        except InputError as error:
            return replace(found, refusal=error, lacks_tool=True)
        if self._is_to_be_packed(found.job.ad) and not self._why_alone(found.job):
            found = replace(found, translation=packs.as_member(found.job, found.translation))
        if _lacks_windows(self._site, description.ad):
            found = _as_hopeless(found)
        return replace(found, needed=needed_losses(found.job, self._site, found.translation))

    def _write(self, found: Finding) -> Finding:
        target = self._site.kind.target
        order = Order(found.job, self._manifest(found.job, target) if self._manifest else Manifest(), PLACEHOLDER_TOKEN)
        if target:
            return replace(found, translation=targets.write(target, [order], self._site.settings)[0])
        try:
            with connect.offline(self._site, self._login) as backend:
                return replace(found, translation=backend.translate([order])[0])
        except InputError:
            raise
        except Exception as error:  # a plug-in may count on a login, or on inputs that have been gathered
            return replace(found, doubt=f"the backend of {self._site.name} can't check the job yet: {error!r}")


def _lacks_windows(site: Site, ad: Ad) -> bool:
    """For the built-in pool, which takes a Windows job so that it can be moved. Its config may declare any system."""
    if not site.kind.gateway_allots_slots or not takes_slot(ad) or not systems.own_windows_clauses(ad):
        return False
    return not systems.is_windows(Ad(declared_of(site).attributes).text("OpSys"))


def _as_hopeless(found: Finding) -> Finding:
    """The line is not marked as dropped: it is obeyed, and `--strict` has no loss to refuse."""
    fates = tuple(
        fate._replace(kind=FateKind.APPROXIMATE, reason=_NO_WINDOWS)
        if "requirements" in command.means and fate.kind is not FateKind.DROPPED
        else fate
        for command, fate in zip(found.job.commands, found.translation.fates, strict=True)
    )
    return replace(found, translation=replace(found.translation, fates=fates), hopeless=_NO_WINDOWS)


def _unstartable(job: Job, site: Site) -> str:
    if job.proc and parallel.is_parallel(job) and job.ad.value("JobUniverse") != UNIVERSES["grid"]:
        return (
            "HTCondor joins all that a parallel file queues into one job, and gridgate can't; queue once, with every "
            "node in machine_count and $(Node) to tell them apart, or submit separate jobs one at a time"
        )
    if is_interactive(job.ad) and site.resource and not site.kind.gives_shell:
        return f"`{site.resource}` gives no shell in a job; add `--site local` for a shell among the same inputs here"
    if site.kind.target and not site.kind.matches_requirements and systems.requires_windows(job):
        return (
            "the job requires Windows, and only a remote HTCondor pool can start such a job; send it to one that has "
            "Windows machines, or take OpSys out of `requirements` if the program runs on Linux"
        )
    return unsupported_universe(job.ad)
