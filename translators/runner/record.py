"""The record that a job leaves of its own ending: `key=value` lines, which count only once a last line says `end`.

The runner at a site and the built-in pool's starter write the same keys. Jobs of earlier releases may still be
running, so no key may change its meaning.

exit, signal, errno        how the payload ended, or why it could not be executed
problem, detail            the step that failed, and more about it
cause, file                the errno and the path of that step; from the starter only
interrupted                the signal that stopped the runner
missing                    an output that was not made; one line for each
in_place, waiter, host     where and how it ran
started, ended             seconds, on any one clock
began, launched            when it first started, and when last, in seconds since 1970
user, system, spent        CPU seconds; `spent` is what the shell's `times` printed before the last restart
memory, disk               peaks, in bytes; the largest of each counts
received                   the size of its inputs
sent                       an output or a stream that the node has sent to its URL; one line for each
live                       `stdout` or `stderr`, written straight to its file; then `shared`, or else the file's inode
wrote                      likewise; then the file's fingerprint at the job's end. From the starter only
saved, saved_at            how many checkpoints DMTCP has made, and the last one's time; the largest of each counts
unsaved                    why DMTCP could make no checkpoint of it
requeue                    it asked to be run again
starter, boot, gpus        the pool's notes on a running job: the starter's pid, the kernel's boot id, the GPUs given
"""

import math
import re
from typing import NamedTuple

MAX_RECORD_BYTES = 4 << 20


class Record(NamedTuple):
    exit_code: int | None = None
    signal: int | None = None
    errno: int = 0  # why the executable could not be started
    problem: str = ""  # the step that failed: inputs, directory, stdin, outputs and the like
    detail: str = ""  # more about the problem
    interrupted: str = ""  # the signal, by name, that told the runner to stop
    missing: tuple[str, ...] = ()
    in_place: bool = False  # it ran outside the sandbox, so its outputs are where they belong
    waiter: str = ""  # what started the payload, if anything did; `sh` can't tell signal 9 from exit 137
    host: str = ""
    wall_seconds: float | None = None
    user_seconds: float = 0
    system_seconds: float = 0
    peak_memory: int | None = None
    problem_errno: int = 0
    problem_file: str = ""
    began: float | None = None
    peak_disk: int | None = None
    received: int = 0
    live: tuple[str, ...] = ()
    requeue: bool = False
    sent: frozenset[str] = frozenset()
    wrote: tuple[str, ...] = ()
    unsaved: str = ""
    saved: int = 0
    saved_at: int | None = None  # seconds since 1970


def pairs_of(data: bytes) -> list[tuple[str, str]]:
    return [line.partition("=")[::2] for line in data.decode(errors="surrogateescape").split("\n")]


def read_record(data: bytes) -> Record | None:
    """Parse a record. Returns None for one that is half written or damaged."""
    if not data.endswith(b"\nend\n"):
        return None
    pairs = pairs_of(data)
    fields = dict(reversed(pairs))  # the first wins, so a line break in an output's name forges nothing

    def whole(key: str) -> int | None:
        return int(_number(fields[key])) if fields.get(key) else None

    def peak(key: str) -> int | None:
        return max((int(_number(value)) for name, value in pairs if name == key and value.isdecimal()), default=None)

    try:
        errno = whole("errno") or 0
        user, system = _shell_times(fields.get("spent", ""))
        timed = fields.get("started") and fields.get("ended")
        return Record(
            exit_code=None if errno or "signal" in fields else whole("exit"),
            signal=None if errno else whole("signal"),
            errno=errno,
            problem=fields.get("problem", ""),
            detail=fields.get("detail", ""),
            interrupted=fields.get("interrupted", ""),
            missing=tuple(value for key, value in pairs if key == "missing"),
            in_place="in_place" in fields,
            waiter=fields.get("waiter", ""),
            host=fields.get("host", ""),
            wall_seconds=max(0, _number(fields["ended"]) - _number(fields["started"])) if timed else None,
            user_seconds=user + _number(fields.get("user", "0")),
            system_seconds=system + _number(fields.get("system", "0")),
            peak_memory=peak("memory"),
            problem_errno=whole("cause") or 0,
            problem_file=fields.get("file", ""),
            began=_number(fields["began"]) if fields.get("began") else None,
            peak_disk=peak("disk"),
            received=whole("received") or 0,
            live=tuple(value for key, value in pairs if key == "live"),
            requeue="requeue" in fields,
            sent=frozenset(value for key, value in pairs if key == "sent"),
            wrote=tuple(value for key, value in pairs if key == "wrote"),
            unsaved=fields.get("unsaved", ""),
            saved=peak("saved") or 0,
            saved_at=peak("saved_at"),
        )
    except ValueError:
        return None


def _shell_times(text: str) -> tuple[float, float]:
    """The CPU time before the job's last restart, as `times` prints it: `0m1.50s 0m0.25s`."""
    found = re.findall(r"(\d+)m([\d.]+)s", text.replace(",", ".")) if text else []
    user, system, *_ = (*(60 * _number(minutes) + _number(seconds) for minutes, seconds in found), 0.0, 0.0)
    return user, system


def _number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number) or not 0 <= number < 2**62:
        raise ValueError(text)
    return number
