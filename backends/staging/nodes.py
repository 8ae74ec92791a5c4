"""Landing a parallel job: many sandboxes, and one outcome."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from backends.base import HoldCode, Outcome, PermanentError
from backends.staging.endings import outcome_of
from backends.staging.files import failure
from backends.staging.landing import Landing, missing_outputs
from translators.runner import parallel
from translators.runner.record import Record

_MAX_NODES_SHOWN = 5


class Node(NamedTuple):
    landing: Landing
    record: Record | None
    new_files: list[str]

    @property
    def was_stopped(self) -> bool:
        return not self.record or bool(self.record.interrupted)


def land_nodes(nodes: Sequence[Node], verdict: PermanentError | None) -> Outcome:
    """Land all nodes' files. The job ends as node 0 did, unless another could not run."""
    first, *others = (outcome_of(node.landing.job, node.record, None) for node in nodes)
    problem = verdict or _failure_of_another(nodes, others) or first.failure
    missing = [] if problem else _land_outputs(nodes)
    _land_streams(nodes)
    unlanded = next((node.landing.failure for node in nodes if node.landing.failure), None)
    return replace(
        first,
        failure=problem or (missing_outputs(missing) if missing else unlanded),
        user_seconds=sum(outcome.user_seconds for outcome in (first, *others)),
        system_seconds=sum(outcome.system_seconds for outcome in (first, *others)),
        output_bytes=sum(node.landing.size for node in nodes),
        note="; ".join(filter(None, [first.note, *_bad_endings(nodes, others)[:_MAX_NODES_SHOWN]])),
    )


def _failure_of_another(nodes: Sequence[Node], others: Sequence[Outcome]) -> PermanentError | None:
    """The first failure on a node other than 0. Being stopped because node 0 has ended is none."""
    all_must_end = parallel.waits_for_all(nodes[0].landing.job) and not nodes[0].was_stopped
    for number, outcome in enumerate(others, 1):
        own_failure = nodes[0].record and (nodes[0].record.errno or nodes[0].record.problem)
        if (error := outcome.failure) and (not nodes[number].was_stopped or (all_must_end and not own_failure)):
            return PermanentError(f"on node {number}, {error}", error.code, error.subcode, cause=error.cause)
    return None


def _bad_endings(nodes: Sequence[Node], others: Sequence[Outcome]) -> list[str]:
    return [
        f"node {number} " + (f"died of signal {ending.signal}" if ending.signal else f"exited with {ending.exit_code}")
        for number, ending in enumerate(others, 1)
        if (ending.signal or ending.exit_code) and not nodes[number].was_stopped
    ]


def _land_outputs(nodes: Sequence[Node]) -> list[str]:
    """Node 0 lands last, so its files win. An output is missing if no node wrote it, and one had its time to."""
    written: set[str] = set()
    wanted: dict[str, None] = {}
    for node in reversed(nodes):
        if node.record and not node.record.in_place:
            missing = node.landing.land_outputs(node.record, node.new_files)
            written |= set(node.landing.job.outputs or ()) - set(missing)
            wanted = dict.fromkeys(() if node.was_stopped else missing) | wanted
    return [name for name in wanted if name not in written]


def _land_streams(nodes: Sequence[Node]) -> None:
    """Streams of one name are joined, in the order of their nodes."""
    sources: dict[str, list[str]] = {}
    for node in nodes:
        for source, destination in node.landing.streams():
            sources.setdefault(destination, []).extend(filter(os.path.isfile, [source]))
    for destination, parts in sources.items():
        if parts:
            nodes[0].landing.land_stream(_joined(parts) if len(parts) > 1 else parts[0], destination)


def _joined(parts: Sequence[str]) -> str:
    path = f"{parts[-1]}.{os.urandom(4).hex()}"  # an earlier one may have landed as a link
    try:
        with open(path, "wb") as whole:
            for part in parts:
                with open(part, "rb") as reader:
                    shutil.copyfileobj(reader, whole)
    except OSError as error:
        raise failure("can't join the nodes' streams", error, HoldCode.OUTPUT_TRANSFER) from None
    return path
