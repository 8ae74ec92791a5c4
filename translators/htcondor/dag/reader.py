"""From DAG files to one graph. It goes on after a mistake, so that all are found at once."""

import difflib
import posixpath
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property

from translators.errors import InputError
from translators.htcondor.dag import dag_commands, node_commands
from translators.htcondor.dag.graph import JOIN_PREFIX, Dag, Inline, Kind, Node, cycles
from translators.htcondor.dag.node_commands import number
from translators.htcondor.dag.sources import (
    NODE_KEYWORDS,
    Block,
    Source,
    Sources,
    Splice,
    TooLargeError,
    keyword_of,
    within,
    words_of,
)
from translators.htcondor.read.lines import Line
from translators.htcondor.read.values import shown

MAX_SETTINGS = 5_000_000  # edges, and what commands set on nodes
MAX_ERRORS = 1_000

_OF_EDGES = ("PARENT", "WEAK", "CONNECT", "PIN_IN", "PIN_OUT")
_KEYWORDS = (*NODE_KEYWORDS, *node_commands.USAGE, *dag_commands.USAGE, *_OF_EDGES, "MAXJOBS", "SPLICE", "INCLUDE")
_KINDS = {"NODE": Kind.JOB, **Kind.__members__}
_RESERVED = ("PARENT", "CHILD", "ALL_NODES")
_NOT_FOR_FINAL = ("RETRY", "ABORT_DAG_ON", "DONE", "CATEGORY", "PRIORITY")
_MOST_COMPARED = 2_000  # names, in search of a near miss
_LONGEST_CYCLE_SHOWN = 12


def read(
    files: Sequence[str], read_text: Callable[[str], str], *, in_own_folders: bool = False, numbered: bool = True
) -> Dag:
    """The mistakes are in the result's `errors`. Those among the nodes' own lines come first, as DAGMan meets them.

    Several files make one DAG, whose nodes' names start with their file's number if `numbered`.
    """
    reading = _Reading(Dag(tuple(files)))
    sources, whole = Sources(read_text, reading.fail), Source("")
    try:
        for index, file in enumerate(files):
            folder, name = posixpath.split(file) if in_own_folders else ("", file)
            source = sources.load(name, within("", folder))
            whole.grow(source.nodes, source.lines, source.size, file)
            _Part(reading, source, f"{index}." if numbered and len(files) > 1 else "", is_spliced=False)
        for cycle in cycles(reading.dag.nodes.values()):
            names = [node.name for node in cycle[:_LONGEST_CYCLE_SHOWN]] + ["..."] * (len(cycle) > _LONGEST_CYCLE_SHOWN)
            path = " -> ".join([*names, cycle[0].name])
            reading.fail(
                reading.closing_edge(cycle).error(f"these nodes form a cycle: {path}; remove one of its edges")
            )
    except InputError as error:
        reading.dag.errors.append(error)
    return reading.dag


class _Reading:
    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        self.joins = 0
        self.special: dict[Kind, Node] = {}  # of the kinds that a DAG has one of
        self.backward: dict[Node, Line] = {}  # for a node, a line that gives it a parent which is not defined earlier
        self._settings = 0

    def fail(self, error: InputError) -> None:
        if isinstance(error, TooLargeError):
            raise error
        self.dag.errors.append(error)
        if len(self.dag.errors) >= MAX_ERRORS:
            raise TooLargeError(f"reading stops after {MAX_ERRORS:,} mistakes", error.file, error.line)

    def charge(self, settings: int, line: Line) -> None:
        self._settings += settings
        if self._settings > MAX_SETTINGS:
            cause = f"the DAG is past the limit of {MAX_SETTINGS:,} edges and settings; move parts of it into sub-DAGs"
            raise TooLargeError(cause, line.file, line.number)

    def add(self, node: Node) -> None:
        if earlier := self.dag.nodes.get(node.name):
            raise InputError(f"there is already a node {node.name}, at {earlier.file}:{earlier.line}; rename one")
        node.index = len(self.dag.nodes)
        self.dag.nodes[node.name] = node

    def connect(self, parents: list[Node], children: list[Node], line: Line, *, weak: bool = False) -> None:
        self.charge(len(parents) + len(children), line)
        latest = max([-1, *[parent.index for parent in parents]])
        for child in children:
            if child.index <= latest:
                self.backward[child] = line
        if len(parents) > 1 and len(children) > 1:
            self.joins += 1
            join = Node(f"{JOIN_PREFIX}{self.joins}", Kind.JOIN, "", "", line.file, line.number, is_noop=True)
            self.add(join)
            _link(parents, [join], weak)
            parents, weak = [join], False
        _link(parents, children, weak)

    def closing_edge(self, cycle: list[Node]) -> Line:
        """The cycle's first node in the files has a later one as its parent."""
        return self.backward[min(cycle, key=lambda node: node.index)]


