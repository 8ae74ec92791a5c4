"""This gateway's jobs in a remote queue. They are always looked up by token, since a job's id can change."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from backends.base import CredentialError, HoldCode, RemoteState, Report, Usage
from backends.condor.client import PoolClient
from translators.ad import Ad
from translators.classad import classads
from translators.htcondor import windows
from translators.htcondor.pool import DONE_WITH, OUT_OF_TIME, OUTPUT_ARCHIVE, TOKEN_ATTRIBUTE
from translators.job import KIB, Status
from translators.reasons import Cause

_REPLACED = "Replaced by gridgate"
_EXCEEDED = {102: Cause.OUT_OF_MEMORY, 104: Cause.OUT_OF_DISK}  # HTCondor's subcodes of OUT_OF_RESOURCES
_MAX_LISTED = 500
_ATTRIBUTES = [
    TOKEN_ATTRIBUTE,
    *("ClusterId", "ProcId", "JobStatus", "StageInFinish", "CompletionDate", "BytesSent", "DiskUsage"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "RemoveReason", "SpooledOutputFiles", "LastRejMatchReason"),
    *("RoutedToJobId", "JobCurrentStartExecutingDate", "RemoteHost", "RemoteUserCpu", "RemoteSysCpu"),
    *("ResidentSetSize_RAW", "DiskUsage_RAW"),
    *(windows.ATTRIBUTE, "LastRemoteHost", "ExitCode", "ExitBySignal", "ExitSignal"),
]
# Holds whose code means the same at the gateway. A hold by the pool's owner or policy is the site's doing.
_OWN_CODES = frozenset(HoldCode) - {HoldCode.USER, HoldCode.JOB_POLICY, HoldCode.POLICY_UNDEFINED}

_TRANSFERRING_OUTPUT = 6  # a JobStatus that the gateway's own queue lacks
_STATES: dict[int, tuple[RemoteState, str]] = {
    Status.IDLE: (RemoteState.QUEUED, "idle"),
    Status.RUNNING: (RemoteState.RUNNING, "running"),
    Status.REMOVED: (RemoteState.ENDED, "removed"),
    Status.COMPLETED: (RemoteState.ENDED, "completed"),
    _TRANSFERRING_OUTPUT: (RemoteState.RUNNING, "transferring output"),
    Status.SUSPENDED: (RemoteState.RUNNING, "suspended"),
}
_REASON_ATTRIBUTES: dict[int, str] = {Status.IDLE: "LastRejMatchReason", Status.REMOVED: "RemoveReason"}


class RemoteJob(NamedTuple):
    ad: Ad

    @property
    def id(self) -> str:
        return f"{self.ad.integer('ClusterId')}.{self.ad.integer('ProcId')}"

    @property
    def status(self) -> int:
        return self.ad.integer("JobStatus")

    @property
    def spooled(self) -> bool:
        """Whether it was ever free to run."""
        if self.status == Status.REMOVED and self.ad.text("RemoveReason").startswith(_REPLACED):
            return False
        return self.ad.integer("StageInFinish") > 0 or self.status not in (Status.HELD, Status.REMOVED)

    @property
    def completed(self) -> bool:
        return self.status == Status.COMPLETED or self.ad.integer("CompletionDate") > 0

    @property
    def has_runner(self) -> bool:
        return not self.ad.value(windows.ATTRIBUTE)

    @property
    def is_unrouted(self) -> bool:
        """A CE holds a job that no route has taken for 30 minutes."""
        return self.status == Status.HELD and "no matching routes" in self.ad.text("HoldReason")

    @property
    def output_size(self) -> int:
        """At least the size of what waits in the spool."""
        return max(self.ad.integer("BytesSent"), self.ad.integer("DiskUsage") * 1024)

    @property
    def usage(self) -> Usage | None:
        """As the pool last heard it. The runner's own figures replace these once the job has ended."""
        ad = self.ad
        if not (started := ad.integer("JobCurrentStartExecutingDate")):
            return None
        times = ad.integer("RemoteUserCpu"), ad.integer("RemoteSysCpu")
        memory, disk = (ad.integer(name) * KIB or None for name in ("ResidentSetSize_RAW", "DiskUsage_RAW"))
        host = ad.text("RemoteHost") or ad.text("LastRemoteHost")
        return Usage(started, host.rpartition("@")[2], *times, memory, disk)

    def report(self) -> Report:
        code = self.ad.integer("HoldReasonCode")
        if self.status == Status.HELD and code == HoldCode.SPOOLING:
            return Report(RemoteState.QUEUED, "spooling input")
        if self.status == Status.HELD:
            subcode, reason = self.ad.integer("HoldReasonSubCode"), self.ad.text("HoldReason")
            detail = f"the pool held job {self.id} (code {code}, subcode {subcode}): {reason}"
            if OUTPUT_ARCHIVE in reason:
                detail += ". The runner was killed, or the node has no tar or no free space"
            if self.is_unrouted:
                detail += ". None of our jobs is routed there; ask the site which jobs its routes take"
            if (code, subcode) == (HoldCode.JOB_POLICY, OUT_OF_TIME):
                code = HoldCode.EXECUTE_DURATION
            cause = _exceeded_resource(subcode, reason) if code == HoldCode.OUT_OF_RESOURCES else Cause.OTHER
            return Report(RemoteState.STUCK, detail, code if code in _OWN_CODES else HoldCode.SITE, cause, self.usage)
        if self.status not in _STATES:
            return Report(RemoteState.UNKNOWN, f"JobStatus {self.status}")
        why = self.ad.text(_REASON_ATTRIBUTES.get(self.status, "")).strip()
        state, name = _STATES[self.status]
        return Report(
            state, f"{name}: {why}" if why else name, usage=self.usage if state is RemoteState.RUNNING else None
        )


