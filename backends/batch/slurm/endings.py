"""How a job ended, from Slurm's state, Slurm's own stderr and the job's record, in that order of trust."""

from dataclasses import replace
from pathlib import Path

from backends import staging
from backends.base import Outcome, PermanentError, SiteError
from backends.batch.slurm import states
from backends.batch.slurm.scheduler import Status
from backends.batch.slurm.workdir import Trace
from backends.transport.shell import last_lines
from translators import runner
from translators.job import Job


def land(
    job: Job, sandbox: Path, trace: Trace, status: Status | None, trouble: PermanentError | None
) -> Outcome | SiteError:
    """`trouble` is why some of the outputs could not be fetched."""
    state = states.state_name(status) if status else ""
    if trace.owner_job_id and state in ("", "FAILED"):  # some sites end a job that is out of memory as FAILED
        state = states.state_in_log(trace.log, trace.owner_job_id) or state
    verdict = states.verdict(state) or trouble
    has_record = (sandbox / runner.RECORD).exists()
    ran = has_record or not (trace.is_closed and trace.slots)
    if not verdict and not has_record:
        verdict = _no_record(state, trace.log, ran)
    try:
        outcome = staging.land(job, sandbox, verdict=verdict)
    except SiteError as error:
        return error
    return replace(outcome, ran=outcome.ran and ran, evicted=state in states.EVICTIONS)


def _no_record(state: str, log: str, ran: bool) -> PermanentError:
    seen = f"Slurm has it as {state}" if state else "Slurm no longer lists it"
    if log.strip():
        seen += f", and its last words were: {last_lines(log)}"
    if ran:
        return PermanentError(
            f"the job is lost: it left no record of how it ended. {seen}. Release it to run it again."
        )
    return PermanentError(
        f"the job never started. {seen}. Unless it was cancelled, check that the nodes share the site's `workdir`."
    )
