"""All that can happen to a job: the input of the lifecycle.

Every command imports this, and each method that `dataclass` makes takes time, so the classes have few.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from backends.base import Outcome, PermanentError, Report, Usage
from gateway.lifecycle.states import Endpoint
from translators.ad import Value
from translators.reasons import Cause

READ_AT_START = (
    *("IsNoopJob", "NoopJobExitCode", "NoopJobExitSignal", "DeferralWindow", "ConcurrencyLimits"),
    *("RequestCpus", "BatchRuntime"),
)


@dataclass
class Hold:
    reason: str
    code: int
    subcode: int = 0
    cause: Cause = Cause.OTHER


@dataclass
class Release:
    reason: str


@dataclass
class Remove:
    reason: str
    force: bool = False  # leave the queue without waiting for the site to confirm


@dataclass(eq=False, repr=False)
class Vacate:
    """Stop running and wait for a new start."""


@dataclass(eq=False, repr=False)
class Suspend:
    """The job's processes are stopped where they are, or go on."""

    stopped: bool


@dataclass(eq=False, repr=False)
class Retry:
    reason: str
    attributes: Mapping[str, Value] = field(default_factory=dict)  # what changes as it goes


@dataclass(eq=False, repr=False)
class Redirect:
    """The user sends a job that waits or is held to another site."""

    reason: str
    attributes: Mapping[str, Value]


@dataclass(eq=False, repr=False)
class Edit:
    attributes: Mapping[str, Value]


@dataclass(eq=False, repr=False)
class Spooled:
    """The inputs of a `-spool` job have been copied."""

    attributes: Mapping[str, Value]


@dataclass(eq=False, repr=False)
class Retrieved:
    """Its outputs have been copied out of the spool."""


@dataclass(eq=False, repr=False)
class ClockStepped:
    seconds: int


@dataclass(eq=False, repr=False)
class Tick:
    """Time has passed: periodic policy is due."""


@dataclass(eq=False, repr=False)
class Dispatched:
    token: str
    endpoint: Endpoint
    attributes: Mapping[str, Value] = field(default_factory=dict)  # the broker's choices
    judged: Mapping[str, Value] = field(default_factory=dict)  # the values of READ_AT_START, where they were worked out


@dataclass(eq=False, repr=False)
class Sending:
    """`create` is about to be called."""


@dataclass(eq=False, repr=False)
class NotSent:
    """`create` surely did nothing, or, with `doubtful`, `find` saw nothing."""

    doubtful: bool = False


@dataclass(eq=False, repr=False)
class Created:
    remote_id: str
    pack: str = ""  # the token of the pack that has it


@dataclass(eq=False, repr=False)
class Started:
    """The site has all that it needs."""


@dataclass(eq=False, repr=False)
class Cleaned:
    """Nothing of the attempt is left at the site."""


@dataclass(eq=False, repr=False)
class Move:
    """Take a brokered job that has not started away from its site."""

    reason: str
    slow: bool = False


@dataclass(eq=False, repr=False)
class Delayed:
    """A step failed for this attempt alone, and will be tried again."""

    reason: str


@dataclass(eq=False, repr=False)
class SiteDown:
    reason: str


@dataclass(eq=False, repr=False)
class SiteUp:
    """The site answers again."""


_Order: TypeAlias = Hold | Release | Remove | Vacate | Suspend | Retry | Redirect | Edit
Action: TypeAlias = _Order | Spooled | Retrieved | Tick | ClockStepped | Dispatched
AttemptUpdate: TypeAlias = (
    Sending | NotSent | Created | Started | Report | Outcome | Usage | PermanentError | Cleaned | Move
)
Input: TypeAlias = Action | AttemptUpdate | Delayed | SiteDown | SiteUp
