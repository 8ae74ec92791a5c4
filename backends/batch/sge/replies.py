"""What the replies of Grid Engine's commands mean."""

import re
from collections.abc import Iterator

from backends.base import FullError, PermanentError, RemoteState, SiteError, TransientError, UnsureError
from backends.batch.dialect import ArrayTooLargeError
from backends.batch.tasks import Ending, Task, TaskStatus
from backends.batch.verdicts import EndCause
from translators.batch.script import tag_in
from translators.batch.sge.syntax import size
from translators.reasons import Cause

_AGAIN = "Release it to send it again."
_UNREACHED = re.compile(r"commlib error|unable to (contact|send message to) qmaster|SGE_ROOT|(is|was) not.*submit host")
_CURES = {
    "parallel environment": "Name one in the site's `parallel_environment`; `gridgate sites check` finds them",
    "unknown resource": "Correct the site's `memory_resource` or `gpu_resource`, or the job's own options",
    "suitable queue": "Ask for less time, memory or CPUs, or pick another batch_queue",
    "unknown queue": "Pick another batch_queue",
    "project": "Name a project of yours in the site's `project` or the job's `batch_project`",
}


def submit_error(said: str) -> SiteError:
    if re.search(r"failed receiving gdi|gdi.*timeout|read error", said, re.IGNORECASE):
        return UnsureError(f"Grid Engine's answer to a submission was lost: {said}")
    if _UNREACHED.search(said):
        return TransientError(f"Grid Engine takes no jobs for now: {said}")
    if re.search(r"more than \d+ tasks", said):
        return ArrayTooLargeError(f"Grid Engine takes no array this large, so smaller ones follow: {said}")
    if re.search(r"only \d+ jobs are allowed", said):
        return FullError(f"Grid Engine takes no more of your jobs for now: {said} They go as earlier ones end.")
    if not re.search(r"Unable to (run job|read script)|^qsub:", said):
        return UnsureError(f"qsub gave no job id: {said}")
    topic = next((topic for topic in _CURES if topic in said), "")
    cure = _CURES.get(topic, "Correct the job's options")
    cause = Cause.ACCOUNT if topic == "project" else Cause.OTHER
    return PermanentError(
        f"Grid Engine refused the job: {said.removesuffix('Exiting.').strip(' .;')}. {cure}.", cause=cause
    )


def status(state: str, *, is_held: bool, error: str) -> TaskStatus:
    """`is_held` tells a person's hold from a wait for another job. `error` is the reason for a state with `E`."""
    if "E" in state:
        return TaskStatus(RemoteState.STUCK, state, f"Grid Engine can't start the job ({state}): {error}. {_AGAIN}")
    if "q" not in state:
        return TaskStatus(RemoteState.RUNNING if re.search("[rtsSTd]", state) else RemoteState.UNKNOWN, state, state)
    if is_held:
        return TaskStatus(RemoteState.STUCK, state, f"Grid Engine holds the job ({state}). {_AGAIN}")
    return TaskStatus(RemoteState.QUEUED, state, state)


def accounted(listing: str) -> Iterator[tuple[Task, TaskStatus]]:
    """Each run in what qacct printed. If Grid Engine itself ended it, its status is named after the EndCause."""
    for block in re.split(r"^={10,}$", listing, flags=re.MULTILINE):
        fields = dict(re.findall(r"^(\w+) +(.*?) *$", block, re.MULTILINE))
        if (tag := tag_in(fields.get("jobname", ""))) and "jobnumber" in fields:
            index = fields["taskid"] if fields.get("taskid", "").isdecimal() else ""
            cause, said = _end_cause(fields), re.sub(r"\s+:", ":", fields.get("failed", ""))
            detail = f"failed {said}" if cause else "ended"
            yield (
                Task(fields["jobnumber"], index, tag),
                TaskStatus(RemoteState.ENDED, cause.name if cause else "", detail),
            )


def ending(status: TaskStatus | None, log: str, job_id: str) -> Ending:
    if not status or not (cause := EndCause.__members__.get(status.name)):
        return Ending(status.detail if status else "")
    return Ending(status.detail, cause.verdict(f"Grid Engine ended the job ({status.detail})"), cause.evicts)


def _end_cause(fields: dict[str, str]) -> EndCause | None:
    code, _, words = fields.get("failed", "0").partition(" ")
    if "enforced" not in words:
        usual = {"0": None, "100": EndCause.CANCELLED, "25": EndCause.PREEMPTED, "24": EndCause.PREEMPTED}
        return usual.get(code, EndCause.NODE_FAILED if code in ("19", "21", "22") else EndCause.OTHER)
    # One code stands for three limits, so the figures must tell. Those of the queue are not among them.
    limits = {name: float(value) for name, value in re.findall(r"(h_rt|h_cpu)=(\d+)", fields.get("category", ""))}
    named = re.findall("h_rt|h_cpu|h_vmem|h_rss", words)
    used = {name: _number(fields.get(field, "")) for name, field in (("h_rt", "ru_wallclock"), ("h_cpu", "cpu"))}
    reached = named if len(named) == 1 else [name for name, limit in limits.items() if used[name] >= limit - 1]
    if reached:
        return {"h_rt": EndCause.TIME, "h_cpu": EndCause.CPU_TIME}.get(reached[0], EndCause.MEMORY)
    return EndCause.MEMORY if "h_rt" in limits or _is_near_its_memory(fields) else EndCause.TIME


def _is_near_its_memory(fields: dict[str, str]) -> bool:
    asked = re.search(r"h_vmem=(\d+\.?\d*[kmgtKMGT]?)", fields.get("category", ""))
    peak = re.match(r"[\d.]+[KMGT]?", fields.get("maxvmem", ""))
    return bool(asked and peak and size(peak[0]) >= 0.9 * size(asked[1]) * _number(fields.get("slots", "1")))


def _number(text: str) -> float:
    match = re.match(r"\d+(\.\d+)?", text)
    return float(match[0]) if match else 0
