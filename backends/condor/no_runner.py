"""The result of a job that ran with no runner, from the pool's own ad and the files that the pool brought back."""

import os
from dataclasses import replace
from pathlib import Path

from backends.base import HoldCode, Outcome, PermanentError
from backends.condor.queue import RemoteJob
from backends.staging.landing import Landing
from translators import runner
from translators.htcondor import windows
from translators.job import Job
from translators.runner import top_level
from translators.runner.record import Record


def land(job: Job, remote: RemoteJob, folder: Path) -> Outcome:
    """Raises OSError, or a TransientError that costs no rerun."""
    arrived = set(os.listdir(folder))
    places = {path: top_level.name(path) for path in runner.streams_of(job)}
    # A fetch succeeds, and brings nothing, if the job has just left the queue.
    if not arrived and (places or remote.ad.text("SpooledOutputFiles")):
        reason = "the pool gave back none of the job's files; release it to run it again"
        return Outcome(failure=PermanentError(reason, HoldCode.OUTPUT_TRANSFER))
    if job.outputs is not None:
        names = [output if output in arrived else windows.arrival_name(output) for output in job.outputs]
        job = replace(job, outputs=tuple(output.replace("\\", "/") for output in job.outputs))
        paths = runner.output_paths(job)
        places |= {paths[output]: name for output, name in zip(job.outputs or (), names, strict=True)}
    new_files = sorted(name for name in arrived - set(runner.staying_files(job)) if not name.startswith(runner.FOLDER))
    landing = Landing(job, str(folder), (), {path: str(folder / name) for path, name in places.items()})
    return landing.conclude(_record(remote), new_files, None)


def _record(remote: RemoteJob) -> Record:
    """Windows has exit codes of 32 bits, and the pool gives those from 2**31 up as negative."""
    ad, usage = remote.ad, remote.usage
    code = ad.value("ExitCode")
    record = Record(signal=ad.integer("ExitSignal") or None) if ad.value("ExitBySignal") is True else Record()
    if type(code) is int and ad.value("ExitBySignal") is False:
        record = Record(exit_code=code)
    if not usage or not usage.started:
        return record
    return record._replace(
        host=usage.host,
        began=usage.started,
        wall_seconds=max(0, ad.integer("CompletionDate") - usage.started),
        user_seconds=usage.user_seconds,
        system_seconds=usage.system_seconds,
        peak_memory=usage.peak_memory,
        peak_disk=usage.peak_disk,
    )
