"""The worker of one route: it decides each attempt's next call, and stores what the calls answer."""

import functools
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from backends.base import (
    Attempt,
    Backend,
    Context,
    HoldCode,
    Parcel,
    PermanentError,
    Report,
    SiteError,
    UnsureError,
)
from gateway import broker, news
from gateway.agent import calls
from gateway.agent.advert import Advert
from gateway.agent.calls import Answer, Call, Lane
from gateway.agent.guard import held_on_fault
from gateway.agent.health import SiteHealth
from gateway.agent.link import Link
from gateway.agent.pacing import Backoff, PollClock
from gateway.agent.settings import Settings
from gateway.broker.fit import placed
from gateway.derive import job_at
from gateway.pool import Pool
from gateway.spool import Spool
from gateway.states import AttemptState, JobId, Phase, Route
from gateway.store import Store
from translators import own_attributes
from translators.ad import Ad
from translators.errors import InputError
from translators.job import Job

_LANE_WIDTH = {Lane.SEND: 1, Lane.WATCH: 1, Lane.FETCH: 2, Lane.CLEAN: 1, Lane.PROBE: 1}
_CANCEL_AGAIN_AFTER = 30


class _Memory:
    """What the worker remembers of an attempt. A restart may lose all of it."""

    __slots__ = ("backoff", "busy", "cancel_at", "job", "job_id", "parcel", "report", "unsent")

    def __init__(self, job_id: JobId, job: Job) -> None:
        self.job_id = job_id
        self.job = job
        self.parcel: Parcel | None = None
        self.unsent = False  # stored as SENDING, but `create` has not been called since
        self.busy = False
        self.backoff: Backoff | None = None
        self.cancel_at = 0.0
        self.report: Report | None = None


