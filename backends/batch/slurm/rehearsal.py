"""The last steps of `sites check` for Slurm, which try plain jobs with `sbatch --test-only`. That queues nothing."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from backends.base import CheckStep, CheckWarning, PermanentError
from backends.batch.checks import PLAIN_JOB
from backends.batch.dialect import SubmitLimitError
from backends.batch.slurm.formats import is_about_account, submit_error
from backends.transport.shell import Reply
from translators.job import Job

_MOST_THREADS = 4  # of one core, each of which Slurm counts as a CPU


def rehearse(
    test: Callable[[Job], Reply], has_jobs: Callable[[], bool], accounts: Callable[[], str]
) -> Iterator[CheckStep]:
    plain = test(PLAIN_JOB)
    timed = test(replace(PLAIN_JOB, wall_time=60)) if plain.status else plain
    if plain.status and plain.complaint != timed.complaint:
        cure = 'Give each job a `batch_runtime`, or all a default, as in extra_args = "--time=60".'
        yield CheckWarning("time limit", True, f"sbatch refuses a job without one: {plain.complaint}", cure)
    if not timed.status:
        yield _accepted(timed.err)
        return
    error = submit_error(timed.complaint, refused=True)
    if isinstance(error, SubmitLimitError) and (error.is_shared or has_jobs()):
        cure = "Jobs wait until there is room. If none of yours is queued under this account, set the site's `project`."
        yield CheckWarning("submit", True, f"Slurm takes no more of your jobs for now: {timed.complaint}", cure)
    elif isinstance(error, SubmitLimitError) or is_about_account(timed.complaint):
        cure = f"Set the site's `project` to an account that may submit{(names := accounts()) and f': {names}'}."
        yield CheckStep("account", False, f"sbatch refuses a plain job: {timed.complaint}", cure)
    elif isinstance(error, PermanentError):
        cure = "Correct the site's `project` or `extra_args`, unless your jobs themselves ask for what Slurm misses."
        yield CheckStep("options", False, f"sbatch refuses a plain job: {timed.complaint}", cure)
    else:
        raise error


def _accepted(said: str) -> CheckStep:
    given = re.search(r"using (\d+) processors.* in partition (\S+)", said)
    if given and int(given[1]) > _MOST_THREADS:
        detail = f"the partition {given[2]} gives a one-core job {given[1]} CPUs, and the site may charge for them all"
        return CheckWarning("options", True, detail, "Unless your jobs fill a node, set `queue` to a shared partition.")
    return CheckStep("options", True, "sbatch takes a plain job")
