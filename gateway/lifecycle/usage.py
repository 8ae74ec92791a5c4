"""What a job has used, as HTCondor's attributes."""

from backends.base import HoldCode, Outcome, Usage
from translators.ad import Ad, Value
from translators.classad import classads, own_attributes, standard
from translators.job import KIB, MIB, divide_up

_CPU_TIMES = ("RemoteUserCpu", "RemoteSysCpu")
_OF_A_RUN = (
    *(own_attributes.SITE, "GridJobId", "LastRemoteHost", "NumJobStarts", "JobStatus", "JobCurrentStartDate"),
    *("LastRemoteWallClockTime", *_CPU_TIMES, "ResidentSetSize", "DiskUsage", "HoldReason", "HoldReasonCode"),
)
_OF_AN_EXIT = ("ExitCode", "ExitSignal", "ExitBySignal")


def at_start(ad: Ad) -> dict[str, Value]:
    """MemoryUsage stays until it is measured anew, since a request may be built on it."""
    # The first release summed all runs in the figures that are now one run's.
    sums: dict[str, Value] = {
        f"Cumulative{name}": number(ad, name) for name in _CPU_TIMES if f"Cumulative{name}" not in ad
    }
    sums["MemoryProvisioned"] = request(ad, "RequestMemory")
    return {**sums, **dict.fromkeys(_CPU_TIMES, 0.0), "ResidentSetSize": None, "CpusUsage": None}


def measured(ad: Ad, used: Usage | Outcome) -> dict[str, Value]:
    """The changes for the latest figures of the present run."""
    changes: dict[str, Value] = {}
    for name, seconds in zip(_CPU_TIMES, (used.user_seconds, used.system_seconds), strict=True):
        if f"Cumulative{name}" not in ad:
            changes |= {f"Cumulative{name}": number(ad, name) + seconds, name: float(seconds)}
        elif (more := seconds - number(ad, name)) > 0:
            changes |= {f"Cumulative{name}": round(number(ad, f"Cumulative{name}") + more, 6), name: float(seconds)}
    if used.peak_memory:
        size = divide_up(used.peak_memory, KIB)
        changes |= {"ResidentSetSize": size, "ImageSize": size, "MemoryUsage": divide_up(size, MIB // KIB)}
    if used.peak_disk:
        changes["DiskUsage"] = divide_up(used.peak_disk, KIB)
    if used.host:
        changes["RemoteHost"] = slot_at(used.host)
    return changes


def at_exit(ad: Ad, outcome: Outcome) -> dict[str, Value]:
    changes = measured(ad, outcome) | {
        "BytesRecvd": number(ad, "BytesRecvd") + outcome.input_bytes,
        "BytesSent": number(ad, "BytesSent") + outcome.output_bytes,
    }
    if outcome.wall_seconds:
        changes["CpusUsage"] = round((outcome.user_seconds + outcome.system_seconds) / outcome.wall_seconds, 2)
    # A job can reach its limit and be killed between two looks.
    if outcome.failure and outcome.failure.code == HoldCode.OUT_OF_RESOURCES:
        limit = request(ad, "RequestMemory")
        if limit and limit * MIB > (outcome.peak_memory or 0):
            changes |= measured(ad, Usage(peak_memory=limit * MIB))
    return changes


def at_end(ad: Ad, ended: int) -> dict[str, Value]:
    seconds = float(max(0, ended - ad.integer("JobCurrentStartDate", ended)))
    return {
        "LastRemoteWallClockTime": seconds,
        "RemoteWallClockTime": number(ad, "RemoteWallClockTime") + seconds,
        "CumulativeSlotTime": number(ad, "CumulativeSlotTime") + seconds * (request(ad, "RequestCpus") or 1),
        "LastRemoteHost": ad.value("RemoteHost"),
        "RemoteHost": None,
        "CurrentHosts": 0,
    }


def of_run(ad: Ad, outcome: Outcome | None) -> dict[str, Value]:
    """The figures of the run that has just ended, to be laid over the job's ad."""
    figures = {name: ad.value(name) for name in _OF_A_RUN}
    figures["MemoryUsage"] = ad.value("MemoryUsage") if figures["ResidentSetSize"] else None
    if provisioned := ad.value("MemoryProvisioned"):  # the request may have grown with the run's own use
        figures["RequestMemory"] = provisioned
    figures |= {name: ad.value(name) if outcome else None for name in _OF_AN_EXIT}
    moved = (outcome.input_bytes, outcome.output_bytes) if outcome else (0, 0)
    return figures | {
        "RemoteWallClockTime": figures["LastRemoteWallClockTime"],
        "BytesRecvd": moved[0],
        "BytesSent": moved[1],
    }


def slot_at(host: str) -> str:
    return f"slot1@{host}"


def request(ad: Ad, name: str) -> int | None:
    """What the job's file asks for, as a number."""
    value = classads.evaluate(standard.asked(ad, name), ad)
    return int(value) if isinstance(value, int | float) and 0 < value < 2**62 else None


def number(ad: Ad, name: str) -> float:
    value = ad.value(name)
    return float(value) if isinstance(value, int | float) else 0.0
