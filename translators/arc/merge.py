"""Merges `arc_rsl` into the job that carries it."""

import functools
from dataclasses import replace

from translators.arc import grammar
from translators.arc.draft import Folded
from translators.arc.folding import fold
from translators.arc.grammar import Node, Relation
from translators.errors import InputError
from translators.job import Job

_TIMES = ("walltime", "cputime", "lifetime")


def with_arc_rsl(job: Job) -> Job:
    """The job as a CE runs it: files, variables and requests from `arc_rsl` are in its own fields.

    A CE shares no disk with us, so its files are always transferred. Merging twice changes nothing.
    """
    return merge(job)[0]


def merge(job: Job) -> tuple[Job, list[tuple[Node, Folded]]]:
    """The merged job, and what became of each relation of its `arc_rsl`."""
    if job.shared_filesystem:
        job = replace(job, shared_filesystem=False, ad=job.ad | {"ShouldTransferFiles": "NO"})
    if not job.extra_xrsl.strip():
        return job, []
    try:
        nodes = _parsed(job.extra_xrsl)
        merged, folded = fold(job, nodes)
    except InputError as error:
        command = next((command for command in reversed(job.commands) if "arc_rsl" in command.means), None)
        if command is None:
            raise InputError(f"arc_rsl: {error.cause}") from None
        raise InputError(f"{command.name}: {error.cause}", command.file, command.line) from None
    return merged, list(zip(nodes, folded, strict=True))


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> tuple[Node, ...]:
    nodes, *others = grammar.parse(text)
    if others:
        raise InputError("+ describes several jobs; give the relations of one, and use queue for more")
    return tuple(map(_in_seconds, nodes))


def _in_seconds(node: Node) -> Node:
    """HTCondor hands `arc_rsl` to the CE as it is, and to a CE a bare time is seconds."""
    if isinstance(node, Relation) and node.name in _TIMES and len(node.values) == 1:
        (time,) = node.values
        if isinstance(time, str) and time.strip().isdecimal():
            return node._replace(values=(f"{time.strip()} seconds",))
    return node
