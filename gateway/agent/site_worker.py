"""The worker of one endpoint: it decides each attempt's next call, and stores what the calls answer."""

import functools
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from backends.base import (
    Attempt,
    Backend,
    FullError,
    HoldCode,
    Parcel,
    PermanentError,
    Report,
    SiteError,
    UnsureError,
    Usage,
)
from backends.staging.inputs import names_url
from gateway.agent import calls
from gateway.agent.calls import Answer, Call, Lane
from gateway.agent.connection import Connection
from gateway.agent.faults import held_on_fault
from gateway.agent.live_config import LiveConfig
from gateway.agent.machine_ads import MachineAds
from gateway.agent.pacing import Backoff
from gateway.agent.polling import Budgets, Polling
from gateway.agent.site_health import SiteHealth
from gateway.agent.submit_limit import SubmitLimits
from gateway.agent.watching import Pace, Watch
from gateway.lifecycle import inputs
from gateway.lifecycle.states import AttemptState, Endpoint, JobId, Phase
from gateway.placement.load import Load, SiteLoads
from gateway.placement.local_pool import LocalPool
from gateway.placement.offers import SiteState
from gateway.placement.prepare import job_at
from gateway.sites import connect
from gateway.store.database import Store
from translators.ad import Ad
from translators.classad import own_attributes
from translators.errors import InputError
from translators.job import Job

_LANE_WIDTH = {Lane.SEND: 1, Lane.POLL: 1, Lane.FETCH: 2, Lane.CLEAN: 1, Lane.PROBE: 1}
_CANCEL_AGAIN_AFTER = 30
_LONG_GAP = 5  # seconds between two looks, after which a job that runs is asked since when
_LOOKS = (Call.POLL, Call.READ_RECORDS)


class _AttemptCache:
    """What the worker remembers of an attempt. A restart may lose all of it."""

    __slots__ = ("backoff", "busy", "cancel_at", "job", "job_id", "parcel", "report", "unsent", "watch")

    def __init__(self, job_id: JobId, job: Job) -> None:
        self.job_id = job_id
        self.job = job
        self.parcel: Parcel | None = None
        self.unsent = False  # stored as SENDING, but `create` has not been called since
        self.busy = False
        self.backoff: Backoff | None = None
        self.cancel_at = 0.0
        self.report: Report | None = None
        self.watch: Watch | None = None  # once the site has the job


