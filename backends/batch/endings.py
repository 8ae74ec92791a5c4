"""How a job ended. The batch system's verdict outranks the job's own record."""

from dataclasses import replace
from pathlib import Path

from backends import staging
from backends.base import Outcome, PermanentError, SiteError
from backends.batch.dialect import BatchDialect
from backends.batch.tasks import TaskStatus
from backends.batch.workdir import Trace
from backends.staging.results import fields_in
from backends.transport.shell import last_lines
from translators import runner
from translators.classad import own_attributes
from translators.job import Job


def land(
    dialect: BatchDialect,
    job: Job,
    sandbox: Path,
    trace: Trace,
    status: TaskStatus | None,
    unread: PermanentError | None,
) -> Outcome | SiteError:
    """Land a fetched sandbox, and return the job's outcome. `unread` is why some outputs could not be fetched."""
    ending = dialect.ending(status, trace.log, trace.owner_job_id)
    verdict = ending.verdict or unread
    has_record = (sandbox / runner.RECORD).exists()
    ran = has_record or not (trace.is_closed and trace.elements)
    if not verdict and not has_record:
        verdict = _no_record(dialect.system, ending.name, trace.log, ran)
    host = fields_in(sandbox / runner.RECORD).get("host", "")
    named = dialect.streams_as_named(job, trace.owner_job_id, host)
    job = replace(job, stdout=named.get("Out", job.stdout), stderr=named.get("Err", job.stderr))
    try:
        outcome = staging.land(job, sandbox, verdict=verdict)
    except SiteError as error:
        return error
    evicted = outcome.evicted or (ending.evicted and not job.ad.value(own_attributes.NO_REQUEUE))
    return replace(outcome, ran=outcome.ran and ran, evicted=evicted, attributes={**outcome.attributes, **named})


def _no_record(system: str, state: str, log: str, ran: bool) -> PermanentError:
    seen = f"{system} has it as {state}" if state else f"{system} no longer lists it"
    if log.strip():
        seen += f", and its last words were: {last_lines(log)}"
    if ran:
        return PermanentError(
            f"the job is lost: it left no record of how it ended. {seen}. Release it to run it again."
        )
    return PermanentError(
        f"the job never started. {seen}. Unless it was cancelled, check that the nodes share the site's `workdir`."
    )
