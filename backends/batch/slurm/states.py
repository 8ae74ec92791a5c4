"""What Slurm's states, reasons and last words mean for a job."""

import re

from backends.base import RemoteState
from backends.batch.tasks import Ending, TaskStatus
from backends.batch.verdicts import EndCause

_VERDICTS = {
    "TIMEOUT": EndCause.TIME,
    "OUT_OF_MEMORY": EndCause.MEMORY,
    "CANCELLED": EndCause.CANCELLED,
    "DEADLINE": EndCause.DEADLINE,
    "NODE_FAIL": EndCause.NODE_FAILED,
    "BOOT_FAIL": EndCause.NOT_STARTED,
    "PREEMPTED": EndCause.PREEMPTED,
}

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


def status(state: str, reason: str = "") -> TaskStatus:
    name = state.partition(" ")[0].rstrip("+")  # sacct says `CANCELLED by 1000`
    neutral = _STATES.get(name, RemoteState.UNKNOWN)
    detail = state if reason in ("", "None") else f"{state} ({reason})"
    if neutral is RemoteState.STUCK:
        return TaskStatus(neutral, name, f"Slurm holds the job: {detail}. Release it to send it again.")
    if name == "PENDING":
        for reasons, cure in _NEVER_STARTS.items():
            if re.fullmatch(reasons, reason):
                return TaskStatus(RemoteState.STUCK, name, f"Slurm will not start the job: {reason}. {cure}.", reason)
    return TaskStatus(neutral, name, detail)


def ending(status: TaskStatus | None, log: str, job_id: str) -> Ending:
    state = status.name if status else ""
    if job_id and state in ("", "FAILED"):  # some sites end a job that is out of memory as FAILED
        state = _state_in_log(log, re.escape(job_id)) or state
    cause = _VERDICTS.get(state)
    return Ending(state, cause.verdict(f"Slurm ended the job as {state}"), cause.evicts) if cause else Ending(state)


def _state_in_log(log: str, job_id: str) -> str:
    """The state that Slurm's own stderr tells of. A duplicate may write there too, so the id must match."""
    step = rf"(StepId=|step ){job_id}\.\w+"
    if re.search(rf"(?i)oom.kill event\S* in {step}|(job {job_id}|{step}) exceeded .*memory limit", log):
        return "OUT_OF_MEMORY"
    if killed := re.search(rf"\*\*\* JOB {job_id} ON \S+ CANCELLED AT (?!.*JOB REQUEUE)(.*)", log):
        return next((state for cause, state in _CAUSES.items() if cause in killed[1]), "CANCELLED")
    return ""
