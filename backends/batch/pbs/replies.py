"""What the replies of PBS's commands mean."""

import re

from backends.base import FullError, PermanentError, RemoteState, SiteError, TransientError, UnsureError
from backends.batch.dialect import ArrayTooLargeError
from backends.batch.tasks import Ending, Task, TaskStatus
from backends.batch.verdicts import EndCause
from translators.batch.script import tag_in
from translators.reasons import Cause

JOB_FIELDS = "Job_Name|job_state|comment|Exit_status|Hold_Types|depend"

_STATES = {
    **dict.fromkeys("QWTH", RemoteState.QUEUED),
    **dict.fromkeys("RESU", RemoteState.RUNNING),
    **dict.fromkeys("XF", RemoteState.ENDED),
}
_BY_EXIT_STATUS = {
    -29: EndCause.TIME,
    -28: EndCause.CPU_TIME,
    **dict.fromkeys((-27, -26), EndCause.MEMORY),
    **dict.fromkeys((-3, -4, -11, -14, -20), EndCause.NODE_FAILED),
}
_BY_RESOURCE = {"walltime": EndCause.TIME, "cput": EndCause.CPU_TIME, "mem": EndCause.MEMORY, "vmem": EndCause.MEMORY}
_CURES = {
    "Unknown queue": "Pick another batch_queue",
    "resource limits": "Ask for less, or pick another batch_queue",
    "account": "Name an account of yours in the site's `project` or the job's `batch_project`",
}


def records(listing: str) -> dict[str, dict[str, str]]:
    """The objects of a full listing, by name."""
    found: dict[str, dict[str, str]] = {}
    fields: dict[str, str] = {}
    for line in listing.replace("\n\t", "").splitlines():
        if not line.startswith(" ") and line.strip():
            fields = found.setdefault(line.rpartition(" ")[2], {})
        elif " = " in line:
            name, _, value = line.strip().partition(" = ")
            fields[name] = value
    return found


def tasks(listing: str) -> dict[Task, TaskStatus]:
    found = {}
    for job_id, fields in records(listing).items():
        if (tag := tag_in(fields.get("Job_Name", ""))) and "[]" not in job_id:
            index = re.search(r"\[(\d+)\]", job_id)
            found[Task(re.sub(r"\[\d+\]", "[]", job_id), index[1] if index else "", tag)] = _status(fields)
    return found


def submit_error(said: str) -> SiteError:
    if re.search("cannot connect to server|Connection refused|is not enabled|Authentication|scheduling is", said):
        return TransientError(f"PBS takes no jobs for now: {said}")
    if "Array job exceeds" in said:
        return ArrayTooLargeError(f"PBS takes no array this large, so smaller ones follow: {said}")
    if re.search("would exceed.*limit|Maximum number of jobs", said):
        return FullError(f"PBS takes no more of your jobs for now: {said}. They go as earlier ones end.")
    if not said.startswith("qsub:") or re.search("End of File|[Pp]rotocol|timed out|Communication failure", said):
        return UnsureError(f"PBS's answer to a submission was lost: {said}")
    topic = next((topic for topic in _CURES if topic.lower() in said.lower()), "")
    cure, cause = _CURES.get(topic, "Correct the job's options"), Cause.ACCOUNT if topic == "account" else Cause.OTHER
    return PermanentError(f"PBS refused the job: {said.partition('usage:')[0].strip(' ;')}. {cure}.", cause=cause)


def ending(status: TaskStatus | None, log: str, job_id: str) -> Ending:
    """A server that keeps no history leaves only its words in the job's log."""
    detail = status.detail if status else ""
    cause = EndCause.__members__.get(status.name if status else "")
    if killed := re.search(r"PBS: job killed: ((\w+) .*exceeded limit.*)", log):
        cause, detail = _BY_RESOURCE.get(killed[2], EndCause.OTHER), killed[1]
    return Ending(detail, cause.verdict(f"PBS ended the job ({detail})"), cause.evicts) if cause else Ending(detail)


def _status(fields: dict[str, str]) -> TaskStatus:
    """If PBS itself ended the task, the status is named after the EndCause."""
    state, comment = fields.get("job_state", ""), fields.get("comment", "")
    neutral = _STATES.get(state, RemoteState.UNKNOWN)
    if neutral is RemoteState.ENDED:
        code = int(fields["Exit_status"]) if "Exit_status" in fields else 0
        cause = _BY_EXIT_STATUS.get(code, EndCause.OTHER if code < 0 else None)
        cause = EndCause.CANCELLED if "terminated" in comment and not cause else cause
        return TaskStatus(neutral, cause.name if cause else state, f"{state}, exit status {code}" if code else state)
    if state == "Q" and comment.startswith("Can Never Run"):
        return TaskStatus(
            RemoteState.STUCK, state, f"PBS will not start the job: {comment}. {_CURES['resource limits']}."
        )
    if state == "H" and (fields.get("Hold_Types") != "s" or "depend" not in fields):
        why = comment or "it gives no reason"
        return TaskStatus(RemoteState.STUCK, state, f"PBS holds the job: {why}. Release it to send it again.")
    return TaskStatus(neutral, state, f"{state} ({comment})" if comment and neutral is RemoteState.QUEUED else state)
