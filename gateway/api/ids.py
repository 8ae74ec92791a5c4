"""Job ids as the front ends read them: `12` is a cluster and `12.3` a job."""

from collections.abc import Sequence

from gateway.operations.constraints import narrow
from gateway.store.selection import Selection, is_id
from translators.classad import classads

__all__ = ["check_constraint", "constraint_for", "is_id"]


def check_constraint(constraint: str) -> None:
    """Raises InputError unless it is an expression."""
    narrow(constraint) if constraint else classads.parse(constraint)


def constraint_for(ids: Sequence[str], owners: Sequence[str] = ()) -> str:
    """Return a ClassAd expression that is true for these jobs and clusters, and for these owners' jobs."""
    clusters, jobs = Selection.of(ids)
    by_owner = [f"Owner == {classads.unparse_old(owner)}" for owner in owners]
    by_cluster = [f"ClusterId == {cluster}" for cluster in clusters]
    by_job = [f"ClusterId == {job.cluster} && ProcId == {job.proc}" for job in jobs]
    return " || ".join([*by_owner, *by_cluster, *by_job])
