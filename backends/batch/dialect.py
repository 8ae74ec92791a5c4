"""What the batch core needs from one batch system.

A system that is driven by commands subclasses `commands.CommandDialect`, writes its jobs with a subclass of
`translators.batch.script.ScriptWriter`, and names the dialect in a subclass of `backend.BatchBackend`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar

from backends.base import CheckStep, FullError, PermanentError, Site
from backends.batch.access import Access
from backends.batch.capacity import NodeKind
from backends.batch.tasks import Ending, Task, TaskStatus
from translators.job import Job
from translators.translation import Order, Translation


class ArrayTooLargeError(FullError):
    """From `submit`. The core then writes arrays of half the size."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, of_one_call=True)


class SubmitLimitError(FullError):
    """From `submit`. If the user has no job there and even one is refused, no wait would help: `hopeless` is raised."""

    def __init__(self, reason: str, hopeless: PermanentError, *, is_shared: bool) -> None:
        super().__init__(reason)
        self.hopeless = hopeless
        self.is_shared = is_shared  # other people's jobs count towards it, so it may always pass


class BatchDialect(ABC):
    """One batch system at one site. A call that gets no answer raises a SiteError, and never returns an empty list."""

    system: ClassVar[str]  # its name in messages
    queue_word: ClassVar[str] = "queue"  # what it calls a queue
    default_array_size: ClassVar[int]  # used where the site does not tell its limit
    takes_several_ranges: ClassVar[bool] = False  # whether one submit can run an array with gaps
    history_delay: ClassVar[float] = 0  # the seconds that `history` may lag behind the queue

    access: Access
    default_queues: str = ""  # those that the site's settings name, with commas

    @abstractmethod
    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        """Sets `access`, and contacts nobody. Raises InputError for a resource or setting that can't be used."""

    @classmethod
    @abstractmethod
    def find_login(cls, site: Site, environ: Mapping[str, str]) -> dict[str, str]:
        """As `Backend.login`."""

    @abstractmethod
    def identity(self) -> str:
        """The user or account that we are at the site."""

    @abstractmethod
    def write(self, orders: Sequence[Order], max_array_size: int) -> Sequence[Translation]:
        """Run the system's ScriptWriter."""

    @abstractmethod
    def submit(self, translation: Translation, indexes: Sequence[range]) -> tuple[str, str]:
        """Queue a script, and return its job id and server. `indexes`, unless empty, is the part of its array to run.

        Raises UnsureError unless it is certain that nothing was queued.
        """

    @abstractmethod
    def queue(self, server: str, job_id: str = "") -> dict[Task, TaskStatus]:
        """The tasks with a tag that the system lists. Given a `job_id`, those of other jobs may be left out."""

    @abstractmethod
    def cancel(self, tasks: Sequence[Task]) -> None:
        """Stop these tasks. One that has ended already is no error."""

    @abstractmethod
    def ending(self, status: TaskStatus | None, log: str, job_id: str) -> Ending:
        """Judge a task by its last status and the system's own messages.

        Duplicates write to the same `log`. `job_id` is that of the job that ran the payload, and empty if none did.
        """

    @abstractmethod
    def node_kinds(self) -> list[NodeKind]:
        """The nodes of each queue."""

    @abstractmethod
    def check_access(self) -> Iterator[CheckStep]:
        """The first steps of `gridgate sites check`: all that must work before the system can be asked anything."""

    def check_settings(self, write: Callable[[Job], Translation]) -> Iterator[CheckStep]:
        """Its last steps, which may try the site's settings on jobs that they `write`. They queue nothing."""
        yield from ()

    def streams_as_named(self, job: Job, job_id: str, host: str) -> dict[str, str]:
        """`Out` and `Err`, where their names depend on the system's id for the job, or on its node."""
        return {}

    def has_jobs(self) -> bool:
        """Whether the user has any unfinished job there, ours or not."""
        return True

    def history(self, tasks: Sequence[Task]) -> dict[Task, TaskStatus]:
        """What accounting knows of these tasks, which have left the queue."""
        return {}

    def max_array_size(self) -> int | None:
        """The site's own limit, if it tells."""
        return None

    def user_id(self) -> int | None:
        """The user that jobs run as, if the system tells. Only root asks."""
        return None

    def signal(self, task: Task, name: str) -> None:
        """Send a signal, such as STOP, to all processes of a running task."""
        raise PermanentError(f"{self.system} can't suspend a job")

    def enter(self, folder: str, token: str, task: Task | None, command: Sequence[str], terminal: bool) -> int:
        """Run a command in a running job's sandbox on its node, with our own streams. Returns its exit status."""
        raise PermanentError(f"{self.system} gives no shell in a job. `gridgate tail` shows its files as it runs")

    def close(self) -> None:
        self.access.shell.close()
