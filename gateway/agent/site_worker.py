"""The worker of one endpoint: it decides each attempt's next call, and stores what the calls answer."""

import functools
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from backends.base import (
    Backend,
    FullError,
    HoldCode,
    Outcome,
    PermanentError,
    Report,
    SiteError,
    UnsureError,
    Usage,
    UsageReader,
)
from backends.packs.packer import Packer
from backends.staging.inputs import names_url
from gateway.agent import calls
from gateway.agent.calls import LOOKS, Answer, Call, Lane
from gateway.agent.connection import Connection
from gateway.agent.faults import held_on_fault
from gateway.agent.live_config import LiveConfig
from gateway.agent.machine_ads import MachineAds
from gateway.agent.next_calls import batches, next_call
from gateway.agent.pacing import Backoff
from gateway.agent.packing import Packing
from gateway.agent.polling import Budgets, Polling
from gateway.agent.postponed import Postponed
from gateway.agent.roster import Roster, Tracked
from gateway.agent.site_health import SiteHealth
from gateway.agent.submit_limit import SubmitLimits
from gateway.agent.watching import Watch, WatchClock
from gateway.lifecycle import inputs
from gateway.lifecycle.states import AttemptState, Endpoint, JobId, Phase
from gateway.placement.load import Load, SiteLoads
from gateway.placement.local_pool import LocalPool
from gateway.placement.offers import SiteState
from gateway.placement.prepare import job_at
from gateway.sites import connect
from gateway.store.database import Foreseen, Store
from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.standard import has_expressions
from translators.errors import InputError
from translators.job import Job
from translators.runner import packs

_LANE_WIDTH = {Lane.DOWNLOAD: 64, Lane.SEND: 1, Lane.POLL: 1, Lane.FETCH: 2, Lane.CLEAN: 1, Lane.PROBE: 1}
_SENDS = [call for call in Call if call.lane is Lane.SEND]
_CANCEL_AGAIN_AFTER = 30
_LONG_GAP = 5  # seconds between two looks, after which a job that runs is asked since when


