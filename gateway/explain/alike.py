"""How to apply one job's cure to the others of its cluster that need the same."""

import itertools
import shlex
from dataclasses import replace

from gateway.explain.explanation import Explanation
from gateway.lifecycle import policy
from gateway.lifecycle.states import Status
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.classad import own_attributes

_MOST_READ = 2000  # so that an answer stays quick in a large cluster
_MOST_NAMED = 100


def with_others(store: Store, job: StoredJob, answer: Explanation) -> Explanation:
    """Add a line on them, for a job that is held by a fault or can't start."""
    status = Status(job.ad.integer("JobStatus"))
    has_fault = status is Status.HELD and policy.failed(job.ad)
    is_own_cure = str(job.id) in answer.command.split()  # it may concern another job, which this one waits for
    if not (is_own_cure and (has_fault or answer.can_start is False)):
        return answer
    cluster = Selection((job.id.cluster,))
    read = list(itertools.islice(store.jobs.queued(cluster, status), _MOST_READ))
    procs = [other.id.proc for other in read if _cause(other) == _cause(job)]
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


def _cause(job: StoredJob) -> object:
    """Jobs that wait share a demand if they ask the same of a machine."""
    if job.ad.integer("JobStatus") != Status.HELD:
        return job.demand
    return [job.ad.value(name) for name in ("HoldReasonCode", "HoldReasonSubCode", own_attributes.HOLD_CAUSE)]
