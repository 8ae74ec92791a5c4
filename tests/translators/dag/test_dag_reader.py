import pytest
from hypothesis import given
from hypothesis import strategies as st

from translators import formats
from translators.errors import InputError
from translators.htcondor.dag import graph, reader, rescue, settings, sources
from translators.htcondor.dag.graph import Kind


def read(text, **others):
    files = {"x.dag": text, **{name.replace("__", "/") + ".dag": each for name, each in others.items()}}

    def text_of(name):
        if name not in files:
            raise InputError("can't read the file", name)
        return files[name]

    return reader.read(["x.dag"], text_of)


def as_json(text, **others):
    dag = read(text, **others)
    assert dag.errors == []
    return graph.as_json(dag)


def test_keywords_ignore_case_and_nodes_may_be_used_before_they_are_defined():
    found = as_json(
        'parent 1 child PRE \\\n final\n  job 1 "a b.sub" dir "d e" noop done\nJob PRE p\nJOB final f\n# JOB x\n'
    )
    assert found["edges"] == [["1", "PRE"], ["1", "final"]]
    assert {key: found["nodes"]["1"][key] for key in ("submit", "dir", "noop", "done")} == {
        "submit": "a b.sub",
        "dir": "d e",
        "noop": True,
        "done": True,
    }


def test_all_nodes_means_this_file_s_ordinary_nodes_and_the_later_line_wins():
    text = "RETRY A 5\nRETRY ALL_NODES 2\nRETRY B 1\nJOB A a\nJOB B b\nFINAL F f\nSERVICE V v\nSPLICE S s.dag\n"
    retries = {name: node["retries"] for name, node in as_json(text, s="JOB A a\n")["nodes"].items()}
    assert retries == {"A": 2, "B": 1, "F": 0, "V": 0, "S+A": 0}


def test_splices_nest_with_their_folders_categories_and_limits():
    inner = "JOB a x DIR deep\nCATEGORY a own\nMAXJOBS own 5\nMAXJOBS +all 5\n"
    found = as_json(
        "SPLICE S m.dag DIR one\nMAXJOBS S+T+own 1\nMAXJOBS +all 2\n",
        one__m="SPLICE T i.dag DIR ./two/\n",
        one__two__i=inner,
    )
    assert (found["nodes"]["S+T+a"]["dir"], found["nodes"]["S+T+a"]["category"]) == ("one/two/deep", "S+T+own")
    assert found["maxjobs"] == {"S+T+own": 1, "+all": 2}


def test_pins_connect_splices():
    part = "JOB a x\nJOB b x\nPIN_IN a 1\nPIN_IN b 2\nPIN_OUT a 2\nPIN_OUT b 1\n"
    assert as_json("SPLICE L p.dag\nSPLICE R p.dag\nCONNECT L R\n", p=part)["edges"] == [["L+a", "R+b"], ["L+b", "R+a"]]


@pytest.mark.parametrize(("opener", "closer"), [("{", "}"), ("@=end", "@end")])
def test_an_inline_description_keeps_its_lines_numbers(opener, closer):
    node = read(f"\nJOB A {opener}\n# note\n\nexecutable = x\n{closer} DIR d\n").nodes["A"]
    assert (node.submit.first_line, node.submit.text, node.folder) == (3, "\n\nexecutable = x", "d")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("JOB A again.sub", "already taken, at x.dag:1"),
        ("JOB a+b x", "can't be a name"),
        ("JOB child x", "can't be a name"),
        ("JOB C x N=20", "VARS line"),
        ("JOB C x # note", "a line of its own"),
        ("JOB C {", "never closed"),
        ("SUBDAG C x.dag", "SUBDAG EXTERNAL"),
        ("FINAL G x", "at most one FINAL"),
        ("PARENT A CHILD F", "no parents and no children"),
        ("PARENT A CHILD", "PARENT node... CHILD"),
        ("WEAK A CHILD A", "PARENT node... CHILD"),
        ("PARENT A CHILD A", "cycle: A -> A"),
        ("RETRY F 1", "FINAL node"),
        ("RETRY S 1", "is a splice"),
        ("RETRY A -1", "out of range"),
        ("RETRY A many", "not a whole number"),
        ("PRE_SKIP A 0", "from 1 to 255"),
        ("CATEGORY big", "MAXJOBS name count"),
        ("VARS A x=1", 'not name="value"'),
        ('VARS A x="a\\tb"', "is no escape"),
        ('VARS A queued="1"', "can't start with `queue`"),
        ("VARS A", "VARS node"),
        ("SCRIPT A x", "PRE|POST|HOLD"),
        ("INCLUDE none.dag", "none.dag: can't read"),
        ("INCLUDE x.dag", "includes or splices itself"),
        ("CONNECT S S", "same numbers"),
        ("SET_JOB_ATTR x = (", "expression"),
        ("ENV SET A", "not name=value"),
        ("DOT x SOMETIMES", "DOT file"),
        ("REJECT", "not to be run"),
        ("executable = x", "looks like a submit file"),
    ],
)
def test_a_mistake_is_told_with_its_line(line, cause):
    (error,) = read(f"JOB A a\nFINAL F f\nSPLICE S s.dag\n{line}\n", s="JOB a a\n").errors
    assert (error.file, error.line) == ("x.dag", 4)
    assert cause in error.cause


