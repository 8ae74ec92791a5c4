"""A Job while relations are being put into it."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from translators.arc import values
from translators.arc.grammar import Node, Relation
from translators.errors import InputError
from translators.job import FateKind, Job


class Folded(NamedTuple):
    """What became of one relation."""

    means: tuple[str, ...] = ()  # the submit commands that now say it
    rest: tuple[Node, ...] = ()  # what only ARC's own languages can say
    fate: FateKind | None = None
    reason: str = ""


def conflict(what: str, command: str) -> Folded:
    return Folded(fate=FateKind.DROPPED, reason=f"{what} conflicts with `{command}`, which wins; remove one of them")


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, None, error.line or node.line) from None


def merged_list(
    relation: Relation, means: tuple[str, ...], entries: list[tuple[str, ...]], clashes: list[str]
) -> Folded:
    folded = conflict(f"{', '.join(clashes)} in {relation.name}", means[0]) if clashes else Folded()
    return folded._replace(means=means, rest=(relation._replace(values=tuple(entries)),) if entries else ())


class Draft:
    def __init__(self, job: Job, nodes: Sequence[Node]) -> None:
        self.job = job
        self.stated = {meaning for command in job.commands for meaning in command.means}
        self._relations = [node for node in nodes if isinstance(node, Relation)]
        self.last = {relation.name: relation for relation in self._relations if relation.operator == "="}
        self.stream_names: dict[str, str] = {}

    def change(self, **fields: Any) -> None:
        self.job = replace(self.job, **fields)

    def settle(self, relation: Relation, command: str, field: str, value: object, agrees: bool = False) -> Folded:
        current = getattr(self.job, field)
        if not current:
            self.change(**{field: value})
        elif current != value and not agrees:
            return conflict(relation.name, command)
        return Folded((command,))

    def location(self, attribute: str, name: str) -> str:
        """The source or target that `inputfiles` or `outputfiles` gives a sandbox file; empty if none."""
        for relation in self._relations:
            with blaming(relation):
                for item in values.transfers(relation) if relation.name == attribute else ():
                    if item.name == posixpath.normpath(name):
                        return item.location
        return ""
