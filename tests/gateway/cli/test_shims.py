import shutil
import subprocess
from pathlib import Path

import pytest

from gateway.cli.shims import COMMANDS
from gateway.cli.verbs import VERBS

EXAMPLE = Path(__file__).parents[3] / "examples" / "shims"


def through_shims(user, script):
    user.run("shims", "my bin")
    env = user.env | {"PATH": f"{user.folder / 'my bin'}:{user.env['PATH']}"}
    done = subprocess.run(["sh", "-c", script], cwd=user.folder, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_script_for_htcondor_runs_unchanged(user):
    shutil.copytree(EXAMPLE, user.folder, dirs_exist_ok=True)
    user.write("json.py", "raise SystemExit('the folder is on the import path')")
    assert through_shims(user, "./run.sh").endswith("0 squares 0 4 0\n1 squares 5 4 1\n2 squares 0 4 0\n4\n9\n16\n")


@pytest.mark.sites
def test_the_script_gives_the_same_answers_on_the_real_pool(user, sites, scratch):
    for folder in (user.folder, scratch):
        shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    scratch.chmod(0o777)
    assert through_shims(user, "./run.sh") == sites.run("./run.sh", cwd=scratch, timeout=240).stdout


COMPARISON = r"""
set -f
printf 'executable=/bin/true\nhold=true\nrequirements=false\n+N=ProcId*2\nqueue 2\n' >job.sub
c=$(condor_submit -terse job.sub | cut -d. -f1)
try() {
    out=$("$@" 2>/dev/null) || { echo "$1 exits with $?"; return; }
    echo "$1" $(echo "$out" | grep -v -e '-- Schedd' -e 'all users' -e '^Job .* start:' |
        sed -e "s/\b$c\./C./g; s/\(ID: \|cluster \|== *\)$c/\1C/; s/$(id -un)/ME/g" |
        sed 's|[0-9]*/[0-9]* *[0-9]*:[0-9]*|DATE|')
}
try condor_q $c; try condor_q $c -hold; try condor_q $c -totals; try condor_q $c -hold -run; try condor_q $c -bad
try condor_q $c -af:jh N; try condor_q $c.1 -af:lr N; try condor_q $c -format '%02d;' N -format '%s' Nope
try condor_qedit $c A 1 B=2; try condor_qedit $c.1 'A = -5'; try condor_qedit -jobids $c.0 -dry-run A 9
try condor_qedit $c A; try condor_qedit $c A 'a b'; try condor_qedit $c Owner '"x"'; try condor_qedit $c.7 A 1
try condor_prio -p 5 $c; try condor_prio -2 $c.1; try condor_prio $c; try condor_q $c -af A B JobPrio
try condor_release $c.0; try condor_release $c.0; try condor_hold $c.0; try condor_hold $c.0
try condor_release -constraint "ClusterId==$c"
try condor_q $c; try condor_vacate_job $c.0; try condor_vacate_job $c; try condor_rm $c.7; try condor_rm $c.0
try condor_rm $c 99999999; try condor_config_val nosuch; try condor_config_val OPSYS; try condor_status -const false
"""


@pytest.mark.sites
def test_output_and_exit_codes_are_those_of_the_real_tools(user, sites, scratch):
    real = sites.run("sh", "-c", COMPARISON, cwd=scratch).stdout
    for ours, theirs in zip(through_shims(user, COMPARISON).splitlines(), real.splitlines(), strict=True):
        assert ours == theirs


def test_every_shim_names_a_verb_and_passes_words_and_status_on(user):
    assert {command.split()[0] for command in COMMANDS.values()} <= set(VERBS)
    script = "condor_version; condor_config_val 'a $b' 2>&1; echo $?; condor_vacate_job -help"
    version, platform, error, status, usage, *_ = through_shims(user, script).splitlines()
    assert version.startswith("$CondorVersion: 25.") and platform.startswith("$CondorPlatform: ")
    assert (error, status) == ("Not defined: A $B", "1")
    assert usage.startswith("Usage: gridgate vacate-job")


@pytest.mark.parametrize("kind", ["file", "link", "broken link", "folder"])
def test_nothing_foreign_is_overwritten(user, kind):
    user.run("shims", "ours")
    user.run("shims", "ours")
    path = user.write("bin/condor_rm", "mine")
    if kind != "file":
        path.unlink()
        path.mkdir() if kind == "folder" else path.symlink_to("../ours/condor_q" if kind == "link" else "gone")
    assert "has its own condor_rm" in user.run("shims", "bin", status=1).stderr
    assert list(path.parent.iterdir()) == [path]
    assert kind != "file" or path.read_text() == "mine"
