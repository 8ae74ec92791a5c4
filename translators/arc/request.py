"""What we ask of a CE, as relations. xRSL prints them as they are, and ADL turns them into elements."""

from collections.abc import Callable
from dataclasses import dataclass, field

from translators.arc.facts import ArcFacts
from translators.arc.grammar import Node, Relation, Value
from translators.job import FateKind, Job
from translators.ledger import Ledger
from translators.translation import Document, Order

_JOINED = {"inputfiles", "outputfiles", "executables", "environment", "notify"}


@dataclass
class Request:
    order: Order
    facts: ArcFacts
    ledger: Ledger
    spell: Callable[[Node], str]  # a relation in the target's language; empty if it has no such thing
    nodes: list[Node] = field(default_factory=list)
    documents: tuple[Document, ...] = ()  # those that travel with the job
    refusal: str = ""

    @property
    def job(self) -> Job:
        return self.order.job

    def say(self, name: str, *values: Value, by: str = "", but: str = "") -> None:
        """Ask for something, `by` commands with spaces between them. `but` is how it differs from what they meant."""
        self.add(Relation(name, values), by.split(), but)

    def add(self, node: Node, commands: list[str], but: str = "") -> None:
        spelt = self.spell(node)
        if spelt:
            self.nodes.append(node)
        for command in commands:
            if spelt:
                self.ledger.claim(command, FateKind.APPROXIMATE if but else FateKind.EXACT, spelt, but)
            else:
                self.ledger.dropped(command, f"ADL can't say {node.name}; send the job as xRSL")

    def joined(self) -> list[Node]:
        """The relations, with one for each list."""
        lists: dict[str, list[Value]] = {}
        firsts = []
        for node in self.nodes:
            if node.name not in lists:
                firsts.append(node)
            if isinstance(node, Relation) and node.name in _JOINED:
                lists.setdefault(node.name, []).extend(node.values)
        return [
            Relation(node.name, tuple(dict.fromkeys(lists[node.name]))) if node.name in lists else node
            for node in firsts
        ]
