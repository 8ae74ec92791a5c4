"""A job's events, worded as HTCondor's user log words them, so that its tools can read ours."""

from enum import IntEnum
from typing import NamedTuple

from backends.base import Outcome

_HOST = "<127.0.0.1:0>"  # readers expect a daemon's address here, and there is no daemon


class EventCode(IntEnum):
    SUBMITTED = 0
    EXECUTING = 1
    EVICTED = 4
    TERMINATED = 5
    GENERIC = 8
    ABORTED = 9
    HELD = 12
    RELEASED = 13
    SITE_UP = 25
    SITE_DOWN = 26
    SENT = 27


class Event(NamedTuple):
    code: EventCode
    text: str


def submitted(note: str = "") -> Event:
    return Event(EventCode.SUBMITTED, f"Job submitted from host: {_HOST}" + (f"\n    {_line(note)}" if note else ""))


def sent(resource: str, remote_id: str) -> Event:
    place = _line(resource)
    text = f"Job submitted to grid resource\n    GridResource: {place}\n    GridJobId: {place} {_line(remote_id)}"
    return Event(EventCode.SENT, text)


def executing(resource: str) -> Event:
    return Event(EventCode.EXECUTING, f"Job executing on host: {_line(resource) or _HOST}")


def evicted() -> Event:
    return Event(EventCode.EVICTED, f"Job was evicted.\n\t(0) CPU times\n{_usage('Run', 0, 0)}")


def requeued(outcome: Outcome, reason: str) -> Event:
    lines = [
        "Job was evicted.",
        "\t(0) Job terminated and was requeued",
        _usage("Run", outcome.user_seconds, outcome.system_seconds),
        "\t0  -  Run Bytes Sent By Job",
        "\t0  -  Run Bytes Received By Job",
        _ending(outcome),
        f"\t{_line(reason)}",
    ]
    return Event(EventCode.EVICTED, "\n".join(lines))


def terminated(outcome: Outcome, total_user: float, total_system: float) -> Event:
    run = _usage("Run", outcome.user_seconds, outcome.system_seconds)
    total = _usage("Total", total_user, total_system)
    return Event(EventCode.TERMINATED, f"Job terminated.\n{_ending(outcome)}\n{run}\n{total}")


def held(reason: str, code: int, subcode: int) -> Event:
    return Event(EventCode.HELD, f"Job was held.\n\t{_line(reason)}\n\tCode {code} Subcode {subcode}")


def released(reason: str) -> Event:
    return Event(EventCode.RELEASED, f"Job was released.\n\t{_line(reason)}")


def aborted(reason: str) -> Event:
    return Event(EventCode.ABORTED, f"Job was aborted.\n\t{_line(reason)}")


def moved(site: str, reason: str) -> Event:
    """HTCondor's readers keep 127 bytes of a generic event."""
    text = _line(f"Job moves on from {site}: {reason}")
    return Event(EventCode.GENERIC, text.encode(errors="replace")[:127].decode(errors="ignore"))


def site_down(resource: str) -> Event:
    return Event(EventCode.SITE_DOWN, f"Detected Down Grid Resource\n    GridResource: {_line(resource)}")


def site_up(resource: str) -> Event:
    return Event(EventCode.SITE_UP, f"Grid Resource Back Up\n    GridResource: {_line(resource)}")


def _ending(outcome: Outcome) -> str:
    if outcome.signal is not None:
        return f"\t(0) Abnormal termination (signal {outcome.signal})\n\t(0) No core file"
    return f"\t(1) Normal termination (return value {outcome.exit_code})"


def _usage(span: str, user: float, system: float) -> str:
    return (
        f"\t\tUsr {_clock(user)}, Sys {_clock(system)}  -  {span} Remote Usage\n"
        f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} Local Usage"
    )


def _clock(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 86400} {whole // 3600 % 24:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def _line(text: str) -> str:
    """A second line would lose a hold's codes, or pass for an event of its own."""
    return " ".join(text.split())
