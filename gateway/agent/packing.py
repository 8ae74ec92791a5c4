"""Holds an endpoint's new attempts until the site needs another pack, and says which go together."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from backends.base import FullError, RemoteState, Site
from backends.packs.packer import Packer, Plan
from gateway.agent.roster import Tracked
from gateway.agent.submit_limit import SubmitLimit
from gateway.lifecycle import inputs
from gateway.lifecycle.states import AttemptState, Phase
from gateway.placement import packing
from gateway.placement.load import max_jobs
from gateway.store.database import Store
from translators.ad import Ad
from translators.runner import packs

_QUIET = 0.5  # seconds without a new job, after which a sweep is taken to be all there
_LONGEST_GATHERING = 10.0
_LOOK_AGAIN = 2.0
_MEMBERS_AT_ONCE = 5000  # in one round
_PROGRAMS_SAMPLED = 20
_ALONE = None  # the likeness of the jobs that can't be packed


@dataclass(eq=False)
class _OpenPack:
    """A pack that has members under way."""

    cpus: int
    members: set[str] = field(default_factory=set)
    is_running: bool = False


class Packing:
    def __init__(self, store: Store, endpoint: int, site: Site, packer: Packer) -> None:
        self._store = store
        self._endpoint = endpoint
        self._site = site
        self._is_pool = site.kind.matches_requirements
        self.packer = packer
        self._groups: dict[Hashable, dict[str, Tracked]] = {}
        self._likeness: dict[str, Hashable] = {}  # of those that are held
        self._released: set[str] = set()  # to go alone
        self._open_packs: dict[Hashable, _OpenPack] = {}
        self._pack_of: dict[str, Hashable] = {}
        self._limit: SubmitLimit | None = None
        self._first_at = self._last_at = 0.0  # of the jobs that have come since the last round
        self._names = itertools.count()
        self._spared = -1

    @property
    def has_waiting(self) -> bool:
        return bool(self._likeness)

    def is_member(self, token: str) -> bool:
        return token in self.packer.plans or self.packer.pack_of(token) is not None

    def note(self, state: AttemptState) -> None:
        """The store now has the attempt so. One that was held is the worker's again."""
        token = state.token
        if token in self._likeness:
            self._unhold(token)
        if state.phase is not Phase.SENDING:
            self._released.discard(token)
            self.packer.plans.pop(token, None)
        pack = self.packer.pack_of(token) if state.phase < Phase.ENDED else None
        if pack:
            self._join(token, pack.token, pack.cpus).is_running |= (
                state.running or pack.report.state is RemoteState.RUNNING
            )
        elif token not in self.packer.plans:
            self._leave(token)

    def holds(self, tracked: Tracked, now: float) -> bool:
        """Offer it a new attempt that is ready to be sent. It comes back from `next_round`."""
        token, job = tracked.state.token, tracked.job
        if not packs.is_wanted(self._site.settings, job.ad) or token in self._released or self.is_member(token):
            return False
        # A send of its own that got no answer may yet take effect.
        is_alone = tracked.state.doubtful or packs.why_alone(job, self._site.kind.site_schemes, self._is_pool)
        likeness = self._likeness[token] = _ALONE if is_alone else packs.likeness(job, self._is_pool)
        self._groups.setdefault(likeness, {})[token] = tracked
        self._first_at, self._last_at = self._first_at or now, now
        return True

    def next_round(self, machines: Sequence[Ad], now: float) -> tuple[list[Tracked], float]:
        """The attempts to send now, and when to ask again."""
        if (gathered_at := min(self._last_at + _QUIET, self._first_at + _LONGEST_GATHERING)) > now:
            return [], gathered_at
        self._first_at = 0
        loads = self._store.attempts.loads()
        others = sum(
            load.jobs - load.spared for key, load in loads.items() if key != self._endpoint and self._is_same_site(key)
        )
        own = loads[self._endpoint].jobs - self._count_spared() if self._endpoint in loads else 0
        room, going = max_jobs(self._site) - others - own, list[Tracked]()
        for likeness, group in sorted(self._groups.items(), key=lambda pair: -_first(pair[1]).job.priority):
            if room > 0 and len(going) < _MEMBERS_AT_ONCE:
                before = len(self._open_packs) + len(self._released)
                going += self._take(group, machines, room, now, packable=likeness is not _ALONE)
                room -= len(self._open_packs) + len(self._released) - before
        return going, now + _LOOK_AGAIN if self._groups else math.inf

    def learn(self, results: Mapping[str, object], now: float) -> None:
        """Call with what `create` answered, before the attempts are noted again."""
        by_pack = {self._pack_of[token]: result for token, result in results.items() if token in self._pack_of}
        full = [result for result in by_pack.values() if isinstance(result, FullError) and not result.of_one_call]
        there = len(self._open_packs) - sum(not isinstance(result, inputs.Created) for result in by_pack.values())
        if self._limit and any(isinstance(result, inputs.Created) for result in by_pack.values()):
            self._limit.accepted(there)
        if full:
            self._limit = self._limit or SubmitLimit()
            self._limit.refused(there, len(full), str(full[0]), now)

    def save(self) -> None:
        if (spared := self._count_spared()) != self._spared:
            self._store.attempts.set_spared(self._endpoint, spared)
            self._spared = spared

    def _take(
        self, group: dict[str, Tracked], machines: Sequence[Ad], room: int, now: float, *, packable: bool
    ) -> list[Tracked]:
        running = sum(pack.cpus for pack in self._open_packs.values() if pack.is_running)
        job, sizes = _first(group).job, None
        if packable and len(group) > 1:
            most_packs = room + len(self._open_packs)
            sizes = packing.sizes(job, len(group), self._seconds_each(group), self._site, machines, running, most_packs)
        if sizes is None:
            going = self._pop(group, room)
            self._released.update(each.state.token for each in going)
            return going
        queued = [pack.cpus for pack in self._open_packs.values() if not pack.is_running]
        room = min(room, self._site.settings.get("max_idle", room + len(queued)) - len(queued))
        room = min(room, self._limit.room(len(self._open_packs), now)) if self._limit else room
        # A little more than runs, so that the site has the next pack when one ends.
        wanted, going = max(sizes.cpus, running) + max(1, running // 3) - running - sum(queued), []
        while group and room > 0 and wanted > 0 and len(going) < _MEMBERS_AT_ONCE:
            members = self._pop(group, sizes.lanes * sizes.per_lane)
            going += members
            if len(members) == 1:
                self._released.add(members[0].state.token)
            else:
                plan = Plan(next(self._names), sizes.shape([each.job for each in members], self._is_pool))
                for each in members:
                    self.packer.plans[each.state.token] = plan
                    self._join(each.state.token, plan, plan.shape.lanes * job.cpus)
            room, wanted = room - 1, wanted - sizes.lanes * job.cpus
        return going

    def _seconds_each(self, group: dict[str, Tracked]) -> float | None:
        clusters = {each.job_id.cluster for each in itertools.islice(group.values(), _PROGRAMS_SAMPLED)}
        means = [self._store.run_times.mean(self._store.jobs.program(cluster), self._endpoint) for cluster in clusters]
        return None if None in means else sum(mean or 0 for mean in means) / len(means)

    def _pop(self, group: dict[str, Tracked], count: int) -> list[Tracked]:
        return [self._unhold(token) for token in list(itertools.islice(group, count))]

    def _unhold(self, token: str) -> Tracked:
        group = self._groups[likeness := self._likeness.pop(token)]
        if len(group) == 1:
            del self._groups[likeness]
        return group.pop(token)

    def _join(self, token: str, name: Hashable, cpus: int) -> _OpenPack:
        if self._pack_of.get(token) != name:
            self._leave(token)
            self._open_packs.setdefault(name, _OpenPack(cpus)).members.add(token)
            self._pack_of[token] = name
        return self._open_packs[name]

    def _leave(self, token: str) -> None:
        if (name := self._pack_of.pop(token, None)) is not None:
            self._open_packs[name].members.remove(token)
            if not self._open_packs[name].members:
                del self._open_packs[name]

    def _count_spared(self) -> int:
        return len(self._likeness) + len(self._pack_of) - len(self._open_packs)

    def _is_same_site(self, endpoint: int) -> bool:
        """A site's limits span all its logins."""
        return self._store.endpoints.get(endpoint).site == self._store.endpoints.get(self._endpoint).site


def _first(group: Mapping[str, Tracked]) -> Tracked:
    return next(iter(group.values()))