class _Part:
    """A file and what it includes, which is a splice or the top of a DAG. Its lines name only what it defines."""

    def __init__(self, reading: _Reading, source: Source, prefix: str, *, is_spliced: bool) -> None:
        self._reading = reading
        self._folder = source.folder
        self._prefix = prefix
        self._is_spliced = is_spliced
        self._nodes: dict[str, Node] = {}
        self._splices: dict[str, _Part] = {}
        self._descriptions: dict[str, Inline] = {}
        self._broken: set[str] = set()  # names whose own line is wrong, which other lines are not blamed for
        self.pins: dict[str, dict[int, list[Node]]] = {"PIN_IN": {}, "PIN_OUT": {}}
        self.members: list[Node] = []  # its ordinary nodes, with those of its splices
        for definition in source.definitions:
            line = definition if isinstance(definition, Line) else definition.line
            try:
                self._define(definition, line)
            except InputError as error:
                self._broken.update(line.text.split()[1:3])
                reading.fail(error if error.line else line.error(error.cause))
        for node in self._nodes.values() if self._descriptions else ():
            if node.kind is not Kind.SUBDAG and isinstance(node.submit, str):
                node.submit = self._descriptions.get(node.submit, node.submit)
        for line in source.others:
            try:
                self._follow(keyword_of(line), line)
            except InputError as error:
                reading.fail(error if error.line else line.error(error.cause))
        self.first = [node for node in self.members if not node.parents] if is_spliced else []
        self.last = [node for node in self.members if not node.all_children] if is_spliced else []

    def _define(self, definition: Line | Block | Splice, line: Line) -> None:
        if isinstance(definition, Splice):
            self._check_name(definition.name)
            part = _Part(self._reading, definition.source, f"{self._prefix}{definition.name}+", is_spliced=True)
            self._splices[definition.name] = part
            self.members += part.members
            return
        inline = definition.description if isinstance(definition, Block) else None
        keyword, words = keyword_of(line), words_of(line)[1:]
        if keyword == "SUBMIT_DESCRIPTION":
            if not inline or len(words) != 2:
                raise InputError("write `SUBMIT-DESCRIPTION name {`, then submit commands, and then a line `}`")
            self._descriptions[words[0]] = inline._replace(name=words[0])
            return
        kind = _KINDS[keyword]
        if kind is Kind.SUBDAG and (inline or not words or words.pop(0).upper() != "EXTERNAL"):
            raise InputError("write `SUBDAG EXTERNAL name file [DIR folder] [NOOP] [DONE]`")
        if len(words) < 2:
            raise InputError(f"write `{keyword} name file [DIR folder] [NOOP] [DONE]`")
        self._check_name(name := words[0])
        node = Node(self._prefix + name, kind, inline or sys.intern(words[1]), self._folder, line.file, line.number)
        if len(words) > 2:
            _take_options(node, words[2:])
        is_special = kind in (Kind.FINAL, Kind.PROVISIONER)
        if is_special and (self._is_spliced or self._reading.special.setdefault(kind, node) is not node):
            raise InputError(f"a DAG has at most one {kind} node, and not in a splice")
        self._reading.add(node)
        self._nodes[name] = node
        if node.is_ordinary:
            self.members.append(node)

    def _check_name(self, name: str) -> None:
        if "+" in name or name.upper() in _RESERVED or name.startswith(JOIN_PREFIX) or name.split() != [name]:
            raise InputError(
                f"{shown(name)} can't be a name, which has no + or blank and is not PARENT, CHILD or ALL_NODES"
            )
        if name in self._splices or name in self._nodes:
            earlier = f", at {node.file}:{node.line}" if (node := self._nodes.get(name)) else ""
            raise InputError(f"the name {name} is already taken{earlier}; rename one")

    def _follow(self, keyword: str, line: Line) -> None:
        if keyword in node_commands.USAGE:
            setting = node_commands.read(keyword, line, self._prefix * self._is_spliced)
            nodes = self._ordinary if setting.node.upper() == "ALL_NODES" else self._own(setting.node, keyword)
            self._reading.charge(len(nodes) * setting.cost, line)
            for node in nodes:
                setting.apply(node)
        elif keyword in _OF_EDGES:
            self._edges(keyword, line)
        elif keyword == "MAXJOBS":
            if len(words := line.text.split()) != 3:
                raise InputError("write `MAXJOBS category count`")
            name = node_commands.category(words[1], self._prefix * self._is_spliced)
            self._reading.dag.limits[name] = number(words[2], 0)
        elif keyword not in dag_commands.USAGE:
            word = line.text.split()[0]
            hint = "; this looks like a submit file, which a JOB line names" * ("=" in line.text or keyword == "QUEUE")
            raise InputError(f"{shown(word)} is not a DAG command{_near(word.upper(), _KEYWORDS) or hint}")
        elif self._is_spliced and keyword not in ("CONFIG", "REJECT"):
            self._reading.dag.warnings.append(line.warning(f"{keyword} has no effect in a splice"))
        else:
            dag_commands.read(self._reading.dag, keyword, line, self._folder)

    @cached_property
    def _ordinary(self) -> list[Node]:
        return [node for node in self._nodes.values() if node.is_ordinary]

    def _own(self, name: str, keyword: str) -> list[Node]:
        """Empty for a name whose own line is wrong."""
        if node := self._nodes.get(name):
            if node.kind is Kind.FINAL and keyword in _NOT_FOR_FINAL:
                raise InputError(f"{name} is the FINAL node, which takes no {keyword}")
            return [node]
        if name in self._splices:
            raise InputError(f"{name} is a splice, which takes no {keyword}; put the line in the splice's file")
        if name in self._broken:
            return []
        raise InputError(f"there is no node {shown(name)}{_near(name, self._nodes)}")

    def _edges(self, keyword: str, line: Line) -> None:
        words = line.text.split()[1:]
        match keyword, words:
            case "CONNECT", [first, second]:
                self._connect(first, second, line)
            case "PIN_IN" | "PIN_OUT", [name, pin]:
                self.pins[keyword].setdefault(number(pin, 1), []).extend(self._ends([name], line, leaving=None))
            case "CONNECT", _:
                raise InputError("write `CONNECT splice splice`")
            case "PIN_IN" | "PIN_OUT", _:
                raise InputError(f"write `{keyword} node number`")
            case _:
                upper = line.text.upper().split()[1:]
                start = 1 if keyword == "WEAK" and upper[:1] == ["PARENT"] else 0
                at = upper.index("CHILD") if "CHILD" in upper else 0
                if not start < at < len(words) - 1 or (keyword == "WEAK" and not start):
                    raise InputError("write `[WEAK] PARENT node... CHILD node...`")
                parents = self._ends(words[start:at], line, leaving=True)
                children = self._ends(words[at + 1 :], line, leaving=False)
                self._reading.connect(parents, children, line, weak=keyword == "WEAK")

    def _ends(self, names: list[str], line: Line, *, leaving: bool | None) -> list[Node]:
        """The nodes at one end of an edge. With `leaving` None, no splice may be named."""
        found: list[Node] = []
        for name in dict.fromkeys(names):
            try:
                if leaving is not None and (splice := self._splices.get(name)):
                    found += splice.last if leaving else splice.first
                    if not splice.members:
                        self._reading.dag.warnings.append(
                            line.warning(f"{name} has no nodes, so this edge orders nothing")
                        )
                elif (own := self._own(name, "pin")) and not own[0].is_ordinary:
                    raise InputError(f"{name} is a {own[0].kind} node, which has no parents and no children")
                else:
                    found += own
            except InputError as error:
                self._reading.fail(line.error(error.cause))
        return found

    def _connect(self, first: str, second: str, line: Line) -> None:
        if unknown := [name for name in (first, second) if name not in self._splices]:
            raise InputError(f"there is no splice {shown(unknown[0])}{_near(unknown[0], self._splices)}")
        outs, ins = self._splices[first].pins["PIN_OUT"], self._splices[second].pins["PIN_IN"]
        if not outs or outs.keys() != ins.keys() or max(outs) != len(outs):
            raise InputError(
                f"the PIN_OUTs of {first} and the PIN_INs of {second} must have the same numbers, from 1 up"
            )
        for pin in sorted(outs):
            self._reading.connect(outs[pin], ins[pin], line)
        self._reading.charge(len(self._splices[second].first), line)
        if orphan := next((node for node in self._splices[second].first if not node.parents), None):
            raise InputError(
                f"{orphan.name} has no parent and no PIN_IN, so it would not wait for {first}; give it one"
            )


