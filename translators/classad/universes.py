"""Reads from a job's ad which universe it asks for: a container, an interactive session, or one that we don't run."""

from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.jobad import UNIVERSES
from translators.job import Job

PVM = 4
LOCAL_UNIVERSES = ("local", "scheduler")  # such a job runs in its own folder here, takes no slot and goes to no site

_APPTAINERS = ("apptainer", "singularity")
_DOCKER = "docker://"
_UNSUPPORTED = {
    PVM: "the pvm universe is retired; use `universe = parallel`",
    UNIVERSES["vm"]: "gridgate starts no virtual machines; use `universe = container` with container_image",
}


def unsupported_universe(ad: Ad) -> str:
    """Why no site runs this job's universe, and what to use instead. Empty for a supported universe."""
    return _UNSUPPORTED.get(ad.integer("JobUniverse"), "")


def image_of(ad: Ad) -> str:
    """As Apptainer would name it; empty for a job with none."""
    if docker := ad.text("DockerImage"):
        return _DOCKER + docker.removeprefix(_DOCKER)
    return ad.text("ContainerImage") or ad.text("SingularityImage")


def runtimes(job: Job) -> tuple[str, ...]:
    """Those that can start the job's image, the preferred one first."""
    if not image_of(job.ad).startswith(_DOCKER):
        return _APPTAINERS
    return ("docker", "podman", *_APPTAINERS) if job.ad.value("WantDocker") else (*_APPTAINERS, "podman", "docker")


def rewrites(job: Job) -> tuple[str, ...]:
    """Which of `java`, `container`, `display` and `session` were applied to this job."""
    return tuple(map(str, own_attributes.listed(job.ad, own_attributes.REWRITES)))


def is_interactive(ad: Ad) -> bool:
    return ad.value("InteractiveJob") is True
