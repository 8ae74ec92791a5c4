import itertools
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.submit import attribute, described
from translators.errors import InputError
from translators.htcondor.read.reader import read
from translators.reading import ReadContext
from translators.reasons import Cause

DEFINED = "n = 3\nsum = $(n) * 2\nv3 = nested\npath = /x/y/z.tar.gz\nlist = p, q\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rows.txt").write_bytes("a 1 x y\r\n\r\nb, 2".encode("utf-16"))
    (tmp_path / "part.sub").write_text("output = from.$(n)\n")
    (tmp_path / "loop.sub").write_text("include : loop.sub\n")
    (tmp_path / "in" / "c.dat").mkdir(parents=True)
    for name in ("b.dat", "a.dat"):
        (tmp_path / "in" / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$(N) $(none) $(none:a b) $(none:$(n)) $(v$(n))", "3  a b 3 nested"),
        ("$(DOLLAR)(n) $$(Arch) $HOME $(date +%s)", "$(n) $$(Arch) $HOME $(date +%s)"),
        ("$INT(sum,%03d) $INT($(n)+1) $REAL(n,%.1f) $EVAL(sum)", "006 4 3.0 6"),
        ("$CHOICE(1,list) $SUBSTR(path,-6,3) $RANDOM_CHOICE(a,a) $RANDOM_INTEGER(2,2)", "q tar a 2"),
        ("$Fn(path) $Fx(path) $Fdb(path) $Fp(path) $Fqnx(path)", 'z.tar .gz y /x/y/ "z.tar.gz"'),
        ("$ENV(A) $ENV(B) $ENV(B:c) $(Cluster).$(Process)", "1 UNDEFINED c 7.0"),
        ("a \\\n  # gone \\\n  b", "a b"),
        ("a\noutput = $(output)b", "ab"),
    ],
)
def test_macros(text, value):
    assert attribute("Out", f"{DEFINED}output = {text}\nqueue", environ={"A": "1"}, cluster=7) == [value]


@pytest.mark.parametrize(
    ("statement", "values"),
    [
        ("queue 1+1", ["::0.0", "::1.0"]),
        ("queue 2 a in (x)", ["x::0.0", "x::1.0"]),
        ("queue a in [1::2] (\nw, x\ny z\n)", ["x::0.1", "z::0.3"]),
        ("queue a, b from rows.txt", ["a:1 x y:0.0", "b:2:0.1"]),
        ("queue a b from (\n p q r\n s\n)", ["p:q r:0.0", "s::0.1"]),
        ("queue a matching files in/*.dat", ["in/a.dat::0.0", "in/b.dat::0.1"]),
        ("queue a matching dirs in/*", ["in/c.dat/::0.0"]),
        ("a = kept\nqueue a in x\nqueue\nb = new\nqueue", ["x::0.0", "kept::0.0", "kept:new:0.0"]),
        ("queue output in (x)\nqueue", ["x", "::0.0"]),
        ("if false\nqueue a in (\nx\n)\nelif defined output\nqueue\nelse\nqueue 2\nendif", ["::0.0"]),
        ("n = 1\ninclude : part.sub\ninclude ifexist : none\nqueue", ["from.1"]),
        ("output @=end\n a\n b\n@end\nqueue", ["a\nb"]),
        ("\ufeff\xa0output\xa0=\xa0x\r\nQueue\xa01", ["x"]),
    ],
)
def test_statements(folder, statement, values):
    assert attribute("Out", f"output = $(a):$(b):$(Step).$(Row)\n{statement}", cwd=folder) == values


def test_what_varies_is_worked_out_for_each_job_and_statement():
    text = "initialdir = r$(Process)\nlog = $(x)\nx = a\noutput = $RANDOM_INTEGER(0,999999999)\nqueue 2\nx = b\nqueue"
    assert attribute("UserLog", text) == ["/work/r0/a", "/work/r1/a", "/work/r2/b"]
    assert attribute("ProcId", text) == [0, 1, 2]
    assert len(set(attribute("Out", text))) > 1
    assert attribute("Out", 'output = $(Process)\n+Out = "same"\nqueue 2') == ["same", "same"]


