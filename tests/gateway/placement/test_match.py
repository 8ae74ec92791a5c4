import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.base import Site
from gateway.explain.remedies import Advice, advice
from gateway.placement.local_pool import LocalPool
from gateway.placement.match import conditions, slots
from translators.ad import Ad
from translators.classad.classads import parse

HERE = Ad(
    {"Name": "slot1@here", "Arch": "X86_64", "OpSys": "LINUX", "Cpus": 4, "Memory": 16384, "Disk": 1000, "GPUs": 0}
    | {"HasJava": False}
)
WINDOWS = HERE | {"Name": "slot1@win", "OpSys": "WINDOWS", "Memory": 4096}
CLUSTER = [
    Ad({"Queue": "short", "IsDefaultQueue": True, "Cpus": 8, "Memory": 8000, "MaxWallTime": 600, "Nodes": 2}),
    Ad({"Queue": "short", "IsDefaultQueue": True, "Cpus": 64, "Memory": 4000, "MaxWallTime": 600, "Nodes": 1}),
    Ad({"Queue": "big", "IsDefaultQueue": False, "Cpus": 8, "Memory": 512000, "Nodes": 1}),
]


def job(**attributes):
    return Ad({"ClusterId": 7, "ProcId": 1, "RequestCpus": 1} | {k: parse(str(v)) for k, v in attributes.items()})


def mended(ad, machines):
    """The job after the advised command."""
    words = shlex.split(advice(ad, machines).cure)
    assert words[:3] == ["gridgate", "qedit", "7.1"]
    return ad | {name: parse(text) for name, text in zip(words[3::2], words[4::2], strict=True)}


@pytest.mark.parametrize(
    ("attributes", "words", "command"),
    [
        ({"Requirements": "(Memory >= 51200)"}, "the most memory here is 16384", "'TARGET.Memory >= 16384'"),
        ({"RequestMemory": 51200}, "the most memory here is 16384", "RequestMemory 16384"),
        ({"RequestCpus": 3, "MaxHosts": 2}, "for each of 2 nodes", "RequestCpus 2"),
        ({"RequestGPUs": 1}, "there are no GPUs here", "RequestGPUs 0"),
        ({"RequestDisk": 5000}, "the most disk here is 1000", "RequestDisk 900"),
        ({"Requirements": 'Memory>=20 && Arch == "INTEL"'}, "32-bit x86", '(TARGET.Arch == "X86_64")'),
        ({"Requirements": "HasMatlab && Cpus > 1"}, "has the attribute HasMatlab", "'Cpus > 1'"),
        ({"Requirements": "Memroy > 3"}, "did you mean Memory?", "'Memory > 3'"),
        ({"Requirements": "OpSys == LINUX"}, "it needs quotes", 'OpSys == "LINUX"'),
        ({"Requirements": 'regexp("^uc", TARGET.Name)'}, 'Name is "slot1@here"', "Requirements true"),
        ({"Requirements": '"Requirements = (Memory >= 512)"'}, "repeats `Requirements =`", "(Memory >= 512)"),
        ({"Requirements": "Requirements == (Memory >= 512)"}, "repeats `Requirements =`", "(Memory >= 512)"),
        ({"Requirements": "ProcId == 0"}, "whatever the machine", "Requirements true"),
    ],
)
def test_advice_names_the_cause_and_a_command_that_mends_it(attributes, words, command):
    ad = job(**attributes)
    causes, last = advice(ad, [HERE])
    assert words in " ".join(causes)
    assert command in last
    assert advice(mended(ad, [HERE]), [HERE]) == Advice()


@pytest.mark.parametrize("machines", [[HERE], [HERE, WINDOWS]], ids=["Linux", "both"])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("OpSys == WINDOWS", 'OpSys == "WINDOWS"'),
        ("OpSys == WINDOWS || OpSys == WINNT61", 'OpSys == "WINDOWS" || OpSys == "WINNT61"'),
        ("Cpus > 1 && X86_64 == TARGET.Arch", '(Cpus > 1) && ("X86_64" == TARGET.Arch)'),
        ("Name == node1.example.org", 'Name == "node1.example.org"'),
        ("OpSys != MACOS", 'OpSys != "MACOS"'),
    ],
)
def test_forgotten_quotes_are_put_in(machines, written, meant):
    ad = job(Requirements=written)
    assert "it needs quotes" in advice(ad, machines).causes[0]
    assert mended(ad, machines)["Requirements"] == parse(meant)


