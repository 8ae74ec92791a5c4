"""The examples of docs/troubleshooting.md, typed as their comments say."""

import shlex
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def enter(user, example):
    shutil.copytree(EXAMPLES / example, user.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("value", [None, "Memory >= 512", "Requirements = (Memory >= 512)"])
def test_a_job_that_is_too_big_is_explained_edited_and_run(user, value):
    enter(user, "too-big")
    user.run("submit", "too-big.sub")
    analysis = user.run("q", "-better-analyze", "1.0").stdout
    assert "Step    Matched  Condition\n-----  --------  ---------\n[0]           0  Memory >= 51200\n" in analysis
    assert "the most memory here is 4096" in analysis
    advised = shlex.split(analysis.partition(": gridgate ")[2])
    edited = user.run(*(["qedit", "1.0", "Requirements", value] if value else advised))
    assert edited.stdout == 'Set attribute "Requirements" for 1 matching jobs.\n'
    assert ("need not repeat" in edited.stderr) == str(value).startswith("Requirements")
    assert "can't start" not in user.run("q").stdout
    user.wait("too-big.log")
    assert user.read("too-big.out") == "it fits now\n"


def test_a_flaky_job_is_held_and_released_until_it_succeeds(user):
    enter(user, "flaky")
    user.run("submit", "flaky.sub", "--wait")
    assert user.run("history", "-limit", 1, "-af", "NumJobStarts", "NumHolds", "ExitCode").stdout == "3 2 0\n"
    assert [code for code in user.events("flaky.log") if code in (5, 12, 13)] == [12, 13, 12, 13, 5]
    assert user.read("flaky.out") == "try 3 succeeded\n"


def test_a_missing_output_is_held_explained_and_released(user):
    enter(user, "missing-output")
    user.run("submit", "total.sub", "--wait", status=1)
    analysis = user.run("q", "-analyze", "1.0").stdout
    for words in ("did not write its output total.txt", str(user.folder / "total.err"), "gridgate release 1.0"):
        assert words in analysis
    assert user.read("total.err") == "numbers.txt is empty\n"
    user.write("numbers.txt", "1\n2\n3\n")
    user.run("release", "1.0")
    user.wait("total.log")
    assert user.read("total.txt") == "6\n"
