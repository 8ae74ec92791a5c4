"""From a stored ad to the Job that a site gets."""

import functools

from backends.base import Site
from translators import targets
from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes
from translators.classad.jobad import UNIVERSES, job_from_ad
from translators.classad.likeness import reachable
from translators.htcondor.read import matchtime
from translators.job import Command, Description, FateKind, Job
from translators.runner import sharing


def job_at(site: Site, ad: Ad, commands: tuple[Command, ...], machine: Ad | None = None) -> Job:
    """The job as it was written, with what the broker has chosen for it. Raises InputError.

    With a `machine`, the job as it is sent: `$$()` is filled in, and its universe is spelt out.
    """
    if ad.value(own_attributes.SITES):
        ad, commands = _brokered(ad, commands, site)
    ad, commands = _without_declared(ad, commands, site)
    kind = site.kind
    job = job_from_ad(ad if machine is None else matchtime.expand(ad, machine), commands)
    job = targets.with_extras(kind.target, sharing.at_site(job, kind.shared_paths(site)))
    return job if machine is None else targets.as_vanilla(kind.target, job, functools.partial(kind.find_tool, job))


def addressing(ad: Ad, site: Site) -> dict[str, Value]:
    """The changes that make an ad say that the job goes to this site. There are none for a site with no resource."""
    if not site.resource:
        return {}
    here = site.kind.gateway_allots_slots
    changes: dict[str, Value] = {"GridResource": None if here else site.resource}
    if ad.integer("JobUniverse") in (UNIVERSES["vanilla"], UNIVERSES["grid"]):
        changes["JobUniverse"] = UNIVERSES["vanilla" if here else "grid"]
    return {name: value for name, value in changes.items() if ad.value(name) != value}


def all_of(clauses: list[str]) -> Value:
    """Requirements made of these clauses. None if there are none."""
    return Expr(" && ".join(f"({clause})" for clause in clauses)) if clauses else None


def _brokered(ad: Ad, commands: tuple[Command, ...], site: Site) -> Description:
    """The broker sees to the rank, and to the requirements but for those that it leaves to the site."""
    left = ad.value(own_attributes.SITE_REQUIREMENTS)
    chosen = {"Requirements": left, "BatchQueue": ad.value(own_attributes.CHOSEN_QUEUE) or ad.value("BatchQueue")}
    seen_to = {"rank", "requirements"} if left is None else {"rank"}
    marked = _emulated(commands, seen_to, "the gateway chooses a site and queue by it")
    return Description(ad | chosen | addressing(ad, site), marked)


def _without_declared(ad: Ad, commands: tuple[Command, ...], site: Site) -> Description:
    """A site that does not match requirements need not be told those that its `attributes` in the config meet."""
    declared, requirements = Ad(site.settings.get("attributes", {})), ad.value("Requirements")
    if not declared or type(requirements) is not Expr or site.kind.matches_requirements:
        return Description(ad, commands)

    def is_met(clause: str) -> bool:
        read = reachable(ad, classads.references(Expr(clause)))
        is_told = all(name in declared or name in ad for name in read) and any(name in declared for name in read)
        return is_told and classads.is_true(classads.evaluate(Expr(clause), ad, declared))

    clauses = classads.clauses(requirements.text)
    left = [clause for clause in clauses if not is_met(clause)]
    if len(left) == len(clauses):
        return Description(ad, commands)
    reason = f"the `attributes` of {site.name} in the config meet it"
    return Description(
        ad | {"Requirements": all_of(left)}, commands if left else _emulated(commands, {"requirements"}, reason)
    )


def _emulated(commands: tuple[Command, ...], meanings: set[str], reason: str) -> tuple[Command, ...]:
    return tuple(
        command._replace(fate=FateKind.EMULATED, reason=reason, means=()) if meanings & set(command.means) else command
        for command in commands
    )