@pytest.mark.parametrize("row", ["a;1", "a; 1", "a , 1", '"a","1"', "a,1,", "# a"])
def test_a_row_that_may_not_read_as_meant_gets_a_warning(tmp_path, row):
    (tmp_path / "rows.csv").write_text(f"b,2\n{row}\n")
    warnings = []
    assert len(described("queue x, y from rows.csv", cwd=tmp_path, warn=warnings.append)) == 2
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("lines", "doubt"),
    [
        ("output = o.txt # the results", "comment needs a line"),
        ("args = 1 ## seed", "comment needs a line"),
        ("log = ~/job.log", "$ENV(HOME)"),
        ("transfer_input_files = a, ~/b", "$ENV(HOME)"),
        ("request_cpus = four", "$(four)"),
        ("batch_runtime = LIMIT", "$(LIMIT)"),
        ("arguments = -colour #fff ~/x", ""),
        ("arguments = \"'a # b'\"\noutput = a~/#1", ""),
        ("request_memory = Need\n+Need = 5\nrequest_disk = DiskUsage\nrequest_cpus = Cpus", ""),
    ],
)
def test_a_value_that_may_not_read_as_meant_gets_a_warning(lines, doubt):
    warnings = []
    described(f"{lines}\nqueue", warn=warnings.append)
    assert [(each.file, each.line, doubt in each.text) for each in warnings] == [("job.sub", 2, True)] * bool(doubt)


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("#!/bin/sh\necho hi", "looks like a script"),
        ("#!/bin/sh\n#BSUB -n 1\necho hi", "looks like a script for LSF"),
        ("<ActivityDescription/>", "looks like XML"),
        ('[\nExecutable = "x";\n]', "looks like JDL"),
        ("JOB A a.sub", "looks like a DAG"),
        ("#!/usr/bin/env condor_submit\nstray words\nqueue", ":2: the line that starts with"),
    ],
)
def test_a_file_in_another_language_is_named_as_such(text, what):
    with pytest.raises(InputError, match=what):
        list(read(text, ReadContext(file="job", cwd="/work")))


@pytest.mark.parametrize("count", ["1/0", "1+", "(1", "9" * 30, ")("])
def test_bad_arithmetic_is_refused(count):
    with pytest.raises(InputError, match="not a number"):
        described(f"queue {count}")


def test_the_command_line():
    text = "output = $(a)$(b)$(c)$(Item)\nb = file\nc = file"
    options = {"definitions": ["a=1", "b=2"], "append": ["c=3"]}
    assert attribute("Out", text, queue="in (x)", **options) == ["1file3x"]
    assert attribute("Out", "output = $(a).$(B)\nqueue", items=[{"a": "x y", "b": ")"}, {"a": "#"}]) == ["x y.)", "#."]
    with pytest.raises(InputError, match="own queue statement"):
        described("queue", queue="2")


def test_commands_run_only_when_allowed():
    text = "output = $(a)$(Item)\ninclude command : first\nqueue from second x |"
    assert attribute("Out", text, run_command={"first": "a = 1", "second x": "p\nq\n"}.__getitem__) == ["1p", "1q"]
    warnings = []
    [job] = described(text, warn=warnings.append)
    assert [command.name for command in job.commands if command.fate == "dropped"] == ["include", "queue"]
    assert [(each.code, each.line) for each in warnings] == [(Cause.DROPPED, 3), (Cause.DROPPED, 4)]


def test_a_warning_says_dropped_only_of_a_line_that_is_dropped():
    warnings = []
    text = "outptu = a\ninput = ~/a\nrequest_memroy = 1\nuniverse = standard\nwarning : hello\nqueue\nlog = late"
    [job] = described(text, warn=warnings.append)
    assert {each.line for each in warnings} == {2, 3, 4, 6, 8}
    dropped = {command.line for command in job.commands if command.fate == "dropped"}
    assert {each.line for each in warnings if each.code is Cause.DROPPED} == dropped == {2, 8}