def _exceeded_resource(subcode: int, reason: str) -> Cause:
    """Whether the pool held a job for its memory or its disk. A pool that gives no subcode says so only in words."""
    about_disk = "disk" in reason.lower() and "memory" not in reason.lower()
    return _EXCEEDED.get(subcode, Cause.OUT_OF_DISK if about_disk else Cause.OUT_OF_MEMORY)


class Queue:
    def __init__(self, client: PoolClient, gateway_id: str) -> None:
        self._client = client
        # An HTCondor-CE routes a job by copying it, token and all; the copy is the CE's to manage.
        prefix = f"substr({TOKEN_ATTRIBUTE}, 0, {len(gateway_id)}) =?= {classads.quote(gateway_id)}"
        self._ours = f"{prefix} && RoutedFromJobId is undefined"
        self._polled: dict[str, RemoteJob] = {}

    def poll(self, tokens: Iterable[str]) -> dict[str, Report]:
        """While a CE runs some of our jobs, one that it has not routed only waits for room, and is released."""
        jobs = self._polled = self.query()
        reports = {token: jobs[token].report() if token in jobs else Report(RemoteState.ABSENT) for token in tokens}
        waiting = [token for token in reports if token in jobs and jobs[token].is_unrouted]
        if waiting and any(job.ad.text("RoutedToJobId") and not job.completed for job in jobs.values()):
            self._act("Release", waiting, f"JobStatus == {Status.HELD}", "Released by gridgate")
            reports |= dict.fromkeys(waiting, Report(RemoteState.QUEUED, "idle: the CE's route is full"))
        return reports

    def ended(self, tokens: Sequence[str]) -> dict[str, RemoteJob]:
        """As `query`, but it reuses the last poll's answer, once, if that saw them all complete."""
        seen = {token: self._polled.pop(token) for token in tokens if token in self._polled}
        is_enough = len(seen) == len(tokens) and all(job.status == Status.COMPLETED for job in seen.values())
        return seen if is_enough else self.query(tokens)

    def query(self, tokens: Iterable[str] | None = None) -> dict[str, RemoteJob]:
        """Each token's job, in one query. A spooled job is chosen over unspooled duplicates."""
        constraints = [] if tokens is None else list(self.constraints(tokens))
        constraint = constraints[0] if len(constraints) == 1 else self._ours
        jobs = [RemoteJob(Ad(ad)) for ad in self._client.call("query", constraint=constraint, attributes=_ATTRIBUTES)]
        jobs.sort(key=lambda job: (job.spooled, job.status != Status.REMOVED, job.ad.integer("ClusterId")))
        return {job.ad.text(TOKEN_ATTRIBUTE): job for job in jobs}

    def constraints(self, tokens: Iterable[str]) -> Iterator[str]:
        listed = tuple(tokens)
        for start in range(0, len(listed), _MAX_LISTED):
            yield f"{self._ours} && member({TOKEN_ATTRIBUTE}, {classads.unparse(listed[start : start + _MAX_LISTED])})"

    def supersede(self, tokens: Iterable[str]) -> None:
        """Make sure that unspooled jobs never run. They stay in the queue as proof of that, until `purge`."""
        self._act("Remove", tokens, f"JobStatus == {Status.HELD} && StageInFinish is undefined", _REPLACED)

    def remove(self, tokens: Iterable[str]) -> None:
        self._act("Remove", tokens, f"JobStatus != {Status.REMOVED}", DONE_WITH)

    def suspend(self, token: str, stopped: bool) -> None:
        self._act("Suspend" if stopped else "Continue", [token], "true", "By gridgate")

    def annotate(self, token: str, name: str, text: str) -> None:
        if self.query([token]):  # an edit of no job is an error
            self._client.call(
                "edit", constraint=next(self.constraints([token])), attribute=name, value=classads.quote(text)
            )

    def purge(self, tokens: Iterable[str]) -> None:
        """Drop the removed jobs that `leave_in_queue` keeps. Those of `remove` go by themselves once stopped."""
        kept = f'JobStatus == {Status.REMOVED} && substr(RemoveReason, 0, {len(DONE_WITH)}) =!= "{DONE_WITH}"'
        self._act("RemoveX", tokens, kept, DONE_WITH)

    def _act(self, action: str, tokens: Iterable[str], condition: str, reason: str) -> None:
        for constraint in self.constraints(tokens):
            if self._client.call("act", action=action, constraint=f"{constraint} && {condition}", reason=reason):
                raise CredentialError(
                    f"{self._client.name} does not let the token in {self._client.token_file} act on our jobs. "
                    "Use a token of the user who submitted them."
                )
