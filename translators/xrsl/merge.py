"""Merges `arc_rsl` into the job that carries it."""

import functools
from dataclasses import replace

from translators.errors import InputError
from translators.job import Job
from translators.xrsl import grammar
from translators.xrsl.draft import Folded
from translators.xrsl.folding import fold
from translators.xrsl.grammar import Node


def absorb(job: Job) -> Job:
    """The job as a CE runs it: files, variables and requests from `arc_rsl` are in its own fields.

    A CE shares no disk with us, so its files are always transferred. Absorbing twice changes nothing.
    """
    return merge(job)[0]


def merge(job: Job) -> tuple[Job, list[tuple[Node, Folded]]]:
    """The absorbed job, and what became of each relation of its `arc_rsl`."""
    if job.shared_filesystem:
        job = replace(job, shared_filesystem=False, ad=job.ad | {"ShouldTransferFiles": "NO"})
    if not job.extra_xrsl.strip():
        return job, []
    try:
        nodes = _parsed(job.extra_xrsl)
        absorbed, folded = fold(job, nodes)
    except InputError as error:
        command = next((command for command in reversed(job.commands) if "arc_rsl" in command.means), None)
        if command is None:
            raise InputError(f"arc_rsl: {error.cause}") from None
        raise InputError(f"{command.name}: {error.cause}", command.file, command.line) from None
    return absorbed, list(zip(nodes, folded, strict=True))


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> tuple[Node, ...]:
    nodes, *others = grammar.parse(text)
    if others:
        raise InputError("+ describes several jobs; give the relations of one, and use queue for more")
    return nodes
