"""What we ask of Slurm, by its commands or by REST, and the names that its jobs go by."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

from backends.base import CheckStep, PermanentError, SiteError, TransientError, UnsureError
from backends.batch.slurm.capacity import NodeKind
from translators.translation import Translation

_REMOTE_ID = re.compile(r"(\d+)(?:_(\d+))?(?:;([\w.-]+))?/([0-9a-f]{24})")
_TAG = re.compile(r"(?:^|\.)([0-9a-f]{24})$")

_BUSY = re.compile(
    r"MaxSubmit|Required partition not available|\(connect failure\)|temporarily (unable|unavailable|disabled)"
    r"|in standby mode|submissions? (are )?disabled|authentication error|Invalid authentication|I/O error writing"
    r"|configuration source|command not found|sbatch: not found",
    re.IGNORECASE,
)
_LOST = re.compile(
    r"timed out|Zero Bytes|\((send|receive|shutdown) failure\)|Unexpected (missing socket|message)|Connection reset"
    r"|Communication \w+ failure",
    re.IGNORECASE,
)


class ArrayTooLargeError(TransientError):
    pass


class Task(NamedTuple):
    """A Slurm job or array task of ours. Slurm reuses numbers, so only the tag in its name makes it ours."""

    number: str
    element: str  # its index in an array, else empty
    tag: str
    cluster: str = ""

    @classmethod
    def parse(cls, remote_id: str) -> Self | None:
        match = _REMOTE_ID.fullmatch(remote_id)
        return cls(match[1], match[2] or "", match[4], match[3] or "") if match else None

    @property
    def slurm_id(self) -> str:
        return f"{self.number}_{self.element}" if self.element else self.number

    @property
    def slot(self) -> str:
        """The same for every Slurm job that one script made for one token."""
        return f"{self.tag}_{self.element}" if self.element else self.tag

    @property
    def remote_id(self) -> str:
        return f"{self.slurm_id}{self.cluster and ';'}{self.cluster}/{self.tag}"


class Status(NamedTuple):
    state: str
    reason: str = ""


class Scheduler(Protocol):
    def submit(self, translation: Translation, elements: str) -> tuple[str, str]:
        """The job's number and cluster. `elements`, unless empty, is the part of the script's array to run."""

    def queue(self, cluster: str, number: str = "") -> dict[Task, Status]:
        """The jobs with a tag that Slurm remembers. Given a job's or array's `number`, the rest may be left out."""

    def history(self, tasks: Sequence[Task]) -> dict[Task, Status]:
        """What accounting knows of these, if there is any."""

    def cancel(self, tasks: Sequence[Task]) -> None: ...

    def max_array_size(self) -> int | None: ...

    def user_id(self) -> int | None:
        """Whom the jobs run as, if Slurm tells."""

    def node_kinds(self) -> list[NodeKind]: ...

    def check(self) -> Iterator[CheckStep]: ...

    def close(self) -> None: ...


def tag_in(job_name: str) -> str:
    match = _TAG.search(job_name)
    return match[1] if match else ""


def expand_elements(ranges: str) -> Iterator[str]:
    """The indices in `1,4-9:2%3`."""
    for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", ranges.partition("%")[0]):
        yield from map(str, range(int(first), int(last or first) + 1, int(step or 1)))


def submit_error(said: str, *, refused: bool) -> SiteError:
    """`refused` is whether the words, unless they tell of a lost reply, are known to be a refusal."""
    if _LOST.search(said):
        return UnsureError(f"Slurm's answer to a submission was lost: {said}")
    if "Invalid job array specification" in said:
        return ArrayTooLargeError(f"Slurm takes no array this large, so smaller ones follow: {said}")
    if "MaxSubmit" in said:
        return TransientError(
            f"Slurm takes no more of your jobs for now: {said}. Set the site's `max_jobs` below that."
        )
    if _BUSY.search(said):
        return TransientError(f"Slurm takes no jobs for now: {said}")
    if refused:
        return PermanentError(f"Slurm refused the job: {said}. Change the request with qedit, then release the job.")
    return UnsureError(f"a submission to Slurm ended without an answer: {said}")
