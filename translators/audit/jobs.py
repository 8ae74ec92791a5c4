"""Sums up the translations of one file's jobs."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from translators.audit.records import FileAudit, JobAudit, KeptDocument
from translators.job import MASK, Job
from translators.translation import Translation

_SECRET = re.compile(r"passw(or)?d|passphrase|secret", re.IGNORECASE)


def audit_file(file: str, source: str, kinds: Iterable[tuple[Job, Sequence[Translation], int]]) -> FileAudit:
    """`kinds` gives a job, its translation for each of its sites, and how many jobs it stands for.

    Translations with the same fates are shown once.
    """
    folded: dict[Hashable, JobAudit] = {}
    secret_lines, total = set(), 0
    for job, translations, count in kinds:
        secret_lines |= {command.line for command in job.commands if command.value == MASK and command.file == file}
        total += count
        distinct: dict[Hashable, Translation] = {}
        for each in translations:
            distinct.setdefault((each.target, bool(each.refusal), *(fate[:4] for fate in each.fates)), each)
        for key, written in distinct.items():
            if key in folded:
                folded[key] = replace(folded[key], count=folded[key].count + count)
            else:
                folded[key] = JobAudit(
                    job=job.id,
                    target=written.target,
                    fates=written.fates,
                    documents=tuple(map(KeptDocument.of, written.documents)),
                    refusal=written.refusal,
                    count=count,
                )
    return FileAudit(file=file, source=_masked(source, secret_lines), jobs=tuple(folded.values()), count=total)


def _masked(source: str, secret_lines: set[int]) -> str:
    """Hide what the reader hid, and passwords on lines that it passed over."""
    lines, continued = source.split("\n"), False
    for index, line in enumerate(lines):
        name, equals, _ = line.partition("=")
        if continued or index + 1 in secret_lines or (equals and _SECRET.search(name)):
            lines[index] = MASK if continued or not equals else f"{name}= {MASK}"
            continued = line.rstrip().endswith("\\")
    return "\n".join(lines)
