"""Whether a job could run properly at a site, and in which queue."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from backends import staging
from backends.base import Site
from backends.registry import is_remote_pool
from gateway.placement import match
from gateway.placement.choice import Size
from gateway.placement.match import Condition
from gateway.placement.prepare import declared_of, job_at
from translators import targets
from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes
from translators.classad.declared import all_of
from translators.classad.likeness import reachable
from translators.errors import InputError
from translators.job import MIB, Command, FateKind, Job
from translators.translation import PLACEHOLDER_TOKEN, Order, Translation

# If one of these is dropped, the job would run wrongly or not at all.
_NEEDED = frozenset(
    """executable arguments environment input output error transfer_input_files transfer_output_files
    transfer_output_remaps output_destination universe requirements request_cpus request_memory request_gpus
    require_gpus gpus_minimum_capability gpus_minimum_memory machine_count container_image docker_image jar_files
    virtual_display checkpoint_exit_code arc_rte arc_resources arc_application arc_data_staging""".split()  # noqa: SIM905
)
# A plug-in need not pass these on: it is enough that its machines are that large.
_SIZES = ("request_cpus", "request_memory")


class Fit(NamedTuple):
    obstacle: str = ""  # empty if the job fits
    rank: float = 0
    queue: str = ""  # only if it must be named
    requirements: Value = None  # what the site itself must still enforce
    size: Size = Size()


def fit(ad: Ad, commands: tuple[Command, ...], site: Site, machines: Sequence[Ad]) -> Fit:
    """How a brokered job fits a site with these machines. It starts no process and looks at no file."""
    try:
        found = _fit(ad, commands, site, machines)
    except InputError as error:
        found = Fit(error.cause)
    if found.obstacle and ad.value(own_attributes.ONLY_SITE) and not site.kind.gateway_allots_slots:
        return Fit(requirements=ad.value("Requirements"))  # it goes as it is written, as with `--site`
    return found


def needed_losses(job: Job, site: Site, translation: Translation) -> dict[str, str]:
    """The commands without which the job would run wrongly and that this site loses, each with the reason."""
    lost = {
        meaning: f"`{fate.command}` would be dropped: {fate.reason}"
        for command, fate in zip(job.commands, translation.fates, strict=False)  # a plug-in may give no fates
        if fate.kind is FateKind.DROPPED and command.fate is not FateKind.DROPPED
        for meaning in command.means
        if meaning in _NEEDED and (site.kind.target or meaning not in _SIZES)
    }
    if job.shared_filesystem and not site.kind.shares_files(site) and not job.is_shared(job.iwd):
        reason = "it does not share this machine's files, and the job has should_transfer_files = NO"
        reason += "; if it does, name them in its `shared_paths`" * ("shared_paths" in site.kind.settings)
        lost["should_transfer_files"] = reason
    return lost


def _fit(ad: Ad, commands: tuple[Command, ...], site: Site, machines: Sequence[Ad]) -> Fit:
    if reason := own_attributes.pairs(ad, own_attributes.RULED_OUT).get(site.name):
        return Fit(reason)
    matched = match.as_matched(ad, site)
    needs = match.conditions(matched, machines)
    if obstacle := match.obstacle(needs, machines):
        return Fit(obstacle)
    queues = _queues(needs, machines, named=bool(matched.value("BatchQueue")))
    fits = [_Queue(ad, commands, site, machines, needs, members).fit() for members in queues]
    usable = [each for each in fits if each and not each.obstacle]
    if not usable:
        return next(filter(None, fits))
    best = max(usable, key=lambda each: each.rank)
    unasked = len(usable) == len(fits) and len({(each.rank, each.requirements) for each in usable}) == 1
    # Not every site takes a list of queues, and none takes one with a name that it does not know.
    return best._replace(queue="") if unasked and "," not in matched.text("BatchQueue") else best


def _queues(needs: Sequence[Condition], machines: Sequence[Ad], *, named: bool) -> list[list[int]]:
    """The machines of each queue that the job may use: the default first, then those that allow the longest jobs."""

    def preference(index: int) -> tuple[bool, int]:
        return not machines[index].value("IsDefaultQueue"), -machines[index].integer("MaxWallTime", 2**62)

    queues: dict[str, list[int]] = {}
    for index in sorted(range(len(machines)), key=preference):
        if not named or all(need.met[index] for need in needs if need.source == "BatchQueue"):
            queues.setdefault(machines[index].text("Queue"), []).append(index)
    return list(queues.values())


class _Queue(NamedTuple):
    ad: Ad
    commands: tuple[Command, ...]
    site: Site
    machines: Sequence[Ad]  # all of the site's
    needs: Sequence[Condition]
    members: list[int]  # those of this queue

    def fit(self) -> Fit | None:
        """None if no machine of the queue meets all the conditions."""
        suitable = [self.machines[index] for index in self.members if all(need.met[index] for need in self.needs)]
        if not suitable:
            return None
        own = [need for need in self.needs if need.source == "Requirements"]
        needed = [need for need in own if self._must_be_enforced(need)]
        # Where the site does not tell a value, it is asked to enforce the clause if its language can say it.
        doubtful = [need for need in own if need in needed or match.is_untold(need.clause.attribute, suitable[0])]
        found = self._with(doubtful, suitable)
        return self._with(needed, suitable) if found.obstacle and doubtful != needed else found

    def _must_be_enforced(self, need: Condition) -> bool:
        if not all(need.met[index] for index in self.members):
            return True
        if not is_remote_pool(self.site.kind):
            return False
        # A remote pool's slots come and go, so it gets every clause but those that read what only the gateway knows.
        ours = {"sitename", *map(str.lower, declared_of(self.site).attributes)}
        return ours.isdisjoint(reachable(self.ad, classads.references(Expr(need.clause.text))))

    def _with(self, enforced: list[Condition], suitable: list[Ad]) -> Fit:
        queue, requirements = suitable[0].text("Queue"), all_of([need.clause.text for need in enforced])
        choice = {
            own_attributes.SITES: (self.site.name,),
            own_attributes.CHOSEN_QUEUE: queue or None,
            own_attributes.SITE_REQUIREMENTS: requirements,
        }
        job = job_at(self.site, self.ad | choice, self.commands)
        if obstacle := _loss(job, self.site, suitable[0]):
            return Fit(obstacle)
        return Fit("", max(_rank(self.ad, machine) for machine in suitable), queue, requirements, _size(job, suitable))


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


def _loss(job: Job, site: Site, machine: Ad) -> str:
    staging.check(job, site.kind.site_schemes, on_disk=False)
    translation = Translation("", (), ())  # a plug-in's own writer was asked at submit; see RULED_OUT
    if target := site.kind.target:
        facts = {setting: machine.value(attribute) for setting, attribute in site.kind.machine_facts.items()}
        (translation,) = targets.write(target, [Order(job, token=PLACEHOLDER_TOKEN)], {**site.settings, **facts})
    accepted = own_attributes.listed(job.ad, own_attributes.ACCEPTED_LOSSES)
    losses = (reason for name, reason in needed_losses(job, site, translation).items() if name not in accepted)
    return translation.refusal or next(losses, "")


def _rank(job: Ad, machine: Ad) -> float:
    value = classads.evaluate(job.value("Rank"), job, machine)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0
