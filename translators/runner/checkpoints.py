"""When a job's files are saved, and which. A checkpoint is one tar of sandbox paths, so a rename replaces it whole."""

import posixpath
from typing import NamedTuple

from translators.ad import Ad
from translators.classad.jobad import split_list
from translators.job import Job
from translators.ledger import Ledger
from translators.runner import standard
from translators.runner.parallel import is_parallel

SAVED = ".gridgate/checkpoint.tar"  # the newest that this attempt has made
RESUMED = ".gridgate/resume.tar"  # an earlier attempt's, sent as an input

_COMMANDS = ("checkpoint_exit_code", "transfer_checkpoint_files", "erase_output_and_error_on_restart")


class Rules(NamedTuple):
    exit_code: int | None  # on which the job is saved and started again
    on_eviction: bool
    names: tuple[str, ...] | None  # None means every new or changed top-level file
    needs_all: bool  # whether a checkpoint that lacks one of `names` is no checkpoint
    keeps_streams: bool


def are_asked_for(ad: Ad) -> bool:
    return _saves_files(ad) or standard.is_asked_for(ad)


def are_its_own(job: Job) -> bool:
    """Whether the program restarts from its files, so that they and its streams are saved for it."""
    return _saves_files(job.ad) and not is_parallel(job)


def _saves_files(ad: Ad) -> bool:
    return _exit_code(ad) is not None or saves_on_eviction(ad)


def rules_of(job: Job) -> Rules | None:
    """None for a job that makes no checkpoints."""
    if not are_its_own(job) and not standard.applies(job):
        return None
    exit_code = _exit_code(job.ad)
    listed = listed_files(job)
    names = listed or job.outputs
    erases_streams = job.ad.value("EraseOutputAndErrorOnRestart") is True
    return Rules(
        exit_code,
        saves_on_eviction(job.ad),
        names and tuple(posixpath.normpath(name) for name in names if is_savable(name)),
        bool(listed),
        exit_code is not None or (saves_on_eviction(job.ad) and not erases_streams),
    )


def listed_files(job: Job) -> tuple[str, ...]:
    return split_list(job.ad.text("TransferCheckpoint"))


def is_savable(name: str) -> bool:
    top = posixpath.normpath(name).split("/")[0]
    return top not in ("", ".", "..", ".gridgate") and "\0" not in name and "://" not in name


def claim(ledger: Ledger, job: Job, loss: str = "") -> None:
    """`loss` says when the target does not give a checkpoint back."""
    commands = (*_COMMANDS, *["when_to_transfer_output"] * saves_on_eviction(job.ad))
    rules = rules_of(job) if are_its_own(job) else None
    standard.claim(ledger, job, bool(loss))
    for command in commands:
        if rules and loss:
            ledger.approximate(command, "", loss)
        elif rules:
            ledger.emulated(command, "the job's files are saved, and it resumes from them")
        elif command == "when_to_transfer_output":
            ledger.approximate(command, "", "an evicted parallel job starts again without its files")
        elif is_parallel(job):
            ledger.dropped(command, "a parallel job makes no checkpoints; have it write them to shared storage")
        else:
            ledger.dropped(command, "it needs a number in checkpoint_exit_code, or ON_EXIT_OR_EVICT")
    if rules and rules.exit_code is not None and job.ad.value("EraseOutputAndErrorOnRestart") is True:
        ledger.dropped(_COMMANDS[-1], "with checkpoint_exit_code the streams always carry on, as in HTCondor")


def _exit_code(ad: Ad) -> int | None:
    code = ad.value("SuccessCheckpointExitCode")
    return code if type(code) is int else None


def saves_on_eviction(ad: Ad) -> bool:
    return ad.text("WhenToTransferOutput").upper() == "ON_EXIT_OR_EVICT"
