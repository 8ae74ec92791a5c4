"""All that can happen to a job: the input of the lifecycle."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from backends.base import Outcome, PermanentError, Report
from gateway.lifecycle.states import Endpoint
from translators.ad import Value
from translators.reasons import Cause


@dataclass(frozen=True)
class Hold:
    reason: str
    code: int
    subcode: int = 0
    cause: Cause = Cause.OTHER


@dataclass(frozen=True)
class Release:
    reason: str


@dataclass(frozen=True)
class Remove:
    reason: str
    force: bool = False  # leave the queue without waiting for the site to confirm


@dataclass(frozen=True)
class Vacate:
    """Stop running and wait for a new start."""


@dataclass(frozen=True)
class Retry:
    reason: str


@dataclass(frozen=True)
class Edit:
    attributes: Mapping[str, Value]


@dataclass(frozen=True)
class Tick:
    """Time has passed: periodic policy is due."""


@dataclass(frozen=True)
class Dispatched:
    token: str
    endpoint: Endpoint
    attributes: Mapping[str, Value] = field(default_factory=dict)  # the broker's choices


@dataclass(frozen=True)
class Sending:
    """`create` is about to be called."""


@dataclass(frozen=True)
class NotSent:
    """`create` surely did nothing, or, with `doubtful`, `find` saw nothing."""

    doubtful: bool = False


@dataclass(frozen=True)
class Created:
    remote_id: str


@dataclass(frozen=True)
class Started:
    """The site has all that it needs."""


@dataclass(frozen=True)
class Cleaned:
    """Nothing of the attempt is left at the site."""


@dataclass(frozen=True)
class Move:
    """Take a brokered job that has not started away from its site."""

    reason: str
    slow: bool = False


@dataclass(frozen=True)
class Delayed:
    """A step failed for this attempt alone, and will be tried again."""

    reason: str


@dataclass(frozen=True)
class SiteDown:
    reason: str


@dataclass(frozen=True)
class SiteUp:
    """The site answers again."""


Action: TypeAlias = Hold | Release | Remove | Vacate | Retry | Edit | Tick | Dispatched
AttemptUpdate: TypeAlias = Sending | NotSent | Created | Started | Report | Outcome | PermanentError | Cleaned | Move
Input: TypeAlias = Action | AttemptUpdate | Delayed | SiteDown | SiteUp
