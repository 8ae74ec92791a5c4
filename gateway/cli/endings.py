"""The exit status of a wait for jobs, with a word on those that did not succeed."""

import sys
from collections.abc import Sequence

from gateway import Gateway, JobInfo, Status
from gateway.cli import printing
from gateway.formatting import ending, job_id
from translators.ad import Ad
from translators.classad.jobad import is_dag

_FAILURES_SHOWN = 10


def exit_status(gate: Gateway, ids: Sequence[str]) -> int:
    """That of the first DAG that did not succeed; else 1 if any job did not."""
    with gate._front.queue() as queue:
        dags = {name: ad for name in ids if (ad := queue.job(name if "." in name else f"{name}.0")) and is_dag(ad)}
        others = [name for name in ids if name not in dags]
        failures = [f"Job {job_id(ad)} {_failure(ad)}" for ad in (queue.unsuccessful(others) if others else ())]
    for failure in failures[:_FAILURES_SHOWN]:
        print(printing.one_line(failure), file=sys.stderr)
    if len(failures) > _FAILURES_SHOWN:
        print(f"... and {len(failures) - _FAILURES_SHOWN} more did not succeed.", file=sys.stderr)
    if len(failures) > 1:
        print(f"`gridgate report {' '.join(others[:_FAILURES_SHOWN])}` groups them by cause.", file=sys.stderr)
    return next(filter(None, [_of_dag(gate, ad) for ad in dags.values()]), 1 if failures else 0)


def _of_dag(gate: Gateway, ad: Ad) -> int:
    job = JobInfo(ad)
    if not job.succeeded or ad.value("DAG_NodesFailed"):  # a FINAL node's success does not hide these
        print(gate.why(job.id).text, file=sys.stderr)
    return {Status.REMOVED: 2, Status.HELD: 1}.get(job.status, 1 if job.exit_code is None else job.exit_code)


def _failure(ad: Ad) -> str:
    if ad.integer("JobStatus") == Status.HELD:
        return f"is held: {ad.text('HoldReason')}"
    if ad.integer("JobStatus") == Status.REMOVED:
        return f"was removed: {ad.text('RemoveReason')}"
    return ending(ad)
