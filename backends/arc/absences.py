"""Jobs that a CE says it does not know. It says so of all while its session folders are away, as in an NFS outage."""

import time

from backends.base import TransientError

PATIENCE = 300.0  # seconds


class Absences:
    def __init__(self, host: str) -> None:
        self._host = host
        self._since: dict[str, float] = {}

    @property
    def doubt(self) -> str:
        return f"{self._host} does not find the job just now; it counts as lost after {PATIENCE / 60:g} minutes"

    def is_lost(self, id: str) -> bool:
        """Call each time that the CE denies a job."""
        now = time.monotonic()
        return now - self._since.setdefault(id, now) >= PATIENCE

    def require_lost(self, id: str) -> None:
        if not self.is_lost(id):
            raise TransientError(self.doubt)

    def forget(self, id: str) -> None:
        self._since.pop(id, None)
