"""What the readers say of variables that they lack, lines that they skip, and text that is broken."""

import pytest

from tests.support.submit import described
from translators import formats, targets
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.reading import ReadContext
from translators.translation import Order


def read(text, name="job", **context):
    """The jobs, and the warnings."""
    warnings = []
    jobs = list(formats.read(text, ReadContext(file=name, cwd="/w", warn=warnings.append, **context)))
    return jobs, list(map(str, warnings))


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        ("arguments = $ENV(DATA)/x\nqueue 3", 2),
        ("place = $ENV(DATA)\ninput = $(place)\nqueue", 3),
        ("name = DATA\n+Place = $ENV($(name))\nqueue", 3),
        ("if defined $ENV(DATA)\nendif\nqueue", 2),
        ("arguments = $(x)\nqueue x in $ENV(DATA)", 3),
    ],
)
def test_an_unset_variable_is_named_with_the_line_that_reads_it(lines, line):
    text = f"executable = a\n{lines}"
    (warning,) = read(text)[1]
    assert warning.startswith(f"job:{line}: DATA is not set in this shell, so $ENV(DATA) is `UNDEFINED`")
    assert read(text, environ={"DATA": "d"})[1] == []
    assert read(text, read_variables=False)[1][0].startswith(f"job:{line}: the shell that submits gives DATA")


def test_a_default_draws_a_warning_only_where_no_variable_is_read():
    text = "executable = a\narguments = $ENV(DATA:here)\nqueue"
    assert read(text)[1] == []
    assert "is shown as `here`" in read(text, read_variables=False)[1][0]


def test_the_fate_of_getenv_names_the_variables_that_are_not_set():
    (job,), _ = read("executable = a\ngetenv = A, data_dir, X_*\nqueue", environ={"A": "1"})
    (written,) = targets.write("submit", [Order(job_from_ad(*job))])
    assert (written.fates[1].kind, written.fates[1].reason) == ("exact", "not set in this shell: data_dir")
    assert "getenv = A, data_dir, X_*\n" in written.documents[0].text


def test_a_script_is_told_of_the_variables_that_it_lacks():
    text = "#!/bin/bash\n#SBATCH --export=ALL,DATA_DIR,B=1\n#SBATCH -o %u.out\nenv"
    export, output = read(text)[1]
    assert export.startswith("job:2: --export: DATA_DIR is not set in this shell")
    assert output == "job:3: --output: USER is not set in this shell, so %u is `user`"
    assert read(text, environ={"DATA_DIR": "d", "USER": "me"})[1] == []


def test_skimming_keeps_the_ids_and_reads_every_queue_statement():
    warnings = []
    text = "arguments = $(x)\nqueue 2 x in a b c\narguments = late\nqueue 4\nqueue"
    jobs = described(text, skim_after=3, warn=warnings.append)
    assert [(ad["ProcId"], job_from_ad(ad).arguments) for ad, _ in jobs] == [
        *((0, ("a",)), (1, ("a",)), (2, ("b",))),
        *((6, ("late",)), (10, ("late",))),
    ]
    assert "it has 11 jobs" in warnings[0].text


@pytest.mark.parametrize("rest", ["", "\nqueue"])
def test_an_error_names_the_include_that_was_skipped(rest):
    with pytest.raises(InputError, match=r"(?s)skipped line:.*job:1: the command `make-lines` is run only by"):
        read(f"include command : make-lines{rest}")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('&(executable="a")\n(jobname="n")\n(arguments="x"\n(stdout="o")\n(stderr="e")', 3, r"arguments .* add \)"),
        ('&(executable="a"\n\n(count>=2)', 1, "executable is never closed"),
        ('&(executable="a"\n(|(queue=a)(queue=b))', 1, "executable is never closed"),
        ('&(executable="a")\n(inputfiles=\n("a" "")\n("b" "")\n(stdout="o")', 2, "inputfiles is never closed"),
        ('&(executable="a")\n(inputfiles=\n("a" ""\n("b" ""))\n(stdout="o")', 3, "after its list"),
        ('&(executable="a")\n(inputfiles=\n("a" ""\n("b" ""))', 3, "never closed"),
        ('&(executable="a")\n(arguments="x)\n(stdout="o")\n(stderr="e")', 2, "quote is never closed"),
        ('&(executable="a")\n(arguments=x")\n(stdout="o")\n(stderr="e")', 2, "quote is never closed"),
        ('&(executable="a")\n(inputfiles=("a "")\n("b" "")\n("c" ""))', 2, "quote is never closed"),
        ('&(executable="a")\n(arguments="two\nlines")\n(stdout=a=b)', 4, "in quotes"),
        ('&(executable="a")\n(environment=("A" "1")\n(B=2))', 3, "in quotes"),
        ('&(executable="a")\n(stdout\n\n"o")', 2, "expected ="),
        ('# mine\n&(executable="a")', 1, "starts no comment"),
        ('&(executable="a")\n(count=2) # mine\n', 2, "starts no comment"),
        ('&executable="a")\n(stdout="o")', 1, "check the parentheses|expected"),
        ('executable="a")\n(stdout="o")', 1, "check the parentheses"),
        ('(executable "a")', 1, "expected ="),
    ],
)
def test_broken_xrsl_is_read_as_xrsl_and_blamed_where_the_mistake_starts(text, line, cause):
    with pytest.raises(InputError, match=rf"^job:{line}: .*({cause})"):
        read(text)


def test_a_value_that_looks_like_a_relation_stays_a_value():
    (job,), _ = read('&(executable="a")(inputfiles=("x=1.dat" ""))')
    assert job_from_ad(job.ad).inputs[0].name == "x=1.dat"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("executable = a\nrequirements = x && \\\n (Arguments == 1) && \\\n (JobName = 2)", "submit"),
        ("#SBATCH -t 1\n(cd x; make)", "sbatch"),
        ("#!/bin/sh\n#PBS -l nodes=1\n(stdout=x; make)", "pbs"),
        ("#!/bin/sh\n#BSUB -n 1\n(stdout=x; make)", "submit"),
    ],
)
def test_parentheses_alone_do_not_make_xrsl(text, language):
    assert formats.format_of("job", text) == language


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("arguments = C:\\data\\\noutput = x.out", "`output` below is part of the value; put the whole value in"),
        ("arguments = -v \\\n D:\\\r\n+Label = 1", "`+Label` below"),
        ("transfer_output_files = out\\\nRequirements = true", "leave that backslash out"),
        ("folder = C:\\data\\\nqueue", "`queue` below"),
        ('arguments = "C:\\data\\"\noutput = x.out', ""),
        ("arguments = fit \\\n output=x.out", ""),
        ("arguments = C:\\data\\\nmodel=3", ""),
        ("environment = A=1;\\\nlog=2", ""),
    ],
)
def test_a_folder_s_last_backslash_that_takes_in_a_command_draws_a_warning(lines, words):
    warnings = [each for each in read(f"executable = a.bat\n{lines}\nqueue")[1] if "backslash" in each]
    assert [each.startswith("job:2: ") and words in each for each in warnings] == [True] * bool(words)
