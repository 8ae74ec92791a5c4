"""The matcher: what a job needs of a machine, one condition at a time.

The built-in pool, the broker, `why` and `-better-analyze` all ask here.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from backends.base import Site
from gateway.placement.demand import takes_slot
from gateway.placement.prepare import declared_of
from translators import targets
from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes, standard, systems
from translators.classad.declared import GPU_COMMANDS, gpu_clauses, machine_names
from translators.classad.jobad import describe, job_from_ad, split_list
from translators.classad.own_attributes import listed
from translators.classad.requirements import Clause, clauses_of
from translators.job import Job

START = "START"
SYSTEM = "OpSys"  # the source of the condition that keeps all but Windows jobs off Windows machines
OF_GPUS = tuple(attribute for attribute, _ in GPU_COMMANDS.values())  # the sources that say which kind will do
_REQUESTS = {"RequestCpus": "Cpus", "RequestMemory": "Memory", "RequestDisk": "Disk", "RequestGPUs": "GPUs"}
_UNITS = {
    "cpus": "CPUs",
    "memory": "MiB of memory",
    "disk": "KiB of disk",
    "gpus": "GPUs",
    "maxwalltime": "s of run time",
    "nodes": "nodes",
}


class Condition(NamedTuple):
    clause: Clause
    source: str  # the job's attribute that it comes from, or START for the machine's own rule
    met: tuple[bool, ...]  # by each machine
    times: int = 1  # how many of the job's nodes share the machine

    @property
    def text(self) -> str:
        return classads.unparse_old(Expr(self.clause.text))


def advertised(site: Site, described: Iterable[Ad]) -> list[Ad]:
    """A site's machine ads, with its name and the config's attributes laid over what it reports."""
    declared, named = declared_of(site), Ad({"SiteName": site.name, "HasFileTransfer": True})
    start = {"Start": site.settings["start"]} if "start" in site.settings else {}
    return [
        ad | site.kind.declared_attributes(site, ad) | named | declared.of_node(listed(ad, "Features")) | start
        for ad in described
    ]


def as_matched(ad: Ad, site: Site) -> Ad:
    """The job with what it asks for in the site's own language, and with the queue that the site's settings give it."""
    job = job_from_ad(ad)
    if (merged := targets.with_extras(site.kind.target, job)) is not job:
        before = describe(job).ad
        ad, job = ad | describe(merged).ad.difference(before), merged
    queue = job.queue or (job.gpus and site.settings.get("gpu_queue")) or site.settings.get("queue")
    return ad | {"BatchQueue": queue or None}


def conditions(job: Ad, machines: Sequence[Ad]) -> list[Condition]:
    """The job's own clauses, then what its requests imply, then START. `machines` give their whole size."""
    if not takes_slot(job):
        return []
    found = [*_own(job, machines), *_requested(job, machines), *_of_gpus(job, machines), *_of_queues(job, machines)]
    found += _of_system(job, machines)
    rules = [True if machine.value(START) is None else machine[START] for machine in machines]
    if texts := [classads.unparse(rule) for rule in rules if rule is not True]:
        met = tuple(_holds(rule, machine, job) for rule, machine in zip(rules, machines, strict=True))
        found.append(Condition(Clause(f"{START}: {texts[0]}"), START, met))
    return found


def unmet(needs: Sequence[Condition], machines: Sequence[Ad]) -> tuple[Ad, list[Condition]]:
    """The machine that suits the job best, and the conditions that it does not meet."""
    lacks = [[need for need in needs if not need.met[index]] for index in range(len(machines))]

    def distance(index: int) -> tuple[int, int, list[int]]:
        """Another queue is a smaller change than a smaller request."""
        cuts = [-machines[index].integer(need.clause.attribute) for need in lacks[index] if need.source != "BatchQueue"]
        return len(cuts), len(lacks[index]), cuts

    nearest = min(range(len(machines)), key=distance)
    return machines[nearest], lacks[nearest]


def obstacle(needs: Sequence[Condition], machines: Sequence[Ad], where: str = "there") -> str:
    """Why no machine can ever run the job. Empty if one can."""
    if not machines:
        return "it has no machine that takes jobs"
    machine, lacking = unmet(needs, machines)
    if not lacking:
        return ""
    need = min(lacking, key=lambda need: (any(need.met), need.source == "Requirements"))
    clause = need.clause
    if need.source == START:
        return f"the `start` setting {where}, {classads.unparse_old(machine.value(START))}, does not accept the job"
    if need.source == SYSTEM:
        return f"the machines {where} that suit the job run Windows, and it does not require Windows alone"
    if need.source == "BatchQueue":
        if not any(need.met):
            return f"it has no queue `{clause.value}`"
        others = [each._replace(met=tuple(compress(each.met, need.met))) for each in needs if each is not need]
        queue = f"the queue `{clause.value}`" if clause.value else "its default queue"
        return obstacle(others, list(compress(machines, need.met)), f"in {queue}")
    if any(need.met):
        return f"no machine {where} that suits the job otherwise meets {need.text}"
    if need.source == "Requirements" or need.source in OF_GPUS:
        return f"no machine {where} meets {need.text}"
    asked = f"{amount(clause.value) * need.times} {_UNITS[clause.attribute]} ({need.source})"
    most = max(offered(clause.attribute, other, machines) for other in machines)
    return f"the job asks for {asked}, and the most {where} is {most}"


