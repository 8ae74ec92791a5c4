"""Phrases that the text and the HTML report share."""

import re
from collections import Counter
from collections.abc import Iterable

from translators.audit.records import FileAudit, JobAudit, Standing, Summary
from translators.job import FateKind
from translators.translation import Fate

HEADINGS = {
    Standing.REFUSED: "Refused",
    Standing.LOSES: "Run, but lose something that can change a result or a limit",
    Standing.NEEDS_CONFIG: "Need config",
    Standing.RUNS: "Run as they are",
}

_MOST_NODES = 30
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """A job file can't move the cursor, reorder text or break the encoding of a report."""
    return _UNPRINTABLE.sub(lambda character: ascii(character[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def where_of(summary: Summary) -> str:
    if summary.place:
        return f"At {summary.place}"
    return "Where each would go now (add --to slurm, or --site NAME, to ask about one place)"


def nodes_of(file: FileAudit) -> str:
    """Of a file in a DAG's audit."""
    more = f", and {len(file.nodes) - _MOST_NODES:,} more" * (len(file.nodes) > _MOST_NODES)
    return f"{counted(len(file.nodes), 'node')}: {', '.join(file.nodes[:_MOST_NODES])}{more}"


def tally(fates: Iterable[Fate]) -> str:
    counts = Counter(fate.kind for fate in fates)
    return ", ".join(f"{counts[kind]} {kind}" for kind in FateKind if counts[kind]) or "no commands"


def place(fate: Fate, file: str) -> str:
    """The line, with its file if that is not the audited one."""
    line = str(fate.line or "-")
    return line if fate.file in (file, "") else f"{fate.file.rpartition('/')[2]}:{line}"


def details(job: JobAudit) -> list[tuple[str, str]]:
    """Of an attempt that was really sent."""
    if not job.sent:
        return []
    site, time, identity, remote_id, moved = job.sent
    rows = [("site", site), ("time", time), ("identity", identity), ("remote id", remote_id or "none")]
    return [*rows, ("moved on", moved)] if moved else rows


def refusals(jobs: Iterable[JobAudit]) -> list[str]:
    return list(dict.fromkeys(f"can't go to {job.target}: {job.refusal}" for job in jobs if job.refusal))
