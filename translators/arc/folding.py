"""Puts relations into a Job's own fields. The reader starts from a blank Job, and `arc_rsl` from a submit file's."""

from collections.abc import Callable, Sequence

from translators.arc import extras, fold_needs, fold_payload
from translators.arc.draft import Draft, Folded, blaming
from translators.arc.grammar import Choice, Node, Relation
from translators.errors import InputError
from translators.job import FateKind, Job

MAX_RELATIONS = 1_000

_REPEATABLE = {"inputfiles", "outputfiles", "executables", "environment", "runtimeenvironment", "notify"}
_REPEATABLE |= {"rslsubstitution"}
_ONLY_ONCE = {"executable", "arguments", "stdin", "stdout", "stderr", "jobname"}
# In the order of folding: a later attribute may depend on an earlier one.
_HANDLERS: dict[str, Callable[[Draft, Relation], Folded]] = {
    "executable": fold_payload.executable,
    "arguments": fold_payload.arguments,
    "stdin": fold_payload.stream,
    "stdout": fold_payload.stream,
    "stderr": fold_payload.stream,
    "join": fold_payload.join,
    "inputfiles": fold_payload.inputfiles,
    "outputfiles": fold_payload.outputfiles,
    "executables": fold_payload.executables,
    "environment": fold_payload.environment,
    "count": fold_needs.count,
    "countpernode": fold_needs.count,
    "memory": fold_needs.memory,
    "disk": fold_needs.disk,
    "walltime": fold_needs.walltime,
    "cputime": fold_needs.cputime,
    "gridtime": fold_needs.gridtime,
    "queue": fold_needs.queue,
    "jobname": fold_needs.jobname,
    "priority": fold_needs.priority,
    "runtimeenvironment": fold_needs.runtimeenvironment,
    "notify": fold_needs.notify,
    "architecture": fold_needs.architecture,
    "rslsubstitution": fold_needs.rslsubstitution,
}


def fold(job: Job, nodes: Sequence[Node]) -> tuple[Job, list[Folded]]:
    """What the job already says wins, so folding twice changes nothing. An InputError has a line but no file."""
    groups = [_first_choices(node) for node in nodes]
    flat = [node for group in groups for node in group]
    if len(flat) > MAX_RELATIONS:
        raise InputError(f"a job has more than the limit of {MAX_RELATIONS:,} relations; put its files in one list")
    draft = Draft(job, flat)
    ranks = {name: rank for rank, name in enumerate(_HANDLERS)}
    results = {
        id(node): _fold_one(draft, node) for node in sorted(flat, key=lambda node: ranks.get(node.name, len(ranks)))
    }
    return draft.job, [
        results[id(node)] if id(node) in results else _as_first_choice([results[id(part)] for part in group])
        for node, group in zip(nodes, groups, strict=True)
    ]


def _first_choices(node: Node) -> list[Node]:
    """A Job is one request, so of alternatives that differ in its fields only the first can be kept."""
    if isinstance(node, Relation) or all(
        isinstance(part, Relation) and (part.name == "runtimeenvironment" or part.name not in _HANDLERS)
        for nodes in node.alternatives
        for part in nodes
    ):
        return [node]
    return [chosen for part in node.alternatives[0] for chosen in _first_choices(part)]


def _as_first_choice(parts: list[Folded]) -> Folded:
    return Folded(
        tuple(dict.fromkeys(meaning for part in parts for meaning in part.means)),
        tuple(node for part in parts for node in part.rest),
        FateKind.DROPPED if any(part.fate is FateKind.DROPPED for part in parts) else FateKind.APPROXIMATE,
        "; ".join(["only the first alternative is used", *(part.reason for part in parts if part.reason)]),
    )


def _fold_one(draft: Draft, node: Node) -> Folded:
    with blaming(node):
        if isinstance(node, Choice) or node.name not in _HANDLERS or (node.name, node.operator) == ("queue", "!="):
            return Folded(rest=(extras.checked(node),))
        if node.operator != "=" and node.name not in ("runtimeenvironment", "memory", "disk"):
            raise InputError(f"{node.name} takes only =, not {node.operator}")
        if node.operator == "!=" and node.name != "runtimeenvironment":
            return Folded(fate=FateKind.DROPPED, reason=f"!= asks for no amount; write ({node.name}=AMOUNT)")
        if node.name in _REPEATABLE or node is draft.last.get(node.name, node):
            return _HANDLERS[node.name](draft, node)
        if node.name in _ONLY_ONCE:
            raise InputError(f"{node.name} is given again further on; remove one of them")
        return Folded(fate=FateKind.DROPPED, reason=f"a later {node.name} replaces this one")
