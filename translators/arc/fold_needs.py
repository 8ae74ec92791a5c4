"""Puts what a job asks of a site into a Draft."""

from translators.arc import extras, software, values
from translators.arc.draft import Draft, Folded, conflict
from translators.arc.grammar import Relation
from translators.arc.periods import read_period
from translators.arc.resources import PLATFORMS, USUAL_PRIORITY, disk_in_all, memory_per_slot
from translators.classad import classads, own_attributes
from translators.errors import InputError
from translators.job import MIB, FateKind, divide_up


def count(draft: Draft, relation: Relation) -> Folded:
    job = draft.job
    in_all = job.cpus * job.nodes
    wanted = values.number(draft.last["count"], least=1) if "count" in draft.last else in_all
    per_node = values.number(draft.last["countpernode"], least=1) if "countpernode" in draft.last else 0
    if "count" not in draft.last and in_all == 1:
        raise InputError("countpernode needs count, the number of cores in all; add it")
    cpus = min(per_node or wanted, wanted)
    nodes = divide_up(wanted, cpus)
    if in_all == 1 and "request_cpus" not in draft.stated:
        ranks = cpus if wanted > 1 and (nodes > 1 or not per_node) else None
        spread = {own_attributes.ANY_NODES: True} if wanted > 1 and not per_node else {}
        draft.change(cpus=cpus, nodes=nodes, tasks_per_node=ranks, ad=job.ad | spread)
    elif in_all != cpus * nodes:
        return conflict(relation.name, "request_cpus")
    elif per_node and cpus != job.cpus:
        return conflict(relation.name, "request_cpus") if relation.name != "count" else Folded(("request_cpus",))
    means = ("request_cpus", *["machine_count"] * (nodes > 1))
    if wanted % cpus:
        return Folded(means, (), FateKind.APPROXIMATE, f"count is rounded up to {nodes} nodes of {cpus} cores")
    return Folded(means)


def memory(draft: Draft, relation: Relation) -> Folded:
    per_slot = values.number(relation)
    total = per_slot * draft.job.cpus * MIB or None
    return draft.settle(relation, "request_memory", "memory", total, per_slot == memory_per_slot(draft.job))


def disk(draft: Draft, relation: Relation) -> Folded:
    in_all = values.number(relation)
    per_node = divide_up(in_all * MIB, draft.job.nodes) or None
    return draft.settle(relation, "request_disk", "disk", per_node, in_all == disk_in_all(draft.job))


def walltime(draft: Draft, relation: Relation) -> Folded:
    return draft.settle(relation, "batch_runtime", "wall_time", read_period(values.single(relation)) or None)


def cputime(draft: Draft, relation: Relation) -> Folded:
    return draft.settle(relation, "cpu_time", "cpu_time", read_period(values.single(relation)) or None)


def gridtime(draft: Draft, relation: Relation) -> Folded:
    folded = cputime(draft, relation)
    return folded if folded.fate else Folded(folded.means, (), FateKind.APPROXIMATE, "taken as plain CPU time")


def queue(draft: Draft, relation: Relation) -> Folded:
    return draft.settle(relation, "batch_queue", "queue", values.single(relation))


def jobname(draft: Draft, relation: Relation) -> Folded:
    return draft.settle(relation, "batch_name", "name", values.single(relation))


def priority(draft: Draft, relation: Relation) -> Folded:
    return draft.settle(relation, "priority", "priority", min(values.number(relation), 100) - USUAL_PRIORITY)


def runtimeenvironment(draft: Draft, relation: Relation) -> Folded:
    extras.checked(relation)
    if (label := software.to_label(relation)) is None:
        return Folded(rest=(relation,))
    draft.change(runtime_environments=tuple(dict.fromkeys([*draft.job.runtime_environments, label])))
    return Folded(("arc_rte",))


def notify(draft: Draft, relation: Relation) -> Folded:
    """The fields hold one address and no stages, so the relation is kept too."""
    flags, address = values.mails(relation)[0]
    if not draft.job.notify_user:
        draft.change(notify_user=address, notification="complete" if flags == "e" else "always")
    return Folded(("notification", "notify_user"), (relation,))


def architecture(draft: Draft, relation: Relation) -> Folded:
    platform = values.single(relation)
    arch = next((arch for arch, names in PLATFORMS.items() if platform.lower() in names), platform)
    if not draft.job.requirements:
        draft.change(requirements=f"TARGET.Arch == {classads.quote(arch)}")
    return Folded(("requirements",), (relation,))


def rslsubstitution(draft: Draft, relation: Relation) -> Folded:
    return Folded(fate=FateKind.EXACT, reason="its value is put wherever it is used")
