"""From the sandboxes that a job has left to its attempt's outcome, at a site or in the built-in pool."""

import os
from collections.abc import Sequence
from pathlib import Path

from backends.base import HoldCode, Outcome, PermanentError
from backends.staging.checkpoints import settle
from backends.staging.endings import with_last_usage
from backends.staging.files import failure, read_file
from backends.staging.landing import MAX_LIST_BYTES, Landing
from backends.staging.nodes import Node, land_nodes
from translators import runner
from translators.job import Job
from translators.runner import checkpoints, parallel
from translators.runner.record import MAX_RECORD_BYTES, Record, pairs_of, read_record
from translators.runner.urls import at_node


def land(
    job: Job, sandbox: Path, *, verdict: PermanentError | None = None, site_schemes: frozenset[str] = frozenset()
) -> Outcome:
    """Read the record, and land streams and outputs. The sandbox stays intact, so a TransientError costs no rerun."""
    folders = [sandbox]
    if parallel.is_parallel(job) and (others := sandbox / parallel.SANDBOXES).is_dir():
        folders += (others / str(node) for node in range(1, job.nodes))
    nodes = []
    for on_node, folder in zip(jobs_by_node(job), folders, strict=False):
        try:
            landing = Landing(on_node, str(folder), sent_from(on_node, folder, site_schemes), {})
            nodes.append(read_node(landing, record_in(f"{folder}/{runner.RECORD}"), f"{folder}/{runner.OUTPUT_LIST}"))
            so_far = record_in(f"{sandbox}/{runner.USAGE}")
        except OSError as error:
            raise failure(f"can't read the job's record in {folder}", error, HoldCode.OUTPUT_TRANSFER) from None
    return with_last_usage(conclude(job, nodes, verdict, f"{sandbox}/{checkpoints.SAVED}"), so_far)


def sent_from(job: Job, sandbox: Path, site_schemes: frozenset[str]) -> dict[str, str]:
    """As `runner.sent_by_site`, for a job that has run. Settings change, but the runner has listed all that is ours."""
    if not (bound := runner.bound_for(job, site_schemes)):
        return {}
    listed = set(os.fsdecode(read_file(f"{sandbox}/{runner.OUTPUT_LIST}", MAX_LIST_BYTES)).split("\0"))
    if runner.RECORD not in listed:
        return runner.sent_by_site(job, site_schemes)
    return {path: url for path, url in bound.items() if path not in listed and not at_node(job, url)}


def conclude(job: Job, nodes: Sequence[Node], verdict: PermanentError | None, checkpoint: str = "") -> Outcome:
    """Land each node's files, keep or drop the job's checkpoint, and return the outcome."""
    if parallel.is_parallel(job):
        return land_nodes(nodes, verdict)
    ((landing, record, new_files),) = nodes
    outcome = landing.conclude(record, new_files, verdict)
    settle(job, outcome, checkpoint)
    return outcome


def jobs_by_node(job: Job) -> list[Job]:
    """The job as each of its nodes runs it."""
    return [parallel.on_node(job, node) for node in range(job.nodes)] if parallel.is_parallel(job) else [job]


def record_in(path: str) -> Record | None:
    """The record in a file, if that is there and whole. Raises OSError."""
    return read_record(read_file(path, MAX_RECORD_BYTES))


def fields_in(path: str | Path) -> dict[str, str]:
    """What a record says so far, whether or not it is whole. Raises OSError."""
    return dict(pairs_of(read_file(str(path), MAX_RECORD_BYTES)))


def read_node(landing: Landing, record: Record | None, new_files_list: str) -> Node:
    """What one node left. Raises OSError."""
    listed = read_file(new_files_list, MAX_LIST_BYTES) if landing.job.outputs is None else b""
    return Node(landing, record, os.fsdecode(listed).split("\0"))
