"""When to call a site: backing off after failures, and polling less while nothing changes."""

import math

LONGEST_PAUSE = 60.0
_QUIET_SHARE = 0.15  # a poll waits this share of the time since the last change
_SHORTEST_UNPROMPTED = 0.1
_SHORTENED_PAUSE = 5.0
_SLOW_FACTOR = 5  # a site rests this many times as long as it took to answer
_LONGEST_REST = 300.0


class Backoff:
    def __init__(self, failures: int = 0) -> None:
        self.failures = failures
        self.until = 0.0
        self._failed_at = 0.0

    def shorten(self) -> None:
        """Someone may have mended the cause. A run of commands still does not hammer the site."""
        self.until = min(self.until, self._failed_at + _SHORTENED_PAUSE)

    def fail(self, now: float) -> None:
        self.until = now + min(LONGEST_PAUSE, 2 ** min(self.failures, 10))
        self.failures += 1
        self._failed_at = now


class Budget:
    """Allows about `burst` quick calls, and one each `pause` on average after that.

    Each call runs up a debt that time pays off. The wait grows with the debt, so a burst is not spent all at once.
    """

    def __init__(self, burst: int, pause: float, paid_until: float = -math.inf) -> None:
        self._pause = pause
        self._full_debt = burst * pause
        self.paid_until = paid_until

    def charge(self, now: float) -> None:
        self.paid_until = max(self.paid_until, now) + self._pause

    def charge_unavoidable(self, now: float) -> None:
        """For a call that can't wait, such as a cancel. However many there are, polls go on."""
        if self.paid_until - now < self._full_debt:
            self.charge(now)

    def wait(self, now: float) -> float:
        """The seconds that should follow a call made now."""
        return self._pause * (max(0, self.paid_until - now) / self._full_debt) ** 3


def status_budget(paid_until: float = -math.inf) -> Budget:
    """What a site's scheduler may be asked. A burst stays below 20, with room for the odd call that is no poll."""
    return Budget(15, 30.0, paid_until)


def records_budget() -> Budget:
    """How often jobs' own records may be read."""
    return Budget(60, 5.0)


class PollClock:
    """Without a `budget`, only `min_poll` and the time since the last change set the pace."""

    def __init__(self, now: float, min_poll: float = 0.0, budget: Budget | None = None) -> None:
        self.min_poll = min_poll
        self.budget = budget
        self._polled_at = -math.inf
        self._allowed_at = -math.inf
        self._changed_at = now
        self._prompted = True

    @property
    def due(self) -> float:
        quiet = self._polled_at - self._changed_at
        pause = 0 if self._prompted else max(_SHORTEST_UNPROMPTED, min(LONGEST_PAUSE, quiet * _QUIET_SHARE))
        return max(self._polled_at + max(self.min_poll, pause), self._allowed_at if self.budget else -math.inf)

    def resume(self, allowed_at: float) -> None:
        """Go on from the polls of an earlier agent."""
        self._allowed_at = max(self._allowed_at, allowed_at)

    def prompt(self, now: float) -> None:
        """We did something at the site, or it has announced a change: poll as soon as is polite."""
        self._changed_at = now
        self._prompted = True

    def changed(self, now: float) -> None:
        self._changed_at = now

    def polled(self, now: float) -> None:
        self.skipped(now)
        if self.budget:
            self.budget.charge(now)
            self._allowed_at = now + self.budget.wait(now)

    def skipped(self, now: float) -> None:
        """Another call has brought the same states."""
        self._polled_at = now
        self._prompted = False

    def answered(self, now: float) -> None:
        self._allowed_at = max(self._allowed_at, now + min(_LONGEST_REST, (now - self._polled_at) * _SLOW_FACTOR))
