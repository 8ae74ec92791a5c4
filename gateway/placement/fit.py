"""Whether a job could run properly at a site, and in which queue."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from backends.base import Site
from gateway.placement import demand
from gateway.placement.choice import Size
from gateway.placement.prepare import job_at
from gateway.sites.config import LOCAL
from gateway.sites.router import addressed
from translators import targets
from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes
from translators.errors import InputError
from translators.job import KIB, MIB, Command, Description, FateKind, Job, url_scheme
from translators.translation import PLACEHOLDER_TOKEN, Order

# If one of these is dropped, the job would run wrongly or not at all.
_NEEDED = frozenset(
    """executable arguments environment input output error transfer_input_files transfer_output_files
    transfer_output_remaps output_destination universe requirements request_cpus request_memory request_gpus
    require_gpus gpus_minimum_capability gpus_minimum_memory machine_count container_image docker_image jar_files
    virtual_display checkpoint_exit_code arc_rte arc_resources arc_application arc_data_staging""".split()  # noqa: SIM905
)
_FETCHED_BY_GATEWAY = frozenset({"", "file", "http", "https"})


class Fit(NamedTuple):
    obstacle: str = ""  # empty if the job fits
    rank: float = 0
    queue: str = ""  # only if it must be named
    requirements: Value = None  # what the site itself must still enforce
    size: Size = Size()


def fit(ad: Ad, commands: tuple[Command, ...], site: Site, machines: Sequence[Ad], schemes: frozenset[str]) -> Fit:
    """`schemes` are the URL schemes that the site transfers itself."""
    try:
        job = job_at(site.resource, addressed(Ad(ad), site.resource), commands)
        if obstacle := _out_of_reach(ad, job, site, schemes):
            return Fit(obstacle)
        queues = _queues(job, site.settings, machines)
        if not queues:
            wanted = job.queue or site.settings.get("queue")
            return Fit(f"it has no queue `{wanted}`" if wanted and machines else "it has no machine that takes jobs")
        fits = {name: _fit_queue(job, commands, site, name, members) for name, members in queues.items()}
    except InputError as error:
        return Fit(str(error))
    usable = [each for each in fits.values() if not each.obstacle]
    if not usable:
        return next(iter(fits.values()))
    best = max(usable, key=lambda each: each.rank)
    unasked = len(usable) == len(fits) and len({(each.rank, each.requirements) for each in usable}) == 1
    return best._replace(queue="") if unasked else best


def placed(ad: Ad, commands: tuple[Command, ...], resource: str) -> tuple[Ad, tuple[Command, ...]]:
    """A brokered job as its chosen site gets it."""
    if not ad.value(own_attributes.SITES):
        return ad, commands
    ad, commands = settled(ad, commands, ad.value(own_attributes.SITE_REQUIREMENTS))
    ad["BatchQueue"] = ad.value(own_attributes.CHOSEN_QUEUE) or ad.value("BatchQueue")
    return addressed(ad, resource), commands


def settled(ad: Ad, commands: tuple[Command, ...], requirements: Value = None) -> Description:
    """The job with only these `requirements` left for a site, since the broker sees to the rest, and to the rank."""
    marked = tuple(
        command._replace(fate=FateKind.EMULATED, reason="the gateway chooses a site and queue by it", means=())
        if "rank" in command.means or ("requirements" in command.means and requirements is None)
        else command
        for command in commands
    )
    return Description(ad | {"Requirements": requirements}, marked)


def _out_of_reach(ad: Ad, job: Job, site: Site, schemes: frozenset[str]) -> str:
    places = (job.executable, job.stdin, job.output_destination, *job.remaps.values(), *(i.source for i in job.inputs))
    if foreign := set(map(url_scheme, places)) - schemes - _FETCHED_BY_GATEWAY:
        return f"it can't transfer {min(foreign)} URLs"
    shares_files = site.resource in (LOCAL, "slurm", "batch slurm") or site.resource.startswith("slurmrest ")
    if ad.text("ShouldTransferFiles").upper() == "NO" and not shares_files:
        return "it does not share this machine's files, and the job has should_transfer_files = NO"
    return ""


def _queues(job: Job, settings: Mapping[str, Any], machines: Sequence[Ad]) -> dict[str, list[Ad]]:
    """The default queue first, then those that allow the longest jobs."""
    wanted = job.queue or (job.gpus and settings.get("gpu_queue")) or settings.get("queue")
    queues: dict[str, list[Ad]] = {}
    for machine in sorted(machines, key=lambda ad: (not ad.value("IsDefaultQueue"), -ad.integer("MaxWallTime", 2**62))):
        if not wanted or machine.text("Queue") in (wanted, ""):
            queues.setdefault(machine.text("Queue"), []).append(machine)
    return queues


def _fit_queue(job: Job, commands: tuple[Command, ...], site: Site, queue: str, machines: list[Ad]) -> Fit:
    if obstacle := _too_small(job, machines):
        return Fit(obstacle)
    nodes = job.ad.integer("MaxHosts", 1)
    if nodes > (most := sum(machine.integer("Nodes", nodes) for machine in machines)):
        return Fit(f"the job asks for {nodes} nodes, and there are {most}")
    suitable = [machine for machine in machines if not _too_small(job, [machine])]
    if not suitable:
        return Fit("no one machine there has all that the job requests")
    unsettled = []
    for clause in classads.clauses(job.requirements):
        meeting = [ad for ad in machines if classads.is_true(classads.evaluate(Expr(clause), job.ad, ad))]
        suitable = [machine for machine in suitable if any(machine is other for other in meeting)]
        if not suitable:
            return Fit(f"no machine there meets {classads.unparse_old(Expr(clause))}")
        if len(meeting) < len(machines) or _pool_can_judge(clause, job, site):
            unsettled.append(f"({clause})")
    requirements = Expr(" && ".join(unsettled)) if unsettled else None
    choice = {
        own_attributes.SITES: (site.name,),
        own_attributes.CHOSEN_QUEUE: queue or None,
        own_attributes.SITE_REQUIREMENTS: requirements,
    }
    there = job_at(site.resource, *placed(job.ad | choice, commands, site.resource))
    if obstacle := _loss(there, site, suitable[0]):
        return Fit(obstacle)
    return Fit("", max(_rank(job.ad, machine) for machine in suitable), queue, requirements, _size(job, suitable))


def _pool_can_judge(clause: str, job: Job, site: Site) -> bool:
    """A remote pool's slots come and go, so it gets every clause but those that read what only the gateway knows."""
    if site.kind.target != "condor":
        return False
    ours = {"sitename", *(name.lower() for name in site.settings.get("attributes", {}))}
    return not ours & demand.reachable(job.ad, classads.references(Expr(clause))).keys()


