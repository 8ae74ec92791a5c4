"""Writes jobs as xRSL: for a CE's REST interface when managed, else for `arcsub`."""

from collections.abc import Sequence

from translators.arc.compose import compose, translation
from translators.arc.facts import ArcFacts
from translators.arc.grammar import Node, Relation, unparse
from translators.translation import Order, Translation

TARGET = "xrsl"


def write(orders: Sequence[Order], facts: ArcFacts) -> list[Translation]:
    return [_write(order, facts) for order in orders]


def _write(order: Order, facts: ArcFacts) -> Translation:
    request = compose(order, facts, TARGET, unparse)
    for command in ("arc_resources", "arc_application", "arc_data_staging"):
        request.ledger.dropped(command, "it is ADL, which xRSL can't hold; translate to adl, or use arc_rsl")
    return translation(request, TARGET, "job.xrsl", _render)


def _render(nodes: Sequence[Node]) -> str:
    return "&" + " ".join(_laid_out(node) + "\n" for node in nodes)


def _laid_out(node: Node) -> str:
    """A list of pairs has one on each line."""
    pairs = isinstance(node, Relation) and all(isinstance(value, tuple) for value in node.values)
    return unparse(node, "\n" + " " * (len(node.name) + 3) if pairs else " ")
