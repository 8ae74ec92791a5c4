"""The state machine. It is pure: a job, its attempt, an input and the time go in; changes and events come out.

A job has at most one current attempt, and loses it only when that attempt has surely stopped or surely never
started. That is what keeps a job from running twice.
"""

from typing import Any, NamedTuple

from backends.base import HoldCode, Outcome, PermanentError, RemoteState, Report, Usage
from gateway.formatting import WrongState
from gateway.lifecycle import costs, events, inputs, policy, timing, usage
from gateway.lifecycle.events import Event
from gateway.lifecycle.states import AttemptState, Phase, Status, Stop, status_of
from translators.ad import Ad, Value
from translators.classad import own_attributes
from translators.classad.jobad import is_dag
from translators.classad.own_attributes import NOT_BEFORE, WAIT_REASON
from translators.runner import checkpoints
from translators.text import printable

_SITE_FAULTS = (HoldCode.SITE, HoldCode.CREDENTIAL, HoldCode.CANNOT_EXECUTE)


class Step(NamedTuple):
    changes: dict[str, Value]
    attempt: AttemptState | None
    events: list[Event]
    refusal: str = ""  # why an order did not apply, in HTCondor's words
    run: dict[str, Value] | None = None  # the figures of a run that has ended
    cost: costs.Cost | None = None  # of that run


def initial(on_hold: bool, now: int) -> dict[str, Value]:
    """The state attributes of a job that has just been submitted."""
    state: dict[str, Value] = {
        "JobStatus": int(Status.HELD if on_hold else Status.IDLE),
        "QDate": now,
        "EnteredCurrentStatus": now,
        "NumJobStarts": 0,
        "NumJobCompletions": 0,
        "JobRunCount": 0,
        "RemoteWallClockTime": 0.0,
        "RemoteUserCpu": 0.0,
        "RemoteSysCpu": 0.0,
        "ExitBySignal": False,
    }
    if on_hold:
        state["HoldReason"] = "submitted on hold at user's request"
        state["HoldReasonCode"] = int(HoldCode.SUBMITTED_ON_HOLD)
        state["HoldReasonSubCode"] = 0
    return state


def step(ad: Ad, attempt: AttemptState | None, item: inputs.Input, now: int) -> Step:
    """`attempt` is the one that an update is about; for an order, the job's current one, if any."""
    job = _Job(ad, attempt, now)
    refusal = ""
    if isinstance(item, inputs.Action):
        refusal = job.obey(item)
    elif isinstance(item, inputs.AttemptUpdate):
        job.advance(item)
    elif job.attempt.current:
        job.note_delay(item)
    if _is_winding_up(ad, attempt) and not job.attempt.current:
        job.events.append(events.aborted(ad.text("RemoveReason")))
    if not job.run_ended:
        return Step(job.changes, job.maybe_attempt, job.events, refusal)
    failure = (job.exit.failure.code, job.exit.failure.cause) if job.exit and job.exit.failure else (0, "")
    run, cost = usage.of_run(job.ad, job.exit), costs.of_run(job.ad, job.fetching, *failure)
    return Step(job.changes, job.maybe_attempt, job.events, refusal, run, cost)


def _is_winding_up(ad: Ad, attempt: AttemptState | None) -> bool:
    """A removed DAG still runs its FINAL node. Tools take its last event to mean that all is over, so that waits."""
    return bool(attempt and attempt.current) and ad.value("JobStatus") == Status.REMOVED and is_dag(ad)


def site_fault(result: object) -> PermanentError | None:
    """The failure, if it is the site's and the job surely never started there, so that it may go elsewhere."""
    if isinstance(result, Report) and result.state is RemoteState.STUCK:
        result = PermanentError(result.detail, result.code)
    elif isinstance(result, Outcome):
        result = None if result.ran else result.failure
    return result if isinstance(result, PermanentError) and result.code in _SITE_FAULTS else None


