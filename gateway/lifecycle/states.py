"""The states of a job and of an attempt."""

from enum import IntEnum
from typing import NamedTuple

from translators.job import Status as Status
from translators.job import status_of as status_of


class Phase(IntEnum):
    """How far an attempt has got. Each is stored before the site hears of the next step."""

    NEW = 0  # has a token; `create` comes next
    SENDING = 1  # the site may have it; `find` settles that
    CREATED = 2  # has a remote id; `start` comes next
    STARTED = 3  # polled
    ENDED = 4  # `collect` comes next
    SETTLED = 5  # the result is stored; `clean` comes next
    CLOSED = 6


class Stop(IntEnum):
    """Whether the gateway wants an attempt to end early."""

    NO = 0
    DISCARD = 1  # whatever it did is unwanted
    SALVAGE = 2  # if it turns out to have finished first, its result counts


class Endpoint(NamedTuple):
    """A site under one login."""

    id: int
    site: str
    resource: str
    login: dict[str, str]

    @property
    def is_local(self) -> bool:
        return self.resource == "local"


class AttemptState(NamedTuple):
    token: str
    endpoint: Endpoint
    since: int  # when it entered this phase
    phase: Phase = Phase.NEW
    remote_id: str = ""
    stop: Stop = Stop.NO
    current: bool = True  # while so, the job gets no other attempt
    doubtful: bool = False  # a send got no answer, and might yet take effect
    running: bool = False  # seen running
    detail: str = ""  # the site's last word on it
    moved: str = ""  # why the job went on to another site


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


class QueuePosition(NamedTuple):
    """A waiting job's place in line."""

    turn: int  # minus its priority
    cluster: int
    proc: int

    @property
    def job(self) -> JobId:
        return JobId(self.cluster, self.proc)
