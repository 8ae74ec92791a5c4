"""The attributes that every job of HTCondor's has, and that its clients read without looking first."""

from translators.ad import Ad, Expr, Value
from translators.classad.classads import references
from translators.classad.likeness import reachable

# HTCondor's defaults follow what the job uses. So they ask a site for nothing, and set no limit.
_REQUESTS = {
    "RequestMemory": Expr("ifthenelse(MemoryUsage isnt undefined,MemoryUsage,(ImageSize + 1023) / 1024)"),
    "RequestDisk": Expr("DiskUsage"),
}
_COUNTS = (
    *("ExitStatus", "NumHolds", "NumSystemHolds", "NumShadowStarts", "NumRestarts", "NumCkpts", "NumJobMatches"),
    *("CurrentHosts", "CommittedTime", "CommittedSlotTime", "TotalSuspensions", "LastSuspensionTime"),
    *("CumulativeSuspensionTime", "CommittedSuspensionTime"),
)
_MEASURED = frozenset({"memoryusage", "residentsetsize", "imagesize", "diskusage", "remoteusercpu", "remotesyscpu"})
_CLOCKS = frozenset({"time", "currenttime", "servertime"})
_SUMS = ("CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu", "CumulativeSlotTime")


def defaults(executable_size: int) -> Ad:
    """What a job has unless its file says otherwise. The size is in KiB."""
    sizes = dict.fromkeys(("ExecutableSize", "ImageSize", "DiskUsage"), executable_size)
    counts: dict[str, Value] = {**dict.fromkeys(_COUNTS, 0), **dict.fromkeys(_SUMS, 0.0)}
    flags = dict.fromkeys(("LeaveJobInQueue", "OnExitHold", "StreamIn", "StreamOut", "StreamErr"), False)
    return Ad({"MyType": "Job", "TargetType": "Machine", "Rank": 0.0, **_REQUESTS, **sizes, **counts, **flags})


def asked(ad: Ad, name: str) -> Value:
    """An attribute as written; None for a request that is only the default."""
    value = ad.value(name)
    return None if type(value) is Expr and value == _REQUESTS.get(name) else value


def without_default_requests(ad: Ad) -> Ad:
    unasked = [name for name, default in _REQUESTS.items() if ad.value(name) == default]
    return ad | dict.fromkeys(unasked) if unasked else ad


def reads_usage(ad: Ad, *names: str) -> bool:
    """Whether one of these attributes reads what is measured while the job runs."""
    return not _MEASURED.isdisjoint(reachable(without_default_requests(ad), names))


def has_expressions(ad: Ad) -> bool:
    """Whether its author wrote any but plain sums, so that working with the job may take long."""
    return any(type(value) is Expr and value != _REQUESTS.get(name) and references(value) for name, value in ad.pairs())


def reads_clock(ad: Ad, *names: str) -> bool:
    """Whether time alone may change one of these attributes."""
    return not _CLOCKS.isdisjoint(reachable(ad, names))
