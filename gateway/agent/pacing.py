"""When to call a site: backing off after failures, and polling less while nothing changes."""

import math

LONGEST_PAUSE = 60.0
_QUIET_SHARE = 0.15  # a poll waits this share of the time since the last change
_SHORTEST_UNPROMPTED = 0.1


class Backoff:
    def __init__(self) -> None:
        self.failures = 0
        self.until = 0.0

    def fail(self, now: float) -> None:
        self.until = now + min(LONGEST_PAUSE, 2 ** min(self.failures, 10))
        self.failures += 1


class PollClock:
    def __init__(self, now: float) -> None:
        self.min_poll = 0.0
        self._polled_at = -math.inf
        self._changed_at = now
        self._prompted = True

    @property
    def due(self) -> float:
        if self._prompted:
            return self._polled_at + self.min_poll
        quiet = self._polled_at - self._changed_at
        return self._polled_at + max(self.min_poll, _SHORTEST_UNPROMPTED, min(LONGEST_PAUSE, quiet * _QUIET_SHARE))

    def prompt(self, now: float) -> None:
        """We did something at the site, or it has news: look as soon as is polite."""
        self._changed_at = now
        self._prompted = True

    def changed(self, now: float) -> None:
        self._changed_at = now

    def polled(self, now: float) -> None:
        self._polled_at = now
        self._prompted = False
