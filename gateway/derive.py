"""From a stored ad to the Job that one attempt sends."""

import functools
import os
import shutil
import subprocess
import time

from translators import own_attributes, parallel, targets, universes
from translators.ad import Ad
from translators.errors import InputError
from translators.job import Command, Job
from translators.jobad import UNIVERSES, job_from_ad
from translators.submit import matchtime
from translators.universes import containers

_PROBE_SECONDS = 30  # how long a container runtime may take to answer, and how long its answer counts


def job_at(resource: str, ad: Ad, commands: tuple[Command, ...], machine: Ad | None = None) -> Job:
    """With a `machine`, the job as it is sent: `$$()` is filled in, and its universe is spelt out.

    Without one, the job as it was written, if this site can start it at all. Raises InputError.
    """
    job = job_from_ad(ad if machine is None else matchtime.expand(ad, machine), commands)
    if job.extra_xrsl and targets.target_for(resource) == "xrsl":
        from translators.xrsl.merge import absorb

        job = absorb(job)
    if machine is None:
        _check_startable(job, resource)
        return job
    if resource == targets.LOCAL:
        return universes.plain(job, targets.LOCAL, locate=functools.partial(_locate, job))
    return universes.plain(job, targets.target_for(resource))


def gives_shell(resource: str) -> bool:
    return resource.partition(" ")[0].lower() in (targets.LOCAL, "batch", "slurm")


def _check_startable(job: Job, resource: str) -> None:
    if job.proc and parallel.is_parallel(job) and job.ad.value("JobUniverse") != UNIVERSES["grid"]:
        raise InputError(
            "HTCondor joins all that a parallel file queues into one job, and gridgate can't; queue once, with every "
            "node in machine_count and $(Node) to tell them apart, or submit separate jobs one at a time"
        )
    if universes.is_interactive(job.ad):
        if not gives_shell(resource):
            raise InputError(
                f"`{resource}` gives no shell in a job; the built-in pool and `batch slurm` do, "
                "so add `--site local` for a shell among the same inputs here"
            )
    elif resource == targets.LOCAL and containers.image_of(job.ad):
        found = filter(None, (_locate(job, name) for name in containers.runtimes(job)))
        variables, period = tuple(job.environment.items()), int(time.monotonic() // _PROBE_SECONDS)
        settings = tuple(pair for pair in variables if pair[0].startswith(("DOCKER_", "CONTAINER", "XDG_")))
        if not any(_answers(runtime, settings, period) for runtime in found):
            raise InputError(containers.no_runtime(job, "this machine"))


def _locate(job: Job, tool: str) -> str:
    """On the job's own PATH, and then on the submitter's."""
    folders = f"{job.environment.get('PATH', '')}:{job.ad.text(own_attributes.TOOL_PATH)}".split(":")
    return _which(tool, ":".join(filter(os.path.isabs, folders)), int(time.monotonic()))


@functools.lru_cache(maxsize=16)
def _which(tool: str, path: str, second: int) -> str:
    return shutil.which(tool, path=path) or ""


@functools.lru_cache(maxsize=16)
def _answers(runtime: str, settings: tuple[tuple[str, str], ...], period: int) -> bool:
    """A Docker client is often installed with no engine that the user may reach."""
    question = "info" if runtime.endswith(("docker", "podman")) else "--version"
    environ = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | dict(settings)
    try:
        done = subprocess.run([runtime, question], env=environ, input=b"", capture_output=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
