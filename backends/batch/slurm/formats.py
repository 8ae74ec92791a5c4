"""Ids, ranges, resources and errors, as both Slurm's commands and slurmrestd spell them."""

import re
from collections.abc import Iterator, Sequence

from backends.base import PermanentError, SiteError, TransientError, UnsureError
from backends.batch.dialect import ArrayTooLargeError
from backends.batch.tasks import Task

_BUSY = re.compile(
    r"MaxSubmit|Required partition not available|\(connect failure\)|temporarily (unable|unavailable|disabled)"
    r"|in standby mode|submissions? (are )?disabled|authentication error|Invalid authentication|I/O error writing"
    r"|configuration source|command not found|sbatch: not found",
    re.IGNORECASE,
)
_LOST = re.compile(
    r"timed out|Zero Bytes|\((send|receive|shutdown) failure\)|Unexpected (missing socket|message)|Connection reset"
    r"|Communication \w+ failure",
    re.IGNORECASE,
)


def slurm_id(task: Task) -> str:
    return f"{task.job_id}_{task.array_index}" if task.array_index else task.job_id


def array_option(indexes: Sequence[range]) -> str:
    return ",".join(f"{run[0]}-{run[-1]}" for run in indexes)


def expand_indexes(ranges: str) -> Iterator[str]:
    """The indexes in `1,4-9:2%3`."""
    for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", ranges.partition("%")[0]):
        yield from map(str, range(int(first), int(last or first) + 1, int(step or 1)))


def gpus_in(gres: str) -> int:
    """The GPUs in a node's GRES, such as `gpu:a100:2(S:0-1),tmp:1`."""
    return sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,]+)*?:(\d+)(?=,|$)", re.sub(r"\(.*?\)", "", gres))))


def memory_of(mebibytes: int) -> int | None:
    """A node's memory. Slurm says 1 where the site has not set it up."""
    return mebibytes if mebibytes > 1 else None


def submit_error(said: str, *, refused: bool) -> SiteError:
    """Classify a failed submit. Unknown words are a refusal if `refused`, and otherwise leave the job in doubt."""
    if _LOST.search(said):
        return UnsureError(f"Slurm's answer to a submission was lost: {said}")
    if "Invalid job array specification" in said:
        return ArrayTooLargeError(f"Slurm takes no array this large, so smaller ones follow: {said}")
    if "MaxSubmit" in said:
        return TransientError(
            f"Slurm takes no more of your jobs for now: {said}. Set the site's `max_jobs` below that."
        )
    if _BUSY.search(said):
        return TransientError(f"Slurm takes no jobs for now: {said}")
    if refused:
        return PermanentError(f"Slurm refused the job: {said}. Change the request with qedit, then release the job.")
    return UnsureError(f"a submission to Slurm ended without an answer: {said}")
