"""When to call a site: backing off after failures, and polling less while nothing changes."""

import math

LONGEST_PAUSE = 60.0
_QUIET_SHARE = 0.15  # a poll waits this share of the time since the last change
_SHORTEST_UNPROMPTED = 0.1
_SHORTENED_PAUSE = 5.0
_BURST = 100  # quick polls for a short run; after them, however busy the site, one every _SUSTAINED_PAUSE
_SUSTAINED_PAUSE = 5.0


class Backoff:
    def __init__(self) -> None:
        self.failures = 0
        self.until = 0.0
        self._failed_at = 0.0

    def shorten(self) -> None:
        """Someone may have mended the cause. A run of commands still does not hammer the site."""
        self.until = min(self.until, self._failed_at + _SHORTENED_PAUSE)

    def fail(self, now: float) -> None:
        self.until = now + min(LONGEST_PAUSE, 2 ** min(self.failures, 10))
        self.failures += 1
        self._failed_at = now


class PollClock:
    """With a `min_poll` of 0, as in the built-in pool, looking costs nobody anything and is not rationed."""

    def __init__(self, now: float) -> None:
        self.min_poll = 0.0
        self._polled_at = -math.inf
        self._changed_at = now
        self._prompted = True
        self._paid_until = now  # each poll adds its share; running ahead of the clock uses up the burst

    @property
    def due(self) -> float:
        quiet = self._polled_at - self._changed_at
        pause = 0 if self._prompted else max(_SHORTEST_UNPROMPTED, min(LONGEST_PAUSE, quiet * _QUIET_SHARE))
        rationed = self._paid_until - _BURST * _SUSTAINED_PAUSE if self.min_poll else -math.inf
        return max(self._polled_at + max(self.min_poll, pause), rationed)

    def prompt(self, now: float) -> None:
        """We did something at the site, or it has news: look as soon as is polite."""
        self._changed_at = now
        self._prompted = True

    def changed(self, now: float) -> None:
        self._changed_at = now

    def polled(self, now: float) -> None:
        self._polled_at = now
        self._prompted = False
        self._paid_until = max(self._paid_until, now) + _SUSTAINED_PAUSE