def _take_options(node: Node, words: list[str]) -> None:
    options = iter(words)
    for word in options:
        if word.upper() == "DIR" and (folder := next(options, None)):
            node.folder = sys.intern(within(node.folder, folder))
        elif word.upper() == "NOOP":
            node.is_noop = True
        elif word.upper() == "DONE" and node.kind is not Kind.FINAL:
            node.is_done = True
        else:
            hint = "give variables on a VARS line" if "=" in word else "a comment needs a line of its own"
            cause = f"{shown(word)} can't follow the submit file; only `DIR folder`, NOOP and DONE can"
            raise InputError(f"{cause}; {hint}" if "=" in word or word.startswith("#") else cause)


def _link(parents: list[Node], children: list[Node], weak: bool) -> None:
    for parent in parents:
        if weak:
            parent.weak_children = parent.weak_children or []
            parent.weak_children += children
        else:
            parent.children += children
    for child in children:
        child.parents += parents


def _near(word: str, names: Collection[str]) -> str:
    if len(names) > _MOST_COMPARED:
        return ""
    by_lower = {name.lower(): name for name in names}
    with suppress(IndexError):
        return f"; did you mean {by_lower[difflib.get_close_matches(word.lower()[:80], by_lower, 1, 0.8)[0]]}?"
    return ""