class SiteWorker:
    def __init__(
        self,
        store: Store,
        endpoint: Endpoint,
        config: LiveConfig,
        budgets: Budgets,
        post: Callable[[Answer | None], None],
    ) -> None:
        self._store = store
        self.endpoint = endpoint
        self._post = post
        self.connection = Connection(endpoint, config, connect.opener(store, endpoint, functools.partial(post, None)))
        self.health = SiteHealth(store, endpoint)
        self.machine_ads = MachineAds(store, endpoint.id)
        self.pool: LocalPool | None = None
        self.due = 0.0
        self._polling = Polling(endpoint.resource, budgets)
        self._looked_at = 0.0  # by the calendar, which goes on while the machine sleeps
        self._watching = Pace()
        self._limits = SubmitLimits(store, endpoint.id, self._job_of)
        self._caches: dict[str, _AttemptCache] = {}
        self._running: Counter[Lane] = Counter()

    @property
    def busy(self) -> bool:
        return self._running.total() > 0

    def backend(self) -> Backend | None:
        """The backend, after following any change of the config."""
        if self.connection.update(in_use=self.busy):
            self.health.try_again()
            self._limits.forget()
            self._discard_unsent(self._caches)  # they were written for the old settings
            if backend := self.connection.backend:
                self._polling.configure(self.connection.site, backend)
                self._watching.configure(self.connection.site)
                self.machine_ads.configure(self.connection.site)
                if self.connection.site.kind.gateway_allots_slots:
                    described = backend.describe()
                    self.pool = LocalPool(self.connection.site, described)
                    self.machine_ads.renew(described)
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
        attempts = self._store.attempts.open_at(self.endpoint.id)
        needed = attempts or self._probe_is_due()
        self.due = min(self.health.next_look(now), self.connection.keep_credential_fresh(now)) if needed else math.inf
        if self.connection.problem and attempts and self.health.resumes_at(Lane.SEND) <= now:
            self.health.failed(Lane.SEND, self.connection.problem, now)
        self.health.tell(attempt for _, attempt in attempts)
        if not backend:
            return []
        ready = self._sort_by_next_call(attempts, now)
        if self.connection.outdated:
            return []  # let the calls in flight end, so that the backend can be replaced
        ready[Call.PREPARE], probe_at = self._limits.admit(ready[Call.PREPARE], attempts, now)
        self.due = min(self.due, probe_at)
        look, look_at = self._polling.next_look(now)
        polled = ready[look] = ready.pop(Call.POLL, [])
        ready[Call.WATCH] = [attempt for attempt in polled if not attempt.stop]
        not_before = {
            look: look_at,
            Call.WATCH: self._watching.due(self._watch(each, now) for each in ready[Call.WATCH]),
        }
        if not_before[Call.WATCH] <= now and not self._running[Lane.POLL] and look_at <= now:
            not_before[look] = math.inf  # a site that is polled without a pause must get its turn too
        planned = []
        for call in Call:
            has_work = self._probe_is_due() if call is Call.DESCRIBE else ready[call]
            if not has_work or self._running[call.lane] >= _LANE_WIDTH[call.lane]:
                continue
            earliest = max(self.health.resumes_at(call.lane), not_before.get(call, 0))
            if earliest > now:
                self.due = min(self.due, earliest)
            else:
                planned.append(self._begin(call, backend, ready[call], now))
        return planned

    def store_answer(self, answer: Answer | None) -> None:
        """Store a call's answer. None is the backend's word that it has news."""
        now = time.monotonic()
        self.due = 0
        if answer is None:
            self._polling.prompt(now)
            return
        call = answer.call
        self._running[call.lane] -= 1
        self._polling.answered(call, now)
        if call is Call.WATCH:
            self._watching.ended(now)
        if answer.trouble:
            self.health.failed(call.lane, self.connection.explained(answer.trouble), now)
            self.machine_ads.doubt()
        elif call not in (Call.PREPARE, Call.READ_RECORDS, Call.WATCH):
            self.health.answered(call.lane)
            if call in (Call.START, Call.CANCEL):
                self._polling.prompt(now)
            elif call is Call.DESCRIBE:
                self.machine_ads.renew(answer.machines)
        for token in answer.tokens:
            cache = self._caches[token]
            with held_on_fault(self._store, cache.job_id):  # a hold never frees the job for another attempt
                self._store_result(token, cache, answer, now)
        if call is Call.CREATE and self._limits.learn(answer.results, now):
            self._discard_unsent(answer.tokens)  # fewer are written anew

    def close(self) -> None:
        self.connection.close()

    def _job_of(self, token: str) -> Job | None:
        return cache.job if (cache := self._caches.get(token)) else None

    def _watch(self, attempt: AttemptState, now: float) -> Watch:
        cache = self._caches[attempt.token]
        cache.watch = cache.watch or Watch(cache.job, now, mirrors=not self.pool)
        cache.watch.note(attempt, now)
        return cache.watch

    def _discard_unsent(self, tokens: Iterable[str]) -> None:
        for cache in map(self._caches.__getitem__, tokens):
            if cache.unsent and not cache.busy:
                cache.parcel = None

    def _probe_is_due(self) -> bool:
        return not self.pool and self.machine_ads.is_due(self.health.stored.rested_until)

    def _store_result(self, token: str, cache: _AttemptCache, answer: Answer, now: float) -> None:
        call, result = answer.call, answer.results.get(token)
        cache.busy = False
        cache.parcel = answer.parcels.get(token, cache.parcel)
        if call is Call.CREATE and (error := result or answer.trouble):
            cache.unsent = False
            if isinstance(error, SiteError) and not isinstance(error, UnsureError | PermanentError):
                self._store.report(token, inputs.NotSent())
        if isinstance(result, FullError):
            return  # no fault of this attempt's
        if call is Call.WATCH:
            if isinstance(result, Usage):
                self._store.report(token, result)
            return
        if isinstance(result, SiteError) and not isinstance(result, PermanentError):
            cache.backoff = cache.backoff or Backoff()
            cache.backoff.fail(now)
            self._store.report(token, inputs.Delayed(str(result)))
        elif call is Call.PREPARE and (parcel := answer.parcels.get(token)):
            cache.unsent = True
            self._store.sent.add(cache.job_id, token, parcel.translation, answer.identity)
            self._store.report(token, inputs.Sending())
        elif call is Call.CANCEL and not answer.trouble:
            cache.cancel_at, cache.report = now + _CANCEL_AGAIN_AFTER, None
        elif result is not None and result != cache.report:
            if isinstance(result, Report):
                cache.report = result
                self._polling.changed(now)
            elif isinstance(result, inputs.Started):
                cache.parcel = cache.backoff = None
            if cache.job.ad.value(own_attributes.SITES):
                self.health.judge(token, result)
            self._store.report(token, result)
            if isinstance(result, inputs.Cleaned):
                del self._caches[token]

    def _sort_by_next_call(
        self, attempts: list[tuple[JobId, AttemptState]], now: float
    ) -> dict[Call, list[AttemptState]]:
        ready: dict[Call, list[AttemptState]] = defaultdict(list)
        wanted_lanes = {lane for lane, count in self._running.items() if count}
        if self._probe_is_due():
            wanted_lanes.add(Lane.PROBE)
        for job, attempt in attempts:
            cache = self._caches.get(attempt.token) or self._remember(job, attempt)
            if cache is None or cache.busy:
                continue
            if cache.unsent and (attempt.stop or not cache.parcel) and attempt.phase is Phase.SENDING:
                cache.unsent = False
                self._store.report(attempt.token, inputs.NotSent())
                self.due = 0
                continue
            call = _next_call(attempt, cache, now)
            wanted_lanes.add(call.lane)
            if cache.backoff and cache.backoff.until > now and call is not Call.POLL:
                self.due = min(self.due, cache.backoff.until)
            else:
                ready[call].append(attempt)
        for lane in Lane:
            if lane not in wanted_lanes:
                self.health.has_no_work(lane)
        return ready

    def _remember(self, job_id: JobId, attempt: AttemptState) -> _AttemptCache | None:
        stored = self._store.jobs.get(job_id)
        assert stored is not None
        stored.ad[own_attributes.CHECKPOINT_FOLDER] = str(self._store.spool.checkpoint_folder(job_id))
        machine = self.pool.machine if self.pool else Ad()
        try:
            job = job_at(self.connection.site, stored.ad, self._store.jobs.commands(stored), machine)
        except Exception as error:  # whatever it is, it is this job's alone
            if not isinstance(error, InputError):
                logging.exception("job %s can't be derived", job_id)
            if not attempt.stop and attempt.phase < Phase.SETTLED:
                self._store.report(attempt.token, PermanentError(str(error), HoldCode.CANNOT_EXECUTE))
                self.due = 0
                return None
            job = Job(cluster=job_id.cluster, proc=job_id.proc, executable="", iwd="/")  # enough to cancel and clean
        return self._caches.setdefault(attempt.token, _AttemptCache(job_id, job))

    def _begin(self, call: Call, backend: Backend, ready: list[AttemptState], now: float) -> Callable[[], None]:
        self._polling.began(call, now)
        watches, unseen = {}, frozenset[str]()
        if call is Call.WATCH:
            watches = self._watching.chosen(((each.token, self._watch(each, now)) for each in ready), now)
            ready = list(map({each.token: each for each in ready}.__getitem__, watches))
        elif call in _LOOKS:
            if time.time() - self._looked_at > _LONG_GAP:
                unseen = frozenset(each.token for each in ready if not each.running)
            self._looked_at = time.time()
        else:
            # Attempts that keep failing go one at a time and last, so that a bad one spoils no batch for long.
            sound = [item for item in ready if not _keeps_failing(self._caches[item.token])]
            ready = sound[: call.batch_size] or ready[:1]
        attempts, parcels = [], {}
        for state in ready:
            cache = self._caches[state.token]
            cache.busy = True
            attempts.append(Attempt(state.token, cache.job, state.remote_id))
            if cache.parcel:
                parcels[state.token] = cache.parcel
        self._running[call.lane] += 1
        gathers = attempts if call in (Call.PREPARE, Call.START) else ()
        clusters = {attempt.job.cluster for attempt in gathers if names_url(attempt.job)}
        caches = {cluster: self._store.spool.url_cache(cluster) for cluster in clusters}
        places = calls.Places(
            self.connection.site.kind.site_schemes, caches, self._store.home.agent_log, list(watches.values()), unseen
        )
        return functools.partial(
            self.connection.run,
            lambda: self._post(calls.perform(call, backend, places, attempts, parcels)),
            self._running.total(),
        )


def _next_call(attempt: AttemptState, cache: _AttemptCache, now: float) -> Call:
    match attempt.phase:
        case Phase.NEW:
            return Call.PREPARE
        case Phase.SENDING:
            return Call.CREATE if cache.unsent else Call.FIND
        case Phase.CREATED | Phase.STARTED if attempt.stop:
            return Call.CANCEL if now >= cache.cancel_at else Call.POLL
        case Phase.CREATED:
            return Call.START
        case Phase.STARTED:
            return Call.POLL
        case Phase.ENDED:
            return Call.COLLECT
    return Call.CLEAN


def _keeps_failing(cache: _AttemptCache) -> bool:
    return cache.backoff is not None and cache.backoff.failures > 1
