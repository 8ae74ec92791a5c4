"""From a stored ad to the Job that one attempt sends."""

from translators.ad import Ad
from translators.job import Command, Job
from translators.jobad import job_from_ad
from translators.submit import matchtime

_ARC_KINDS = ("arc", "nordugrid")


def job_at(resource: str, ad: Ad, commands: tuple[Command, ...], machine: Ad | None = None) -> Job:
    """`machine` fills in `$$()`; without it they are left as they are. Raises InputError."""
    job = job_from_ad(ad if machine is None else matchtime.expand(ad, machine), commands)
    if job.extra_xrsl and resource.partition(" ")[0] in _ARC_KINDS:
        from translators.xrsl.merge import absorb

        return absorb(job)
    return job
