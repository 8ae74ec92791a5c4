import pytest

from translators.formats import format_of, is_job_file

SCRIPT = "#!/bin/bash\n#SBATCH -t 1\ndate\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.XRSL", "", "xrsl"),
        ("a.sbatch", "", "sbatch"),
        ("a.sub", "executable = x\nqueue\n", "submit"),
        ("a.sub", SCRIPT, "sbatch"),
        ("a.sh", SCRIPT, "sbatch"),
        ("a", "#!/usr/bin/env condor_submit\n#SBATCH -t 1\nqueue\n", "submit"),
        ("a", "+Attr = 1\nqueue\n", "submit"),
        ("a", " &(executable=x)", "xrsl"),
        ("a", "+\n(&(executable=x))", "xrsl"),
        ("a", "(* hello *)&(executable=x)", "xrsl"),
    ],
)
def test_the_format_is_told_by_name_or_content(name, text, expected):
    assert format_of(name, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.submit", "", True),
        ("run.sh", SCRIPT, True),
        ("job", "# mine\nexecutable = x\nqueue 2\n", True),
        ("run.sh", "#!/bin/sh\ndate\n", False),
        ("README.md", "Write this:\nexecutable = x\nqueue\n", False),
    ],
)
def test_job_files_are_told_from_their_neighbours(name, text, expected):
    assert is_job_file(name, text) is expected


@pytest.mark.parametrize("name", ["a", "a.sub", "a.sbatch", "a.xrsl", "a.sh"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("executable = x\nqueue\n", "submit"),
        ("&(executable=x)", "xrsl"),
        (SCRIPT, "sbatch"),
        ("#!/bin/bash\ndate\n", "sbatch"),
        (f"{SCRIPT}cat <<END\nexecutable = x\nqueue\nEND\n", "sbatch"),
    ],
)
def test_the_content_outranks_the_name(name, text, expected):
    assert format_of(name, text) == expected
