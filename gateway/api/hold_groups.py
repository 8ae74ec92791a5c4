"""Held jobs, grouped by cause."""

import hashlib
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.explain.alike import hold_likeness
from gateway.lifecycle.states import JobId
from translators.ad import Ad


class Hold(NamedTuple):
    key: str  # of its group
    code: int
    reason: str


@dataclass
class HoldGroup:
    code: int
    joined: dict[JobId, float] = field(default_factory=dict)  # when each job was first seen in it, by `time.monotonic`
    reasons: dict[str, dict[JobId, None]] = field(default_factory=dict)  # each with its jobs, oldest first
    clusters: Counter[int] = field(default_factory=Counter)

    def as_of(self, moment: float) -> list[JobId]:
        """Return the jobs that have been in the group since then."""
        return sorted(job for job, joined in self.joined.items() if joined <= moment)


def hold_of(ad: Ad, batch: str) -> Hold:
    digest = hashlib.sha256(ascii(hold_likeness(ad, batch)).encode())
    return Hold(digest.hexdigest()[:16], ad.integer("HoldReasonCode"), ad.text("HoldReason"))


class HoldGroups:
    def __init__(self) -> None:
        self.by_key: dict[str, HoldGroup] = {}
        self.by_job: dict[JobId, Hold] = {}

    def set(self, job: JobId, hold: Hold | None) -> None:
        """Put a job in its group, or with None in no group."""
        if hold == self.by_job.get(job):
            return
        if before := self.by_job.pop(job, None):
            self._leave(job, before)
        if hold:
            self.by_job[job] = hold
            group = self.by_key.get(hold.key) or self.by_key.setdefault(hold.key, HoldGroup(hold.code))
            group.joined[job] = time.monotonic()
            group.reasons.setdefault(hold.reason, {})[job] = None
            group.clusters[job.cluster] += 1

    def _leave(self, job: JobId, hold: Hold) -> None:
        group = self.by_key[hold.key]
        del group.joined[job], group.reasons[hold.reason][job]
        group.clusters[job.cluster] -= 1
        if not group.reasons[hold.reason]:
            del group.reasons[hold.reason]
        if not group.clusters[job.cluster]:
            del group.clusters[job.cluster]
        if not group.joined:
            del self.by_key[hold.key]
