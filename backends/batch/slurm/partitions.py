"""Whether a job that Slurm blames on a partition's limits can start after all.

A job has one reason, which Slurm rewrites for each partition that it tries. Drained nodes give such a reason too.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from backends.base import RemoteState
from backends.batch.tasks import Task, TaskStatus

REASONS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig")


class Request(NamedTuple):
    partitions: tuple[str, ...]
    seconds: int | None
    nodes: int


class Limits(NamedTuple):
    seconds: int | None
    nodes: range

    def allow(self, request: Request) -> bool:
        in_time = self.seconds is None or (request.seconds or 0) <= self.seconds
        return in_time and request.nodes in self.nodes


class PartitionCheck:
    def __init__(
        self, requests: Callable[[list[Task]], Mapping[str, Request]], limits: Callable[[], Mapping[str, Limits]]
    ) -> None:
        """`requests` gives those of these tasks' jobs, by job id. Slurm is asked once about a job."""
        self._requests = requests
        self._limits = limits
        self._can_start: dict[tuple[str, str], bool] = {}

    def revise(self, queue: dict[Task, TaskStatus]) -> dict[Task, TaskStatus]:
        blamed = {task: status for task, status in queue.items() if status.reason in REASONS}
        if new := {(task.job_id, task.tag): task for task in blamed if (task.job_id, task.tag) not in self._can_start}:
            requests, limits = self._requests(list(new.values())), self._limits()
            for key, task in new.items():
                request = requests.get(task.job_id)
                self._can_start[key] = bool(request and _can_start(request, blamed[task].reason, limits))
        return queue | {
            task: TaskStatus(RemoteState.QUEUED, status.name, f"{status.name} ({status.reason})")
            for task, status in blamed.items()
            if self._can_start[task.job_id, task.tag]
        }


def _can_start(request: Request, reason: str, limits: Mapping[str, Limits]) -> bool:
    """PartitionConfig may stand for any limit, so only another partition can be a way out."""
    if reason == "PartitionConfig" and len(request.partitions) == 1:
        return False
    return any(limits[name].allow(request) for name in request.partitions if name in limits)
