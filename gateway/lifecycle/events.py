"""A job's events, worded as HTCondor's user log words them, so that its tools can read ours."""

from enum import IntEnum
from typing import NamedTuple

from backends.base import Outcome
from gateway.lifecycle import usage
from translators.ad import Ad
from translators.text import printable

NO_ADDRESS = "<127.0.0.1:0>"  # readers expect a daemon's address here, and there is no daemon


class EventCode(IntEnum):
    SUBMITTED = 0
    EXECUTING = 1
    EVICTED = 4
    TERMINATED = 5
    IMAGE_SIZE = 6
    GENERIC = 8
    ABORTED = 9
    SUSPENDED = 10
    UNSUSPENDED = 11
    HELD = 12
    RELEASED = 13
    POST_SCRIPT = 16
    SITE_UP = 25
    SITE_DOWN = 26
    SENT = 27


class Event(NamedTuple):
    code: EventCode
    text: str
    time: int = 0  # when it happened, if that was before the gateway heard of it


def submitted(note: str = "") -> Event:
    return Event(
        EventCode.SUBMITTED, f"Job submitted from host: {NO_ADDRESS}" + (f"\n    {_line(note)}" if note else "")
    )


def sent(resource: str, remote_id: str) -> Event:
    place = _line(resource)
    text = f"Job submitted to grid resource\n    GridResource: {place}\n    GridJobId: {place} {_line(remote_id)}"
    return Event(EventCode.SENT, text)


def executing(resource: str, started: int) -> Event:
    return Event(EventCode.EXECUTING, f"Job executing on host: {_line(resource) or NO_ADDRESS}", started)


def image_size(ad: Ad, when: int) -> Event:
    lines = [
        f"Image size of job updated: {ad.integer('ImageSize')}",
        f"\t{ad.integer('MemoryUsage')}  -  MemoryUsage of job (MB)",
        f"\t{ad.integer('ResidentSetSize')}  -  ResidentSetSize of job (KB)",
    ]
    return Event(EventCode.IMAGE_SIZE, "\n".join(lines), when)


def evicted(ad: Ad, when: int) -> Event:
    lines = ["Job was evicted.", "\t(0) CPU times", _usage("Run", ad), _bytes("Run", 0, 0), *_resources(ad)]
    return Event(EventCode.EVICTED, "\n".join(lines), when)


def requeued(ad: Ad, outcome: Outcome, reason: str, when: int) -> Event:
    lines = [
        "Job was evicted.",
        "\t(0) Job terminated and was requeued",
        _usage("Run", ad),
        _bytes("Run", outcome.output_bytes, outcome.input_bytes),
        _ending(outcome),
        f"\t{_line(reason)}",
        *_resources(ad),
    ]
    return Event(EventCode.EVICTED, "\n".join(lines), when)


def terminated(ad: Ad, outcome: Outcome, when: int) -> Event:
    lines = [
        "Job terminated.",
        _ending(outcome),
        _usage("Run", ad),
        _usage("Total", ad),
        _bytes("Run", outcome.output_bytes, outcome.input_bytes),
        _bytes("Total", ad.integer("BytesSent"), ad.integer("BytesRecvd")),
        *(_resources(ad) if outcome.ran else ()),
    ]
    return Event(EventCode.TERMINATED, "\n".join(lines), when)


def held(reason: str, code: int, subcode: int) -> Event:
    return Event(EventCode.HELD, f"Job was held.\n\t{_line(reason)}\n\tCode {code} Subcode {subcode}")


def released(reason: str) -> Event:
    return Event(EventCode.RELEASED, f"Job was released.\n\t{_line(reason)}")


def suspended() -> Event:
    return Event(EventCode.SUSPENDED, "Job was suspended.\n\tNumber of processes actually suspended: 1")


def unsuspended() -> Event:
    return Event(EventCode.UNSUSPENDED, "Job was unsuspended.")


def aborted(reason: str) -> Event:
    return Event(EventCode.ABORTED, f"Job was aborted.\n\t{_line(reason)}")


def post_script_ended(node: str, code: int) -> Event:
    """A negative code is a signal."""
    ending = _ending(Outcome(signal=-code) if code < 0 else Outcome(exit_code=code)).partition("\n")[0]
    return Event(EventCode.POST_SCRIPT, f"POST Script terminated.\n{ending}\n    DAG Node: {_line(node)}")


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


def _usage(span: str, ad: Ad) -> str:
    user, system = (ad.integer(f"{'Cumulative' * (span == 'Total')}Remote{part}Cpu") for part in ("User", "Sys"))
    return (
        f"\t\tUsr {_clock(user)}, Sys {_clock(system)}  -  {span} Remote Usage\n"
        f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} Local Usage"
    )


def _bytes(span: str, sent: int, received: int) -> str:
    return f"\t{sent}  -  {span} Bytes Sent By Job\n\t{received}  -  {span} Bytes Received By Job"


def _resources(ad: Ad) -> list[str]:
    """Readers find each value by the column of its heading. A job is allotted what it asks for."""
    memory = ad.value("MemoryUsage") if ad.value("ResidentSetSize") else None
    rows = [
        ("Cpus", ad.value("CpusUsage"), usage.request(ad, "RequestCpus") or 1),
        ("Disk (KB)", ad.value("DiskUsage"), usage.request(ad, "RequestDisk")),
        *[("GPUs", None, gpus) for gpus in [usage.request(ad, "RequestGPUs")] if gpus],
        ("Memory (MB)", memory, usage.request(ad, "RequestMemory")),
    ]
    cells = [("Partitionable Resources", "Usage", "Request", "Allocated")]
    for name, used, asked in rows:
        shown = f"{used:.2f}" if isinstance(used, float) else "" if used is None else str(used)
        cells.append((f"   {name}", shown, str(asked or shown), str(asked or shown)))
    width = max(9, *(len(cell) + 1 for row in cells[1:] for cell in row[1:]))
    return [f"\t{name:<23} :{one:>{width}} {two:>{width - 1}} {three:>{width}} " for name, one, two, three in cells]


def _clock(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 86400} {whole // 3600 % 24:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def _line(text: str) -> str:
    """A second line would lose a hold's codes, or pass for an event of its own."""
    return printable(" ".join(text.split()))