def offered(attribute: str, machine: Ad, machines: Sequence[Ad]) -> int:
    return queue_nodes(machine, machines) if attribute == "nodes" else machine.integer(attribute)


def slots(machines: Sequence[Ad], chosen: Iterable[bool]) -> int:
    """One ad may stand for many like slots."""
    return sum(machine.integer("Count", 1) for machine, counts in zip(machines, chosen, strict=True) if counts)


def _own(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    requirements = job.value("Requirements")
    if requirements is None or requirements is True:
        return
    for clause in clauses_of(Job(executable="", iwd="", ad=job, requirements=classads.unparse(requirements))):
        met = (is_untold(clause.attribute, machine) or _holds(Expr(clause.text), job, machine) for machine in machines)
        yield Condition(clause, "Requirements", tuple(met))


def is_untold(attribute: str, machine: Ad) -> bool:
    """Every node has these, but a batch system may not tell them."""
    return "Queue" in machine and attribute in ("arch", "cpus", "memory", "disk", "gpus") and attribute not in machine


def _requested(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    """If a site does not report a size, the job is assumed to fit."""
    one_machine = not any(name in machine for machine in machines for name in ("Nodes", "Queue", "Count"))
    for request, offer in _REQUESTS.items():
        times = max(1, job.integer("MaxHosts", 1)) if one_machine and offer != "Disk" else 1
        asked = [amount(classads.evaluate(standard.asked(job, request), job, machine)) for machine in machines]
        if offer == "Cpus":
            asked = [max(1, each) for each in asked]
        if any(asked) and any(offer in machine for machine in machines):
            text = f"TARGET.{offer} >= {request}" + " * MaxHosts" * (times > 1)
            met = tuple(
                offer not in machine or each * times <= machine.integer(offer)
                for each, machine in zip(asked, machines, strict=True)
            )
            yield Condition(Clause(text, offer.lower(), ">=", max(asked)), request, met, times)


def _of_gpus(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    """Only where some machine tells what its GPUs are."""
    for command, clause in gpu_clauses(job):
        names = machine_names(clause, job)
        if names and any(all(name in machine for name in names) for machine in machines):
            met = tuple(_holds(Expr(clause), job, machine) for machine in machines)
            yield Condition(Clause(clause), GPU_COMMANDS[command][0], met)


def _of_system(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    met = tuple(not systems.is_windows(machine.text("OpSys")) for machine in machines)
    if not all(met) and not systems.requires_windows(job):
        yield Condition(Clause(systems.NOT_WINDOWS), SYSTEM, met)


def _of_queues(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    if not any("Queue" in machine for machine in machines):
        return
    if queue := job.text("BatchQueue"):
        met = tuple(machine.text("Queue") in split_list(queue) for machine in machines)
        yield Condition(Clause("TARGET.Queue == BatchQueue", "queue", "==", queue), "BatchQueue", met)
    elif not job.value(own_attributes.SITES):  # the broker may choose any queue
        met = tuple(machine.value("IsDefaultQueue") is True for machine in machines)
        if any(met) and not all(met):
            yield Condition(Clause("TARGET.IsDefaultQueue", "queue", "=="), "BatchQueue", met)
    seconds = amount(classads.evaluate(job.value("BatchRuntime"), job))
    if seconds and any("MaxWallTime" in machine for machine in machines):
        met = tuple(seconds <= machine.integer("MaxWallTime", seconds) for machine in machines)
        yield Condition(Clause("TARGET.MaxWallTime >= BatchRuntime", "maxwalltime", ">=", seconds), "BatchRuntime", met)
    if (nodes := job.integer("MaxHosts", 1)) > 1:
        met = tuple(nodes <= queue_nodes(machine, machines, nodes) for machine in machines)
        yield Condition(Clause("TARGET.Nodes >= MaxHosts", "nodes", ">=", nodes), "MaxHosts", met)


def queue_nodes(machine: Ad, machines: Sequence[Ad], unknown: int = 0) -> int:
    """A queue has an ad for each kind of node."""
    return sum(other.integer("Nodes", unknown) for other in machines if other.text("Queue") == machine.text("Queue"))


def _holds(expression: Value, ad: Ad, target: Ad) -> bool:
    return classads.is_true(classads.evaluate(expression, ad, target))


def amount(value: Value) -> int:
    """A request, rounded up. One that is no positive number asks for nothing."""
    return -int(-value // 1) if isinstance(value, int | float) and 0 < value < 2**62 else 0
