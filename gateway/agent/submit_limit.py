"""How many of our jobs a site takes at once. Few sites tell, so it is learnt from their refusals, by halving."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from backends.base import FullError
from gateway.agent.pacing import Backoff
from gateway.lifecycle import inputs
from gateway.lifecycle.states import AttemptState, Phase
from gateway.store.database import Store
from translators.job import Job

_Group = tuple[str, str]  # a queue and a project, each of which may have a limit of its own
_Attempts = Iterable[AttemptState]

_MEMBERS = ("", "\0")  # a group that never has a limit
_REFILL_SHARE = 4  # between probes, more jobs go only once this part of the limit is free
_FIRST_PROBE = 3  # as a count of failures, so 8 s


class SubmitLimit:
    """Made at the first refusal. All counts are totals: the jobs at the site together with those offered."""

    def __init__(self) -> None:
        self.reason = ""
        self._accepted = 0
        self._refused = math.inf
        self._growth = 0  # once the limit has proved to be higher: by how much the next offer goes past it
        self._probe = Backoff(_FIRST_PROBE)

    @property
    def probe_at(self) -> float:
        """When one job more is tried, since the limit may be shared with jobs that are not ours."""
        return self._probe.until

    def accepted(self, total: int) -> None:
        if total >= self._refused or (self._growth and total >= self._accepted + self._growth):
            self._refused, self._growth = math.inf, max(1, 2 * self._growth)
        self._accepted = max(self._accepted, total)

    def refused(self, there: int, offered: int, reason: str, now: float) -> None:
        self.reason, self._refused, self._growth = reason, there + offered, 0
        self._accepted = max(there, self._accepted if self._accepted < self._refused else 0)
        if self._refused - self._accepted == 1:
            self._probe.fail(now)

    def room(self, there: int, now: float) -> int:
        """How many jobs to offer now."""
        if self._growth:
            return max(1, self._accepted + self._growth - there)
        if self._refused - self._accepted > 1:
            return max(1, int(self._accepted + self._refused) // 2 - there)
        free = max(0, self._accepted - there)
        if now >= self.probe_at:
            return free or 1
        return free if free >= self._accepted // _REFILL_SHARE else 0


class SubmitLimits:
    """Those of one endpoint, for the jobs that go alone. `Packing` has one for packs."""

    def __init__(
        self, store: Store, endpoint: int, job_of: Callable[[str], Job | None], is_member: Callable[[str], bool]
    ) -> None:
        self._store = store
        self._endpoint = endpoint
        self._job_of = job_of
        self._is_member = is_member
        self._limits: dict[_Group, SubmitLimit] = {}
        self._told: set[str] = set()

    def forget(self) -> None:
        self._limits.clear()

    def learn(self, results: Mapping[str, object], now: float) -> bool:
        """Call with what `create` answered, once that is stored. Returns whether a limit was met."""
        full = {t: error for t, error in results.items() if isinstance(error, FullError)}
        if not full and not self._limits:
            return False
        there = self._count(state for _, state in self._store.attempts.open_at(self._endpoint))
        for group in {self._group(t) for t, result in results.items() if isinstance(result, inputs.Created)}:
            if limit := self._limits.get(group):
                limit.accepted(there[group])
        refusals = defaultdict(list)
        for token, error in full.items():
            if (not error.of_one_call or len(full) == 1) and not self._is_member(token):  # no call can be smaller
                refusals[self._group(token)].append(str(error))
        for group, reasons in refusals.items():
            self._limits.setdefault(group, SubmitLimit()).refused(there[group], len(reasons), reasons[0], now)
        return bool(full)

    def admit(self, new: list[AttemptState], attempts: _Attempts, now: float) -> tuple[list[AttemptState], float]:
        """The new attempts that may go now, and when to ask again. The others are told why they wait."""
        if not self._limits or not new:
            return new, math.inf
        there = self._count(attempts)
        room = {group: limit.room(there[group], now) for group, limit in self._limits.items()}
        admitted, waiting, due = [], set(), math.inf
        for attempt in new:
            group = self._group(attempt.token)
            room[group] = room.get(group, len(new)) - 1
            if room[group] >= 0:
                admitted.append(attempt)
                continue
            waiting.add(attempt.token)
            limit = self._limits[group]
            due = min(due, limit.probe_at) if limit.probe_at > now else due
            if attempt.token not in self._told:
                self._store.report(attempt.token, inputs.Delayed(limit.reason))
        self._told = waiting
        return admitted, due

    def _group(self, token: str) -> _Group:
        if self._is_member(token):
            return _MEMBERS
        job = self._job_of(token)
        return (job.queue, job.project) if job else ("", "")

    def _count(self, attempts: _Attempts) -> Counter[_Group]:
        """Our jobs at the site."""
        return Counter(self._group(each.token) for each in attempts if each.phase in (Phase.CREATED, Phase.STARTED))
