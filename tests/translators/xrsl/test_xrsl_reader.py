import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.xrsl import fates_of, read_all, read_one, text_of, written
from translators.arc.grammar import MAX_DEPTH
from translators.errors import InputError
from translators.job import MIB, Input


def with_relations(text):
    return read_one(f"&(executable=run.sh){text}")


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("""a "b c" 'd e' "" """, ("a", "b c", "d e", "")),
        ('''"say ""hi""" 'it''s' ''', ('say "hi"', "it's")),
        ('^*a "b" **c*', ('a "b" *c',)),
        ("a(* one\ntwo *)b '(* kept *)'", ("a", "b", "(* kept *)")),
        ("a # 'b' c'd'", ("ab", "cd")),
        ("$(TOP)/x $( DEEP ) '$(TOP)'", ("/top/x", "/top/deep", "$(TOP)")),
        ("", ()),
    ],
)
def test_values(text, arguments):
    assert with_relations(f"(rsl_substitution=(TOP /top)(DEEP $(TOP)/deep))(arguments={text})").arguments == arguments


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("120", 7200), ('"90 seconds"', 90), ('"1 Day, 2 hours"', 93600), ("1h30", 5400), ("PT2H", 7200), ("1w", 604800)],
)
def test_a_bare_time_is_minutes(text, seconds):
    assert with_relations(f"(Wall_Time={text})").wall_time == seconds


def test_memory_is_for_each_slot():
    job = with_relations("(memory=2048)(count=8)(countpernode=8)")
    assert (job.nodes, job.cpus, job.memory, job.tasks_per_node) == (1, 8, 16384 * MIB, None)
    job = with_relations("(memory=100)(disk=300)(count=12)(countpernode=4)")
    assert (job.nodes, job.cpus, job.memory, job.disk, job.tasks_per_node) == (3, 4, 400 * MIB, 100 * MIB, 4)


def test_several_jobs_have_their_own_substitutions_and_lines():
    warnings = []
    text = "+(&(rsl_substitution=(X 1))(executable=a$(X)))\n(+(&(executable=b$(X)))\n(&(executable=/c)))"
    jobs = read_all(text, cluster=7, warn=warnings.append)
    assert [(job.id, job.executable, job.commands[-1].line) for job in jobs] == [
        ("7.0", "/jobs/a1", 1),
        ("7.1", "/jobs/b", 2),
        ("7.2", "/c", 3),
    ]
    assert [job.transfer_executable for job in jobs] == [True, True, False]
    assert list(map(str, warnings)) == ["job.xrsl:2: no rsl_substitution defines $(X), so it is empty"]


def test_files():
    job = read_one(
        """&(executable=bin/run)(stdin=in)(stdout=log)(join=yes)(executables=tool)
        (inputfiles=(bin/run /opt/prog)(tool "")(in file:///data/in)(far "https://example.org;cache=no/far"))
        (outputfiles=(log gsiftp://example.org/log)(sub/x "")(dir/ "")(all/ gsiftp://example.org/all))"""
    )
    assert (job.executable, job.stdin) == ("/opt/prog", "/data/in")
    assert job.stdout == job.stderr == "gsiftp://example.org/log"
    assert job.inputs == (
        Input("/opt/prog", "bin/run"),
        Input("tool", "tool"),
        Input("/data/in", "in"),
        Input("https://example.org/far", "far"),
    )
    assert job.executable_inputs == {"tool"}
    assert list(map(job.destination, job.outputs)) == ["/jobs/sub/x", "/jobs/dir", "gsiftp://example.org/all"]


def test_only_listed_outputs_come_back_unless_the_whole_folder_is_kept():
    assert with_relations("").outputs == ()
    assert with_relations('(outputfiles=(/ ""))').outputs is None


def test_each_relation_is_a_command():
    job = read_one("&(executable=x)\n(wallTime = 5)\n(gmlog=log)(memory=1)\n(memory=2)")
    assert [(command.name, command.value, command.line, command.means) for command in job.commands] == [
        ("executable", "x", 1, ("executable",)),
        ("walltime", "5", 2, ("batch_runtime",)),
        ("gmlog", "log", 3, ("arc_rsl",)),
        ("memory", "1", 3, ()),
        ("memory", "2", 4, ("request_memory",)),
    ]
    assert (job.commands[3].fate, job.memory) == ("dropped", 2 * MIB)


