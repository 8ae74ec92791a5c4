"""From a job's record to how its attempt ended."""

import errno
import os
from dataclasses import replace
from typing import NamedTuple

from backends.base import HoldCode, Outcome, PermanentError, SiteError, Usage
from backends.staging.files import failure
from backends.staging.urls import shown
from translators.classad.jobad import warning_signal
from translators.job import MIB, Job, divide_up, without_secrets
from translators.reasons import Cause
from translators.runner import universes
from translators.runner.record import Record

_CURES = {
    errno.ENOENT: "check that it and the interpreter in its #! line are on the node, and that it has Unix line ends",
    errno.EACCES: "make it executable",
    errno.ENOEXEC: "a script needs a first line such as #!/bin/sh, and a binary must be built for the node",
    errno.E2BIG: "pass long arguments or variables in a file",
}
_WITHOUT_DMTCP = "run it afresh: `gridgate qedit {job.cluster}.{job.proc} WantCheckpoint false`, and release it"


class _Step(NamedTuple):
    """A step that a record may name as its `problem`."""

    code: HoldCode
    text: str  # where the record gives no errno
    doing: str = ""  # where it does
    cause: Cause = Cause.OTHER


_STEPS = {
    "inputs": _Step(
        HoldCode.INPUT_TRANSFER,
        "the inputs could not be put in place on the node; check its free space",
        "can't copy {file} into the job's sandbox",
    ),
    "directory": _Step(
        HoldCode.BAD_IWD,
        "the node has no folder {job.iwd}; make it, or set should_transfer_files = YES",
        "can't enter the job's folder {file}",
    ),
    "stdin": _Step(
        HoldCode.CANNOT_OPEN_INPUT,
        "the job's input {stdin} can't be read on the node; check `input`",
        "can't open the job's input {file}",
    ),
    "streams": _Step(
        HoldCode.CANNOT_OPEN_OUTPUT,
        "the job's output can't be opened on the node; check `output` and `error`",
        "can't open {file} for the job's output",
    ),
    "prologue": _Step(
        HoldCode.SITE,
        "the site's prologue failed{detail}; correct it in the config, and release the job",
        cause=Cause.PROLOGUE,
    ),
    "fetch": _Step(
        HoldCode.INPUT_TRANSFER,
        "the node can't fetch an input{detail}; check the URL, and the site's url_paths and transfer_commands",
    ),
    "send": _Step(
        HoldCode.OUTPUT_TRANSFER,
        "the node can't send an output{detail}; check the URL, and the site's url_paths and transfer_commands",
    ),
    "nodes": _Step(
        HoldCode.SITE, "the job's nodes could not all be started, so none was{detail}; release it to try again"
    ),
    "checkpoint": _Step(
        HoldCode.OUTPUT_TRANSFER,
        "the job's checkpoint could not be saved{detail}; check transfer_checkpoint_files, and the free space",
    ),
    "restart": _Step(
        HoldCode.SITE, "the job can't go on from its checkpoint{detail}; release it to try again, or " + _WITHOUT_DMTCP
    ),
    "dmtcp": _Step(
        HoldCode.SITE, "DMTCP failed{detail}; release the job to go on from its last checkpoint, or " + _WITHOUT_DMTCP
    ),
    "limit": _Step(HoldCode.EXECUTE_DURATION, "the job was checkpointed near its time limit; release it to go on"),
    "outputs": _Step(
        HoldCode.OUTPUT_TRANSFER,
        "the outputs could not be packed on the node; check its free space, and that the job leaves them readable",
    ),
}


def failed_step(record: Record) -> SiteError | None:
    """The error for a step that failed on a named file. It is transient if the cause may pass, as a full disk may."""
    step, number = _STEPS.get(record.problem), record.problem_errno
    if not step or not step.doing:
        return None
    return failure(step.doing.format(file=record.problem_file), OSError(number, os.strerror(number)), step.code)


def outcome_of(job: Job, record: Record | None, verdict: PermanentError | None) -> Outcome:
    """The outcome that a record tells of. The site's verdict outranks it, and a job with no record is lost."""
    if record is None:
        return Outcome(failure=verdict or _lost())
    note = record.unsaved and f"DMTCP could make no checkpoint: {record.unsaved}"
    if record.waiter == "sh" and (code := record.exit_code or 0) > 128:
        note = f"the node has neither perl nor python3, so exit code {code} may also mean signal {code - 128}"
    elif record.waiter == "sh" and record.exit_code in (126, 127):
        note = "the node has neither perl nor python3, so this exit code may also mean that it could not be started"
    return Outcome(
        exit_code=record.exit_code,
        signal=record.signal,
        failure=verdict or _failure(job, record),
        evicted=record.problem == "limit" and not verdict,
        ran=bool(record.waiter or record.exit_code is not None or record.signal) and not record.errno,
        wall_seconds=record.wall_seconds,
        user_seconds=record.user_seconds,
        system_seconds=record.system_seconds,
        peak_memory=record.peak_memory,
        host=record.host,
        note=note,
        started=record.began,
        peak_disk=record.peak_disk,
        input_bytes=record.received,
        saved=record.saved,
        saved_at=record.saved_at,
        unsaved=record.unsaved,
    )


def out_of_memory(peak: int, limit: int) -> PermanentError:
    used, allowed = divide_up(peak, MIB), divide_up(limit, MIB)
    reason = f"the job used {used} MiB of memory, more than the {allowed} MiB that it asked for"
    cure = "raise request_memory and release it"
    return PermanentError(f"{reason}; {cure}", HoldCode.OUT_OF_RESOURCES, cause=Cause.OUT_OF_MEMORY)


def out_of_time(seconds: int, command: str = "batch_runtime") -> PermanentError:
    reason = f"the job ran for longer than its {seconds} s; raise {command} and release it"
    cause = Cause.OTHER if command == "batch_runtime" else Cause.ALLOWED_DURATION
    return PermanentError(reason, HoldCode.EXECUTE_DURATION, cause=cause)


def usage_of(record: Record) -> Usage:
    return Usage(
        record.began, record.host, record.user_seconds, record.system_seconds, record.peak_memory, record.peak_disk
    )


def with_last_usage(outcome: Outcome, so_far: Record | None) -> Outcome:
    """For a job that was killed with its runner, its last usage sample stands in for its record."""
    if not so_far or outcome.wall_seconds is not None:
        return outcome
    return replace(outcome, wall_seconds=so_far.wall_seconds, **usage_of(so_far)._asdict())


def _failure(job: Job, record: Record) -> PermanentError | None:
    if record.errno:
        if reason := universes.why_not_started(job, record.errno):
            return PermanentError(reason.text, HoldCode.CANNOT_EXECUTE, record.errno, cause=reason.code)
        cure = _CURES.get(record.errno, "check `executable`")
        cause = f"can't execute {shown(job.executable)}: {os.strerror(record.errno)}; {cure}"
        return PermanentError(cause, HoldCode.CANNOT_EXECUTE, record.errno)
    if record.interrupted and record.interrupted != (warning_signal(job) or ("",))[0]:
        return PermanentError(
            f"the job was stopped from outside by SIG{record.interrupted}; release it to run it again"
        )
    if record.problem in _STEPS:
        code, text, _, cause_code = _STEPS[record.problem]
        detail = record.detail and f" ({without_secrets(record.detail).strip()})"
        return PermanentError(text.format(job=job, stdin=shown(job.stdin), detail=detail), code, cause=cause_code)
    return _lost() if record.problem or (record.exit_code is None and not record.signal) else None


def _lost() -> PermanentError:
    return PermanentError("the job was lost: it left no record of how it ended; release it to run it again")
