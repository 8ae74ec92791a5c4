"""From a stored ad to the Job that a site gets."""

import functools
from dataclasses import replace

from backends.base import Site
from backends.registry import is_remote_pool
from translators import targets
from translators.ad import Ad, Value
from translators.classad import declared, own_attributes, systems
from translators.classad.jobad import UNIVERSES, job_from_ad
from translators.htcondor.read import matchtime
from translators.job import Command, Description, Job
from translators.runner import sharing, urls


def job_at(site: Site, ad: Ad, commands: tuple[Command, ...], machine: Ad | None = None) -> Job:
    """The job as it was written, with what the broker has chosen for it. Raises InputError.

    With a `machine`, the job as it is sent: `$$()` is filled in, and its universe is spelt out.
    """
    if ad.value(own_attributes.SITES):
        ad, commands = _brokered(ad, commands, site)
    ad, commands = without_declared(Description(ad, commands), site)
    kind = site.kind
    job = job_from_ad(ad if machine is None else matchtime.expand(ad, machine), commands)
    job = targets.with_extras(kind.target, sharing.at_site(job, kind.shared_paths(site)))
    if "dmtcp" in site.settings and "dmtcp" not in kind.settings:
        job = replace(job, dmtcp=site.settings["dmtcp"])
    if not kind.gateway_allots_slots or site.settings.get("url_paths"):
        job = _with_node_settings(job, site)
    return job if machine is None else targets.as_vanilla(kind.target, job, functools.partial(kind.find_tool, job))


def declared_of(site: Site) -> declared.Declared:
    """A plug-in's `features` are its own affair."""
    names = ("attributes", "features") if site.kind.target else ("attributes",)
    return declared.Declared.from_settings({name: site.settings[name] for name in names if name in site.settings})


def without_declared(job: Description, site: Site) -> Description:
    """A site that matches requirements itself gets them all."""
    kind = site.kind
    if "attributes" not in site.settings or is_remote_pool(kind):
        return job
    return declared.without_met(job, declared_of(site), site.name, requirements=not kind.matches_requirements)


def addressing(ad: Ad, site: Site) -> dict[str, Value]:
    """The changes that make an ad say that the job goes to this site. There are none for a site with no resource."""
    if not site.resource:
        return {}
    here = site.kind.gateway_allots_slots
    changes: dict[str, Value] = {"GridResource": None if here else site.resource}
    if ad.integer("JobUniverse") in (UNIVERSES["vanilla"], UNIVERSES["grid"]):
        changes["JobUniverse"] = UNIVERSES["vanilla" if here else "grid"]
    return {name: value for name, value in changes.items() if ad.value(name) != value}


def _with_node_settings(job: Job, site: Site) -> Job:
    """A plug-in may have settings of its own under these names."""
    kind = site.kind
    settings = {name: value for name, value in site.settings.items() if name not in kind.settings}
    job = urls.at_site(job, settings, is_pool=is_remote_pool(kind))
    if kind.gateway_allots_slots:
        return urls.with_paths(job)
    return replace(job, prologue=settings["prologue"]) if "prologue" in settings else job


def _brokered(ad: Ad, commands: tuple[Command, ...], site: Site) -> Description:
    """The broker sees to the rank, and to the requirements but for those that it leaves to the site."""
    left = ad.value(own_attributes.SITE_REQUIREMENTS)
    # These decide how the job is sent, so they count before the broker has chosen.
    left = declared.all_of(systems.windows_clauses(ad)) if left is None else left
    chosen = {"Requirements": left, "BatchQueue": ad.value(own_attributes.CHOSEN_QUEUE) or ad.value("BatchQueue")}
    seen_to = {"rank", "requirements"} if left is None else {"rank"}
    marked = declared.emulated(commands, seen_to, "the gateway chooses a site and queue by it")
    return Description(ad | chosen | addressing(ad, site), marked)
