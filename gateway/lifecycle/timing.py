"""When a waiting job may start: `deferral_time`, `cron_*`, and the pause that keeps a job from spinning."""

from backends.base import HoldCode
from gateway.lifecycle.inputs import Hold
from translators.ad import Ad, Value
from translators.classad import classads, cron
from translators.classad.own_attributes import NOT_BEFORE, QUICK_RUNS

READS = tuple(name.lower() for name in ("DeferralTime", *cron.ATTRIBUTES))

_COUNTED_FROM = ("EnteredCurrentStatus", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "LastMatchTime")
_QUICK = 60  # seconds; a shorter run may be part of a loop
_FREE_RERUNS = 3
_LONGEST_PAUSE = 60
_LATE = 60  # HTCondor claims a slot beforehand and we don't, so a start within this many seconds is on time


def schedule(ad: Ad, now: int) -> dict[str, Value]:
    """The changes for a job that begins to wait."""
    if fields := cron.fields_of(ad):
        due = cron.next_time(fields, now)
        return {"DeferralTime": due, NOT_BEFORE: due}
    if (deferral := ad.value("DeferralTime")) is None:
        return {}
    due = _seconds(classads.evaluate(deferral, ad | {"CurrentTime": now}))
    return {NOT_BEFORE: due} if due and (due > now or not ad.integer("NumJobStarts")) else {}


def after_run(ad: Ad, now: int) -> dict[str, Value]:
    """For a job that may run again. Each quick run in a row adds a second to its pause."""
    quick = (ad.integer(QUICK_RUNS) + 1) * (ad.integer("LastRemoteWallClockTime") < _QUICK)
    pause = min(quick - _FREE_RERUNS, _LONGEST_PAUSE)
    return {QUICK_RUNS: quick or None, NOT_BEFORE: now + pause if pause > 0 else None}


def after_step(ad: Ad, seconds: int, now: int) -> dict[str, Value]:
    """Move the times from which policies count, as the clock has moved. One that was set after the step stays."""
    moved = {name: ad.integer(name) + seconds for name in _COUNTED_FROM if ad.integer(name)}
    return {name: time for name, time in moved.items() if time <= now + 1 and (seconds > 0 or ad.integer(name) > now)}


def is_missed(ad: Ad, now: int) -> bool:
    """Whether its time, with `deferral_window`, has passed. A pause can't be missed."""
    is_timed = cron.fields_of(ad) or (ad.value("DeferralTime") is not None and not ad.integer("NumJobStarts"))
    if not is_timed or not (due := ad.integer(NOT_BEFORE)):
        return False
    return now > due + max(_seconds(classads.evaluate(ad.value("DeferralWindow"), ad)) or 0, _LATE)


def fault(ad: Ad, now: int) -> Hold | None:
    """Why a job that is about to start is held instead. A cron job that is late only waits for its next time."""
    if fields := cron.fields_of(ad):
        cause = cron.fault(fields)
        return Hold(f"The job's schedule is faulty: {cause}", HoldCode.MISSED_START) if cause else None
    if is_missed(ad, now):
        late = now - ad.integer(NOT_BEFORE)
        return Hold(f"The job missed its deferral_time by {late} s; release it to run it now", HoldCode.MISSED_START)
    return None


def _seconds(value: Value) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else None
