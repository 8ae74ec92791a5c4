"""A job's own policy: what its expressions ask for when it exits, and as time passes."""

from collections.abc import Iterable

from backends.base import HoldCode, Outcome
from gateway.lifecycle.inputs import Hold, Release, Remove
from gateway.lifecycle.states import Status, status_of
from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes
from translators.classad.standard import asked, reads_clock
from translators.reasons import Cause

_DURATIONS = {
    "AllowedJobDuration": ("job", HoldCode.JOB_DURATION),
    "AllowedExecuteDuration": ("execute", HoldCode.EXECUTE_DURATION),
}
_PERIODIC = {
    Status.IDLE: ("PeriodicHold", "PeriodicRemove"),
    Status.RUNNING: ("PeriodicHold", "PeriodicRemove", *_DURATIONS),
    Status.HELD: ("PeriodicRelease", "PeriodicRemove"),
}
WATCHED = frozenset(name for names in _PERIODIC.values() for name in names)
# HTCondor starts these at 0, and common policies subtract them. A job of format 1 lacks them.
_ZEROS = ("CumulativeSuspensionTime", "CommittedSuspensionTime", "TotalSuspensions", "NumRestarts")
_HELD_AT_EXIT = (Cause.MISSING_OUTPUT, Cause.ON_EXIT_HOLD)
_YEAR = 365 * 86400


def is_watched(ad: Ad, status: Status) -> bool:
    """Whether time alone could change the job."""
    if status is Status.COMPLETED:
        return bool(ad.value(own_attributes.KEPT)) and reads_clock(ad, "LeaveJobInQueue")
    if status is Status.HELD and ad.value(own_attributes.HOLD_CAUSE) == Cause.CUT_OFF.value:
        return False
    return any(ad.value(name) for name in _PERIODIC.get(status, ()))


def periodic(ad: Ad, now: int) -> Hold | Release | Remove | None:
    status = status_of(ad)
    if status == Status.RUNNING and (late := overrun(ad, now - ad.integer("JobCurrentStartDate", now))):
        return late
    if status != Status.HELD and (hold := _hold_if(ad, "PeriodicHold", now)):
        return hold
    if status == Status.HELD and _may_release(ad, now):
        return Release(_because(ad, "PeriodicRelease"))
    if classads.is_true(verdict := _judge(ad, "PeriodicRemove", now)):
        return Remove(_because(ad, "PeriodicRemove"))
    return None if status == Status.HELD else _cut_off(ad, "PeriodicRemove", verdict, now)


def overrun(ad: Ad, seconds: float) -> Hold | None:
    for name, (what, code) in _DURATIONS.items():
        limit = classads.evaluate(ad.value(name), ad)
        if isinstance(limit, int | float) and 0 < limit < seconds:
            reason = f"The job exceeded allowed {what} duration of {limit} s; raise {name} and release it"
            return Hold(reason, code, cause=Cause.ALLOWED_DURATION)
    return None


def hold_on_exit(ad: Ad, now: int) -> Hold | None:
    return _hold_if(ad, "OnExitHold", now) or _cut_off(ad, "OnExitRemove", _judge(ad, "OnExitRemove", now), now)


def requeue_on_exit(ad: Ad, now: int) -> str:
    """Why the job runs again; empty if it is done. An undefined OnExitRemove lets it go."""
    verdict = _judge(ad, "OnExitRemove", now)
    return _because(ad, "OnExitRemove", "FALSE") if verdict is not None and verdict == 0 else ""


def stays_in_queue(ad: Ad, now: int) -> bool:
    """For a completed job."""
    return _fires(ad, "LeaveJobInQueue", now)


def instead_of_a_run(ad: Ad, now: int) -> Outcome | None:
    """How a `noop_job` ends."""
    if not _fires(ad, "IsNoopJob", now):
        return None
    code, signal = (_judge(ad, f"NoopJobExit{part}", now) for part in ("Code", "Signal"))
    if type(signal) is int and signal > 0:
        return Outcome(signal=signal, ran=False)
    return Outcome(exit_code=code if type(code) is int else 0, ran=False)


def values_of(ad: Ad, names: Iterable[str], now: int) -> dict[str, Value]:
    """These attributes, evaluated. An error counts as undefined."""
    values = {name: _judge(ad, name, now) for name in names}
    return {name: None if isinstance(value, Expr) else value for name, value in values.items()}


