"""Held jobs, grouped by cause."""

import hashlib
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from backends.base import HoldCode
from gateway.lifecycle.states import JobId
from translators.ad import Ad
from translators.classad import own_attributes

# The reasons of these name a file, which is often each job's own.
_OF_FILES = {
    *(HoldCode.CANNOT_EXECUTE, HoldCode.CANNOT_OPEN_INPUT, HoldCode.CANNOT_OPEN_OUTPUT),
    *(HoldCode.INPUT_TRANSFER, HoldCode.OUTPUT_TRANSFER, HoldCode.BAD_IWD),
}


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
    """A person's words count as they are. In a program's, numbers don't, nor do the file names within a batch."""
    code, reason = ad.integer("HoldReasonCode"), ad.text("HoldReason")
    if code == HoldCode.USER or "holdreason" in own_attributes.listed(ad, own_attributes.EDITED):
        likeness = [reason]
    elif code in _OF_FILES:
        likeness = [batch, ad.text(own_attributes.HOLD_CAUSE)]
    else:
        likeness = [re.sub(r"[0-9a-f]{16,}|[0-9]+", "0", reason)]
    digest = hashlib.sha256(ascii((code, ad.integer("HoldReasonSubCode"), likeness)).encode())
    return Hold(digest.hexdigest()[:16], code, reason)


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
