"""Reads xRSL as `arcsub` does: in the user-side dialect, where a bare time is in minutes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from translators.ad import Ad
from translators.arc import grammar, values
from translators.arc.draft import Folded
from translators.arc.folding import fold
from translators.arc.grammar import Node, Relation
from translators.classad import jobad, own_attributes
from translators.errors import InputError
from translators.job import Command, Description, Job
from translators.reading import ReadContext


def read(text: str, context: ReadContext) -> Iterator[Description]:
    for proc, nodes in enumerate(grammar.parse(text, context.file, context.warn)):
        try:
            if proc >= context.max_jobs:
                raise InputError(f"there are more than the limit of {context.max_jobs:,} jobs; split the file")
            job = _job(nodes, proc, context)
        except InputError as error:
            raise InputError(error.cause, context.file, error.line or nodes[0].line) from None
        yield jobad.describe(job)


def _job(nodes: Sequence[Node], proc: int, context: ReadContext) -> Job:
    ad = Ad({own_attributes.SHELL_FALLBACK: True})
    blank = Job(cluster=context.cluster, proc=proc, executable="", iwd=context.cwd, outputs=(), ad=ad)
    job, results = fold(replace(blank, preserve_relative_paths=_keeps_paths(nodes)), nodes)
    if not job.executable:
        raise InputError('the job has no executable; add one, as in (executable="run.sh")')
    for node in nodes:
        if node.name in ("executable", "arguments") and "$" in grammar.unparse(node):
            cause = (
                f"ARC lets the node's shell expand $ in {node.name}, but a job that gridgate runs gets it as written"
            )
            context.warn_at(node.line, cause)
    return replace(
        job,
        extra_xrsl="".join(grammar.unparse(node) for folded in results for node in folded.rest),
        commands=tuple(_command(node, folded, context.file) for node, folded in zip(nodes, results, strict=True)),
    )


def _keeps_paths(nodes: Sequence[Node]) -> bool:
    """ARC never flattens a path. A submit file says so with `preserve_relative_paths`."""
    return any(
        "/" in values.sandbox_path(str(entry[0]).replace("..", ""))
        for node in nodes
        if isinstance(node, Relation) and node.name in ("inputfiles", "outputfiles")
        for entry in node.values
        if entry
    )


def _command(node: Node, folded: Folded, file: str) -> Command:
    name, value = node.written if isinstance(node, Relation) else (node.name, grammar.unparse(node))
    if isinstance(node, Relation) and node.operator != "=":
        value = node.operator + value
    means = (*folded.means, "arc_rsl") if folded.rest else folded.means
    return Command(name, value, file, node.line, means, folded.fate, folded.reason)