class Worker:
    def __init__(self, store: Store, route: Route, settings: Settings, post: Callable[[Answer | None], None]) -> None:
        self._store = store
        self.route = route
        self._post = post
        context = Context(store.home.site_folder(route.id), store.gateway_id, functools.partial(post, None))
        self.link = Link(route, settings, context)
        self.health = SiteHealth(store, route)
        self.advert = Advert(store, route.id)
        self.pool: Pool | None = None
        self.due = 0.0
        self._clock = PollClock(time.monotonic())
        self._memories: dict[str, _Memory] = {}
        self._running: Counter[Lane] = Counter()

    @property
    def busy(self) -> bool:
        return self._running.total() > 0

    def backend(self) -> Backend | None:
        """The backend, after following any change of the config."""
        if self.link.update(in_use=self.busy):
            self.health.try_again()
            if backend := self.link.backend:
                self._clock.min_poll = self.link.site.settings.get("min_poll", backend.min_poll)
                self.advert.configure(self.link.site)
                if self.route.is_local:
                    described = backend.describe()
                    self.pool = Pool(self.link.site, described)
                    self.advert.renew(described)
        return self.link.backend

    def objection(self) -> str:
        """Why brokered jobs can't go here now. Asking keeps the site's advert fresh."""
        health = self.health.stored
        self.advert.want(in_trouble=bool(health.trouble))
        if not self.backend():
            return f"its settings can't be used: {self.link.problem}"
        if self._probe_is_due() and not self._running[Lane.PROBE]:
            self.due = 0
        probed = self.pool or self.advert.time > health.rested_until  # a rested site is probed before it gets more
        return health.objection(time.time()) or ("" if probed else "it has not said yet what it offers")

    def plan(self) -> list[Callable[[], None]]:
        """The calls to make once the present transaction is committed."""
        now = time.monotonic()
        backend = self.backend()
        attempts = self._store.attempts.open_at(self.route.id)
        needed = attempts or self._probe_is_due()
        self.due = min(self.health.next_look(now), self.link.keep_credential_fresh(now)) if needed else math.inf
        if self.link.problem and attempts and self.health.resumes_at(Lane.SEND) <= now:
            self.health.failed(Lane.SEND, self.link.problem, now)
        self.health.tell(attempt for _, attempt in attempts)
        if not backend:
            return []
        ready = self._sort_by_next_call(attempts, now)
        if self.link.outdated:
            return []  # let the calls in flight end, so that the backend can be replaced
        planned = []
        for call in Call:
            has_work = self._probe_is_due() if call is Call.DESCRIBE else ready[call]
            if not has_work or self._running[call.lane] >= _LANE_WIDTH[call.lane]:
                continue
            earliest = max(self.health.resumes_at(call.lane), self._clock.due if call is Call.POLL else 0)
            if earliest > now:
                self.due = min(self.due, earliest)
            else:
                planned.append(self._begin(call, backend, ready[call], now))
        return planned

    def hear(self, answer: Answer | None) -> None:
        """Store a call's answer. None is the backend's word that it has news."""
        now = time.monotonic()
        self.due = 0
        if answer is None:
            self._clock.prompt(now)
            return
        call = answer.call
        self._running[call.lane] -= 1
        if answer.trouble:
            self.health.failed(call.lane, self.link.explained(answer.trouble), now)
            self.advert.doubt()
        elif call is not Call.PREPARE:
            self.health.answered(call.lane)
            if call in (Call.START, Call.CANCEL):
                self._clock.prompt(now)
            elif call is Call.DESCRIBE:
                self.advert.renew(answer.machines)
        for token in answer.tokens:
            memory = self._memories[token]
            with held_on_fault(self._store, memory.job_id):  # a hold never frees the job for another attempt
                self._hear_of(token, memory, answer, now)

    def close(self) -> None:
        self.link.close()

    def _probe_is_due(self) -> bool:
        return not self.pool and self.advert.is_due(self.health.stored.rested_until)

    def _hear_of(self, token: str, memory: _Memory, answer: Answer, now: float) -> None:
        call, result = answer.call, answer.results.get(token)
        memory.busy = False
        memory.parcel = answer.parcels.get(token, memory.parcel)
        if call is Call.CREATE and (error := result or answer.trouble):
            memory.unsent = False
            if isinstance(error, SiteError) and not isinstance(error, UnsureError | PermanentError):
                self._store.report(token, news.NotSent())
        if isinstance(result, SiteError) and not isinstance(result, PermanentError):
            memory.backoff = memory.backoff or Backoff()
            memory.backoff.fail(now)
            self._store.report(token, news.Delayed(str(result)))
        elif call is Call.PREPARE and (parcel := answer.parcels.get(token)):
            memory.unsent = True
            self._store.attempts.record_sending(memory.job_id, token, parcel.translation, answer.identity)
            self._store.report(token, news.Sending())
        elif call is Call.CANCEL and not answer.trouble:
            memory.cancel_at, memory.report = now + _CANCEL_AGAIN_AFTER, None
        elif result is not None and result != memory.report:
            if isinstance(result, Report):
                memory.report = result
                self._clock.changed(now)
            elif isinstance(result, news.Started):
                memory.parcel = memory.backoff = None
            if memory.job.ad.value(broker.SITES):
                self.health.judge(token, result)
            self._store.report(token, result)
            if isinstance(result, news.Cleaned):
                del self._memories[token]

    def _sort_by_next_call(
        self, attempts: list[tuple[JobId, AttemptState]], now: float
    ) -> dict[Call, list[AttemptState]]:
        ready: dict[Call, list[AttemptState]] = defaultdict(list)
        wanted_lanes = {lane for lane, count in self._running.items() if count}
        if self._probe_is_due():
            wanted_lanes.add(Lane.PROBE)
        for job, attempt in attempts:
            memory = self._memories.get(attempt.token) or self._remember(job, attempt)
            if memory is None or memory.busy:
                continue
            if memory.unsent and attempt.stop and attempt.phase is Phase.SENDING:
                self._store.report(attempt.token, news.NotSent())
                self.due = 0
                continue
            call = _next_call(attempt, memory, now)
            wanted_lanes.add(call.lane)
            if memory.backoff and memory.backoff.until > now and call is not Call.POLL:
                self.due = min(self.due, memory.backoff.until)
            else:
                ready[call].append(attempt)
        for lane in Lane:
            if lane not in wanted_lanes:
                self.health.has_no_work(lane)
        return ready

    def _remember(self, job_id: JobId, attempt: AttemptState) -> _Memory | None:
        stored = self._store.jobs.get(job_id)
        assert stored is not None
        resource, machine = self.route.resource, self.pool.machine if self.pool else Ad()
        checkpoints = Spool(self._store.home, job_id.cluster).checkpoint_folder(job_id.proc)
        stored.ad[own_attributes.CHECKPOINT_FOLDER] = str(checkpoints)
        try:
            job = job_at(resource, *placed(stored.ad, self._store.jobs.commands(stored), resource), machine)
        except Exception as error:  # whatever it is, it is this job's alone
            if not isinstance(error, InputError):
                logging.exception("job %s can't be derived", job_id)
            if not attempt.stop and attempt.phase < Phase.SETTLED:
                self._store.report(attempt.token, PermanentError(str(error), HoldCode.CANNOT_EXECUTE))
                self.due = 0
                return None
            job = Job(cluster=job_id.cluster, proc=job_id.proc, executable="", iwd="/")  # enough to cancel and clean
        return self._memories.setdefault(attempt.token, _Memory(job_id, job))

    def _begin(self, call: Call, backend: Backend, ready: list[AttemptState], now: float) -> Callable[[], None]:
        if call is Call.POLL:
            self._clock.polled(now)
        else:
            # Attempts that keep failing go one at a time and last, so that a bad one spoils no batch for long.
            sound = [item for item in ready if not _keeps_failing(self._memories[item.token])]
            ready = sound[: call.batch_size] or ready[:1]
        attempts, parcels = [], {}
        for state in ready:
            memory = self._memories[state.token]
            memory.busy = True
            attempts.append(Attempt(state.token, memory.job, state.remote_id))
            if memory.parcel:
                parcels[state.token] = memory.parcel
        self._running[call.lane] += 1
        home = self._store.home
        return functools.partial(
            self.link.run,
            lambda: self._post(calls.perform(call, backend, home, attempts, parcels)),
            self._running.total(),
        )


def _next_call(attempt: AttemptState, memory: _Memory, now: float) -> Call:
    match attempt.phase:
        case Phase.NEW:
            return Call.PREPARE
        case Phase.SENDING:
            return Call.CREATE if memory.unsent else Call.FIND
        case Phase.CREATED | Phase.STARTED if attempt.stop:
            return Call.CANCEL if now >= memory.cancel_at else Call.POLL
        case Phase.CREATED:
            return Call.START
        case Phase.STARTED:
            return Call.POLL
        case Phase.ENDED:
            return Call.COLLECT
    return Call.CLEAN


def _keeps_failing(memory: _Memory) -> bool:
    return memory.backoff is not None and memory.backoff.failures > 1