@pytest.mark.parametrize("asked", ['OpSys == "WINDOWS"', 'OpSys == "WINNT51"', 'OpSysAndVer == "WINDOWS601"'])
def test_a_windows_job_is_never_made_a_linux_job(asked):
    ad = job(Requirements=asked, RequestMemory=8000)
    assert advice(ad, [HERE], ["campus", "lab"]).cure == "gridgate move 7.1 campus"
    assert advice(ad, [HERE]).cure.startswith("gridgate sites add NAME condor ")
    assert advice(mended(ad, [HERE, WINDOWS]), [WINDOWS]) == Advice()


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"RequestMemory": 100000}, "BatchQueue"),
        ({"BatchQueue": '"nosuch"'}, "There is no queue nosuch; the queues are: short, big."),
        ({"BatchQueue": '"short"', "BatchRuntime": 900, "RequestCpus": 16}, "the most time here is 600 s"),
        ({"RequestCpus": 64, "RequestMemory": 8000}, "where the job fits otherwise"),
        ({"MaxHosts": 4}, "the most nodes here is 3"),
    ],
)
def test_queues(attributes, words):
    ad = job(**attributes)
    assert words in str(advice(ad, CLUSTER))
    assert advice(mended(ad, CLUSTER), CLUSTER) == Advice()


def test_what_a_site_does_not_tell_is_no_obstacle():
    ad = job(RequestMemory=10**6, RequestDisk=10**9, MaxHosts=9, Requirements='Arch == "X86_64" && Disk > 5')
    assert advice(ad, [Ad({"Queue": "main"})]) == Advice()


def test_start_is_a_condition_that_no_edit_mends():
    machine = HERE | {"Start": parse('TARGET.Owner == "ada"')}
    assert [need.met for need in conditions(job(), [machine])] == [(True,), (False,)]
    (line,), cure = advice(job(), [machine])
    assert not cure
    assert 'START expression, TARGET.Owner == "ada", refuses' in line
    assert advice(job(Owner='"ada"'), [machine]) == Advice()


def test_an_ad_counts_for_all_the_slots_that_it_stands_for():
    machines = [HERE | {"Count": 40, "Nodes": 40}, HERE | {"Count": 2, "Nodes": 2, "Memory": 99999}]
    assert [slots(machines, need.met) for need in conditions(job(RequestMemory=20000), machines)] == [42, 2]


CLAUSES = ["Memory > 16384", "Memory >= RequestMemory * 2", "HasJava", "!HasJava", 'Arch != "X86_64"', "Nope", "3"]
CLAUSES += ['"text"', "1/0", "Cpus < 2 || GPUs > 0", "Cpus > 2 ? true : false", "Disk > 1e9", "Nope =?= undefined"]


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(CLAUSES), min_size=1, max_size=3),
    st.sampled_from([0, 1, 4, 5, "TARGET.Cpus", 1.5]),
    st.sampled_from([100, 9000, 16384, 16385, "undefined", '"much"']),
    st.integers(1, 3),
)
def test_advice_agrees_with_the_pool_and_makes_it_take_the_job(clauses, cpus, memory, nodes):
    pool = LocalPool(Site("local", "local"), [HERE])
    requirements = " && ".join(f"({clause})" for clause in clauses)
    ad = job(Requirements=requirements, RequestCpus=cpus, RequestMemory=memory, MaxHosts=nodes)
    assert bool(advice(ad, [HERE]).causes) == bool(pool.match(ad).obstacle)
    if pool.match(ad).obstacle:
        assert pool.match(mended(ad, [HERE])).obstacle == ""