def more_memory(ad: Ad, hold_code: int) -> int | None:
    """The next step of `retry_request_memory`, in MiB, for a job that ran out."""
    steps, had = ad.value(own_attributes.MEMORY_STEPS), classads.evaluate(asked(ad, "RequestMemory"), ad)
    if hold_code != HoldCode.OUT_OF_RESOURCES or not isinstance(steps, tuple):
        return None
    least = had if isinstance(had, int | float) else 0
    return next((step for step in steps if isinstance(step, int) and step > least), None)


def will_leave_hold(ad: Ad, now: int) -> bool:
    """Whether a held job's periodic_release, as far as it waits for time to pass, will free it."""
    return _may_release(ad | {"EnteredCurrentStatus": now - _YEAR}, now)


def succeeded(ad: Ad) -> bool:
    return (
        ad.integer("JobStatus") == Status.COMPLETED
        and not ad.value("ExitBySignal")
        and ad.value("ExitCode") == ad.integer("JobSuccessExitCode")
    )


def failed(ad: Ad) -> bool:
    """Ended badly, or held by something other than the user."""
    if ad.integer("JobStatus") == Status.HELD:
        return ad.integer("HoldReasonCode") not in (HoldCode.USER, HoldCode.SUBMITTED_ON_HOLD, HoldCode.SPOOLING)
    has_failed_nodes = bool(ad.integer("DAG_NodesFailed"))  # a FINAL node's success does not mend those
    return ad.integer("JobStatus") == Status.COMPLETED and (has_failed_nodes or not succeeded(ad))


def failure_kind(ad: Ad) -> str | None:
    """Equal for jobs that failed, or were removed, alike. None for any other job."""
    status = ad.integer("JobStatus")
    if status == Status.REMOVED:
        return "removed"
    if status < Status.COMPLETED or not failed(ad):
        return None
    ending = f"signal {ad.integer('ExitSignal')}" if ad.value("ExitBySignal") else f"exit {ad.integer('ExitCode')}"
    if status != Status.HELD:
        return ending
    cause = ad.text(own_attributes.HOLD_CAUSE)
    return f"hold {ad.integer('HoldReasonCode')} {cause} {ending * (cause in _HELD_AT_EXIT)}"


def _may_release(ad: Ad, now: int) -> bool:
    return ad.integer("HoldReasonCode") != HoldCode.USER and _fires(ad, "PeriodicRelease", now)


def _fires(ad: Ad, name: str, now: int) -> bool:
    return classads.is_true(_judge(ad, name, now))


def _judge(ad: Ad, name: str, now: int) -> Value:
    """An attribute's value, with the job's ad as HTCondor's policy would see it."""
    expression = ad.value(name)
    return classads.evaluate(expression, _as_seen(ad, now)) if isinstance(expression, Expr) else expression


def _as_seen(ad: Ad, now: int) -> Ad:
    seen: dict[str, Value] = {"CurrentTime": now, "ServerTime": now, **dict.fromkeys(_ZEROS, 0)}
    seen["NumShadowStarts"] = ad.integer("JobRunCount")
    if status_of(ad) is Status.RUNNING:  # the stored time grows only when a run ends
        started = ad.integer("JobCurrentStartDate", now)
        seen["ShadowBday"] = started
        seen["RemoteWallClockTime"] = float(ad.integer("RemoteWallClockTime") + now - started)
    return ad | seen


def _hold_if(ad: Ad, name: str, now: int) -> Hold | None:
    verdict = _judge(ad, name, now)
    return _hold(ad, name, now) if classads.is_true(verdict) else _cut_off(ad, name, verdict, now)


def _cut_off(ad: Ad, name: str, verdict: Value, now: int) -> Hold | None:
    if verdict != classads.ERROR or not classads.is_cut_off(ad.value(name), _as_seen(ad, now)):
        return None
    cause = f"A regular expression in {name} was cut off after {classads.MAX_MATCH_STEPS:,} steps"
    cure = "write it with no repeat inside a repeat, as in (a+)+, or give it a shorter text, and release the job"
    return Hold(f"{cause}; {cure}", HoldCode.POLICY_UNDEFINED, cause=Cause.CUT_OFF)


def _hold(ad: Ad, name: str, now: int) -> Hold:
    reason, subcode = _judge(ad, f"{name}Reason", now), _judge(ad, f"{name}SubCode", now)
    return Hold(
        reason if reason and isinstance(reason, str) else _because(ad, name),
        HoldCode.JOB_POLICY,
        int(subcode) if isinstance(subcode, int) else 0,
        Cause.PERIODIC_HOLD if name == "PeriodicHold" else Cause.ON_EXIT_HOLD,
    )


def _because(ad: Ad, name: str, value: str = "TRUE") -> str:
    return f"The job attribute {name} expression '{classads.unparse_old(ad.value(name))}' evaluated to {value}"