def test_lines_that_name_a_broken_node_are_not_blamed():
    assert [error.line for error in read("JOB A\nJOB B b\nPARENT A CHILD B\nRETRY A 1\n").errors] == [1]


@pytest.mark.parametrize("word", ["INCLUDE", "SPLICE"])
def test_files_that_multiply_are_refused_before_any_node_is_made(word):
    def twice(level):
        return "".join(f"{word} {name * (word == 'SPLICE')} f{level + 1}.dag\n" for name in "ab")

    dag = read(twice(0), **{f"f{level}": twice(level) for level in range(1, 60)}, f60="JOB a a\n")
    assert (dag.nodes, ["past the limit" in error.cause for error in dag.errors]) == ({}, [True])


def test_a_chain_of_files_and_settings_for_all_nodes_have_limits(monkeypatch):
    chain = {f"f{level}": f"INCLUDE f{level + 1}.dag\n" for level in range(sources.MAX_DEPTH + 1)}
    assert "nest deeper" in read("INCLUDE f0.dag\n", **chain).errors[0].cause
    monkeypatch.setattr(reader, "MAX_SETTINGS", 50)
    (error,) = read("".join(f"JOB n{number} x\nRETRY ALL_NODES 1\n" for number in range(10))).errors
    assert (error.line, "edges and settings" in error.cause) == (12, True)


ends = st.lists(st.integers(0, 6), min_size=1, max_size=3)


@given(st.lists(st.tuples(ends, ends), max_size=5))
def test_edges_are_each_line_s_product_and_a_cycle_is_always_found(lines):
    text = "".join(f"JOB {number} x\n" for number in range(7))
    text += "".join(f"PARENT {' '.join(map(str, up))} CHILD {' '.join(map(str, down))}\n" for up, down in lines)
    edges = {(parent, child) for up, down in lines for parent in up for child in down}
    reach = set(edges)
    for _ in range(3):
        reach |= {(one, four) for one, two in reach for three, four in reach if two == three}
    dag = read(text)
    assert bool(dag.errors) == any(parent == child for parent, child in reach)
    assert all("cycle" in error.cause and error.line > 7 for error in dag.errors)
    if not dag.errors:
        assert graph.as_json(dag)["edges"] == sorted([str(parent), str(child)] for parent, child in edges)


def test_many_parents_and_children_cost_their_sum():
    names = [" ".join(f"{side}{number}" for number in range(300)) for side in "pc"]
    dag = read("".join(f"JOB {name} x\n" for name in " ".join(names).split()) + "PARENT {} CHILD {}\n".format(*names))
    assert (sum(len(node.children) for node in dag.nodes.values()), len(dag.of_kind(Kind.JOIN))) == (600, 1)


@pytest.mark.parametrize("is_strict", [True, False])
def test_a_rescue_file_marks_nodes_and_may_name_dagman_s_joins(is_strict):
    dag = read("JOB A a\nJOB B b\nRETRY B 5\n")
    rescue.apply(
        dag, "# x\nDONE A\nDONE S+_condor_join_node3\nRETRY B 2 UNLESS-EXIT 4\nDONE gone\n", "r", is_strict=is_strict
    )
    assert [(node.is_done, node.retries, node.unless_exit) for node in dag.nodes.values()] == [
        (True, 0, None),
        (False, 2, 4),
    ]
    assert [problem.line for problem in (dag.errors if is_strict else dag.warnings)] == [5]


def test_settings_come_from_the_file_and_then_from_variables():
    text = "dagman_max_jobs_idle = 5\nDAGMAN_USER_LOG_SCAN_INTERVAL = 1\n"
    text += "DAGMAN_MAX_JOBS_IDEL = 1\nDAGMAN_AUTO_RESCUE = no way\n"
    environ = {"_CONDOR_DAGMAN_MAX_JOBS_IDLE": "9", "_condor_DAGMAN_ALWAYS_RUN_POST": "True"}
    found, errors, warnings = settings.read(text, "c", environ)
    assert (found.max_jobs_idle, found.always_run_post) == (5, True)
    assert ([error.line for error in errors], [warning.line for warning in warnings]) == ([4], [3])


@pytest.mark.parametrize(
    ("text", "is_dag"), [("# x\n\n job A a.sub\n", True), ("job = 1\nqueue\n", False), ("retry : x\n", False)]
)
def test_a_dag_is_known_by_its_first_statement(text, is_dag):
    assert formats.is_dag("work.submit", text) == is_dag
