"""Where the boxes of a folded DAG are drawn, and the lines between them."""

import functools
from dataclasses import dataclass

BOX_WIDTH, BOX_HEIGHT = 176, 74
_ACROSS, _DOWN = BOX_WIDTH + 14, BOX_HEIGHT + 34
_MARGIN = 4
_CANVAS = 100_000  # so large that the library squeezes nothing to fit it

Point = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: list[Point]  # the top left of each box
    lines: list[list[Point]]  # from the foot of a parent to the head of a child
    box: Point = (BOX_WIDTH, BOX_HEIGHT)


@functools.lru_cache(maxsize=32)
def lay_out(boxes: int, edges: tuple[tuple[int, int], ...]) -> Layout:
    from graph_layout import SugiyamaLayout  # it loads NumPy, which no other view needs

    if not boxes:
        return Layout(0, 0, [], [])
    layout = SugiyamaLayout(
        nodes=[{} for _ in range(boxes)],
        links=[{"source": parent, "target": child} for parent, child in edges],
        size=(_CANVAS, _CANVAS),
        layer_separation=_DOWN,
        node_separation=_ACROSS,
    )
    layout.run(center_graph=False)
    places = [(node.x, node.y) for node in layout.nodes]
    everything = [*places, *(bend for bends in layout.edge_bends.values() for bend in bends)]
    left, top = min(x for x, _ in everything), min(y for _, y in everything)

    def at(place: tuple[float, float], right: int = 0, down: int = 0) -> Point:
        return round(place[0] - left) + _MARGIN + right, round(place[1] - top) + _MARGIN + down

    middle = BOX_WIDTH // 2
    lines = [
        [
            at(places[parent], middle, BOX_HEIGHT),
            *(
                at(bend, middle, down)
                for bend in layout.edge_bends.get((parent, child), ())
                for down in (0, BOX_HEIGHT)
            ),
            at(places[child], middle),
        ]
        for parent, child in edges
    ]
    far = max(x for x, _ in everything), max(y for _, y in everything)
    return Layout(*at(far, BOX_WIDTH + _MARGIN, BOX_HEIGHT + _MARGIN), [at(place) for place in places], lines)