class _Job:
    """A working copy that gathers one step's changes."""

    def __init__(self, ad: Ad, attempt: AttemptState | None, now: int) -> None:
        self.ad = Ad(ad)
        self.maybe_attempt = attempt
        self.now = now
        self.changes: dict[str, Value] = {}
        self.events: list[Event] = []
        self.exit: Outcome | None = None  # of a run that ends in this step
        self.ended = now  # when that was
        self.run_ended = False
        self.fetching = 0  # seconds that its outputs took

    @property
    def attempt(self) -> AttemptState:
        assert self.maybe_attempt is not None
        return self.maybe_attempt

    @property
    def status(self) -> Status:
        return status_of(self.ad)

    @property
    def is_suspended(self) -> bool:
        return self.ad.value("JobStatus") == Status.SUSPENDED

    @property
    def wanted(self) -> bool:
        """Whether the attempt is the job's current one, and is not being stopped."""
        return self.attempt.current and self.attempt.stop is Stop.NO

    def obey(self, order: inputs.Action) -> str:
        finished = self.status in (Status.REMOVED, Status.COMPLETED)
        match order:
            case inputs.Retry(reason, attributes) if policy.failed(self.ad):
                self._set(**attributes)
                self._retry(reason)
            case inputs.Retry():
                return "has not failed"
            case inputs.Remove(force=True) if self.status == Status.REMOVED and self.maybe_attempt:
                self._move(current=False)
            case inputs.Remove(reason) if self.ad.value(own_attributes.KEPT):
                self._enter(Status.REMOVED, RemoveReason=reason, **{own_attributes.KEPT: None})
                self.events.append(events.aborted(reason))
            case inputs.Edit() | inputs.Tick() if self.ad.value(own_attributes.KEPT):
                self._set(**(order.attributes if isinstance(order, inputs.Edit) else {}))
                self._set(**{own_attributes.KEPT: policy.stays_in_queue(self.ad, self.now) or None})
            case inputs.Retrieved():
                self._set(StageOutStart=self.now, StageOutFinish=self.now)
                self.obey(inputs.Tick())  # leave_in_queue may read those
            case _ if finished:
                return WrongState.REMOVED if self.status == Status.REMOVED else WrongState.COMPLETED
            case inputs.Hold(code=code) if self.status == Status.HELD and code == self.ad.value("HoldReasonCode"):
                return WrongState.HELD
            case inputs.Hold():
                self._hold(order)
            case inputs.Release() if self.status != Status.HELD:
                return WrongState.FOR_RELEASE
            case inputs.Spooled(attributes):
                self._set(StageInStart=self.now, StageInFinish=self.now, **attributes)
                self._release("Data files spooled")
                self.events.clear()  # no event told of the hold
            case inputs.Release() if self.ad.value("HoldReasonCode") == HoldCode.SPOOLING:
                return "waits for its inputs to be spooled"
            case inputs.Release(reason):
                self._release(reason)
            case inputs.Remove(reason, force):
                self._stop_attempt(Stop.DISCARD)
                self._enter(Status.REMOVED, RemoveReason=reason, HoldReason=None)
                if force and self.maybe_attempt:
                    self._move(current=False)
                if not _is_winding_up(self.ad, self.maybe_attempt):
                    self.events.append(events.aborted(reason))
            case inputs.Vacate() if self.status != Status.RUNNING:
                return WrongState.FOR_VACATE
            case inputs.Vacate():
                self._stop_attempt(Stop.SALVAGE)
                self._enter(Status.IDLE)
            case inputs.Suspend(stopped):
                return self._suspend() if stopped else self._continue()
            case inputs.Redirect():
                return self._redirect(order)
            case inputs.Edit(attributes):
                self._set(**attributes)
                if Ad(attributes).has_any(timing.READS):
                    self._set(**{NOT_BEFORE: None} | timing.schedule(self.ad, self.now))
                if self.status == Status.IDLE and {name.lower() for name in attributes} != {"jobprio"}:
                    self._stop_attempt(Stop.SALVAGE)  # what waits at the site is out of date
            case inputs.ClockStepped(seconds):
                self._set(**timing.after_step(self.ad, seconds, self.now))
            case inputs.Tick():
                if due := policy.periodic(self.ad, self.now):
                    self.obey(due)
            case inputs.Dispatched() if self.status != Status.IDLE or self.maybe_attempt:
                return "not waiting"
            case inputs.Dispatched():
                self._dispatch(order)
        return ""

    def advance(self, progress: inputs.AttemptUpdate) -> None:
        """An update that does not fit the attempt's phase is stale, and changes nothing."""
        phase = self.attempt.phase
        match progress:
            case inputs.Sending() if phase is Phase.NEW and self.wanted:
                self._move(Phase.SENDING)
            case inputs.NotSent(doubtful) if phase is Phase.SENDING:
                self._move(Phase.NEW, doubtful=doubtful or self.attempt.doubtful)
                self._stop_attempt(self.attempt.stop)
            case inputs.Created(remote_id, pack) if phase is Phase.SENDING:
                self._created(remote_id, pack)
            case inputs.Started() if phase is Phase.CREATED:
                self._count_sending()
                self._move(Phase.STARTED)
                self._set(**{WAIT_REASON: None})
            case Report() if phase is Phase.STARTED or (phase is Phase.CREATED and self.attempt.stop):
                self._observe(progress)
            case Usage() if self.wanted and self.status == Status.RUNNING:
                self._measure(usage.measured(self.ad, progress), self.now)
            case Outcome() if phase is Phase.ENDED:
                self._conclude(progress)
            case PermanentError() if phase is Phase.ENDED:
                self._conclude(Outcome(failure=progress))
            case PermanentError() if phase < Phase.ENDED:
                if phase is Phase.SENDING:
                    self._move(Phase.NEW)
                if self.wanted:
                    self._fail(progress, progress)
                self._stop_attempt(self.attempt.stop)
            case inputs.Move(reason, slow) if phase < Phase.ENDED and self.wanted and not self.attempt.running:
                if slow:
                    earlier = own_attributes.listed(self.ad, own_attributes.SLOW_AT)
                    self._set(**{own_attributes.SLOW_AT: (*earlier, self.attempt.endpoint.site)})
                self._move_on(reason, Stop.SALVAGE)
            case inputs.Cleaned() if phase is Phase.SETTLED:
                self._move(Phase.CLOSED, current=False)

    def note_delay(self, item: inputs.Delayed | inputs.SiteDown | inputs.SiteUp) -> None:
        """An outage is written down, and never changes a job's state."""
        down_since = self.ad.value("GridResourceUnavailableTime")
        self._set(**{WAIT_REASON: None if isinstance(item, inputs.SiteUp) else item.reason})
        if isinstance(item, inputs.SiteDown) and down_since is None:
            self._set(GridResourceUnavailableTime=self.now)
            self.events.append(events.site_down(self.attempt.endpoint.resource))
        elif isinstance(item, inputs.SiteUp) and down_since is not None:
            self._set(GridResourceUnavailableTime=None)
            self.events.append(events.site_up(self.attempt.endpoint.resource))

    def _dispatch(self, order: inputs.Dispatched) -> None:
        ad = self.ad | order.judged if order.judged else self.ad
        if outcome := policy.instead_of_a_run(ad, self.now):
            self._set(ExitBySignal=outcome.signal is not None, ExitCode=outcome.exit_code, ExitSignal=outcome.signal)
            self._complete(outcome)
        elif hold := timing.fault(ad, self.now):
            self._hold(hold)
        elif timing.is_missed(ad, self.now):
            self._set(**timing.schedule(self.ad, self.now))
        else:
            self.maybe_attempt = AttemptState(order.token, order.endpoint, self.now)
            if order.endpoint.is_local:  # nothing exists there before `start`, so there is nothing to create
                self._move(Phase.CREATED, remote_id=order.token)
            self._set(GridgateSite=order.endpoint.site, LastMatchTime=self.now, **order.attributes)
            self._add("NumJobMatches", 1)
            self._set(**dict.fromkeys((NOT_BEFORE, own_attributes.PACK, own_attributes.SEND_SECONDS)))

    def _count_sending(self) -> None:
        if self.wanted and self.now > self.attempt.since:
            self._add(own_attributes.SEND_SECONDS, self.now - self.attempt.since)

    def _created(self, remote_id: str, pack: str) -> None:
        self._count_sending()
        self._move(Phase.CREATED, remote_id=remote_id)
        endpoint = self.attempt.endpoint
        if self.wanted and not endpoint.is_local:
            self._set(GridJobId=f"{endpoint.resource} {remote_id}", **{own_attributes.PACK: pack or None})
            self.events.append(events.sent(endpoint.resource, remote_id))

    def _observe(self, report: Report) -> None:
        self._move(detail=report.detail)
        if self.wanted and not self.attempt.endpoint.is_local:
            self._set(GridJobStatus=report.detail or report.state.value)
        if report.state in (RemoteState.ENDED, RemoteState.ABSENT):
            if self.attempt.stop is Stop.DISCARD or self.attempt.phase is Phase.CREATED:
                self._settle()
            else:
                self._move(Phase.ENDED)
        elif report.state is RemoteState.RUNNING:
            if self.wanted:
                self._run_on(report.usage or Usage())
            self._move(running=True)
        elif report.state is RemoteState.STUCK and self.wanted:
            if report.usage:
                self._run_on(report.usage)
            self._fail(PermanentError(report.detail, report.code, cause=report.cause), report)
        elif report.state is RemoteState.QUEUED and self.attempt.running:
            self._move(running=False)
            if self.wanted:
                self._stop_running()

    def _conclude(self, outcome: Outcome) -> None:
        finished = not (outcome.failure or outcome.evicted)
        counts = self.wanted or (
            self.attempt.current and self.attempt.stop is Stop.SALVAGE and finished and self.status == Status.IDLE
        )
        self.fetching = max(0, self.now - self.attempt.since)
        if self.attempt.current and outcome.ran:  # also of a run that was vacated or held, which does not count
            self._record_checkpoints(outcome)
        self._settle()
        if not counts:
            return
        self._move(moved="")  # if it was to move, it finished first
        if outcome.ran:
            self._record_exit(outcome)
        if outcome.evicted:
            self._stop_running()
            if self.ad.value(own_attributes.SITES) and not self.attempt.stop:
                self._move_on(str(outcome.failure or outcome.note or "the site evicted it"), Stop.NO)
        elif outcome.failure and (more := policy.more_memory(self.ad, outcome.failure.code)):
            self._set(RequestMemory=more, VacateReason=str(outcome.failure))
            self._stop_running()
        elif outcome.failure:
            self._fail(outcome.failure, outcome)
        elif outcome.exit_code is None and outcome.signal is None:
            self._hold(inputs.Hold("The site lost the job: nothing shows how it ended", HoldCode.SITE))
        else:
            self._apply_exit_policy(outcome)

    def _apply_exit_policy(self, outcome: Outcome) -> None:
        self._add("NumJobCompletions", 1)
        # The policy counts the present run up to now, and the job may have ended long ago.
        at_exit = self.ad | {"JobCurrentStartDate": self.ad.integer("JobCurrentStartDate") + self.now - self.ended}
        if hold := policy.overrun(self.ad, outcome.wall_seconds or 0) or policy.hold_on_exit(at_exit, self.now):
            self._hold(hold)
        elif reason := policy.requeue_on_exit(at_exit, self.now):
            self._enter(Status.IDLE, RequeueReason=reason)
            self.events.append(events.requeued(self.ad, outcome, reason, self.ended))
        else:
            self._complete(outcome)

    def _complete(self, outcome: Outcome) -> None:
        self._enter(Status.COMPLETED, CompletionDate=self.ended, EnteredCurrentStatus=self.ended)
        seconds = self.ad.integer("LastRemoteWallClockTime") * outcome.ran
        self._add("CommittedTime", seconds)
        self._add("CommittedSlotTime", seconds * (usage.request(self.ad, "RequestCpus") or 1))
        self._set(**{own_attributes.KEPT: policy.stays_in_queue(self.ad, self.now) or None})
        self.events.append(events.terminated(self.ad, outcome, self.ended))

    def _record_exit(self, outcome: Outcome) -> None:
        """The job's own clock is better than the times at which we happened to look."""
        seconds = round(outcome.wall_seconds or 0)
        if outcome.started:
            self.ended = min(self._believed(outcome.started) + seconds, self.now)
        started = self.ended - seconds
        self._begin_running(started)
        if outcome.wall_seconds is not None:
            is_first = self.ad.value("JobStartDate") == self.ad.value("JobCurrentStartDate")
            self._set(JobCurrentStartDate=started, JobCurrentStartExecutingDate=started)
            self._set(JobStartDate=started if is_first else self.ad.value("JobStartDate"))
        self.exit = outcome
        self._set(
            ExitBySignal=outcome.signal is not None,
            ExitCode=outcome.exit_code,
            ExitSignal=outcome.signal,
            GridgateExitNote=outcome.note or None,
            **outcome.attributes,
        )
        self._measure(usage.at_exit(self.ad, outcome), self.ended)

    def _record_checkpoints(self, outcome: Outcome) -> None:
        self._set(**{own_attributes.UNSAVED: printable(outcome.unsaved) or None})
        if outcome.saved:
            self._add("NumCkpts", outcome.saved)
            self._set(LastCkptTime=self._believed(outcome.saved_at or self.now))

    def _believed(self, started: float) -> int:
        """A node's clock may be off, but no job starts before it is sent, or after we hear of it."""
        return min(max(int(started), self.ad.integer("LastMatchTime")), self.now)

    def _run_on(self, so_far: Usage) -> None:
        self._begin_running(self._believed(so_far.started) if so_far.started else self.now)
        self._measure(usage.measured(self.ad, so_far), self.now)

    def _measure(self, figures: dict[str, Value], when: int) -> None:
        before = self.ad.value("ResidentSetSize") and self.ad.value("MemoryUsage")
        self._set(**figures)
        if "MemoryUsage" in figures and figures["MemoryUsage"] != before:
            self.events.append(events.image_size(self.ad, when))

    def _begin_running(self, started: int) -> None:
        if self.status == Status.RUNNING:
            return
        endpoint, idle_since = self.attempt.endpoint, self.ad.value("EnteredCurrentStatus")
        self._set(**{own_attributes.IDLE_SINCE: None if idle_since == self.ad.value("QDate") else idle_since})
        self._enter(
            Status.RUNNING,
            EnteredCurrentStatus=started,
            JobLastStartDate=self.ad.value("JobCurrentStartDate"),
            JobCurrentStartDate=started,
            JobCurrentStartExecutingDate=started,
            JobStartDate=self.ad.value("JobStartDate") or started,
            RemoteHost=usage.slot_at(endpoint.site),
            CurrentHosts=self.ad.integer("MaxHosts", 1),
            NumShadowStarts=self.ad.integer("JobRunCount") + 1,
            **usage.at_start(self.ad),
        )
        self._add("NumJobStarts", 1)
        self._add("JobRunCount", 1)
        self.events.append(events.executing("" if endpoint.is_local else endpoint.resource, started))

    def _stop_running(self) -> None:
        if self.status == Status.RUNNING:
            self._enter(Status.IDLE)
            self.events.append(events.evicted(self.ad, self.ended))

    def _fail(self, failure: PermanentError, evidence: Report | Outcome | PermanentError) -> None:
        if not (self.ad.value(own_attributes.SITES) and site_fault(evidence)):
            self._hold(inputs.Hold(str(failure), failure.code, failure.subcode, failure.cause))
            return
        site = self.attempt.endpoint.site
        refusal = (site, str(failure), int(failure.code), failure.subcode, failure.cause.value)
        self._set(**{own_attributes.REFUSED_BY: (*own_attributes.listed(self.ad, own_attributes.REFUSED_BY), site)})
        self._set(**{own_attributes.LAST_REFUSAL: refusal})
        self._stop_running()
        self._move_on(str(failure), Stop.DISCARD)

    def _move_on(self, reason: str, stop: Stop) -> None:
        self._move(moved=reason)
        self._stop_attempt(stop)
        self.events.append(events.moved(self.attempt.endpoint.site, reason))

    def _hold(self, hold: inputs.Hold) -> None:
        # A site's checkpoints come home only with `collect`.
        self._stop_attempt(Stop.SALVAGE if checkpoints.are_asked_for(self.ad) else Stop.DISCARD)
        self._enter(
            Status.HELD,
            HoldReason=printable(hold.reason).replace("\n", " "),
            HoldReasonCode=int(hold.code),
            HoldReasonSubCode=hold.subcode,
        )
        self._set(**{own_attributes.HOLD_CAUSE: hold.cause.value or None})
        self._add("NumHolds", 1)
        self.events.append(events.held(hold.reason, int(hold.code), hold.subcode))

    def _release(self, reason: str) -> None:
        for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode"):
            self._set(**{f"Last{name}": self.ad.value(name), name: None})
        self._set(**dict.fromkeys((own_attributes.REFUSED_BY, own_attributes.LAST_REFUSAL, own_attributes.HOLD_CAUSE)))
        self._enter(Status.IDLE, ReleaseReason=reason)
        if self.ad.value("LastHoldReasonCode") == HoldCode.MISSED_START and self.ad.integer(NOT_BEFORE) < self.now:
            self._set(**{NOT_BEFORE: None})
        self.events.append(events.released(reason))

    def _suspend(self) -> str:
        if self.ad.value("JobStatus") != Status.RUNNING:
            return WrongState.FOR_SUSPEND
        self._change_status(Status.SUSPENDED, LastSuspensionTime=self.now)
        self._add("TotalSuspensions", 1)
        self.events.append(events.suspended())
        return ""

    def _continue(self) -> str:
        if not self.is_suspended:
            return WrongState.FOR_CONTINUE
        self._change_status(Status.RUNNING)
        self.events.append(events.unsuspended())
        return ""

    def _retry(self, reason: str) -> None:
        self._set(NumJobCompletions=0, ExitBySignal=False, ExitCode=None, ExitSignal=None, CompletionDate=None)
        self._set(**dict.fromkeys((own_attributes.KEPT, own_attributes.QUICK_RUNS, NOT_BEFORE)))
        if self.status == Status.HELD:
            self._release(reason)
        else:
            # A second submit event makes condor_wait wait for the job again.
            self._enter(Status.IDLE)
            self.events.append(events.submitted(reason))

    def _redirect(self, order: inputs.Redirect) -> str:
        if self.status == Status.RUNNING:
            return "is running; hold it first, if that run is to be given up"
        if self.maybe_attempt and self.wanted:
            if self.attempt.phase >= Phase.ENDED:
                return f"has already run at {self.attempt.endpoint.site}"
            self._move_on(order.reason, Stop.SALVAGE)
        self._set(**order.attributes)
        if policy.failed(self.ad):
            self._release(order.reason)
        return ""

    def _stop_attempt(self, stop: Stop) -> None:
        attempt = self.maybe_attempt
        if not (stop and attempt and attempt.current and attempt.phase < Phase.SETTLED):
            return
        if attempt.stop is not Stop.DISCARD:
            self._move(stop=stop)
        if self.status == Status.RUNNING:
            self.events.append(events.evicted(self.ad, self.ended))
        if attempt.phase is Phase.NEW:
            # If a send may yet take effect, only `clean` makes sure that it never runs.
            self._move(Phase.SETTLED, current=attempt.doubtful)
            self._forget_site()

    def _settle(self) -> None:
        if self.attempt.current:
            self._forget_site()
        self._move(Phase.SETTLED, current=False)

    def _forget_site(self) -> None:
        self._set(**{WAIT_REASON: None, "GridResourceUnavailableTime": None, "GridJobStatus": None})

    def _enter(self, status: Status, **attributes: Value) -> None:
        if self.status == Status.RUNNING:
            self._set(**usage.at_end(self.ad, self.ended))
            self.run_ended = True
            if self.exit and status is not Status.COMPLETED:
                self._set(**timing.after_run(self.ad, self.now))
        self._change_status(status, **attributes)
        if status is Status.IDLE:
            self._set(**timing.schedule(self.ad, self.now))

    def _change_status(self, status: Status, **attributes: Value) -> None:
        if self.is_suspended:
            self._add("CumulativeSuspensionTime", max(0, self.now - self.ad.integer("LastSuspensionTime")))
            self._set(LastSuspensionTime=0)
        last = self.ad.value("JobStatus")
        self._set(LastJobStatus=last, JobStatus=int(status), **{"EnteredCurrentStatus": self.now} | attributes)

    def _move(self, phase: Phase | None = None, **fields: Any) -> None:
        if phase is not None:
            fields |= {"phase": phase, "since": self.now}
        self.maybe_attempt = self.attempt._replace(**fields)

    def _add(self, name: str, amount: float) -> None:
        so_far = self.ad.value(name)
        self._set(**{name: amount + (so_far if isinstance(so_far, int | float) else 0)})

    def _set(self, /, **attributes: Value) -> None:
        for name, value in attributes.items():
            old = self.ad.value(name)
            if value != old or type(value) is not type(old):
                self.ad[name] = self.changes[name] = value
