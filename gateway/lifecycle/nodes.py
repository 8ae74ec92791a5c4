"""The stored state of a DAG and of its nodes. The numbers and the fields' names are in the store, so they stay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class NodeStatus(IntEnum):
    """Numbered as in a node status file."""

    NOT_READY = 0
    READY = 1
    PRE = 2
    QUEUED = 3
    POST = 4
    DONE = 5
    FAILED = 6
    FUTILE = 7  # a node that it waits for has failed


class DagStatus(IntEnum):
    """The values of DAG_Status."""

    FINE = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORTED = 3
    REMOVED = 4
    HALTED = 6


class Stage(IntEnum):
    """How far a DAG has got. Each is stored before its work begins, and that work can be repeated."""

    NEW = 0
    RUNNING = 1
    CLOSING = 2  # the nodes are stopped, and the rescue file is written
    FINAL = 3
    OVER = 4
    AGAIN = 5  # its job had ended, and was retried


@dataclass(slots=True)
class NodeState:
    """Of a node's latest run. A node that has not begun has none."""

    status: NodeStatus
    run: int = 0  # counted over the whole DAG; it names this run's submit and scripts
    retry: int = 0
    cluster: int = 0
    pre_code: int = -1
    code: int | None = None  # what its jobs gave, as $RETURN has it
    failed_submits: int = 0
    due: float = 0  # its next step waits until then
    cause: str = ""  # why it failed, or waits
    output: list[str] | None = None  # the last lines of what failed


@dataclass
class DagState:
    stage: Stage = Stage.NEW
    status: DagStatus = DagStatus.FINE  # why it closes
    exit_code: int = 0
    cause: str = ""
    started: float = 0
    runs: int = 0
    cursor: int = 0  # the last event that was handled
    is_provisioned: bool = False
    rescued_from: str = ""
    rescue_file: str = ""  # the one that it writes
    jobs: dict[str, int] = field(default_factory=dict)  # how many were submitted, have succeeded and have failed
    state_log: tuple[int, str] = (0, "")  # the size of the job state log, and the lines that are to follow


class Shape(NamedTuple):
    """A DAG's graph, for those who explain or show it. Nodes are numbered by their place in `names`."""

    names: list[str]
    children: list[list[int]]
    weak_children: list[list[int]]
    sources: Sequence[str] = ()  # the name of each node's submit file

    def blocked_by(self, blockers: list[int], begun: set[str], *, have_ended: bool) -> list[int]:
        """The nodes that can't begin while these do not succeed, nearest first."""
        found, seen = list(blockers), set(blockers)
        for place, node in enumerate(found):
            weak = [] if have_ended and place < len(blockers) else self.weak_children[node]
            for child in self.children[node] + weak:
                if child not in seen and self.names[child] not in begun:
                    seen.add(child)
                    found.append(child)
        return found[len(blockers) :]
