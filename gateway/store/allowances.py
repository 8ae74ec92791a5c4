"""A site's budget of core-hours. The agent, `why` and `report` all ask here."""

import math
import shlex
import time

from backends.base import Site
from gateway.lifecycle.costs import Claim
from gateway.store.database import Store
from translators.reasons import Cause, Reason

HOUR = 3600
_UNKNOWN_RUN = HOUR  # what a job with no time limit claims, until its program has run at the site
_SUMS_LAST = 1.0  # seconds; summing what is in flight takes too long for every job


class Allowances:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sums: dict[tuple[str, str], tuple[float, float, float]] = {}  # when, spent and claimed

    def objection(self, site: Site, claim: Claim) -> Reason | None:
        """A job with a time limit must fit whole. One with none goes while anything is left."""
        if "budget" not in site.settings:
            return None
        (_, spent, claimed), budget = self._sum(site), site.settings["budget"] * HOUR
        needed = claim.cores * (claim.time_limit or 0)
        if spent + claimed + needed <= budget and spent + claimed < budget:
            return None
        text = f"its budget is {hours(budget)} core-hours, of which {hours(spent)} are used"
        text += f" and {hours(claimed)} are kept for jobs in flight" * bool(claimed)
        text += f"; this job may take {hours(needed)}" * bool(needed)
        if spent + needed <= budget and spent < budget:
            return Reason(Cause.BUDGET, f"{text}; it goes if those take less")
        more = f"budget={math.ceil(2 * (spent + claimed + needed) / HOUR) or 1}"
        return Reason(Cause.BUDGET, text, shlex.join(["gridgate", "sites", "set", site.name, more]))

    def take(self, site: Site, claim: Claim, program: str, endpoint: int) -> None:
        """Count a job that has just been given to the site, until the next sums have it."""
        if known := self._sums.get(_key(site)):
            usual = self._store.run_times.mean(program, endpoint)
            seconds = claim.time_limit or (_UNKNOWN_RUN if usual is None else usual)
            self._sums[_key(site)] = *known[:2], known[2] + claim.cores * seconds

    def spent(self, site: Site) -> float:
        """Core-seconds, of the runs that have ended."""
        return self._store.runs.spent(*_key(site))

    def _sum(self, site: Site) -> tuple[float, float, float]:
        known, now = self._sums.get(_key(site)), time.monotonic()
        if not known or now - known[0] > _SUMS_LAST:
            claimed = self._store.attempts.claimed(site.name, time.time(), _UNKNOWN_RUN)
            known = self._sums[_key(site)] = now, self.spent(site), claimed
        return known


def hours(seconds: float) -> str:
    return f"{seconds / HOUR:,.0f}" if seconds >= 100 * HOUR else f"{seconds / HOUR:.3g}"


def _key(site: Site) -> tuple[str, str]:
    return site.name, site.settings.get("budget_since", "")
