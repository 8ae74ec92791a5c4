"""Auditing the jobs of one file."""

import re
import string
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from translators import targets
from translators.ad import Value
from translators.audit.records import FileAudit, JobAudit, KeptDocument
from translators.classad.jobad import job_from_ad
from translators.job import MASK, Description, Job
from translators.translation import PLACEHOLDER_TOKEN, Manifest, Order

# A writer's verdict can turn on the very value of these. Of any other attribute, only the shape can matter.
_DECISIVE = re.compile(
    r"request|requirements|batch|arc|remote_|gridresource|should|transferexec|stream|m..hosts|gridgate(cpu|tasks)"
    r"|job(universe|prio|notification|status)",
    re.IGNORECASE,
)
_SECRET = re.compile(r"passw(or)?d|passphrase|secret", re.IGNORECASE)
_ORDINARY = frozenset(string.ascii_letters + string.digits)
_SCHEME = re.compile(r"(?<!\w)\w++(?=://)")


class Destination(NamedTuple):
    target: str
    settings: Mapping[str, Any] = {}


def audit_file(
    file: str,
    source: str,
    descriptions: Iterable[Description],
    destinations: Callable[[Job], Sequence[Destination]],
    manifest: Callable[[Job, str], Manifest] = lambda job, target: Manifest(),
) -> FileAudit:
    """What `submit` would send. Of jobs that differ only in names and numbers, the first is written for all."""
    folded: dict[Hashable, JobAudit] = {}
    secret_lines = set()
    for description, count in _alike(descriptions):
        job = job_from_ad(*description)
        secret_lines |= {command.line for command in job.commands if command.value == MASK and command.file == file}
        for target, settings in destinations(job):
            (written,) = targets.write(target, [Order(job, manifest(job, target), PLACEHOLDER_TOKEN)], settings)
            key = (target, bool(written.refusal), *((fate[:4]) for fate in written.fates))
            if key in folded:
                folded[key] = replace(folded[key], count=folded[key].count + count)
            else:
                folded[key] = JobAudit(
                    job=job.id,
                    target=target,
                    fates=written.fates,
                    documents=tuple(map(KeptDocument.of, written.documents)),
                    refusal=written.refusal,
                    count=count,
                )
    return FileAudit(file=file, source=_masked(source, secret_lines), jobs=tuple(folded.values()))


def _masked(source: str, secret_lines: set[int]) -> str:
    """Hide what the reader hid, and passwords on lines that it passed over."""
    lines, continued = source.split("\n"), False
    for index, line in enumerate(lines):
        name, equals, _ = line.partition("=")
        if continued or index + 1 in secret_lines or (equals and _SECRET.search(name)):
            lines[index] = MASK if continued or not equals else f"{name}= {MASK}"
            continued = line.rstrip().endswith("\\")
    return "\n".join(lines)


def _alike(descriptions: Iterable[Description]) -> list[tuple[Description, int]]:
    first: dict[Hashable, Description] = {}
    counts: Counter[Hashable] = Counter()
    base, statement = None, 0
    for description in descriptions:
        if base is None or base.commands is not description.commands:
            base, statement = description, statement + 1
        changes = description.ad.difference(base.ad)
        key = (statement, len(description.ad), *((name, _shape(name, value)) for name, value in changes.items()))
        first.setdefault(key, description)
        counts[key] += 1
    return [(description, counts[key]) for key, description in first.items()]


def _shape(name: str, value: Value) -> Hashable:
    if isinstance(value, bool) or _DECISIVE.match(name):
        return value
    text = str(value)
    return bool(text), frozenset(text) - _ORDINARY, frozenset(_SCHEME.findall(text) if "://" in text else ())
