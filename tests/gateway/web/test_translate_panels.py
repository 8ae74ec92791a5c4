"""The Translate view's answers, held against the command line's."""

import json
import os
import re

import pytest

from gateway import cli
from gateway.api.job_files import MOST_PASTED
from translators.targets import TARGETS

FILES = {
    "job.sub": "executable = a\ngetenv = true\nmax_retries = 2\nrank = Mips\nqueue 2\nrequest_gpus = 1\nqueue\nlog = l",
    "named.sub": "executable = $ENV(DATA_DIR)/a\ngetenv = DATA_DIR\nqueue",
    "job.sbatch": "#!/bin/bash\n#SBATCH --export=DATA_DIR\n#SBATCH -o %u.out -t 1:30\necho hi\n",
    "job.xrsl": '&(executable="a")(walltime=2)(rerun=2)',
}
SEVERITY = ["exact", "emulated", "approximate", "dropped"]


@pytest.fixture
def compare(idle_server):
    def compare(text, status=200, **choices):
        return idle_server.post("/page/translate", status, **{"text": text, "targets": ["slurm"], **choices})

    return compare


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """It runs a command on a file, in a shell that has the variables that FILES read."""
    monkeypatch.chdir(tmp_path)
    for name, value in {"GRIDGATE_HOME": str(tmp_path / "home"), "DATA_DIR": "/data", "USER": "me"}.items():
        monkeypatch.setenv(name, value)
    kept = {"GRIDGATE_HOME", "DATA_DIR", "USER", "PATH", "HOME"}
    for name in set(os.environ) - kept:
        monkeypatch.delenv(name)

    def command(verb, name, text, *flags):
        (tmp_path / name).write_text(text)
        cli.main([verb, name, *flags])
        return capsys.readouterr()

    return command


def fates(answer, target):
    return {(row["line"], row["command"]): row["cells"][target]["fate"] for row in answer["rows"]}


@pytest.mark.parametrize("name", FILES)
def test_the_fates_are_those_of_the_command_that_was_chosen(compare, command, name):
    audited = compare(FILES[name], name=name, targets=[*TARGETS, "local"], audit=True)
    for target in (*TARGETS, "local"):
        jobs = json.loads(command("audit", name, FILES[name], "--to", target, "--format", "json").out)["jobs"]
        every = sorted((fate for job in jobs for fate in job["fates"]), key=lambda fate: SEVERITY.index(fate["fate"]))
        assert fates(audited, target) == {(fate["line"], fate["command"]): fate["fate"] for fate in every}
    translated = compare(FILES[name], name=name, targets=TARGETS)
    for target in TARGETS:
        told = command("translate", name, FILES[name], "--to", target, "--out", "made").err
        lines = {int(line) for line in re.findall(r"(?m)^\S+:(\d+): \S+(?: is approximate| is dropped|: no job)", told)}
        assert {line for (line, _), fate in fates(translated, target).items() if fate in SEVERITY[2:]} == lines


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("executable = $ENV(HOME)/run\ngetenv = true\nnice_user = true\nqueue", [1, 2, 3]),
        (FILES["job.sbatch"], [2, 3]),
    ],
)
def test_it_says_which_lines_take_values_from_the_shell_that_submits(compare, text, lines):
    warnings = compare(text)["warnings"]
    assert sorted(int(each.split(":")[1]) for each in warnings if "the shell that submits gives" in each) == lines


@pytest.mark.parametrize("audit", [False, True])
@pytest.mark.parametrize("size", [5, 100_000])
def test_a_mistake_after_the_first_queue_statement_is_found(compare, command, audit, size):
    text = "executable = a\nqueue {}\nrequest_memory = 2 gigs\nqueue"
    (error,) = compare(text.format(size), audit=audit)["columns"][0]["errors"]
    assert error.startswith("job.sub:3: request_memory") and error in command("audit", "job.sub", text.format(5)).err


def test_the_language_is_told_and_can_be_chosen(compare):
    assert compare('# mine\n&(executable="a")')["language"] == "xrsl"
    script = "#!/bin/sh\nqueue -x\n"
    assert compare(script)["language"] == "submit"
    chosen = compare(script, language="sbatch")
    assert (chosen["name"], chosen["runs_itself"], chosen["columns"][0]["errors"]) == ("run.sbatch", True, [])
    assert "would read this as a submit file" in compare(script, language="sbatch", name="x")["warnings"][0]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("include : common.inc\nqueue", "`common.inc` needs files, and none are read here; put what it gives in the"),
        ("include command : gen\nqueue", "`gen` is run only by `submit`; put its output in the text"),
        ("use template : mine\nqueue", "put its lines in the text itself"),
        ("#!/bin/sh\n#BSUB -n 1\ndate", "name it as `executable` in a submit file"),
    ],
)
def test_advice_can_be_followed_on_the_page(compare, text, advice):
    assert advice in compare(text)["columns"][0]["errors"][0]


def test_a_random_number_is_the_same_in_every_column(compare):
    answer = compare("executable = a\narguments = n$RANDOM_INTEGER(1000000,9999999)\nqueue", targets=TARGETS)
    assert len({re.search(r"n\d{7}", each["documents"][0][2])[0] for each in answer["columns"]}) == 1


def test_too_long_a_text_is_refused_with_a_way_on(compare):
    assert "use `gridgate translate`" in compare("#" * (MOST_PASTED + 1), 400)["error"]
