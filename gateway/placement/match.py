"""What a job needs of a machine, one condition at a time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from translators.ad import Ad, Expr, Value
from translators.classad import classads
from translators.classad.jobad import universe_of
from translators.classad.requirements import Clause, clauses_of
from translators.job import Job

START = "START"
_REQUESTS = {"RequestCpus": "Cpus", "RequestMemory": "Memory", "RequestDisk": "Disk", "RequestGPUs": "GPUs"}


class Condition(NamedTuple):
    clause: Clause
    source: str  # the job's attribute that it comes from, or START for the machine's own rule
    met: tuple[bool, ...]  # by each machine
    times: int = 1  # how many of the job's nodes share the machine

    @property
    def text(self) -> str:
        return classads.unparse_old(Expr(self.clause.text))


def conditions(job: Ad, machines: Sequence[Ad]) -> list[Condition]:
    """The job's own clauses, then what its requests imply, then START. `machines` give their whole size."""
    if universe_of(job) in ("local", "scheduler"):
        return []
    found = [*_own(job, machines), *_requested(job, machines), *_of_queues(job, machines)]
    rules = [True if machine.value(START) is None else machine[START] for machine in machines]
    if texts := [classads.unparse(rule) for rule in rules if rule is not True]:
        met = tuple(_holds(rule, machine, job) for rule, machine in zip(rules, machines, strict=True))
        found.append(Condition(Clause(f"{START}: {texts[0]}"), START, met))
    return found


def slots(machines: Sequence[Ad], chosen: Iterable[bool]) -> int:
    """One ad may stand for many like slots."""
    return sum(machine.integer("Count", 1) for machine, counts in zip(machines, chosen, strict=True) if counts)


def _own(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    requirements = job.value("Requirements")
    if requirements is None or requirements is True:
        return
    for clause in clauses_of(Job(executable="", iwd="", ad=job, requirements=classads.unparse(requirements))):
        met = (_is_untold(clause.attribute, machine) or _holds(Expr(clause.text), job, machine) for machine in machines)
        yield Condition(clause, "Requirements", tuple(met))


def _is_untold(attribute: str, machine: Ad) -> bool:
    """Every node has these, but a batch system may not tell them."""
    return "Queue" in machine and attribute in ("arch", "cpus", "memory", "disk", "gpus") and attribute not in machine


def _requested(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    """A site that does not tell a size is given the benefit of the doubt."""
    one_machine = not any("Nodes" in machine or "Queue" in machine for machine in machines)
    for request, offer in _REQUESTS.items():
        times = max(1, job.integer("MaxHosts", 1)) if one_machine and offer != "Disk" else 1
        asked = [_amount(classads.evaluate(job.value(request), job, machine)) for machine in machines]
        if offer == "Cpus":
            asked = [max(1, amount) for amount in asked]
        if any(asked) and any(offer in machine for machine in machines):
            text = f"TARGET.{offer} >= {request}" + " * MaxHosts" * (times > 1)
            met = tuple(
                offer not in machine or amount * times <= machine.integer(offer)
                for amount, machine in zip(asked, machines, strict=True)
            )
            yield Condition(Clause(text, offer.lower(), ">=", max(asked)), request, met, times)


def _of_queues(job: Ad, machines: Sequence[Ad]) -> Iterable[Condition]:
    if not any("Queue" in machine for machine in machines):
        return
    if queue := job.text("BatchQueue"):
        met = tuple(machine.text("Queue") in queue.split(",") for machine in machines)
        yield Condition(Clause("TARGET.Queue == BatchQueue", "queue", "==", queue), "BatchQueue", met)
    elif any(met := tuple(machine.value("IsDefaultQueue") is True for machine in machines)) and not all(met):
        yield Condition(Clause("TARGET.IsDefaultQueue", "queue", "=="), "BatchQueue", met)
    seconds = _amount(classads.evaluate(job.value("BatchRuntime"), job))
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


def _amount(value: Value) -> int:
    return -int(-value // 1) if isinstance(value, int | float) and 0 < value < 2**62 else 0
