"""From a stored ad to the Job that one attempt sends."""

import functools

from backends import registry
from translators import targets
from translators.ad import Ad
from translators.classad.jobad import UNIVERSES, job_from_ad
from translators.classad.universes import is_interactive
from translators.errors import InputError
from translators.htcondor.read import matchtime
from translators.job import Command, Job
from translators.runner import parallel


def job_at(resource: str, ad: Ad, commands: tuple[Command, ...], machine: Ad | None = None) -> Job:
    """With a `machine`, the job as it is sent: `$$()` is filled in, and its universe is spelt out.

    Without one, the job as it was written, if this site can start it at all. Raises InputError.
    """
    job = job_from_ad(ad if machine is None else matchtime.expand(ad, machine), commands)
    kind = registry.kind_of(resource)
    job = targets.with_extras(kind.target, job)
    if machine is None:
        _check_startable(job, resource)
        return job
    return targets.as_vanilla(kind.target, job, functools.partial(kind.find_tool, job))


def gives_shell(resource: str) -> bool:
    return registry.kind_of(resource).gives_shell


def _check_startable(job: Job, resource: str) -> None:
    if job.proc and parallel.is_parallel(job) and job.ad.value("JobUniverse") != UNIVERSES["grid"]:
        raise InputError(
            "HTCondor joins all that a parallel file queues into one job, and gridgate can't; queue once, with every "
            "node in machine_count and $(Node) to tell them apart, or submit separate jobs one at a time"
        )
    if is_interactive(job.ad):
        if not gives_shell(resource):
            raise InputError(
                f"`{resource}` gives no shell in a job; the built-in pool and `batch slurm` do, "
                "so add `--site local` for a shell among the same inputs here"
            )
    elif check := registry.kind_of(resource).check_tools:
        check(job)
