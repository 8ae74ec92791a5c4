"""How a job at a batch system is named, and what is known of it."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from backends.base import PermanentError, RemoteState

JOB_ID = r"\w[\w.@\[\]-]*"  # wide enough for `812`, `123[].server` and Flux's ids

_END = r"(?:;(?P<server>[\w.-]+))?/(?P<tag>[0-9a-f]{24})"
_LONE_JOB = re.compile(rf"(?P<job_id>{JOB_ID})(?P<array_index>){_END}")
_ARRAY_TASK = re.compile(rf"(?P<job_id>{JOB_ID})_(?P<array_index>\d+){_END}")


class Task(NamedTuple):
    """A batch job or array task of ours. Systems reuse ids, so only the tag makes it ours."""

    job_id: str  # the system's id for the job or its whole array; only the dialect looks inside it
    array_index: str  # empty for a lone job
    tag: str
    server: str = ""  # where a site has several, such as Slurm's `-M` clusters

    @classmethod
    def parse(cls, remote_id: str, token: str) -> Self | None:
        """Read `JOB_ID[_INDEX][;SERVER]/TAG`. A lone job's tag is its token, and it has no index."""
        match = (_LONE_JOB if remote_id.endswith(f"/{token}") else _ARRAY_TASK).fullmatch(remote_id)
        return cls(**match.groupdict("")) if match else None

    @property
    def element(self) -> str:
        """Its place in its script. Every batch job that one script made for one token has the same."""
        return f"{self.tag}_{self.array_index}" if self.array_index else self.tag

    @property
    def remote_id(self) -> str:
        return f"{self.job_id}{self.array_index and '_'}{self.array_index}{self.server and ';'}{self.server}/{self.tag}"


class TaskStatus(NamedTuple):
    """A task's state in a batch system's queue or accounting."""

    state: RemoteState
    name: str  # the system's own word for it
    detail: str  # for the user; for STUCK, the reason and what to do
    reason: str = ""  # the system's own word for why it is STUCK

    @property
    def has_ended(self) -> bool:
        return self.state is RemoteState.ENDED


class Ending(NamedTuple):
    """What the batch system says of how a task ended."""

    name: str = ""  # its own word for it; empty if it has forgotten the task
    verdict: PermanentError | None = None  # outranks the job's record; None where the record decides
    evicted: bool = False


def expand_indexes(ranges: str) -> Iterator[str]:
    """The indexes in `1,4-9:2%3`."""
    for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", ranges.partition("%")[0]):
        yield from map(str, range(int(first), int(last or first) + 1, int(step or 1)))
