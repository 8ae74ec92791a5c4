"""A DAG as it was read: its nodes, with splices resolved, and what its files say of the whole."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from translators.errors import InputError
from translators.htcondor.read.lines import Line
from translators.reasons import Reason

JOIN_PREFIX = "_condor_join_node"
_MOST_SHOWN = 50
_NO_SCRIPTS: Mapping[str, "Script"] = MappingProxyType({})


class Kind(StrEnum):
    JOB = "JOB"
    SUBDAG = "SUBDAG"
    FINAL = "FINAL"
    SERVICE = "SERVICE"
    PROVISIONER = "PROVISIONER"
    JOIN = "JOIN"  # stands between several parents and several children, so that edges are not their product


_ORDINARY = (Kind.JOB, Kind.SUBDAG, Kind.JOIN)


class Script(NamedTuple):
    words: tuple[str, ...]
    line: Line
    defer: tuple[int, int] | None = None  # an exit code, and the seconds until it runs again
    debug_file: str = ""
    debug_streams: str = ""  # STDOUT, STDERR or ALL


class Variable(NamedTuple):
    name: str
    value: str
    is_appended: bool | None  # None if the line does not say


class Inline(NamedTuple):
    """A submit description inside a DAG file."""

    text: str
    file: str
    first_line: int
    name: str = ""


class Tolerance(NamedTuple):
    """How many of a node's jobs may fail."""

    amount: int
    is_percent: bool = False
    fails_fast: bool | None = None  # the others are then removed; None leaves that to the settings


@dataclass(slots=True, eq=False, repr=False)
class Node:
    name: str
    kind: Kind
    submit: str | Inline  # a file is found in `folder`; a sub-DAG's is its DAG file
    folder: str  # relative to the folder that the DAG runs in; empty for that one
    file: str
    line: int
    index: int = 0  # its place in the files
    is_noop: bool = False
    is_done: bool = False
    variables: list[Variable] | None = None  # of two with one name, the later counts
    scripts: Mapping[str, Script] = field(default_factory=lambda: _NO_SCRIPTS)  # by PRE, POST and HOLD
    retries: int = 0
    unless_exit: int | None = None
    pre_skip: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None
    priority: int = 0
    category: str = ""
    save_file: str = ""
    tolerance: Tolerance | None = None
    parents: list["Node"] = field(default_factory=list)  # a repeated edge is in both lists twice
    children: list["Node"] = field(default_factory=list)
    weak_children: list["Node"] | None = None  # they run once this node has ended, however it did

    @property
    def is_ordinary(self) -> bool:
        """Whether it may have edges, and is meant by ALL_NODES."""
        return self.kind in _ORDINARY

    @property
    def all_children(self) -> list["Node"]:
        return self.children + self.weak_children if self.weak_children else self.children

    @property
    def parent_names(self) -> list[str]:
        own = (each for parent in self.parents for each in (parent.parents if parent.kind is Kind.JOIN else [parent]))
        return list(dict.fromkeys(parent.name for parent in own))

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.file, self.line)


class StatusFile(NamedTuple):
    name: str
    interval: int
    always: bool


class DotFile(NamedTuple):
    name: str
    updates: bool
    overwrites: bool
    header: str  # a file


@dataclass
class Dag:
    files: tuple[str, ...]
    nodes: dict[str, Node] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)  # MAXJOBS, by category
    config: tuple[str, Line] | None = None
    attributes: list[str] = field(default_factory=list)  # `name = value`, for the DAG's own job
    wanted_variables: list[str] = field(default_factory=list)
    set_variables: dict[str, str] = field(default_factory=dict)
    status_file: StatusFile | None = None
    dot_file: DotFile | None = None
    state_log: str = ""
    errors: list[InputError] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)

    def of_kind(self, kind: Kind) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind is kind]


def refusal(errors: list[InputError]) -> InputError:
    """One error that tells of them all, and has the first one's place."""
    first, *others = errors
    lines = [first.cause, *map(str, others[: _MOST_SHOWN - 1])]
    if len(errors) > _MOST_SHOWN:
        lines.append("... and more, which are shown once these are mended")
    return InputError("\n".join(lines), first.file, first.line)


def cycles(nodes: Iterable[Node]) -> Iterator[list[Node]]:
    """Some cycles that share no node, each from parent to child. There is at least one if the graph has any."""
    waiting = {node: len(node.parents) for node in nodes}
    free = [node for node, count in waiting.items() if not count]
    for node in free:
        del waiting[node]
        for child in node.all_children:
            waiting[child] -= 1
            if not waiting[child]:
                free.append(child)
    seen: set[Node] = set()
    for node in waiting:  # each has a parent that is here too, so going up ends in a cycle
        path = []
        while node not in seen:
            seen.add(node)
            path.append(node)
            node = next(parent for parent in node.parents if parent in waiting)
        if node in path:
            yield [each for each in (node, *reversed(path[path.index(node) + 1 :])) if each.kind is not Kind.JOIN]


def as_json(dag: Dag) -> dict[str, object]:
    """What `submit-dag --graph` prints. Its keys are public: add to them, never change them."""
    if dag.errors:
        return {"dag": dag.files[0], "valid": False, "error_line": dag.errors[0].line}
    nodes = [node for node in dag.nodes.values() if node.kind is not Kind.JOIN]
    return {
        "dag": dag.files[0],
        "valid": True,
        "nodes": {node.name: _node_as_json(node) for node in nodes},
        "edges": sorted([parent, node.name] for node in nodes for parent in node.parent_names),
        "maxjobs": dag.limits,
    }


def _node_as_json(node: Node) -> dict[str, object]:
    scripts = {kind: script for kind, script in node.scripts.items() if kind != "HOLD"}
    where_set = {
        "unless_exit": node.unless_exit,
        "defer": {kind: script.defer for kind, script in scripts.items() if script.defer} or None,
        "pre_skip": node.pre_skip,
        "abort_on": node.abort_on,
        "abort_return": node.abort_return,
        "priority": node.priority or None,
        "category": node.category or None,
        "done": node.is_done or None,
    }
    return {
        "type": node.kind.value,
        "submit": node.submit if isinstance(node.submit, str) else node.submit.name or None,
        "dir": node.folder or ".",
        "noop": node.is_noop,
        "vars": {variable.name: variable.value for variable in node.variables or ()},
        "retries": node.retries,
        "scripts": {kind: script.words for kind, script in scripts.items()},
        **{key: value for key, value in where_set.items() if value is not None},
    }
