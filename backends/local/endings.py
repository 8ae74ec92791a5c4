"""From a starter's record to an outcome, with the outputs landed."""

import os
from dataclasses import replace

from backends.base import Outcome, PermanentError, SiteError, TransientError
from backends.local import layout
from backends.staging import results
from backends.staging.endings import failed_step, out_of_memory, out_of_time, with_last_usage
from backends.staging.landing import Landing
from translators import runner
from translators.classad.jobad import is_dag
from translators.job import Job
from translators.local import runs_in_place
from translators.runner import parallel
from translators.runner.record import Record


def fields_of(sandbox: str) -> dict[str, str]:
    return results.fields_in(sandbox + layout.RECORD)


def conclude(job: Job, sandbox: str, boot: str) -> tuple[Outcome, TransientError | None]:
    """The outcome, and the shortage that kept the job from starting, if one did."""
    record = results.record_in(sandbox + layout.RECORD)
    if record is None:
        return _without_ending(job, sandbox, boot), None
    verdict = _verdict(job, record)
    if isinstance(verdict, TransientError):
        return Outcome(failure=PermanentError(str(verdict)), evicted=True, ran=False), verdict
    assert verdict is None or isinstance(verdict, PermanentError)
    outcome = _land(job, sandbox, record, verdict)
    return replace(outcome, evicted=True) if record.interrupted or record.requeue else outcome, None


def _land(job: Job, sandbox: str, first_record: Record | None, verdict: PermanentError | None) -> Outcome:
    nodes = []
    for number, at_node in enumerate(results.jobs_by_node(job)):
        folder = layout.node_sandbox(sandbox, number)
        record = results.record_in(folder + layout.RECORD) if number else first_record
        if record and runs_in_place(at_node):
            record = record._replace(in_place=True)
        nodes.append(results.read_node(_landing(at_node, folder), record, folder + layout.NEW_FILES))
    outcome = results.conclude(job, nodes, verdict)
    return outcome if first_record else with_last_usage(outcome, results.record_in(sandbox + layout.USAGE))


def _landing(job: Job, sandbox: str) -> Landing:
    if os.path.islink(sandbox):  # the job has put it there, and it leads outside
        os.unlink(sandbox)
    elsewhere = {runner.STDOUT: sandbox + layout.STDOUT, runner.STDERR: sandbox + layout.STDERR}
    for output, path in runner.output_paths(job).items():
        if path.startswith(f"{runner.FOLDER}/"):
            elsewhere[path] = os.path.join(sandbox, output)
    return Landing(job, sandbox, (), elsewhere)


def _verdict(job: Job, record: Record) -> SiteError | None:
    """Why the starter stopped the job or could not start it, if it did."""
    match record.problem:
        case "" | "checkpoint" | "restart" | "dmtcp" | "limit":
            return None
        case "cancelled":
            return PermanentError("the job was stopped on request")
        case "memory":
            return out_of_memory(record.peak_memory or 0, (job.memory or 0) * parallel.node_count(job))
        case "time":
            return out_of_time(job.wall_time or 0)
    cause = os.strerror(record.problem_errno)
    return failed_step(record) or TransientError(
        f"this machine can't start another process ({cause}); jobs wait for room"
    )


def _without_ending(job: Job, sandbox: str, boot: str) -> Outcome:
    if not os.path.exists(sandbox + layout.RECORD):
        return _land(job, sandbox, None, None)
    fields = fields_of(sandbox)
    # With the pool's folder on a shared disk, another host's job may well be running still.
    rebooted = fields.get("boot") != boot and fields.get("host", os.uname().nodename) == os.uname().nodename
    if rebooted:
        cause = "this machine restarted while the job was running"
    elif "starter" not in fields:
        return Outcome(failure=PermanentError("the job was never started"), evicted=True, ran=False)
    else:
        cause = "the job was lost: the process that watched it was killed; release it to run it again"
    return replace(_land(job, sandbox, None, PermanentError(cause)), evicted=rebooted or is_dag(job.ad))
