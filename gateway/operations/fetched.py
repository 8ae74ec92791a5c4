"""Reads a file that a job has left at the gateway, unless what it holds is not that job's."""

import os
import posixpath

from backends import fingerprints
from backends.base import Excerpt
from backends.staging.files import read_part
from gateway.lifecycle.states import JobId, Phase, Stop
from gateway.store.database import Store
from gateway.store.selection import Selection
from translators import local, runner
from translators.errors import InputError
from translators.job import Job
from translators.runner import sharing

_CLOCK_SLACK = 2  # seconds; stored times are whole, and a file server has a clock of its own


class NotItsOwnError(InputError):
    """The file was overwritten, or the job's own never came home."""


def read(store: Store, job: Job, name: str, path: str, start: int | None, most: int) -> Excerpt | None:
    """As `read_part`. `name` is the file in the job's folder, and `path` the place that it comes home to."""
    job_id, shown = JobId(job.cluster, job.proc), posixpath.basename(name)
    if name == runner.STDERR and runner.joins_streams(job):
        name = runner.STDOUT
    stream = runner.streams_of(job).get(name, "")
    _, run = next(store.runs.read(Selection(jobs=(job_id,)), oldest_first=False), (job_id, None))
    was_stopped = run is not None and run.get("ExitBySignal") is None
    last = next((each for each in reversed(store.attempts.of_job(job_id)) if each.running or not was_stopped), None)
    if was_stopped and last and last.stop is Stop.DISCARD and not _goes_straight(job, stream, last.endpoint.is_local):
        raise NotItsOwnError(f"the last run of job {job_id} was stopped, and its {shown} was not kept")
    if not os.path.isfile(path):
        return None

    overwritten = NotItsOwnError(f"{path} has been written over since job {job_id} left its {shown} there")
    if stream and not was_stopped and (mark := job.ad.text(fingerprints.ATTRIBUTES[posixpath.basename(name)])):
        size = fingerprints.size_in(mark)  # what lies beyond was added by others
        if fingerprints.of_file(path, size) != mark:
            raise overwritten
        start = max(0, size - most) if start is None else min(start, size)
        return read_part(path, start, min(most, size - start))

    written = os.path.getmtime(path)
    if was_stopped and written < job.ad.integer("JobCurrentStartDate") - _CLOCK_SLACK:
        raise NotItsOwnError(f"the last run of job {job_id} was stopped, and {path} is older than that run")
    if last and last.phase >= Phase.SETTLED and written > last.since + _CLOCK_SLACK:
        raise overwritten
    return read_part(path, start, most)


def _goes_straight(job: Job, stream: str, is_local: bool) -> bool:
    """Whether a stream, or with none any other file, reaches its place while the job runs."""
    if stream in sharing.streamed(job):
        return True
    if is_local:
        return local.runs_in_place(job)
    return sharing.is_live(job, stream) if stream else job.shared_filesystem
