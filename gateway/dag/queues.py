"""The order in which waiting nodes get their turn."""

import heapq
from collections import Counter
from collections.abc import Mapping

from translators.htcondor.dag.graph import Node

_Entry = tuple[int, int, int, Node]  # minus its priority, its order, and its index, which no two share


class NodeQueue:
    """The highest priority first. A node whose category is full is passed over until one of its kind is released."""

    def __init__(self, limits: Mapping[str, int]) -> None:
        self._limits = limits
        self._heap: list[_Entry] = []
        self._passed_over: dict[str, list[_Entry]] = {}
        self._taken: Counter[str] = Counter()

    def push(self, node: Node, order: int = 0) -> None:
        heapq.heappush(self._heap, (-node.priority, order, node.index, node))

    def pop(self) -> Node | None:
        while self._heap:
            entry = heapq.heappop(self._heap)
            category = entry[-1].category
            if self._taken[category] < self._limits.get(category, self._taken[category] + 1):
                return entry[-1]
            heapq.heappush(self._passed_over.setdefault(category, []), entry)
        return None

    def take(self, node: Node) -> None:
        self._taken[node.category] += 1

    def release(self, node: Node) -> None:
        self._taken[node.category] -= 1
        if waiting := self._passed_over.get(node.category):
            heapq.heappush(self._heap, heapq.heappop(waiting))
