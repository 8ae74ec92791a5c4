"""A job's image, started by whichever runtime the node has."""

import posixpath
import re
from dataclasses import replace

from translators.classad.jobad import input_named
from translators.classad.universes import image_of, runtimes
from translators.job import Job, url_scheme
from translators.runner import urls
from translators.runner.universes.launch import Place, wrapped

# What describes the submitter's machine would spoil the image's own settings.
_OF_THIS_MACHINE = re.compile(r"(LD_LIBRARY_)?PATH|LD_PRELOAD|HOME|SHELL|(OLD)?PWD|_|SHLVL")
# Also passed in where the pool, the site or the runner has set them.
_OURS = (
    *("_CONDOR_JOB_AD", "_CONDOR_MACHINE_AD", "_CONDOR_PROCNO", "_CONDOR_NPROCS", "CUDA_VISIBLE_DEVICES"),
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "DISPLAY", "XAUTHORITY"),
    *("X509_USER_PROXY", "BEARER_TOKEN_FILE", "_CONDOR_CREDS"),
)


def no_runtime(job: Job, machine: str) -> str:
    *others, last = runtimes(job)
    return (
        f"the image {image_of(job.ad)} needs {', '.join(others)} or {last}, and {machine} has none that works;"
        " install one, choose another site, or remove the image from the job to run it without"
    )


def rewrite(job: Job, place: Place) -> Job:
    ad, image = job.ad, image_of(job.ad)
    if place.managed and not place.in_place and url_scheme(image) in urls.AT_GATEWAY.keys() - urls.WEB:
        fetched = input_named(image)  # no runtime fetches such a URL itself
        job, image = replace(job, inputs=(*job.inputs, fetched)), fetched.name
    if place.in_place and not url_scheme(image):
        image = job.path(ad.text("ContainerImageFullPath") or image)
    elif not url_scheme(image):
        image = posixpath.join(".", image)
    action = "exec" if job.executable else "run"
    if not place.managed:
        return wrapped(job, place, "apptainer", action, *(["--nv"] if job.gpus else []), image)
    names = (name for name in job.environment if not (name in job.inherited and _OF_THIS_MACHINE.fullmatch(name)))
    in_place_program = place.in_place and job.transfer_executable and job.path(job.executable)
    return wrapped(
        job,
        place,
        *place.script("container"),
        "\n".join(filter(None, map(place.locate, runtimes(job)))),
        image,
        "entrypoint" if job.executable and ad.value("DockerOverrideEntrypoint") else action,
        " ".join(name for name in dict.fromkeys((*names, *_OURS)) if name.isascii() and name.isidentifier()),
        ad.text("ContainerTargetDir"),
        in_place_program or "",
        ad.text("DockerNetworkType"),
        ad.text("DockerPullPolicy"),
        "gpus" if job.gpus else "",
    )