def test_no_file_is_read_when_forbidden(folder):
    text = "output = o$(Item)\ninclude : part.sub\nqueue from rows.txt\nqueue matching in/*"
    assert attribute("Out", text, cwd=folder, read_files=False) == ["o", "oin/*"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "job.sub: there is no queue statement"),
        ("arguments == x", ":2: `arguments ==` compares"),
        ("stray words", ":2: the line that starts with `stray`"),
        ("queue 2 # two", ":2: .*comment needs a line"),
        ("queue a in (\nx", ":2: the list of items is never closed"),
        ("x @=end", ":2: the value of x is never closed"),
        ("if true", ":2: this `if` has no `endif`"),
        ("else", ":2: `else` has no `if`"),
        ("error : no $(Cluster)", ":2: no 1"),
        ("queue a, b from table rows.txt", ":2: the heading `a 1 x y` can't name a variable"),
        ("queue from TABLE(quotes) (\na,b\n1,2\n)", ":2: `quotes` is no option of a table"),
        ("queue from table(header=5) (\na,b\n)", ":2: the table has no row 6"),
        ("use feature : GPUs", ":2: a submit file can `use` only a template"),
        ("use template : x", ":2: there is no template `x`"),
        ("batch_runtime = 1:00:00\nqueue", ":2: batch_runtime: .*not a number of seconds"),
        ('batch_runtime = "60"\nqueue', ":2: batch_runtime: .*not a number of seconds"),
        ("allowed_job_duration = 2h\nqueue", ":2: allowed_job_duration: .*not a number of seconds"),
        ("allowed_execute_duration = -5\nqueue", ":2: allowed_execute_duration: .*not negative"),
        ("queue from none.txt", ":2: none.txt: .*No such file"),
        ("output = $CHOICE(Process,a,b)\nqueue 3", r":2: output: \$CHOICE.*in job 2"),
        ("include : loop.sub", "loop.sub:1: includes are limited"),
        ("if true\n" * 65, "limit of 64"),
        ("a = $(b)\nb = $(a)\noutput = $(a)\nqueue", ":4: output: macros nest deeper"),
        ("a = xx\n" + "a = $(a)$(a)\n" * 40, "longer than the limit"),
        ("".join(f"a{n} = $(a{n + 1})$(a{n + 1})\n" for n in range(40)) + "log = $(a0)\nqueue", "limit of 100,000"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_and_limits_are_named(folder, text, message):
    with pytest.raises(InputError, match=message):
        described(text, cwd=folder)


def test_jobs_are_counted_before_any_is_made_and_made_lazily():
    context = ReadContext(file="job.sub", cwd="/work")
    with pytest.raises(InputError, match="1,000,001 jobs"):
        next(read("executable = x\nqueue 1000000\nqueue", context))
    first, second = itertools.islice(read("executable = x\nqueue 1000000", context), 2)
    assert first.commands is second.commands


def test_a_file_with_no_expression_does_not_load_the_library():
    program = """import sys
from tests.support.submit import described
described("request_memory = 1GB\\nmax_retries = 2\\n+A = 1\\noutput = $INT(Process,%03d)\\nqueue 2")
sys.exit("classad2" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


PIECES = """$( ) ( $INT( $F( $CHOICE( $SUBSTR( $$( , : = a 1 -1 " ' \\ [ ] % | @= # + . queue in from matching if else
endif defined include arguments environment request_memory universe max_retries retry_request_memory MY. Process"""


@given(st.lists(st.sampled_from([*PIECES.split(), " ", " ", "\n", "\n", " = "]), max_size=14))
def test_any_text_gives_jobs_or_a_located_error(pieces):
    for start in ("", "output = ", "queue ", "request_memory = "):
        try:
            jobs = described(f"{start}{''.join(pieces)}\nqueue", read_files=False, max_jobs=200)
        except InputError as error:
            assert error.file == "job.sub"
        else:
            assert [job.ad["ProcId"] for job in jobs] == list(range(len(jobs)))