def _size(job: Job, machines: Sequence[Ad]) -> Size:
    cpus = max(1, job.cpus) * max(1, job.ad.integer("MaxHosts"))
    slots = free = 0
    for machine in machines:
        nodes = machine.integer("Count", machine.integer("Nodes"))
        bounds = [
            machine.integer(name) // asked * nodes
            for name, asked in (("GPUs", job.gpus), ("Memory", math.ceil((job.memory or 0) / MIB)))
            if asked and nodes and name in machine
        ]
        here = min([machine.integer("TotalCpus") // cpus, *bounds])
        slots, free = slots + here, free + min(here, machine.integer("FreeCpus") // cpus)
    return Size(slots, free, max(machine.integer("WaitingJobs") for machine in machines))


def _too_small(job: Job, machines: Sequence[Ad]) -> str:
    """A size that a site does not report is no obstacle."""
    for name, asked, unit in (
        ("Cpus", job.cpus, "CPUs on a node"),
        ("Memory", math.ceil((job.memory or 0) / MIB), "MiB of memory"),
        ("GPUs", job.gpus, "GPUs on a node"),
        ("Disk", math.ceil((job.disk or 0) / KIB), "KiB of disk"),
        ("MaxWallTime", job.wall_time or 0, "s of run time"),
    ):
        most = max(machine.integer(name, asked) for machine in machines)
        if asked > most:
            return f"the job asks for {asked} {unit}, and the most there is {most}"
    return ""


def _loss(job: Job, site: Site, machine: Ad) -> str:
    target = site.kind.target
    if not target:
        return ""  # another package's backend: only it knows its language
    # The file's lines don't show a request that came with qedit.
    asked = {"request_gpus": job.gpus, "arc_rte": job.runtime_environments, "requirements": job.requirements}
    commands = (*job.commands, *(Command(name, "?", "", 0, (name,)) for name, value in asked.items() if value))
    settings = {**site.settings, "runtime_environments": machine.value("RuntimeEnvironments")}
    (translation,) = targets.write(target, [Order(replace(job, commands=commands), token=PLACEHOLDER_TOKEN)], settings)
    for command, fate in zip(commands, translation.fates, strict=True):
        lost_here = fate.kind is FateKind.DROPPED and command.fate is not FateKind.DROPPED
        if lost_here and _NEEDED.intersection(command.means):
            return translation.refusal or f"`{fate.command}` would be dropped: {fate.reason}"
    return translation.refusal


def _rank(job: Ad, machine: Ad) -> float:
    value = classads.evaluate(job.value("Rank"), job, machine)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0
