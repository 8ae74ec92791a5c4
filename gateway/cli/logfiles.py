"""Jobs as a user log tells of them. The log may be ours or HTCondor's, so HTCondor's own reader reads it."""

import getpass
import os
from collections.abc import Iterator
from typing import Any

from gateway import Status
from translators.ad import Ad, Value
from translators.classad import classads
from translators.errors import InputError

_STATUS_AFTER = {
    **dict.fromkeys(("SUBMIT", "JOB_EVICTED", "JOB_RELEASED", "SHADOW_EXCEPTION"), Status.IDLE),
    **dict.fromkeys(("EXECUTE", "JOB_UNSUSPENDED"), Status.RUNNING),
    "JOB_TERMINATED": Status.COMPLETED,
    "JOB_ABORTED": Status.REMOVED,
    "JOB_HELD": Status.HELD,
    "JOB_SUSPENDED": Status.SUSPENDED,
}
_OF_A_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
# An event's field, and the attribute that it sets.
_COPIED = {
    **{name: name for name in ("SubmitHost", "MemoryUsage", "ResidentSetSize", *_OF_A_HOLD)},
    "ExecuteHost": "RemoteHost",
    "Size": "ImageSize",
    "ReturnValue": "ExitCode",
    "TerminatedBySignal": "ExitSignal",
}


class LogReader:
    def __init__(self, file: str) -> None:
        self._file = file
        self._library = classads.bindings()
        # The library names no cause for a file that it can't open, and can't take every name.
        with open(file, "rb") as stream:
            self._log = self._library.JobEventLog(f"/proc/self/fd/{os.dup(stream.fileno())}")

    def new_events(self) -> Iterator[Any]:
        try:
            yield from self._log.events(0)
        except self._library.HTCondorException:
            raise InputError("this is not a user log, or it is damaged; name a job's `log` file", self._file) from None


class LoggedJobs:
    def __init__(self, file: str) -> None:
        self._reader = LogReader(file)
        self._jobs: dict[tuple[int, int], Ad] = {}
        self._start: dict[str, Value] = {
            "MyType": "Job",
            "UserLog": file,
            "Owner": getpass.getuser(),
            "Cmd": "???",
            "RemoteWallClockTime": 0.0,
            **dict.fromkeys(("JobStatus", "JobPrio", "ImageSize", "CompletionDate", "NumJobStarts"), 0),
        }

    def read(self) -> list[Ad]:
        """Return each job as the log has it by now, in order of their ids."""
        for event in self._reader.new_events():
            job = event.cluster, event.proc
            if event.type.name == "SUBMIT":
                self._jobs[job] = Ad({**self._start, "ClusterId": job[0], "ProcId": job[1], "QDate": event.timestamp})
            if job in self._jobs:
                _apply(self._jobs[job], event)
        return [self._jobs[job] for job in sorted(self._jobs)]


def cpu_seconds(usage: str) -> tuple[float, float]:
    """Read `Usr 0 00:01:02, Sys 0 00:00:03`."""
    numbers = [int(word) for word in usage.replace(":", " ").replace(",", " ").split() if word.isdecimal()]
    user, system = (sum(map(int.__mul__, part, (86400, 3600, 60, 1))) for part in (numbers[:4], numbers[4:]))
    return float(user), float(system)


def _apply(ad: Ad, event: Any) -> None:
    kind, now = event.type.name, event.timestamp
    ad.merge({name: event[field] for field, name in _COPIED.items() if field in event})
    if kind == "EXECUTE":
        ad.merge({"JobCurrentStartDate": now, "NumJobStarts": ad.integer("NumJobStarts") + 1})
    elif kind == "JOB_TERMINATED":
        user, system = cpu_seconds(event.get("TotalRemoteUsage", ""))
        ad.merge({"CompletionDate": now, "ExitBySignal": not event["TerminatedNormally"]})
        ad.merge({"RemoteUserCpu": user, "RemoteSysCpu": system})
    elif kind == "JOB_RELEASED":
        ad.merge(dict.fromkeys(_OF_A_HOLD))
    if not (status := _STATUS_AFTER.get(kind)):
        return
    if ad.value("RemoteHost") and status not in (Status.RUNNING, Status.SUSPENDED):
        seconds = ad.integer("RemoteWallClockTime") + now - ad.integer("JobCurrentStartDate", now)
        ad.merge({"RemoteWallClockTime": float(seconds), "LastRemoteHost": ad["RemoteHost"], "RemoteHost": None})
    ad.merge({"LastJobStatus": ad["JobStatus"], "JobStatus": int(status), "EnteredCurrentStatus": now})