class SiteWorker:
    def __init__(
        self,
        store: Store,
        endpoint: Endpoint,
        config: LiveConfig,
        budgets: Budgets,
        postponed: Postponed,
        post: Callable[[Answer | None], None],
    ) -> None:
        self._store = store
        self.endpoint = endpoint
        self._post = post
        self._postponed = postponed
        self._foreseen: dict[tuple[Call, str], Foreseen | None] = {}
        self.connection = Connection(endpoint, config, connect.opener(store, endpoint, functools.partial(post, None)))
        self.health = SiteHealth(store, endpoint)
        self.machine_ads = MachineAds(store, endpoint.id)
        self.pool: LocalPool | None = None
        self.due = 0.0
        self._polling = Polling(endpoint.resource, budgets)
        self._looked_at = 0.0  # by the calendar, which goes on while the machine sleeps
        self._watching = WatchClock()
        self._measures = False  # the backend can tell a running job's use
        self._roster = Roster()
        self._packing: Packing | None = None  # at any site but the built-in pool
        self._limits = SubmitLimits(store, endpoint.id, self._roster.job_of, self._is_member)
        self._running: Counter[Lane] = Counter()
        for job_id, state in store.attempts.open_at(endpoint.id):
            self.note(job_id, state)

    def note(self, job_id: JobId, state: AttemptState) -> None:
        """One of its attempts is new, or has changed."""
        self._roster.note(job_id, state)
        if self._packing:
            self._packing.note(state)
        self.due = 0

    @property
    def busy(self) -> bool:
        return self._running.total() > 0

    def backend(self) -> Backend | None:
        """The backend, after following any change of the config."""
        if self.connection.update(in_use=self.busy):
            self.health.try_again()
            self._limits.forget()
            self._discard_unsent(self._roster.active)  # they were written for the old settings
            if backend := self.connection.backend:
                self._measures = isinstance(backend, UsageReader)
                self._polling.configure(self.connection.site, backend)
                self._watching.configure(self.connection.site, self._watches().values())
                self.machine_ads.configure(self.connection.site)
                if self.connection.site.kind.gateway_allots_slots:
                    described = backend.describe()
                    self.pool = LocalPool(self.connection.site, described)
                    self.machine_ads.renew(described)
                elif not self._packing or self._packing.packer.backend is not backend:
                    self._pack_anew(backend)
        return self.connection.backend

    def state(self, loads: SiteLoads) -> SiteState:
        backend, ads = self.backend(), self.machine_ads
        return SiteState(
            self.endpoint.site,
            self.connection.site,
            self.health.stored,
            "" if backend else str(self.connection.problem),
            self.pool,
            bool(ads.machines),
            ads.time,
            loads.by_endpoint.get(self.endpoint.id, Load()).running - ads.running,
        )

    def want_machine_ads(self) -> None:
        """A brokered job waits, so keep them fresh."""
        self.machine_ads.want(in_trouble=bool(self.health.stored.trouble))
        if self.backend() and self._probe_is_due() and not self._running[Lane.PROBE]:
            self.due = 0

    def plan(self) -> list[Callable[[], None]]:
        """The calls to make once the present transaction is committed."""
        now = time.monotonic()
        backend = self.backend()
        attempts = self._roster.all.values()
        needed = attempts or self._probe_is_due()
        self.due = min(self.health.next_look(now), self.connection.keep_credential_fresh(now)) if needed else math.inf
        if self.connection.problem and attempts and self.health.resumes_at(Lane.SEND) <= now:
            self.health.failed(Lane.SEND, self.connection.problem, now)
        self.health.tell(each.state for each in attempts)
        if not backend:
            return []
        ready = self._sort_by_next_call(now)
        if self._packing:
            ready[Call.PREPARE] += self._next_packs(self._packing, now, is_sending=any(map(ready.get, _SENDS)))
        if self.connection.outdated:
            return []  # let the calls in flight end, so that the backend can be replaced
        new = [each.state for each in ready[Call.PREPARE]]
        admitted, probe_at = self._limits.admit(new, (each.state for each in attempts), now)
        ready[Call.PREPARE] = [self._roster.all[state.token] for state in admitted]
        self.due = min(self.due, probe_at)
        look, look_at = self._polling.next_look(now)
        ready[look] = ready.pop(Call.POLL, [])
        not_before = {look: look_at, Call.WATCH: self._watching.due}
        if self._roster.polled and max(self._watching.due, look_at) <= now and not self._running[Lane.POLL]:
            not_before[look] = math.inf  # a site that is polled without a pause must get its turn too
        has_work = {look: bool(self._roster.polled), Call.WATCH: bool(self._roster.polled)}
        has_work[Call.DESCRIBE] = self._probe_is_due()
        planned: list[Callable[[], None]] = []
        for call in Call:
            if not (ready.get(call) or has_work.get(call)) or self._running[call.lane] >= _LANE_WIDTH[call.lane]:
                continue
            earliest = max(self.health.resumes_at(call.lane), not_before.get(call, 0))
            if earliest > now:
                self.due = min(self.due, earliest)
            else:
                planned += (self._begin(call, backend, batch, now) for batch in self._batches(call, ready[call]))
        return planned

    def foresee(self, answer: Answer) -> None:
        """Work out the steps that may evaluate a job's expressions, as at its exit. Call outside a transaction."""
        for tracked in self._concerned(answer):
            result = answer.results.get(token := tracked.state.token)
            if isinstance(result, Report | Outcome) and has_expressions(tracked.job.ad):
                with suppress(Exception):  # it fails again as it is stored, and so holds the job
                    self._foreseen[answer.call, token] = self._store.foresee_report(token, result)

    def store_answer(self, answer: Answer | None) -> None:
        """Store a call's answer. None is the backend's request for a poll."""
        now = time.monotonic()
        self.due = 0
        if answer is None:
            self._polling.prompt(now)
            return
        call = answer.call
        self._running[call.lane] -= 1
        self._polling.answered(call, now)
        if call is Call.WATCH:
            self._watching.ended(now, self._watches().values())
        if answer.trouble:
            self.health.failed(call.lane, self.connection.explained(answer.trouble), now)
            self.machine_ads.doubt()
            if call in LOOKS and self._packing:
                self._packing.packer.report_anew()
        elif call not in (Call.DOWNLOAD, Call.PREPARE, Call.READ_RECORDS, Call.WATCH):
            self.health.answered(call.lane)
            if call in (Call.START, Call.CANCEL):
                self._polling.prompt(now)
            elif call is Call.DESCRIBE:
                self.machine_ads.renew(answer.machines)
        for tracked in self._concerned(answer):
            with held_on_fault(self._store, tracked.job_id):  # a hold never frees the job for another attempt
                self._store_result(tracked, answer, now)
        if call is Call.CREATE and self._packing:
            self._packing.learn(answer.results, now)
        if call is Call.CREATE and self._limits.learn(answer.results, now):
            self._discard_unsent(answer.tokens)  # fewer are written anew

    def close(self) -> None:
        self.connection.close()

    def _pack_anew(self, backend: Backend) -> None:
        site, context = self.connection.site, connect.context_of(self._store, self.endpoint, lambda: self._post(None))
        packer = Packer(backend, site.kind, context, self._roster.all)
        self._packing = Packing(self._store, self.endpoint.id, site, packer)
        for tracked in list(self._roster.all.values()):
            self.note(tracked.job_id, tracked.state)

    def _next_packs(self, packing: Packing, now: float, *, is_sending: bool) -> list[Tracked]:
        """Packs are made only when they can go at once, so that each is sized by the latest figures."""
        going: list[Tracked] = []
        if packing.has_waiting:
            self.machine_ads.want(in_trouble=bool(self.health.stored.trouble))
            is_sending |= self._running[Lane.SEND] > 0 or self.health.resumes_at(Lane.SEND) > now
            is_blocked = is_sending or self.machine_ads.is_awaited
            going, due = ([], now + 1) if is_blocked else packing.next_round(self.machine_ads.machines, now)
            self.due = min(self.due, due)
            self._roster.active |= {each.state.token: each for each in going}
        packing.save()
        return going

    def _is_member(self, token: str) -> bool:
        return self._packing is not None and self._packing.is_member(token)

    def _concerned(self, answer: Answer) -> Iterable[Tracked]:
        return filter(None, map(self._roster.all.get, answer.results if answer.call in LOOKS else answer.tokens))

    def _watches(self) -> dict[str, Watch]:
        return {token: watch for token in self._roster.polled if (watch := self._roster.all[token].watch)}

    def _discard_unsent(self, tokens: Iterable[str]) -> None:
        for tracked in filter(None, map(self._roster.all.get, tokens)):
            if tracked.unsent and not tracked.busy:
                tracked.parcel = None

    def _probe_is_due(self) -> bool:
        return not self.pool and self.machine_ads.is_due(self.health.stored.rested_until)

    def _store_result(self, tracked: Tracked, answer: Answer, now: float) -> None:
        call, token = answer.call, tracked.state.token
        result = answer.results.get(token)
        if call is Call.WATCH:
            if isinstance(result, Usage):
                self._store.report(token, result)
            return
        if call not in LOOKS:
            tracked.busy, tracked.abandoned = False, None
        if parcel := answer.parcels.get(token):
            tracked.parcel = parcel
            # The built-in pool prepares a job as it starts it. A member that is prepared again has been recorded.
            if (call is Call.PREPARE or self.endpoint.is_local) and parcel.translation.documents:
                self._store.sent.add(tracked.job_id, token, parcel.translation, answer.identity)
        if call is Call.CREATE and (error := result or answer.trouble):
            tracked.unsent = False
            if isinstance(error, SiteError) and not isinstance(error, UnsureError | PermanentError):
                self._store.report(token, inputs.NotSent())
        if isinstance(result, FullError):
            return  # no fault of this attempt's
        if isinstance(result, SiteError) and not isinstance(result, PermanentError):
            tracked.backoff = tracked.backoff or Backoff()
            tracked.backoff.fail(now)
            self._store.report(token, inputs.Delayed(str(result)))
        elif call is Call.DOWNLOAD and not (result or answer.trouble):
            tracked.downloads = ()
        elif call is Call.PREPARE and parcel:
            tracked.unsent = True
            self._store.report(token, inputs.Sending())
        elif call is Call.CANCEL and not answer.trouble:
            tracked.cancel_at = now + _CANCEL_AGAIN_AFTER
            self._roster.reports.pop(token, None)
        elif result is not None:
            if isinstance(result, Report):
                self._roster.reports[token] = result
                self._polling.changed(now)
            elif isinstance(result, inputs.Started):
                tracked.parcel = tracked.backoff = None
            elif isinstance(result, inputs.Created) and self._packing and (pack := self._packing.packer.pack_of(token)):
                result = inputs.Created(result.remote_id, pack.token)
            elif isinstance(result, Outcome) and result.wall_seconds is not None and self._packing:
                program, seconds = self._store.jobs.program(tracked.job_id.cluster), result.wall_seconds
                is_packed = packs.is_wanted(self.connection.site.settings, tracked.job.ad)
                self._store.run_times.add(program, self.endpoint.id, seconds, is_packed=is_packed)
            if tracked.job.ad.value(own_attributes.SITES):
                self.health.judge(token, result)
            if not ((foreseen := self._foreseen.pop((call, token), None)) and self._store.carry_out(foreseen)):
                self._store.report(token, result)

    def _sort_by_next_call(self, now: float) -> dict[Call, list[Tracked]]:
        ready: dict[Call, list[Tracked]] = defaultdict(list)
        wanted_lanes = {lane for lane, count in self._running.items() if count}
        if self._probe_is_due():
            wanted_lanes.add(Lane.PROBE)
        for tracked in list(self._roster.active.values()):
            state = tracked.state
            if tracked.busy or (tracked.downloads is None and not self._derive(tracked)):
                continue
            if tracked.unsent and (state.stop or not tracked.parcel) and state.phase is Phase.SENDING:
                tracked.unsent = False
                self._store.report(state.token, inputs.NotSent())
                continue
            call = next_call(tracked, now)
            wanted_lanes.add(call.lane)
            if call is Call.POLL and not state.stop:
                measures = self._measures and not self._is_member(state.token)
                mirrors = not self.pool and self.connection.site.kind.mirrors_streams
                tracked.watch = tracked.watch or Watch(tracked.job, now, mirrors=mirrors, measures=measures)
                tracked.watch.note(state, now)
                self._watching.include(tracked.watch)
                self._roster.leave_to_polls(tracked)
            elif tracked.backoff and tracked.backoff.until > now and call is not Call.POLL:
                self.due = min(self.due, tracked.backoff.until)
            elif call is Call.PREPARE and self._packing and self._packing.holds(tracked, now):
                del self._roster.active[state.token]
            else:
                ready[call].append(tracked)
        for lane in Lane:
            if lane not in wanted_lanes and not (lane is Lane.POLL and self._roster.polled):
                self.health.forget_failure(lane)
        return ready

    def _derive(self, tracked: Tracked) -> bool:
        """False if it is postponed, or the job is held instead."""
        job_id, state = tracked.job_id, tracked.state
        stored = self._store.jobs.get(job_id)
        assert stored is not None
        ad = stored.ad | {own_attributes.CHECKPOINT_FOLDER: str(self._store.spool.checkpoint_folder(job_id))}
        site, machine = self.connection.site, self.pool.machine if self.pool else Ad()
        try:
            commands = self._store.jobs.commands(stored)
            if not self._postponed.do(state.token, ad, lambda: tracked.derived(job_at(site, ad, commands, machine))):
                self.due = 0
                return False
        except Exception as error:  # whatever it is, it is this job's alone
            if not isinstance(error, InputError):
                logging.exception("job %s can't be derived", job_id)
            if not state.stop and state.phase < Phase.SETTLED:
                self._store.report(state.token, PermanentError(str(error), HoldCode.CANNOT_EXECUTE))
                return False
            # It can still be cancelled and cleaned.
            tracked.derived(Job(cluster=job_id.cluster, proc=job_id.proc, executable="", iwd="/"))
        return True

    def _batches(self, call: Call, ready: list[Tracked]) -> list[list[Tracked]]:
        made = batches(call, ready, self._roster.active.values(), self._is_member)
        return made[: _LANE_WIDTH[call.lane] - self._running[call.lane]]

    def _begin(self, call: Call, backend: Backend, batch: list[Tracked], now: float) -> Callable[[], None]:
        self._polling.began(call, now)
        self._running[call.lane] += 1
        attempts, parcels = [each.attempt for each in batch], {}
        context = calls.CallContext(self.connection.site.kind.site_schemes, {}, self._store.home.agent_log, set())
        if call is Call.WATCH:
            watches = self._watching.chosen(self._watches().items(), now)
            attempts = list(map(self._roster.polled.__getitem__, watches))
            context = context._replace(watches=list(watches.values()))
        elif call in LOOKS:
            attempts += self._roster.polled.values()
            context = context._replace(reported=self._roster.reports)
            if time.time() - self._looked_at > _LONG_GAP:
                unseen = (token for token, each in self._roster.all.items() if not each.state.running)
                context = context._replace(unseen=frozenset(unseen))
            self._looked_at = time.time()
        else:
            for tracked in batch:
                tracked.busy, tracked.abandoned = True, context.abandoned
                if tracked.parcel:
                    parcels[tracked.state.token] = tracked.parcel
        if call in (Call.DOWNLOAD, Call.PREPARE, Call.START):
            clusters = {attempt.job.cluster for attempt in attempts if names_url(attempt.job)}
            context = context._replace(
                url_caches={cluster: self._store.spool.url_cache(cluster) for cluster in clusters}
            )
        site: Backend | Packer = self._packing.packer if self._packing and self._packing.packer.is_in_use else backend
        return functools.partial(
            self.connection.run,
            lambda: self._post(calls.perform(call, site, context, attempts, parcels)),
            self._running.total(),
            is_short=self.endpoint.is_local and call is not Call.DOWNLOAD,
        )
