"""From a starter's record to an outcome, with the outputs landed."""

import os
from dataclasses import replace

from backends.base import HoldCode, Outcome, PermanentError, SiteError, TransientError
from backends.local import layout
from backends.staging.checkpoints import settle
from backends.staging.files import failure, read_file
from backends.staging.landing import MAX_LIST_BYTES, Landing
from backends.staging.nodes import Node, land_nodes
from translators import runner
from translators.job import MIB, Job, divide_up
from translators.local import runs_in_place
from translators.reasons import Cause
from translators.runner import parallel
from translators.runner.record import MAX_RECORD_BYTES, Record, pairs_of, read_record

_STEPS = {
    "inputs": ("can't copy {file} into the job's sandbox", HoldCode.INPUT_TRANSFER),
    "directory": ("can't enter the job's folder {file}", HoldCode.BAD_IWD),
    "stdin": ("can't open the job's input {file}", HoldCode.CANNOT_OPEN_INPUT),
    "streams": ("can't open {file} for the job's output", HoldCode.CANNOT_OPEN_OUTPUT),
}


def fields_of(sandbox: str) -> dict[str, str]:
    """What a record says so far, whether or not it is whole."""
    return dict(pairs_of(read_file(sandbox + layout.RECORD, MAX_RECORD_BYTES)))


def conclude(job: Job, sandbox: str, boot: str) -> tuple[Outcome, TransientError | None]:
    """The outcome, and the shortage that kept the job from starting, if one did."""
    record = _record_of(sandbox)
    if record is None:
        return _without_ending(job, sandbox, boot), None
    verdict = _verdict(job, record, sandbox)
    if isinstance(verdict, TransientError):
        return Outcome(failure=PermanentError(str(verdict)), evicted=True, ran=False), verdict
    assert verdict is None or isinstance(verdict, PermanentError)
    outcome = _land(job, sandbox, record, verdict)
    settle(job, outcome)
    return replace(outcome, evicted=True) if record.interrupted else outcome, None


def _land(job: Job, sandbox: str, record: Record | None, verdict: PermanentError | None) -> Outcome:
    if not parallel.is_parallel(job):
        landing, record, new_files = _node(job, sandbox, record)
        return landing.conclude(record, new_files, verdict)
    folders = [layout.node_sandbox(sandbox, node) for node in range(job.nodes)]
    records = [record, *map(_record_of, folders[1:])]
    return land_nodes([_node(parallel.on_node(job, n), folders[n], records[n]) for n in range(job.nodes)], verdict)


def _record_of(sandbox: str) -> Record | None:
    return read_record(read_file(sandbox + layout.RECORD, MAX_RECORD_BYTES))


def _node(job: Job, sandbox: str, record: Record | None) -> Node:
    new_files = read_file(sandbox + layout.NEW_FILES, MAX_LIST_BYTES) if job.outputs is None else b""
    if record and runs_in_place(job):
        record = record._replace(in_place=True)
    return Node(_landing(job, sandbox), record, os.fsdecode(new_files).split("\0"))


def _landing(job: Job, sandbox: str) -> Landing:
    elsewhere = {runner.STDOUT: sandbox + layout.STDOUT, runner.STDERR: sandbox + layout.STDERR}
    for output, path in runner.output_paths(job).items():
        if path.startswith(f"{runner.FOLDER}/"):
            elsewhere[path] = os.path.join(sandbox, output)
    return Landing(job, sandbox, (), elsewhere)


def _verdict(job: Job, record: Record, sandbox: str) -> SiteError | None:
    match record.problem:
        case "" | "checkpoint":
            return None
        case "cancelled":
            return PermanentError("the job was stopped on request")
        case "memory":
            limit = (job.memory or 0) * parallel.node_count(job)
            used, allowed = (divide_up(size, MIB) for size in (record.peak_memory or 0, limit))
            reason = f"the job used {used} MiB of memory, more than the {allowed} MiB that it asked for"
            cure = "raise request_memory and release it"
            return PermanentError(f"{reason}; {cure}", HoldCode.OUT_OF_RESOURCES, cause=Cause.OUT_OF_MEMORY)
        case "time":
            cause = f"the job ran for longer than its {job.wall_time} s; raise batch_runtime and release it"
            return PermanentError(cause, HoldCode.EXECUTE_DURATION)
    fields = fields_of(sandbox)
    number = int(fields.get("cause", 0))
    if record.problem not in _STEPS:
        return TransientError(f"this machine can't start another process ({os.strerror(number)}); jobs wait for room")
    doing, code = _STEPS[record.problem]
    return failure(doing.format(file=fields.get("file", "")), OSError(number, os.strerror(number)), code)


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
    return replace(_land(job, sandbox, None, PermanentError(cause)), evicted=rebooted)
