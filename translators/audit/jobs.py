"""Sums up the translations of one file's jobs."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from translators.audit.harm import is_harmful
from translators.audit.records import FileAudit, JobAudit, KeptDocument
from translators.formats import format_of
from translators.job import MASK, Job, without_secrets
from translators.translation import Translation

_SECRET = re.compile(r"passw(or)?d|passphrase|secret", re.IGNORECASE)


def audit_file(file: str, source: str, kinds: Iterable[tuple[Job, Sequence[Translation], int]]) -> FileAudit:
    """`kinds` gives a job, its translation for each of its sites, and how many jobs it stands for.

    Translations with the same fates are shown once.
    """
    folded: dict[Hashable, JobAudit] = {}
    secret_lines, total, language = set(), 0, format_of(file, source)
    for job, translations, count in kinds:
        secret_lines |= {command.line for command in job.commands if command.value == MASK and command.file == file}
        total += count
        distinct: dict[Hashable, Translation] = {}
        for each in translations:
            distinct.setdefault(_kind(each), each)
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
                    harmful=tuple(
                        fate
                        for command, fate in zip(job.commands, written.fates, strict=False)
                        if is_harmful(command, fate, language)
                    ),
                )
    return FileAudit(file=file, source=_masked(source, secret_lines), jobs=tuple(folded.values()), count=total)


def merged(audits: Iterable[tuple[FileAudit, int]]) -> FileAudit:
    """One audit for several of the same file, each of which counts so many times."""
    folded: dict[Hashable, JobAudit] = {}
    whole, warnings = FileAudit(file=""), dict[str, None]()
    for audit, times in audits:
        for job in audit.jobs:
            earlier = folded.setdefault(key := _kind(job), replace(job, count=0))
            folded[key] = replace(earlier, count=earlier.count + job.count * times)
        warnings |= dict.fromkeys(audit.warnings)
        source, error = whole.source or audit.source, whole.error or audit.error
        whole = FileAudit(file=audit.file, source=source, error=error, count=whole.count + audit.count * times)
    return replace(whole, jobs=tuple(folded.values()), warnings=tuple(warnings))


def _kind(written: Translation | JobAudit) -> Hashable:
    return (written.target, bool(written.refusal), *(fate[:4] for fate in written.fates))


def _masked(source: str, secret_lines: set[int]) -> str:
    """Hide what the reader hid, and passwords on lines that it passed over."""
    lines, continued = source.split("\n"), False
    for index, line in enumerate(lines):
        name, equals, _ = line.partition("=")
        if continued or index + 1 in secret_lines or (equals and _SECRET.search(name)):
            lines[index] = MASK if continued or not equals else f"{name}= {MASK}"
            continued = line.rstrip().endswith("\\")
    return without_secrets("\n".join(lines))
