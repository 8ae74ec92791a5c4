"""What the Python API returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from gateway.lifecycle import policy
from gateway.lifecycle.states import Status
from translators.ad import Ad, Value


@dataclass(frozen=True)
class Submission:
    cluster: int
    size: int
    warnings: tuple[str, ...]

    @property
    def ids(self) -> list[str]:
        return [f"{self.cluster}.{proc}" for proc in range(self.size)]


class JobInfo:
    """A job as it was when it was read."""

    __slots__ = ("_ad",)

    def __init__(self, ad: Ad) -> None:
        self._ad = ad

    @property
    def ad(self) -> Mapping[str, Value]:
        """Its ClassAd. Names ignore case; an expression is an Expr, and `undefined` is None."""
        return MappingProxyType(self._ad)

    @property
    def id(self) -> str:
        return f"{self._ad['ClusterId']}.{self._ad['ProcId']}"

    @property
    def status(self) -> Status:
        return Status(self._ad.integer("JobStatus"))

    @property
    def exit_code(self) -> int | None:
        """Of its last run; None if it has not exited, or a signal ended it."""
        code = self._ad.value("ExitCode")
        return code if isinstance(code, int) else None

    @property
    def hold_reason(self) -> str:
        return self._ad.text("HoldReason")

    @property
    def succeeded(self) -> bool:
        """Completed with exit code 0, or with its `success_exit_code`."""
        return policy.succeeded(self._ad)

    def __repr__(self) -> str:
        return f"<JobInfo {self.id} {self.status.name}>"


@dataclass(frozen=True)
class Changes:
    done: tuple[str, ...]  # job ids
    refused: Mapping[str, str]  # job id: why, such as "already held"


@dataclass(frozen=True)
class Progress:
    idle: int
    running: int
    held: int
    done: int  # completed or removed
    notes: tuple[str, ...]  # what keeps jobs waiting, such as a site that is down


@dataclass(frozen=True, kw_only=True)
class Event:
    job: str
    time: int  # seconds since 1970
    kind: str  # submitted, sent, executing, evicted, terminated, held, released, aborted, site_down, site_up or generic
    text: str  # as in the user log


@dataclass(frozen=True, kw_only=True)
class Fate:
    """What became of one command."""

    command: str
    file: str
    line: int
    fate: str  # exact, emulated, approximate or dropped
    result: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Translation:
    """One job at one target. In an audit, it stands for `count` jobs whose commands meet the same fates."""

    job: str
    target: str
    count: int
    documents: Mapping[str, str]  # file name: text. The first is the job's description; the others go beside it
    fates: tuple[Fate, ...]
    refusal: str  # why the job can't go to this target at all

    @property
    def text(self) -> str:
        """The job's description."""
        return next(iter(self.documents.values()), "")


@dataclass(frozen=True, kw_only=True)
class Report:
    jobs: tuple[Translation, ...]
    warnings: tuple[str, ...]
