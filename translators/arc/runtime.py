"""Asks for runtime environments. A CE takes only exact names, whereas `arcsub` chooses among versions itself."""

from collections.abc import Sequence
from typing import NamedTuple

from translators.arc import software
from translators.arc.grammar import Choice, Node, Relation
from translators.arc.request import Request


class Wish(NamedTuple):
    node: Node
    commands: list[str]
    but: str = ""


def is_wish(node: Node) -> bool:
    if isinstance(node, Choice):
        return all(part.name == "runtimeenvironment" for nodes in node.alternatives for part in nodes)
    return node.name == "runtimeenvironment"


def ask(request: Request, extras: Sequence[Wish]) -> None:
    job, gpu_rte = request.job, request.facts.gpu_rte
    wishes = [Wish(software.from_label(label), ["arc_rte"]) for label in job.runtime_environments]
    if job.gpus and gpu_rte.strip():
        but = "" if "{gpus}" in gpu_rte else "the site decides how many GPUs a job with this environment gets"
        wishes.append(Wish(software.from_label(gpu_rte.replace("{gpus}", str(job.gpus))), ["request_gpus"], but))
    by_name: dict[str, list[tuple[Relation, Wish]]] = {}
    for wish in [*wishes, *extras]:
        if not request.order.managed and request.spell(wish.node):
            request.add(*wish)
            continue
        for relation in _chosen(wish.node, request.facts.runtime_environments):
            by_name.setdefault(software.name_of(relation), []).append((relation, wish))
    for group in by_name.values():
        _resolve(request, [relation for relation, _ in group], [wish for _, wish in group])


def _chosen(node: Node, offered: Sequence[str] | None) -> list[Relation]:
    """The first alternative that the CE has."""
    if isinstance(node, Relation):
        return [node]
    options = [[part for part in nodes if isinstance(part, Relation)] for nodes in node.alternatives]
    return next(
        (parts for parts in options if all(software.newest([part], offered or ()) for part in parts)), options[0]
    )


def _resolve(request: Request, relations: Sequence[Relation], wishes: Sequence[Wish]) -> None:
    """Asks for the one version that meets all these relations."""
    offered = request.facts.runtime_environments
    named = [str(relation.values[0]) for relation in relations]
    found = software.newest(relations, named if offered is None else offered)
    commands = [command for wish in wishes for command in wish.commands]
    if found is None:
        wanted = " and ".join(relation.operator.removeprefix("=") + str(relation.values[0]) for relation in relations)
        family = software.name_of(relations[0])
        near = [name for name in offered or () if name.upper().startswith(family)] or list(offered or ())[:20]
        loss = f"a CE takes only an exact runtime environment, not {wanted}; name the version"
        if offered is not None:
            loss = request.refusal = f"the CE has no runtime environment {wanted}; it has {', '.join(near) or 'none'}"
        for command in commands:
            request.ledger.dropped(command, loss)
        return
    buts = [wish.but for wish in wishes if wish.but]
    if offered is None and any(isinstance(wish.node, Choice) or wish.node.operator != "=" for wish in wishes):
        buts.append(f"the CE's versions are not known here, so {found} itself is asked for")
    arguments = next((relation.values[1:] for relation in relations if relation.values[1:]), ())
    if any(relation.values[1:] not in ((), arguments) for relation in relations):
        buts.append(f"{found} is asked for twice, and the first arguments are used")
    request.add(Relation("runtimeenvironment", (found, *arguments)), commands, "; ".join(buts))
