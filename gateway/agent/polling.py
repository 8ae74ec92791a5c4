"""When an endpoint's jobs are looked at: by asking the site, or by reading their own records in between."""

import math
import time

from backends.base import Backend, RecordReader, Site
from gateway.agent.calls import Call
from gateway.agent.pacing import Budget, PollClock, records_budget, status_budget
from gateway.store.database import Store

_RECORDS_PAUSE = 0.5


class Budgets:
    """Each site's budget of polls, whatever the login. It is stored, so that a new agent gets no new burst."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[Budget, float]] = {}

    def of(self, resource: str) -> tuple[Budget, float]:
        """The site's budget, and when an earlier agent would have polled it next."""
        if resource not in self._known:
            polled_at, debt = self._store.endpoints.polling(resource)
            polled_at = time.monotonic() - max(0, time.time() - polled_at)
            budget = status_budget(polled_at + debt)
            self._known[resource] = budget, polled_at + budget.wait(polled_at)
        return self._known[resource]

    def save(self, resource: str, now: float) -> None:
        """Call as a poll begins."""
        self._store.endpoints.set_polling(resource, time.time(), self.of(resource)[0].paid_until - now)


class Polling:
    def __init__(self, resource: str, budgets: Budgets) -> None:
        self._resource = resource
        self._budgets = budgets
        self._status = PollClock(time.monotonic())
        self._records = PollClock(time.monotonic(), _RECORDS_PAUSE, records_budget())
        self._reads_records = False

    def configure(self, site: Site, backend: Backend) -> None:
        """A `min_poll` of the user's replaces the budget. A kind whose own is 0 costs nobody anything."""
        self._status.min_poll, self._status.budget = site.settings.get("min_poll", site.kind.min_poll), None
        if site.kind.min_poll and "min_poll" not in site.settings:
            self._status.budget, allowed_at = self._budgets.of(self._resource)
            self._status.resume(allowed_at)
        self._reads_records = isinstance(backend, RecordReader)

    def next_look(self, now: float) -> tuple[Call, float]:
        """The next call, and when it is due. Records are read only if the site won't be asked soon anyway."""
        records_due = max(now, self._records.due) if self._reads_records else math.inf
        if records_due + _RECORDS_PAUSE < self._status.due:
            return Call.READ_RECORDS, records_due
        return Call.POLL, self._status.due

    def began(self, call: Call, now: float) -> None:
        budget = self._status.budget
        if call is Call.READ_RECORDS:
            self._records.polled(now)
        elif call is Call.POLL:
            self._status.polled(now)
            self._records.skipped(now)
        elif budget and call in (Call.CANCEL, Call.FIND):  # each asks for the state first
            budget.charge_unavoidable(now)
        if budget and call is Call.POLL:
            self._budgets.save(self._resource, now)

    def answered(self, call: Call, now: float) -> None:
        if call in (Call.POLL, Call.READ_RECORDS):
            (self._status if call is Call.POLL else self._records).answered(now)

    def prompt(self, now: float) -> None:
        self._status.prompt(now)
        self._records.prompt(now)

    def changed(self, now: float) -> None:
        self._status.changed(now)
        self._records.changed(now)