@pytest.mark.parametrize(
    "relation",
    [
        '(gmlog="log")',
        '(queue!="slow")',
        '(count="4")',
        '(notify="bc a@example.org b@example.org")',
        '(architecture="amd64")',
        '(runtimeenvironment>="APPS/X-1.0" "a, b")',
        '(|(runtimeenvironment="A")(&(runtimeenvironment="B")(runtimeenvironment="C")))',
        '(inputfiles=("a" "https://example.org/a" "cache=no"))',
        '(outputfiles=("a" "https://example.org;overwrite=yes/a"))',
        '(outputfiles=("@list" ""))',
        '(middleware>="nordugrid-arc-6.0")',
    ],
)
def test_xrsl_to_xrsl_loses_nothing(relation):
    translation = written(with_relations(relation))
    assert text_of(translation) == f'&(executable="run.sh")\n {relation}\n'
    assert {fate.kind for fate in translation.fates} == {"exact"}


def test_relations_that_ride_along_keep_fates_of_their_own():
    fates = fates_of(written(with_relations("(rerun=2)(memroy=5)")))
    assert (fates["rerun"].kind, fates["rerun"].result) == ("exact", '(rerun="2")')
    assert (fates["memroy"].kind, fates["memroy"].reason) == ("dropped", "ARC ignores memroy; check its spelling")


def test_of_alternatives_the_first_is_used():
    job = with_relations("(|(&(queue=a)(walltime=1))(queue=b))")
    assert (job.queue, job.wall_time, job.commands[1].fate) == ("a", 60, "approximate")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('(jobname="open)', "never closed"),
        ("(jobname=^", "never closed"),
        ("(jobname=a", "never closed"),
        ("(* open", "comment is never closed"),
        ("(jobname a)", "expected ="),
        ("(jobname=a=b)", "in quotes"),
        ("(jobname=a b)", "one value"),
        ("(jobname=\u201ca\u201d)", "curly quote"),
        ("(jobname=$HOME)", "substitution"),
        ("(jobname=a #)", "expected a value"),
        ("(jobname=a))", "follows the end"),
        ("(jobname<a)", "only ="),
        ("(jobname=a)\n(jobname=b)", "given again"),
        ("(+(jobname=a))", "whole jobs"),
        ("(walltime=1:30)", "not a time"),
        ("(memory=2GB)", "whole number of MB"),
        ("(count=0)", "whole number"),
        ("(countpernode=2)", "needs count"),
        ("(join=yes)", "no stdout"),
        ("(inputfiles=a)", "must have the form"),
        ("(inputfiles=((a) b))", "plain values"),
        ('(inputfiles=(../a ""))', "outside"),
        ("(executables=absent)", "not an input"),
        ("(environment=(A))", "must have the form"),
        ("(notify=me)", "addresses"),
        ("(runtimeenvironment=)", "no value"),
        ("(jobname=\0)", "NUL"),
        ("(arguments=" + "(" * 100_000, f"limit of {MAX_DEPTH}"),
        ("(&" * 100_000, f"limit of {MAX_DEPTH}"),
        ("(rsl_substitution=(A xx)" + "(A $(A)$(A))" * 100 + ")", "substitutions add more"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_name_their_line(text, cause):
    with pytest.raises(InputError, match=rf"^job\.xrsl:2: .*{cause}"):
        with_relations("\n" + text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "found nothing"),
        ("&(stdout=x)", "no executable"),
        ("+" + "(&(executable=x))" * 3, "limit of 2 jobs"),
        ("(count=1)" * 1001, "1,000 relations"),
    ],
    ids=lambda text: text[:30],
)
def test_unusable_files(text, cause):
    with pytest.raises(InputError, match=cause):
        read_all(text, max_jobs=2)


NAMES = "arguments stdin stdout join inputfiles outputfiles executables environment count countpernode memory queue"
NAMES += " walltime runtimeenvironment notify architecture benchmarks lifetime middleware rsl_substitution dryrun"
VALUES = st.lists(st.sampled_from(['""', "a", "2", "yes", "/", "a@b", "(a b)", "()", '(@a "")', "((a))"]), max_size=2)
RELATIONS = st.builds("({}={})".format, st.sampled_from(NAMES.split()), VALUES.map(" ".join))


@given(st.lists(RELATIONS | RELATIONS.map("(|{0}{0})".format) | st.text("()&|+=$#^*\"' a", max_size=4), max_size=3))
def test_any_text_is_refused_or_has_a_fate_for_each_line(parts):
    try:
        job = with_relations("".join(parts))
    except InputError as error:
        assert (error.file, error.line) == ("job.xrsl", 1)
    else:
        assert len(written(job).fates) == len(job.commands)
