"""Finds java, Xvfb, DMTCP and container runtimes on this machine, and tests that a runtime works."""

import functools
import os
import shutil
import subprocess
import time

from translators.classad import own_attributes
from translators.classad.universes import image_of, is_interactive, runtimes
from translators.errors import InputError
from translators.job import Job
from translators.runner import standard
from translators.runner.universes.containers import no_runtime

_PROBE_SECONDS = 30  # how long a container runtime may take to answer, and how long its answer counts


def check(job: Job) -> None:
    """Raises InputError if the job has an image and no runtime here can start it. It may start processes."""
    if not image_of(job.ad) or is_interactive(job.ad):
        return
    found = filter(None, (find(job, name) for name in runtimes(job)))
    variables, period = tuple(job.environment.items()), int(time.monotonic() // _PROBE_SECONDS)
    settings = tuple(pair for pair in variables if pair[0].startswith(("DOCKER_", "CONTAINER", "XDG_")))
    if not any(_runtime_works(runtime, settings, period) for runtime in found):
        raise InputError(no_runtime(job, "this machine"))


def find(job: Job, tool: str) -> str:
    """The tool's path on the job's own PATH, or else on the submitter's. Empty if it is on neither."""
    if tool == standard.LAUNCHER and job.dmtcp:
        return _which(tool, job.dmtcp, int(time.monotonic()))
    folders = f"{job.environment.get('PATH', '')}:{job.ad.text(own_attributes.TOOL_PATH)}".split(":")
    return _which(tool, ":".join(filter(os.path.isabs, folders)), int(time.monotonic()))


@functools.lru_cache(maxsize=16)
def _which(tool: str, path: str, second: int) -> str:
    return shutil.which(tool, path=path) or ""


@functools.lru_cache(maxsize=16)
def _runtime_works(runtime: str, settings: tuple[tuple[str, str], ...], period: int) -> bool:
    """A Docker client is often installed with no engine that the user may reach."""
    question = "info" if runtime.endswith(("docker", "podman")) else "--version"
    environ = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | dict(settings)
    try:
        done = subprocess.run([runtime, question], env=environ, input=b"", capture_output=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
