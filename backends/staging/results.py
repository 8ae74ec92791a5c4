"""From a sandbox that the runner has left to the attempt's outcome."""

import os
from pathlib import Path

from backends.base import HoldCode, Outcome, PermanentError
from backends.staging.checkpoints import settle
from backends.staging.files import failure, read_file
from backends.staging.landing import MAX_LIST_BYTES, Landing
from backends.staging.nodes import Node, land_nodes
from translators import runner
from translators.job import Job
from translators.runner import checkpoints, parallel
from translators.runner.record import MAX_RECORD_BYTES, read_record


def land(
    job: Job, sandbox: Path, *, verdict: PermanentError | None = None, site_schemes: frozenset[str] = frozenset()
) -> Outcome:
    """Read the record, and land streams and outputs. The sandbox stays intact, so a TransientError costs no rerun."""
    if parallel.is_parallel(job):
        folders = [sandbox]
        if (others := sandbox / parallel.SANDBOXES).is_dir():
            folders += (others / str(node) for node in range(1, job.nodes))
        nodes = [_read(parallel.on_node(job, node), folder, site_schemes) for node, folder in enumerate(folders)]
        return land_nodes(nodes, verdict)
    landing, record, new_files = _read(job, sandbox, site_schemes)
    outcome = landing.conclude(record, new_files, verdict)
    settle(job, outcome, f"{sandbox}/{checkpoints.SAVED}")
    return outcome


def _read(job: Job, sandbox: Path, site_schemes: frozenset[str]) -> Node:
    try:
        record = read_record(read_file(f"{sandbox}/{runner.RECORD}", MAX_RECORD_BYTES))
        listed = read_file(f"{sandbox}/{runner.OUTPUT_LIST}", MAX_LIST_BYTES) if job.outputs is None else b""
    except OSError as error:
        raise failure(f"can't read the job's record in {sandbox}", error, HoldCode.OUTPUT_TRANSFER) from None
    landing = Landing(job, str(sandbox), runner.sent_by_site(job, site_schemes), {})
    return Node(landing, record, os.fsdecode(listed).split("\0"))
