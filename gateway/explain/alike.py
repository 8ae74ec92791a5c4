"""Which jobs are stuck for the same cause, and how to apply one job's cure to the others of its cluster."""

import itertools
import re
import shlex
from collections.abc import Hashable
from dataclasses import replace

from backends.base import HoldCode
from gateway.explain.explanation import Explanation
from gateway.lifecycle import policy
from gateway.lifecycle.states import Status
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.classad import own_attributes

_MOST_READ = 2000  # so that an answer stays quick in a large cluster
_MOST_NAMED = 100
# The reasons of these name a file, which is often each job's own.
_OF_FILES = {
    *(HoldCode.CANNOT_EXECUTE, HoldCode.CANNOT_OPEN_INPUT, HoldCode.CANNOT_OPEN_OUTPUT),
    *(HoldCode.INPUT_TRANSFER, HoldCode.OUTPUT_TRANSFER, HoldCode.BAD_IWD),
}


def hold_likeness(ad: Ad, batch: str = "") -> Hashable:
    """Return a key that is equal for jobs that are held for the same cause.

    A person's reason counts word for word. In a program's, numbers are ignored, and so are file names within a batch.
    """
    code, reason = ad.integer("HoldReasonCode"), ad.text("HoldReason")
    if code != HoldCode.USER and "holdreason" not in own_attributes.listed(ad, own_attributes.EDITED):
        reason = batch if code in _OF_FILES else re.sub(r"[0-9a-f]{16,}|[0-9]+", "0", reason)
    return code, ad.integer("HoldReasonSubCode"), ad.text(own_attributes.HOLD_CAUSE), reason


def with_others(store: Store, job: StoredJob, answer: Explanation) -> Explanation:
    """Add a line on the jobs with the same cause, for a job that is held by a fault or can't start."""
    status = Status(job.ad.integer("JobStatus"))
    has_fault = status is Status.HELD and policy.failed(job.ad)
    is_own_cure = str(job.id) in answer.command.split()  # it may concern another job, which this one waits for
    if not (is_own_cure and (has_fault or answer.can_start is False)):
        return answer
    cluster = Selection((job.id.cluster,))
    read = list(itertools.islice(store.jobs.queued(cluster, status), _MOST_READ))
    cause = _cause(job)
    procs = [other.id.proc for other in read if _cause(other) == cause]
    if len(procs) < 2:
        return answer
    count = f"{'At least ' * (len(read) == _MOST_READ)}{len(procs)} jobs of its cluster have the same cause"
    if len(procs) == store.jobs.counts(cluster).total():
        how = f"to mend them all, write {job.id.cluster}"
    elif len(procs) <= _MOST_NAMED:
        chosen = f"ClusterId == {job.id.cluster} && member(ProcId, {{{','.join(map(str, procs))}}})"
        how = f"to mend them all, write -constraint {shlex.quote(chosen)}"
    else:
        how = "to mend many at once, write a -constraint"
    return replace(answer, details=(*answer.details, f"{count}; {how} in place of {job.id}."))


def _cause(job: StoredJob) -> Hashable:
    """Jobs that wait share a demand if they ask the same of a machine."""
    return hold_likeness(job.ad) if job.ad.integer("JobStatus") == Status.HELD else job.demand
