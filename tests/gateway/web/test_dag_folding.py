"""Folding a DAG into boxes, and laying those out."""

import itertools
import random

import pytest

from gateway.api.dag_folding import MOST_BOXES, fold
from gateway.lifecycle.nodes import Shape
from gateway.web.dag_layout import BOX_HEIGHT, BOX_WIDTH, lay_out

JOIN = "_condor_join_node"


def shape(names, edges, source=lambda name: name.rstrip("0123456789").rpartition("+")[2] + ".sub"):
    names = list(names)
    places, children = {name: at for at, name in enumerate(names)}, [[] for _ in names]
    for parent, child in edges:
        children[places[parent]].append(places[child])
    return Shape(names, children, [[] for _ in names], list(map(source, names)))


def of_edges(edges, **options):
    edges = list(edges)
    return shape(dict.fromkeys(itertools.chain(*edges)), edges, **options)


def drawn(graph):
    folded = fold(graph)
    titles = [box.title for box in folded.boxes]
    return {box.title: len(box.nodes) for box in folded.boxes}, {(titles[a], titles[b]) for a, b in folded.edges}


def pipelines(count):
    for n in range(count):
        yield from itertools.pairwise(["prepare", f"sim{n}", f"fit{n}", "merge"])


def tangle(size, seed=1):
    """Each node has a kind of its own, and parents at random."""
    chance = random.Random(seed)
    names = ["".join(chance.choices("abcdefghijklmnop", k=9)) for _ in range(size)]
    return shape(names, ((chance.choice(names[:at][-300:]), names[at]) for at in range(1, size) for _ in range(2)))


def test_a_small_dag_is_not_folded():
    assert drawn(of_edges(pipelines(2)))[0] == dict.fromkeys(["prepare", "sim0", "fit0", "merge", "sim1", "fit1"], 1)


def test_side_by_side_pipelines_fold_into_their_steps():
    boxes, edges = drawn(of_edges(pipelines(4999)))
    assert boxes == {"prepare": 1, "sim*": 4999, "fit*": 4999, "merge": 1}
    assert edges == set(itertools.pairwise(boxes))


def test_nodes_with_names_of_their_own_fold_by_submit_file():
    names = [f"{tool}_{''.join(word)}" for tool in ("align", "scan") for word in itertools.permutations("abcd")]
    graph = shape(["start", *names], (("start", name) for name in names), lambda name: name.split("_")[0])
    assert drawn(graph)[0] == {"start": 1, "align_*": 24, "scan_*": 24}


def test_like_nodes_in_other_places_stay_apart():
    graph = of_edges([*(("left", f"n{n}") for n in range(30)), *(("right", f"n{n}") for n in range(30, 70))])
    assert sorted(len(box.nodes) for box in fold(graph).boxes) == [1, 1, 30, 40]


def test_a_join_becomes_an_edge():
    graph = of_edges([*((f"a{n}", f"{JOIN}1") for n in range(50)), *((f"{JOIN}1", f"b{n}") for n in range(50))])
    assert drawn(graph) == ({"a*": 50, "b*": 50}, {("a*", "b*")})


@pytest.mark.parametrize(("steps", "title"), [(["step"], "step*"), (["sim", "tune"], "sim*, tune*")])
def test_a_chain_or_a_loop_is_one_box(steps, title):
    names = ["first", *(f"{step}{n}" for n in range(2000) for step in steps), "last"]
    boxes, edges = drawn(of_edges(itertools.pairwise(names)))
    assert (boxes, edges) == ({"first": 1, title: len(names) - 2, "last": 1}, {("first", title), (title, "last")})


def test_unlike_splices_are_a_box_each():
    names = [f"{splice}+{splice}{word}" for splice in ("east", "west") for word in "abcdefghijkl"]
    assert drawn(shape(["top", *names], (("top", name) for name in names)))[0] == {
        "top": 1,
        "east+east*": 12,
        "west+west*": 12,
    }


@pytest.mark.parametrize("size", [0, 1, 12, 40, 3000])
def test_any_graph_gives_a_few_boxes_that_hold_each_node_once_and_do_not_overlap(size):
    folded = fold(tangle(size))
    assert len(folded.boxes) <= MOST_BOXES
    assert sorted(at for box in folded.boxes for at in box.nodes) == list(range(size))
    layout = lay_out(len(folded.boxes), folded.edges)
    assert all(0 <= x <= layout.width - BOX_WIDTH and 0 <= y <= layout.height - BOX_HEIGHT for x, y in layout.corners)
    for (x, y), (other_x, other_y) in itertools.combinations(layout.corners, 2):
        assert abs(x - other_x) >= BOX_WIDTH or abs(y - other_y) >= BOX_HEIGHT
    assert all(layout.corners[parent][1] < layout.corners[child][1] for parent, child in folded.edges)
