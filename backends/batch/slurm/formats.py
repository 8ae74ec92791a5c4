"""Ids, ranges, resources and errors, as both Slurm's commands and slurmrestd spell them."""

import re
from collections.abc import Sequence

from backends.base import PermanentError, SiteError, TransientError, UnsureError
from backends.batch.dialect import ArrayTooLargeError, SubmitLimitError
from backends.batch.tasks import Task
from translators.reasons import Cause

_BUSY = re.compile(
    r"Required partition not available|\(connect failure\)|temporarily (unable|unavailable|disabled)"
    r"|in standby mode|submissions? (are )?disabled|authentication error|Invalid authentication|I/O error writing"
    r"|configuration source|command not found|sbatch: not found",
    re.IGNORECASE,
)
_POLICY = "violates accounting/QOS policy"  # sbatch also names the limit; slurmrestd does not
_NAMED_LIMIT = re.compile(r"\b(QOS|Assoc)(Max|Min|Grp)\w+|\bMax\w+PerAccount")
_SUBMIT_LIMIT = re.compile(r"(Max|Grp)Submit")
_ACCOUNT_CURE = "Name an account of yours in the site's `project` or the job's `batch_project`, and release the job."
_LOST = re.compile(
    r"timed out|Zero Bytes|\((send|receive|shutdown) failure\)|Unexpected (missing socket|message)|Connection reset"
    r"|Communication \w+ failure",
    re.IGNORECASE,
)


def slurm_id(task: Task) -> str:
    return f"{task.job_id}_{task.array_index}" if task.array_index else task.job_id


def array_option(indexes: Sequence[range]) -> str:
    return ",".join(f"{run[0]}-{run[-1]}" for run in indexes)


def gpus_in(gres: str) -> int:
    """The GPUs in a node's GRES, such as `gpu:a100:2(S:0-1),tmp:1`."""
    return sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,]+)*?:(\d+)(?=,|$)", re.sub(r"\(.*?\)", "", gres))))


def memory_of(mebibytes: int) -> int | None:
    """A node's memory. Slurm says 1 where the site has not set it up."""
    return mebibytes if mebibytes > 1 else None


def is_about_account(said: str) -> bool:
    return bool(re.search(r"\b(account|project)\b", said, re.IGNORECASE))


def submit_error(said: str, *, refused: bool) -> SiteError:
    """Classify a failed submit. Unknown words are a refusal if `refused`, and otherwise leave the job in doubt."""
    if _LOST.search(said):
        return UnsureError(f"Slurm's answer to a submission was lost: {said}")
    if "Invalid job array specification" in said:
        return ArrayTooLargeError(f"Slurm takes no array this large, so smaller ones follow: {said}")
    if _SUBMIT_LIMIT.search(said) or (_POLICY in said and not _NAMED_LIMIT.search(said)):
        hopeless = PermanentError(
            f"Slurm takes not even one job, though you have none there: {said}. Most likely the account may submit "
            f"nothing. {_ACCOUNT_CURE} If the account is right, ask for less.",
            cause=Cause.ACCOUNT,
        )
        waiting = f"Slurm takes no more of your jobs for now: {said}. They go as earlier ones end."
        if "PerUser" not in said:
            waiting += " If none of yours is queued under this account, set the site's `project` to another."
        return SubmitLimitError(waiting, hopeless, is_shared=bool(re.search("GrpSubmit|PerAccount", said)))
    if _BUSY.search(said):
        return TransientError(f"Slurm takes no jobs for now: {said}")
    if refused and is_about_account(said):
        return PermanentError(f"Slurm refused the job's account: {said}. {_ACCOUNT_CURE}", cause=Cause.ACCOUNT)
    if refused:
        return PermanentError(f"Slurm refused the job: {said}. Change the request with qedit, then release the job.")
    return UnsureError(f"a submission to Slurm ended without an answer: {said}")
