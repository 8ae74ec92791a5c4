"""Whether a job runs in its own folder or in a sandbox, and which of its streams are written where they belong."""

from dataclasses import replace

from translators.classad import own_attributes
from translators.classad.jobad import is_script
from translators.classad.universes import image_of, is_interactive
from translators.job import Job, url_scheme
from translators.ledger import Ledger
from translators.runner import checkpoints, parallel

_STREAMING = {"stream_output": "StreamOut", "stream_error": "StreamErr"}
_NOT_COPIED = "the job runs in its initialdir, as in HTCondor on a shared disk, so nothing is copied"


def at_site(job: Job, shared_paths: tuple[str, ...]) -> Job:
    """The job as it runs at a site whose nodes see these folders."""
    may = job.ad.value(own_attributes.MAY_RUN_IN_PLACE) and job.ad.text("ShouldTransferFiles").upper() == "IF_NEEDED"
    job = replace(job, shared_paths=shared_paths) if shared_paths else job
    if not may:
        return job
    reason = _why_sandbox(job)
    return replace(job, sandbox_reason=reason) if reason else replace(job, shared_filesystem=True)


def directory_of(job: Job) -> str:
    """Where a job that runs in place starts."""
    return job.path(elsewhere) if (elsewhere := job.ad.text("RemoteIwd")) else job.iwd


def is_live(job: Job, stream: str) -> bool:
    """Whether the runner writes `stdout` or `stderr`, passed as `stream`, straight to its file."""
    destination = job.stream_destination(stream)
    if not stream or url_scheme(destination) or parallel.node_count(job) > 1 or checkpoints.are_its_own(job):
        return False
    if job.shared_filesystem:
        return is_script(job) or job.is_shared(destination) or destination.startswith(f"{job.iwd}/")
    return stream in streamed(job) and job.is_shared(destination)


def streamed(job: Job) -> list[str]:
    """The streams that the job file wants to see grow. Those bound for a URL can't."""
    wanted = zip((job.stdout, job.stderr), _STREAMING.values(), strict=True)
    return [name for name, flag in wanted if name and job.ad.value(flag) is True and not _goes_to_url(job, name)]


def claim(ledger: Ledger, job: Job) -> None:
    """Say where the job runs. It is said of the executable too, since the file may have no other line for it."""
    if job.sandbox_reason:
        for command in ("executable", "should_transfer_files"):
            ledger.exact(command, "", f"it runs in a sandbox, since {job.sandbox_reason}")
    elif job.shared_filesystem:
        ledger.exact("executable", "", "it runs in its initialdir")
        ledger.emulated("remote_initialdir", "the job starts there")
        for command in ("transfer_input_files", "transfer_output_files"):
            ledger.approximate(command, "", _NOT_COPIED)


def claim_streaming(ledger: Ledger, job: Job, otherwise: str) -> None:
    """`otherwise` says how a stream that is not live grows at this target; empty if it does not."""
    for (command, flag), stream in zip(_STREAMING.items(), (job.stdout, job.stderr), strict=True):
        if job.ad.value(flag) is not True:
            continue
        if not stream:
            ledger.exact(command, "", "the stream is not kept")
        elif _goes_to_url(job, stream):
            ledger.dropped(command, "a stream that goes to a URL is sent whole, when the job ends")
        elif is_live(job, stream):
            ledger.emulated(command, "the job writes straight to the file")
        elif otherwise:
            ledger.approximate(command, "", otherwise)


def _goes_to_url(job: Job, stream: str) -> bool:
    return bool(url_scheme(job.stream_destination(stream)))


def _why_sandbox(job: Job) -> str:
    if job.universe == "java" or image_of(job.ad) or is_interactive(job.ad):
        return "it is a Java, container or interactive job, and should_transfer_files is not NO"
    if job.remaps or job.output_destination:
        return "its outputs have to be moved"
    if checkpoints.are_its_own(job):
        return "its checkpoints have to be saved"
    files = [job.iwd, *[job.executable] * job.transfer_executable, *(item.source for item in job.inputs)]
    if url := next(filter(url_scheme, (*files, job.stdin)), ""):
        return f"a {url_scheme(url).lstrip('+')} URL has to be fetched"
    if not job.shared_paths:
        return "the site shares no folder"
    unshared = next((name for name in files if not job.is_shared(name)), "")
    return unshared and f"{unshared} is not under the site's shared_paths"
