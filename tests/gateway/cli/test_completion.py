import shutil
import subprocess

import pytest

from tests.support import command_docs

CASES = [
    ("qe", ["qedit"]),
    ("q -bet", ["-better-analyze", "-better-analyse"]),
    ("submit job.sub --w", ["--wait"]),
    ("agent st", ["start", "stop", "status"]),
    ("completion ", ["bash", "zsh"]),
    ("submit ", []),
    ("sites ", ["list", "add", "set", "remove", "check", "login", "clean"]),
    ("translate job.sub --to s", ["slurm", "sge", "submit"]),
    ("audit --format ", ["text", "json", "html"]),
]
# zsh completes only at a terminal, so its three helpers are replaced by ones that print what they are offered.
DRIVERS = {
    "bash": """eval "$1"; shift; COMP_WORDS=(gridgate "$@"); COMP_CWORD=$#; _gridgate; echo "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; _files() { :; }; compadd() { echo ${(M)${(P)2}:#$PREFIX*}; }
        _describe() { echo ${(M)${${(P)2}%%:*}:#$PREFIX*}; }
        eval "$1"; shift; words=(gridgate "$@"); CURRENT=$#words; PREFIX=$words[-1]; _gridgate""",
}


@pytest.mark.parametrize("shell", DRIVERS)
def test_the_shell_completes_verbs_flags_and_subcommands(user, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = user.run("completion", shell).stdout
    for line, expected in CASES:
        command = [shell, "-c", DRIVERS[shell], shell, script, *line.split(" ")]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == expected


def test_the_manual_lists_today_s_verbs_and_flags():
    assert command_docs.PAGE.read_text() == command_docs.page(), "run `python -m tests.support.command_docs`"
