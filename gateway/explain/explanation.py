"""The answer, and its wording."""

import time
from dataclasses import dataclass

from gateway.formatting import moment, span

_OUTLOOKS = {True: "It can start.", False: "It can't start as it is.", None: "Whether it can start is not known yet."}


@dataclass(frozen=True, kw_only=True)
class Explanation:
    summary: str  # a sentence: where the job is, and what it waits for
    since: int | None = None  # seconds since the epoch
    waits: bool = False  # it has yet to start
    can_start: bool | None = None  # of a job that waits; None if nobody can tell yet
    sites: tuple[tuple[str, str], ...] = ()  # of a brokered job: each site, and the verdict on it
    details: tuple[str, ...] = ()
    command: str = ""  # what to type next

    @property
    def text(self) -> str:
        since = f"Since {moment(self.since)} ({span(time.time() - self.since)})." if self.since else ""
        width = max((len(site) for site, _ in self.sites), default=0)
        lines = [
            self.summary,
            f"{since} {_OUTLOOKS[self.can_start] if self.waits else ''}".strip(),
            *(f"  {site:<{width}}  {verdict}" for site, verdict in self.sites),
            *self.details,
            self.command and f"Next: {self.command}",
        ]
        # A site's words must not move the cursor, or pass for a line of ours.
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines if line)
