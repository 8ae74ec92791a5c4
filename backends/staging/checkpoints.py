"""The checkpoint that the gateway keeps for a job, between its attempts."""

import os
from contextlib import suppress

from backends.base import HoldCode, Outcome
from backends.staging.archive import is_whole
from backends.staging.files import copy_file, failure
from translators.job import Job
from translators.runner import checkpoints
from translators.translation import StagedFile

KEPT = "checkpoint.tar"  # in the job's checkpoint folder


def kept_path(job: Job) -> str:
    """The path of the job's kept checkpoint. Empty where there is no gateway to keep one."""
    return job.checkpoint_folder and os.path.join(job.checkpoint_folder, KEPT)


def to_resume(job: Job) -> tuple[StagedFile, ...]:
    if not checkpoints.rules_of(job) or not os.path.isfile(path := kept_path(job)):
        return ()
    return (StagedFile(checkpoints.RESUMED, path, os.path.getsize(path), 0o600),)


def settle(job: Job, outcome: Outcome, newer: str = "") -> None:
    """Drop the checkpoint of a job that is over. Otherwise keep `newer` in its place, if that is there and whole."""
    if not checkpoints.rules_of(job) or not (path := kept_path(job)):
        return
    part = f"{path}.part"
    try:
        _remove(part)
        if _is_over(job, outcome):
            _remove(path)
        elif os.path.isfile(newer) and is_whole(newer):
            os.makedirs(job.checkpoint_folder, 0o700, exist_ok=True)
            copy_file(newer, part, 0o600)
            with open(part, "rb") as written:
                os.fsync(written.fileno())
            os.rename(part, path)
    except OSError as error:
        raise failure(f"can't keep the checkpoint {path}", error, HoldCode.OUTPUT_TRANSFER) from None


def _is_over(job: Job, outcome: Outcome) -> bool:
    """Whether the job will not run again. Its policy may answer a failure with another run."""
    if outcome.failure or outcome.evicted:
        return False
    has_policy = job.ad.value("OnExitRemove") not in (None, True) or job.ad.value("OnExitHold") not in (None, False)
    return not has_policy or outcome.exit_code == job.ad.integer("JobSuccessExitCode")


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
