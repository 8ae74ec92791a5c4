"""The words that pick jobs on a command line: ids and owners."""

from gateway.store.selection import Selection, is_id
from translators import classads


def choose(words: list[str]) -> tuple[list[str], str]:
    """The ids, and a constraint. A job is meant if it fits any of the words."""
    ids = [word for word in words if is_id(word) or word[:1].isdigit()]
    owners = [f"Owner == {classads.unparse_old(word)}" for word in words if word not in ids]
    if not owners:
        return ids, ""
    clusters, jobs = Selection.of(ids)
    by_cluster = [f"ClusterId == {cluster}" for cluster in clusters]
    by_job = [f"ClusterId == {job.cluster} && ProcId == {job.proc}" for job in jobs]
    return [], " || ".join([*owners, *by_cluster, *by_job])
