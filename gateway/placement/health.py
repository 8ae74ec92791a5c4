"""A site's health, and whether brokered jobs may go there."""

import time
from typing import NamedTuple

from backends.base import HoldCode, Outcome, PermanentError
from gateway.lifecycle.machine import site_fault
from translators.reasons import Cause, Reason

FAILURES_BEFORE_REST = 3
_FIRST_REST, _LONGEST_REST = 10, 1800


class Health(NamedTuple):
    trouble: str = ""  # why calls to the site fail now
    trouble_since: int = 0
    heard_at: int = 0  # the last answer
    failures: int = 0  # brokered jobs that it has failed in a row
    last_failure: str = ""
    failed_at: int = 0
    rests: int = 0
    rested_until: int = 0

    @property
    def on_probation(self) -> bool:
        """Until a job succeeds, it gets the next only when the last has started."""
        return self.failures >= FAILURES_BEFORE_REST

    def after_failure(self, reason: str, now: int) -> "Health":
        health = self._replace(failures=self.failures + 1, last_failure=reason, failed_at=now)
        return health.rested(reason, now) if health.on_probation else health

    def rested(self, reason: str, now: int) -> "Health":
        """Each rest is twice the last, until a job succeeds."""
        if now < self.rested_until:
            return self
        until = now + min(_LONGEST_REST, _FIRST_REST << self.rests)
        return self._replace(last_failure=reason, failed_at=now, rests=self.rests + 1, rested_until=until)

    def after_success(self) -> "Health":
        return self._replace(failures=0, rests=0)

    def objection(self, now: float) -> Reason | None:
        """Why the site gets no brokered job now."""
        if self.trouble:
            return Reason(Cause.SITE_DOWN, f"it is unreachable or unusable: {self.trouble}")
        if now < self.rested_until:
            until = time.strftime("%H:%M:%S", time.localtime(self.rested_until))
            return Reason(Cause.SITE_PAUSED, f"it is paused until {until}, after failing jobs: {self.last_failure}")
        return None


def blame(result: object) -> PermanentError | None:
    """The failure, if it counts against the site's health. A program that won't start is more likely the job's."""
    failure = result.failure if isinstance(result, Outcome) else site_fault(result)
    return failure if failure and failure.code in (HoldCode.SITE, HoldCode.CREDENTIAL) else None
