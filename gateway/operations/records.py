"""What the Python API returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal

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
        """The exit code of its last run; None if it has not exited, or a signal ended it."""
        code = self._ad.value("ExitCode")
        return code if isinstance(code, int) else None

    @property
    def hold_reason(self) -> str:
        return self._ad.text("HoldReason")

    @property
    def succeeded(self) -> bool:
        """Whether it completed with exit code 0, or with its `success_exit_code`."""
        return policy.succeeded(self._ad)

    def __repr__(self) -> str:
        return f"<JobInfo {self.id} {self.status.name}>"


@dataclass(frozen=True)
class DryRun:
    jobs: tuple[JobInfo, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Changes:
    done: tuple[str, ...]  # job ids
    refused: Mapping[str, str]  # job id: why, such as "already held"
    warnings: tuple[str, ...] = ()  # what a site will drop of an edit, why a job can't be retried, and the like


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
    kind: str  # such as submitted, executing, held or terminated; the manual lists them
    text: str  # as in the user log
    cursor: str = field(default="", compare=False)  # pass it to `events` as `after`, to resume after this event


@dataclass(frozen=True, kw_only=True)
class Fate:
    """What became of one command."""

    command: str
    file: str
    line: int
    fate: Literal["exact", "emulated", "approximate", "dropped"]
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


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """Why a job is where it is."""

    text: str  # as `gridgate why` prints it
    can_start: bool | None  # None if the job is not waiting, or nobody can tell yet
    command: str  # the shell command to type next, if there is one


@dataclass(frozen=True, kw_only=True)
class SiteInfo:
    """A site as the gateway last saw it. The fields are also the keys of `gridgate sites list --json`."""

    name: str
    resource: str
    state: str  # up, untried, resting, down or unusable
    reason: str  # why it is resting, down or unusable
    running: int
    idle: int
    failures: int  # brokered jobs that it has failed in a row
    last_failure: str
    heard_at: int | None  # when it last answered, in seconds since 1970
    credential_expires: float | None


@dataclass(frozen=True, kw_only=True)
class AgentInfo:
    pid: int | None  # None if it is not running
    stopped: bool  # the user stopped it, so new work does not start it


@dataclass(frozen=True, kw_only=True)
class NodeInfo:
    """A node of a DAG, as it was when it was read."""

    name: str
    state: str  # not_ready, ready, pre, queued, post, done, failed or futile
    cluster: int | None  # of its latest run's jobs
    retries: int  # so far
    cause: str  # why it has failed, or waits to try again
