"""Times, lengths of time, job ids and endings, changes and ads, worded for people."""

import time
from collections.abc import Iterable, Mapping
from enum import StrEnum

from translators.ad import Ad, Value
from translators.classad import classads

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


class WrongState(StrEnum):
    """HTCondor's words for a command that does not fit a job's state."""

    HELD = "already held"
    REMOVED = "already marked for removal"
    COMPLETED = "already completed"
    FOR_RELEASE = "not held to be released"
    FOR_VACATE = "not running to be vacated"
    FOR_SUSPEND = "not running to be suspended"
    FOR_CONTINUE = "not running to be continued"
    FOR_CHECKPOINT = "not running to be checkpointed"


def job_id(ad: Ad) -> str:
    return f"{ad.value('ClusterId')}.{ad.value('ProcId')}"


def span(seconds: float) -> str:
    """Word a length of time in its two largest units, such as `3 h 20 min`."""
    rest = max(0, int(seconds))
    parts: list[str] = []
    for name, size in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {name}" if count else "")
    return " ".join(filter(None, parts[:2])) or "0 s"


def time_left(expires: float | None, now: float) -> str:
    if expires is None:
        return "no expiry"
    return f"{span(expires - now)} left" if expires > now else "expired"


def moment(when: float) -> str:
    return time.strftime("%m/%d %H:%M", time.localtime(when))


def ending(ad: Ad) -> str:
    """Word how a job's last run ended, such as `exited with code 3`. It is empty if no run has ended."""
    if ad.value("ExitBySignal"):
        return f"was ended by signal {ad.value('ExitSignal')}"
    return "" if ad.value("ExitCode") is None else f"exited with code {ad.value('ExitCode')}"


def refusal(job: str, why: str) -> str:
    return f"job {job} {why}"


def not_warned_of(refused: Mapping[str, str], warnings: Iterable[str]) -> dict[str, str]:
    """Return the refusals that are not among the warnings. `retry` warns only of jobs that have failed."""
    warned = set(warnings)
    return {job: why for job, why in refused.items() if refusal(job, why) not in warned}


def refusals(refused: Mapping[str, str]) -> list[str]:
    """Word why jobs were left as they are. Each reason comes once, with its first job."""
    by_reason: dict[str, list[str]] = {}
    for job, why in refused.items():
        by_reason.setdefault(why, []).append(job)
    return [
        refusal(first, why) + f" (so for {len(rest):,} more)" * bool(rest) for why, (first, *rest) in by_reason.items()
    ]


def retried_jobs(done: int, left: int) -> str:
    return f"{done} failed job(s) queued again; {left} left as they are."


def retried_nodes(count: int) -> str:
    return f"{count} failed node(s) will run again."


def long_form(ad: Ad, wanted: Iterable[str] = ()) -> str:
    """Write an ad as `-long` prints it."""
    return "".join(f"{name} = {classads.unparse_old(value)}\n" for name, value in defined_attributes(ad, wanted))


def defined_attributes(ad: Ad, wanted: Iterable[str] = ()) -> list[tuple[str, Value]]:
    """Return the attributes that have a value, sorted by name: those in `wanted`, or else all."""
    only = {name.lower() for name in wanted}
    names = sorted((name for name in ad if not only or name.lower() in only), key=str.lower)
    return [(name, ad[name]) for name in names if ad[name] is not None]
