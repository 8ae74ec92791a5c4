import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from translators.ad import Ad, Expr
from translators.classad import classads
from translators.classad.requirements import clauses_of
from translators.errors import InputError
from translators.job import Job


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12),
        ("TRUE", True),
        (r'"C:\tmp"', r"C:\tmp"),
        (r'"say \"hi\""', 'say "hi"'),
        ("a>=1&&b", Expr("a >= 1 && b")),
        ('member(a, {"x,  y", {2}}) && size({}) < 1', Expr('member(a,{ "x,  y",{ 2 } }) && size({ }) < 1')),
        ("[a = 1; b = [c = {1}]]", Expr("[ a = 1; b = [ c = { 1 } ] ]")),
        ('a > 7.5 * 2.0 && b == "7.500000000000000E+00"', Expr('a > 7.5 * 2.0 && b == "7.500000000000000E+00"')),
        (r'regexp("^a\d", Name)', Expr(r'regexp("^a\\d",Name)')),
    ],
)
def test_parse_reads_the_old_syntax(text, value):
    assert classads.parse(text) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a ==", "not a ClassAd expression"),
        ("Name == \u201cx\u201d", "curly quote"),
        ("1" + "+1" * 30_000, "operators"),
        ("x" * 200_000, "longer than"),
    ],
    ids=["syntax", "curly", "chain", "long"],
)
def test_parse_refuses(text, cause):
    with pytest.raises(InputError, match=cause):
        classads.parse(text)


def test_evaluation_follows_a_pool_s_rules():
    job, machine = Ad({"Need": Expr("Base * 2"), "Base": 4}), Ad({"Memory": 8})
    assert classads.evaluate(Expr("Memory >= MY.Need && CurrentTime > 0"), job, machine) is True
    assert classads.evaluate(Expr("Nope > 1"), job) is None
    assert classads.evaluate(Expr('1 + "a"'), job) == classads.ERROR


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_any_string_survives_evaluation(text):
    assert classads.evaluate(Expr("A"), Ad({"A": text})) == text


def test_an_undecodable_name_does_not_crash_the_library():
    assert classads.evaluate(Expr("size(A)"), Ad({"A": "caf\udce9"})) == 4


def test_clauses_split_only_where_all_must_hold():
    assert classads.clauses('(a && (b || c)) && d == "x && y"') == ["a", "b || c", 'd == "x && y"']
    assert classads.clauses("a && b || c") == ["a && b || c"]
    assert classads.clauses("a && b ? c : d") == ["a && b ? c : d"]


def test_simple_requirements_are_recognised():
    text = str(classads.parse('512 <= Memory && TARGET.Disk >= RequestDisk && HasX && Arch =?= "X86_64" && a + 1 > b'))
    job = Job(executable="x", iwd="/", requirements=text, ad=Ad({"RequestDisk": 7}))
    assert [clause[1:] for clause in clauses_of(job)] == [
        ("memory", ">=", 512),
        ("disk", ">=", 7),
        ("hasx", "==", True),
        ("arch", "==", "X86_64"),
        ("", "", None),
    ]


def chain(form, length):
    return {f"a{n}": Expr(form.replace("X", f"a{n + 1}")) for n in range(length)} | {f"a{length}": 1}


@pytest.mark.parametrize(
    "text",
    [
        "1" + "is 1" * 15_000,
        '1/*"*/' + "+1" * 20_000 + '/*"*/',
        "{" * 40_000 + "}" * 40_000,
        '"\\' * 40_000,
        'a == "open',
        "9" * 30,
    ],
    ids=["word operators", "in comments", "nested lists", "escaped quotes", "open quote", "past 64 bits"],
)
def test_text_that_would_crash_stall_or_mislead_the_library_is_refused(text):
    with pytest.raises(InputError):
        classads.parse(text)


@pytest.mark.parametrize(
    ("text", "ad"),
    [
        ("a0", chain("X + X", 60)),
        ("a0", chain("X", 3_000)),
        ("sum(a)", {"a": Expr("{ sum(a) }")}),
        ("[a = {sum(a)}].a", {}),
        ("a", {"a": Expr('{ sum(MY["a"]) }')}),
        ("[" + ";".join(f"a{n} = a{n + 1} + a{n + 1}" for n in range(60)) + "; a60 = 1].a0", {}),
        ("join(" * 12 + '"aaaaaaaa"' + ", {1,1,1,1,1,1,1,1,1,1,1})" * 12, {}),
        ('eval(strcat("1", "+1"))', {}),
        ('substr("\xe9", 0, 1)', {}),
    ],
    ids=["doubling", "deep", "own list", "record list", "subscript", "record", "growth", "eval", "half a character"],
)
def test_an_evaluation_past_a_limit_is_an_error(text, ad):
    assert classads.evaluate(classads.parse(text), ad) == classads.ERROR


def test_the_limits_leave_everyday_expressions_alone():
    job = {"Memory": Expr("TARGET.Memory / 2"), "Sites": ("a", "b"), "Need": Expr("max({ 10,Used * 2 })"), "Used": 8}
    assert classads.evaluate(Expr("MY.Memory"), job, {"Memory": 8}) == 4
    assert classads.evaluate(classads.parse('strcat(join(",", Sites), eval("Need"))'), job) == "a,b16"
    assert classads.parse('a\xa0== "x\xa0y"') == classads.parse('a == "x\xa0y"') != classads.parse('a == "x y"')


@pytest.mark.parametrize("environment", [{}, {"CONDOR_CONFIG": "/dev/null"}])
def test_loading_the_library_leaves_the_environment_as_it_was(environment):
    program = """import os, subprocess, sys
from translators.ad import Ad
from translators.classad import classads
def seen():
    return dict(os.environ), sorted(subprocess.check_output(["/usr/bin/env"]).splitlines())
before = seen()
assert classads.evaluate(classads.parse('size("ab") + MY.A'), Ad({"A": 1})) == 3
assert "htcondor2" in sys.modules
assert seen() == before"""
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
