"""Folds a DAG of any size into a few boxes of like nodes, by the finest grouping that leaves it readable."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from gateway.lifecycle.nodes import Shape
from translators.htcondor.dag.graph import JOIN_PREFIX

MOST_BOXES, MOST_ACROSS, MOST_DOWN = 60, 8, 24

_MOST_UNFOLDED, _MOST_UNFOLDED_ACROSS = 20, 5
_SHORTEST_CHAIN = 4
_MOST_TANGLED = 300  # groups that are searched for cycles, which takes the square of their number

_Edges = set[tuple[int, int]]


class Box(NamedTuple):
    title: str
    source: str  # its nodes' submit files
    nodes: list[int]  # by their place in the shape


class Folded(NamedTuple):
    boxes: list[Box]
    edges: tuple[tuple[int, int], ...]


class _Groups(NamedTuple):
    members: list[list[int]]
    edges: _Edges

    def merged(self, keys: Iterable[Hashable]) -> "_Groups":
        """The groups with equal keys become one."""
        numbers = _numbered(keys)
        members: list[list[int]] = [[] for _ in set(numbers)]
        for number, nodes in zip(numbers, self.members, strict=True):
            members[number] += nodes
        return _Groups(members, {(numbers[a], numbers[b]) for a, b in self.edges if numbers[a] != numbers[b]})


def fold(shape: Shape) -> Folded:
    """Join nodes are in no box; they become edges."""
    graph = _Graph(shape)
    groups = next(graph.readable_groupings())
    edges = _without_shortcuts(groups) if len(groups.edges) > 2 * len(groups.members) else groups.edges
    boxes = [
        Box(_summary([shape.names[at] for at in nodes]), _summary([graph.sources[at] for at in nodes]), nodes)
        for nodes in map(sorted, groups.members)
    ]
    return Folded(boxes, tuple(sorted(edges)))


class _Graph:
    def __init__(self, shape: Shape) -> None:
        self._names = shape.names
        self.sources = shape.sources or [""] * len(shape.names)
        self._is_join = [name.startswith(JOIN_PREFIX) for name in shape.names]
        self._nodes = [at for at, is_join in enumerate(self._is_join) if not is_join]
        self._children = [strong + weak for strong, weak in zip(shape.children, shape.weak_children, strict=True)]
        self._parents: list[list[int]] = [[] for _ in shape.names]
        for parent, children in enumerate(self._children):
            for child in children:
                self._parents[child].append(parent)
        self._order = _parents_first(self._children)
        self._depth = [0] * len(shape.names)
        for at in self._order:
            step = 0 if self._is_join[at] else 1
            self._depth[at] = max((self._depth[each] + step for each in self._parents[at]), default=0)
        # Two nodes are of one kind if their submit files, or those and their names, differ only in numbers.
        self._coarse = _numbered(map(_stem, self.sources))
        self._fine = _numbered(zip(self._coarse, map(_stem, shape.names), strict=True))

    def readable_groupings(self) -> Iterator[_Groups]:
        """From the finest to one that suits any graph."""
        if len(self._nodes) <= _MOST_UNFOLDED:
            alone = self._grouped(range(len(self._names)))
            yield from [alone] * _is_readable(alone, _MOST_UNFOLDED_ACROSS)
        yield from filter(_is_readable, self._foldings())
        levels = max(self._depth) + 1
        yield self._grouped([depth * min(levels, MOST_DOWN) // levels for depth in self._depth])

    def _foldings(self) -> Iterator[_Groups]:
        for kinds in (self._fine, self._coarse):
            yield from self._with_chains(self._by_place(kinds), kinds)
        splices = [name.partition("+")[0] if "+" in name else "" for name in self._names]
        for names in (splices, map(_stem, splices)) if any(splices) else ():
            yield from self._untangled([name or (self._depth[at], self._fine[at]) for at, name in enumerate(names)])
        yield from self._with_chains(self._by_level(), self._coarse)
        for kinds in (self._fine, self._coarse):
            yield from self._untangled(kinds)

    def _by_place(self, kinds: Sequence[int]) -> Sequence[int]:
        """Nodes of one kind are alike if their parents are alike, and so are their children."""
        for order, neighbours in ((self._order, self._parents), (self._order[::-1], self._children)):
            numbers: dict[Hashable, int] = {}
            refined = [0] * len(kinds)
            for at in order:
                key = kinds[at], frozenset(refined[each] for each in neighbours[at])
                refined[at] = numbers.setdefault(key, len(numbers))
            kinds = refined
        return kinds

    def _by_level(self) -> Sequence[Hashable]:
        """Nodes of one depth are told apart by kind, as far as there is room."""
        levels = defaultdict(list)
        for at in self._nodes:
            levels[self._depth[at]].append(at)
        keys: list[Hashable] = [None] * len(self._names)
        for depth, nodes in levels.items():
            fitting = (each for each in (self._fine, self._coarse) if len({each[at] for at in nodes}) <= MOST_ACROSS)
            kinds = next(fitting, None)
            for at in nodes:
                keys[at] = depth, kinds[at] if kinds else None
        return keys

    def _grouped(self, keys: Sequence[Hashable]) -> _Groups:
        group = dict(zip(self._nodes, _numbered(keys[at] for at in self._nodes), strict=True))
        members: list[list[int]] = [[] for _ in set(group.values())]
        edges: _Edges = set()
        for at, children in enumerate(self._children):
            if at in group:
                members[group[at]].append(at)
            above = {group[at]} if at in group else {group[each] for each in self._parents[at] if each in group}
            below = {group[each] for each in children if each in group}
            edges.update((a, b) for a in above for b in below if a != b)
        return _Groups(members, edges)

    def _with_chains(self, keys: Sequence[Hashable], kinds: Sequence[int]) -> Iterator[_Groups]:
        """Group by `keys`, and then make one group of each long row of groups of one kind."""
        across = Counter(depth for depth, _ in {(self._depth[at], keys[at]) for at in self._nodes})
        if max(across.values()) > MOST_ACROSS:  # and a join would have the square of that many edges
            return
        groups = self._grouped(keys)
        kind = [kinds[nodes[0]] for nodes in groups.members]
        outs, ins = Counter(a for a, _ in groups.edges), Counter(b for _, b in groups.edges)
        following = {a: b for a, b in groups.edges if outs[a] == ins[b] == 1 and kind[a] == kind[b]}
        heads = list(range(len(kind)))
        for head in following.keys() - following.values():
            chain = [head]
            while chain[-1] in following:
                chain.append(following[chain[-1]])
            for link in chain if len(chain) >= _SHORTEST_CHAIN else ():
                heads[link] = head
        yield groups.merged(heads)

    def _untangled(self, keys: Sequence[Hashable]) -> Iterator[_Groups]:
        """Group by `keys`, and then make one group of those that take turns, as the steps of a loop do."""
        if len(set(keys)) <= _MOST_TANGLED:
            groups = self._grouped(keys)
            # Two groups reach the very same ones, themselves included, only if they are on a cycle.
            groups = groups.merged(reached | 1 << at for at, reached in enumerate(_reach(groups)))
            yield from [groups] * (len(groups.members) > 1)


def _is_readable(groups: _Groups, most_across: int = MOST_ACROSS) -> bool:
    if len(groups.members) > MOST_BOXES:
        return False
    children: list[list[int]] = [[] for _ in groups.members]
    for a, b in groups.edges:
        children[a].append(b)
    depth = [0] * len(children)
    for at in _parents_first(children):
        for child in children[at]:
            depth[child] = max(depth[child], depth[at] + 1)
    levels = Counter(depth)
    return len(levels) <= MOST_DOWN and all(count <= most_across for count in levels.values())


def _parents_first(children: Sequence[Sequence[int]]) -> list[int]:
    waiting = Counter(child for some in children for child in some)
    order = [at for at in range(len(children)) if at not in waiting]
    for at in order:
        for child in children[at]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    return order


def _reach(groups: _Groups) -> list[int]:
    """For each group, a bit for each that comes after it."""
    reach = [0] * len(groups.members)
    for a, b in groups.edges:
        reach[a] |= 1 << b
    for via in range(len(reach)):
        reach = [bits | reach[via] if bits >> via & 1 else bits for bits in reach]
    return reach


def _without_shortcuts(groups: _Groups) -> _Edges:
    """Leave out the edges that follow from the others."""
    reach, indirect = _reach(groups), [0] * len(groups.members)
    for a, b in groups.edges:
        indirect[a] |= reach[b]
    return {(a, b) for a, b in groups.edges if not indirect[a] >> b & 1}


def _numbered(keys: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _stem(name: str) -> str:
    return re.sub("[0-9]+", "*", name)


def _summary(names: Sequence[str]) -> str:
    """One name for them all, with `*` where they differ."""
    distinct = list(dict.fromkeys(filter(None, names)))
    stems = list(dict.fromkeys(map(_stem, distinct)))
    if len(distinct) < 2:
        return "".join(distinct)
    if len(stems) <= 3 and stems != ["*"]:
        return ", ".join(stems)
    start = os.path.commonprefix(stems).rstrip("*")  # noqa: RUF071 (these are names, not paths)
    return f"{start}*" if start else f"{distinct[0]} … {distinct[-1]}"
