"""What Slurm's states, reasons and last words mean for a job."""

import re

from backends.base import HoldCode, PermanentError, RemoteState, Report
from backends.batch.slurm.scheduler import Status
from translators.reasons import Cause

_VERDICTS = {
    "TIMEOUT": (HoldCode.EXECUTE_DURATION, "it reached its time limit. Raise batch_runtime"),
    "OUT_OF_MEMORY": (HoldCode.OUT_OF_RESOURCES, "it ran out of memory. Raise request_memory"),
    "CANCELLED": (HoldCode.SITE, "it was cancelled at the site. Release it to run it again"),
    "DEADLINE": (HoldCode.SITE, "it could not finish by its deadline. Set a later one"),
    "NODE_FAIL": (HoldCode.SITE, "its node failed"),
    "BOOT_FAIL": (HoldCode.SITE, "its node did not start"),
    "PREEMPTED": (HoldCode.SITE, "it had to make way for another job"),
}
EVICTIONS = frozenset({"NODE_FAIL", "BOOT_FAIL", "PREEMPTED"})

_HOLDS = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_STATES = {
    **dict.fromkeys(("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED"), RemoteState.QUEUED),
    **dict.fromkeys(
        ("RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"), RemoteState.RUNNING
    ),
    **dict.fromkeys(_HOLDS, RemoteState.STUCK),
    **dict.fromkeys(("COMPLETED", "FAILED", *_VERDICTS), RemoteState.ENDED),
}
_LESS = "Ask for less, or pick another batch_queue"
_NEVER_STARTS = {
    r"PartitionTimeLimit|\w*MaxWallDurationPerJob\w*": "Lower batch_runtime, or pick another batch_queue",
    r"PartitionNodeLimit|PartitionConfig|BadConstraints|MaxMemPerLimit|(QOS|Assoc)Max\w*Per(Job|Node)\w*": _LESS,
    r"QOSMin\w+": "Ask for at least what the QOS demands",
    r"InvalidAccount|AccountNotAllowed|InvalidQOS|QOSNotAllowed": "Check batch_project and the QOS",
    r"DependencyNeverSatisfied": "Remove the dependency",
    r"JobHeld\w+|JobHoldMaxRequeue|.*requeued.held|job.requeued.in.held.state": "Release it to send it again",
}
_CAUSES = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL"}


def state_name(status: Status) -> str:
    return status.state.partition(" ")[0].rstrip("+")  # sacct says `CANCELLED by 1000`


def has_ended(status: Status) -> bool:
    return _STATES.get(state_name(status)) is RemoteState.ENDED


def report(status: Status | None) -> Report:
    if status is None:
        return Report(RemoteState.ABSENT, "Slurm no longer lists the job")
    state = _STATES.get(state_name(status), RemoteState.UNKNOWN)
    detail = status.state if status.reason in ("", "None") else f"{status.state} ({status.reason})"
    if state is RemoteState.STUCK:
        return Report(state, f"Slurm holds the job: {detail}. Release it to send it again.")
    if status.state == "PENDING":
        for reasons, cure in _NEVER_STARTS.items():
            if re.fullmatch(reasons, status.reason):
                return Report(RemoteState.STUCK, f"Slurm will not start the job: {status.reason}. {cure}.")
    return Report(state, detail)


def verdict(state: str) -> PermanentError | None:
    """None where the job's own record decides."""
    if state not in _VERDICTS:
        return None
    code, meaning = _VERDICTS[state]
    cause = Cause.OUT_OF_MEMORY if state == "OUT_OF_MEMORY" else Cause.OTHER
    return PermanentError(f"Slurm ended the job as {state}: {meaning}.", code, cause=cause)


def state_in_log(log: str, job_id: str) -> str:
    """The state that Slurm's own stderr tells of. A duplicate may write there too, so the id must match."""
    if re.search(rf"(?i)oom.kill events? in StepId={job_id}\.batch|job {job_id} exceeded .*memory limit", log):
        return "OUT_OF_MEMORY"
    if killed := re.search(rf"\*\*\* JOB {job_id} ON \S+ CANCELLED AT (.*)", log):
        return next((state for cause, state in _CAUSES.items() if cause in killed[1]), "CANCELLED")
    return ""
