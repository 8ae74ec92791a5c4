"""What an audit holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from translators.job import FateKind
from translators.translation import Document, Fate


class KeptDocument(NamedTuple):
    name: str
    sha256: str  # of what is sent; `text` has inherited values masked
    text: str

    @classmethod
    def of(cls, document: Document) -> "KeptDocument":
        return cls(document.name, document.sha256, document.shown)


class Sent(NamedTuple):
    """An attempt that really went out."""

    site: str
    time: str  # ISO 8601, in UTC
    identity: str
    remote_id: str
    moved: str = ""  # why the job went on to another site


@dataclass(frozen=True, kw_only=True)
class JobAudit:
    """One job at one target. It stands for `count` jobs whose commands meet the same fates."""

    job: str
    target: str
    fates: tuple[Fate, ...]
    documents: tuple[KeptDocument, ...]
    refusal: str = ""
    count: int = 1
    sent: Sent | None = None
    harmful: tuple[Fate, ...] = ()  # the dropped lines that can change its result or its limits


@dataclass(frozen=True, kw_only=True)
class FileAudit:
    file: str
    source: str = ""
    jobs: tuple[JobAudit, ...] = ()
    warnings: tuple[str, ...] = ()
    count: int = 0  # of its jobs; one with several targets is in `jobs` for each
    error: str = ""  # why the file could not be read
    nodes: tuple[str, ...] = ()  # of a DAG, those that it describes

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(job.target for job in self.jobs))

    def at(self, target: str) -> list[JobAudit]:
        return [job for job in self.jobs if job.target == target]


class Loss(NamedTuple):
    target: str
    command: str
    files: int
    reason: str  # the commonest
    harmful: bool


class Standing(StrEnum):
    """How a file fares, from the worst."""

    REFUSED = "refused"
    LOSES = "loses"  # it runs, but not as it should, whatever the config
    NEEDS_CONFIG = "needs_config"
    RUNS = "runs"


class Verdict(NamedTuple):
    file: str
    standing: Standing
    reasons: tuple[str, ...] = ()


class Summary(NamedTuple):
    """Of a folder."""

    place: str  # the site or language that it is about; empty for where each file goes by itself
    verdicts: tuple[Verdict, ...]
    config: str = ""  # TOML that would help

    def of(self, standing: Standing) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.standing is standing]


@dataclass(frozen=True, kw_only=True)
class Audit:
    files: tuple[FileAudit, ...]
    folder: str = ""  # if a folder was audited
    summary: Summary | None = None  # likewise

    @property
    def has_losses(self) -> bool:
        return any(self._dropped()) or any(job.refusal for file in self.files for job in file.jobs)

    def commonest_losses(self) -> list[Loss]:
        files: dict[tuple[str, str], set[str]] = {}
        reasons: dict[tuple[str, str], Counter[str]] = {}
        for file, target, fate in self._dropped():
            files.setdefault((target, fate.command), set()).add(file)
            reasons.setdefault((target, fate.command), Counter())[fate.reason] += 1
        harmful = {(job.target, fate.command) for file in self.files for job in file.jobs for fate in job.harmful}
        losses = [Loss(*key, len(files[key]), reasons[key].most_common(1)[0][0], key in harmful) for key in files]
        return sorted(losses, key=lambda loss: (-loss.files, loss.command, loss.target))

    def worst_losses(self) -> list[Loss]:
        return sorted(self.commonest_losses(), key=lambda loss: not loss.harmful)

    def _dropped(self) -> Iterator[tuple[str, str, Fate]]:
        for file in self.files:
            for job in file.jobs:
                yield from ((file.file, job.target, fate) for fate in job.fates if fate.kind is FateKind.DROPPED)


def merged_fates(jobs: list[JobAudit]) -> dict[tuple[str, int, str, int], Fate]:
    """Each command once, with the least faithful fate that it meets in any of these jobs."""
    merged: dict[tuple[str, int, str, int], Fate] = {}
    for job in jobs:
        seen: Counter[tuple[str, int, str]] = Counter()
        for fate in job.fates:
            place = (fate.file, fate.line, fate.command)
            seen[place] += 1
            key = (*place, seen[place])
            if key not in merged or fate.kind.severity > merged[key].kind.severity:
                merged[key] = fate
    return merged
