"""Turns an order into a Request, for either of ARC's languages."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from translators.arc import extras, managed, resources, runtime, standalone, values
from translators.arc.facts import ArcFacts
from translators.arc.grammar import Node, Relation
from translators.arc.merge import merge
from translators.arc.request import Request
from translators.job import MASK, Job, url_scheme
from translators.ledger import Ledger
from translators.runner import parallel
from translators.translation import Document, Order, Translation

_FILE_LISTS = ("inputfiles", "outputfiles")


def compose(order: Order, facts: ArcFacts, target: str, spell: Callable[[Node], str]) -> Request:
    job, merged = merge(order.job)
    added = job.inputs[len(order.job.inputs) :]
    if parallel.is_parallel(job):
        job = parallel.on_node(job, 0)  # the only one that a CE starts
    order = order._replace(job=job)
    rest = [node for _, folded in merged for node in folded.rest]
    ledger = Ledger(order._replace(job=_with_own_meanings(job, rest)), target)
    request = Request(order, facts, ledger, spell)

    lists = [node for node in rest if isinstance(node, Relation) and node.name in _FILE_LISTS]
    entries = [item for node in lists for item in values.transfers(node)]
    (managed if order.managed else standalone).launch(request, entries)
    if job.ad.text("ShouldTransferFiles").upper() == "NO":
        ledger.approximate("should_transfer_files", "", "a CE shares no disk with this machine, so files are sent")
    resources.ask(request, rest)
    runtime.ask(request, [runtime.Wish(node, _commands(node)) for node in rest if runtime.is_wish(node)])
    for node in rest:
        if node.name in _FILE_LISTS:
            ledger.exact(_commands(node)[1], spell(node))
        elif not runtime.is_wish(node):
            extras.pass_on(request, node, _commands(node))
    if facts.delegation_id and order.managed:
        request.say("delegationid", facts.delegation_id)

    if order.managed and order.manifest.files:
        gathered = {file.name for file in order.manifest.files}
        if unsent := [item.name for item in added if item.name not in gathered and not url_scheme(item.source)]:
            ledger.dropped("arc_rsl", f"{', '.join(unsent)} is not sent; name it in transfer_input_files")
    if not merged:
        ledger.exact("arc_rsl", "", "asks for nothing")
    for node, folded in merged:
        if folded.fate:
            ledger.claim("arc_rsl", folded.fate, "", folded.reason)
        elif folded.means:
            ledger.exact("arc_rsl", spell(node), f"{node.name} is merged with `{folded.means[0]}`")
            ledger.exact(_commands(node)[1], "")
    return request


def _commands(node: Node) -> list[str]:
    return ["arc_rsl", f"arc_rsl {node.name}"]


def _with_own_meanings(job: Job, rest: list[Node]) -> Job:
    """The lines of an imported xRSL file all mean `arc_rsl`, but each has a fate of its own."""
    names = {node.name for node in rest}
    commands = [
        command._replace(means=tuple(f"arc_rsl {name}" if means == "arc_rsl" else means for means in command.means))
        if (name := command.name.replace("_", "")) in names
        else command
        for command in job.commands
    ]
    return replace(job, commands=tuple(commands)) if names else job


def translation(request: Request, target: str, name: str, render: Callable[[Sequence[Node]], str]) -> Translation:
    nodes = request.joined()
    inherited = frozenset() if request.order.managed else request.job.inherited
    masked = render([_masked(node, inherited) for node in nodes]) if inherited else None
    documents = (Document(name, render(nodes), masked), *request.documents)
    return Translation(target, documents, request.ledger.fates(), request.refusal)


def _masked(node: Node, inherited: frozenset[str]) -> Node:
    if not isinstance(node, Relation) or node.name != "environment":
        return node
    return node._replace(values=tuple((pair[0], MASK) if pair[0] in inherited else pair for pair in node.values))
