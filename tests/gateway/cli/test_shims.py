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


BYTES = r"""
set -f
printf 'executable=/bin/true\nhold=true\nlog=log\n+S="a<b&\\"c"\n+L={1,"x"}\n+E=ProcId=?=1\n' >job.sub
printf '+B=true\n+Wide="abcdefghij"\nqueue 2\n' >>job.sub
printf 'executable=/bin/sh\narguments=-c false\nlog=ran\nqueue\n' >ran.sub
r=$(condor_submit -terse ran.sub | cut -d. -f1)
c=$(condor_submit -verbose job.sub | tee verbose | sed -n 's/^\*\* Proc \(.*\)\.0:$/\1/p')
try() {
    echo "$@" | cut -d' ' -f1
    { "$@" 2>/dev/null; echo "status $?"; } | grep -v -e '^-- ' -e 'all users' | sed -E \
        -e "/xml/! s/ {0,3}\b($c|$r)\.([01]) {0,5}/ID.\2/; s/$(id -un) *|ID: [0-9]+ *//g" \
        -e "s|[ 0-9]{2}/[ 0-9]{2} ..:..|DATE|g"
}
try grep -v ' = ' verbose
for form in -xml -json -long -long:new -long:xml; do try condor_q $c $form -attributes S,L,E,ProcId,B; done
for options in h jh j jl jn lng jt ht h, t; do try condor_q $c -af:$options ProcId Wide JobStatus Nope; done
try condor_q 99999999 -xml; try condor_q $c -nobatch -cputime; try condor_q $c -totals; try condor_q $c -io
try condor_suspend $c.0; try condor_continue $c; try condor_transfer_data $c; try condor_reschedule
try condor_hold -name nosuch 1; try condor_run 'echo out; exit 3'
condor_wait ran >/dev/null
try condor_q -userlog ran -af JobStatus ExitCode NumJobStarts; try condor_history -userlog log -af:j JobStatus
try condor_userlog -total -j $c ran
condor_rm $c >/dev/null; until [ "$(condor_history $c -limit 2 -af ProcId | wc -l)" = 2 ]; do sleep 0.2; done
for form in -xml -json -long; do try condor_history $c.1 -limit 1 $form -attributes S,ProcId; done
try condor_history $c.1 -limit 1 -af:jh JobStatus Wide;  try condor_history $c.1 -limit 1
try condor_history 99999999 -scanlimit 1 -xml; try condor_history 99999999 -scanlimit 1 -json
"""


@pytest.mark.sites
def test_what_programs_parse_has_the_real_tools_bytes(user, sites, scratch):
    real = sites.run("sh", "-c", BYTES, cwd=scratch, timeout=240).stdout
    assert through_shims(user, BYTES).splitlines() == real.splitlines()


def test_a_command_that_we_lack_says_so_and_never_reaches_a_real_one(user):
    user.script("real/condor_novel", "echo reached")
    user.env["PATH"] += f":{user.folder / 'real'}"
    novel, status, known = through_shims(user, "condor_novel 2>&1; echo $?; condor_userprio 2>&1 || true").splitlines()
    assert (novel, status) == (
        f"ERROR: gridgate has no condor_novel. HTCondor's own is {user.folder}/real/condor_novel",
        "1",
    )
    assert "gridgate prio" in known


def test_a_folder_of_the_first_release_keeps_its_owner_s_files_and_gets_the_rest(user):
    mine = user.script("bin/condor_watch_q", "echo mine")
    assert "condor_watch_q is not written" in user.run("shims", "bin").stderr
    assert "mine" in mine.read_text() and (user.folder / "bin/python/htcondor2.py").exists()


def test_the_gateway_s_own_names_are_taken_and_a_site_s_name_chooses_its_jobs(user):
    user.configure('[sites.far]\nresource = "condor ap@far.invalid far.invalid"\n')
    script = """
        set -e; name="-name $(condor_config_val SCHEDD_NAME) -pool $(condor_config_val COLLECTOR_HOST)"
        printf 'executable=/bin/true\\nhold=true\\nqueue' | condor_submit $name - | grep -e Proc.1 -e cluster
        echo queue | condor_submit -terse -disable -name ap@far.invalid executable=/bin/true hold=true
        condor_rm -name far -all; condor_q $name -af:j JobStatus; condor_history -name far -af:j JobStatus
        condor_status -compact -pool $(condor_config_val COLLECTOR_HOST) -af SlotType
        condor_status -schedd -af TotalHeldJobs
    """
    assert through_shims(user, script).splitlines() == [
        *("** Proc 1.0:", "1 job(s) submitted to cluster 1.", "2.0 - 2.0", "All jobs have been marked for removal"),
        *("1.0 5", "2.0 3", "Partitionable", "1"),
    ]
    assert "gridgate sites add" in user.run("q", "-name", "elsewhere", status=1).stderr


def test_watch_q_follows_jobs_to_its_exit_condition_and_the_htcondor_command_sees_them(user):
    user.write("job.sub", "executable = /bin/echo\narguments = hi\noutput = out\nlog = log\nhold = true\nqueue")
    script = """
        htcondor job submit job.sub 2>&1; condor_watch_q -exit any,held,3; echo "status $?"
        { sleep 1; condor_release 1; } & condor_watch_q -clusters 1 -exit all,done -no-table
        condor_watch_q -files log -exit none,active -groupby log; htcondor job status 1 2>&1; condor_userlog -raw log
    """
    printed = through_shims(user, script)
    for part in ("Job 1 was submitted", "1 jobs; 1 held", "status 3", "1 jobs; 1 completed", "\nlog ", "has completed"):
        assert part in printed
    assert printed.splitlines()[-1].startswith("1.0      127.0.0.1 ")


def test_the_htcondor_command_and_watch_q_follow_a_dag_with_all_its_nodes(user):
    user.script("gate.sh", f"until [ -e {user.folder}/open ]; do sleep 0.1; done")
    user.write("x.dag", "JOB a {\nexecutable = gate.sh\n}\nJOB b {\nexecutable = /bin/true\n}\nPARENT a CHILD b\n")
    user.run("submit-dag", "x.dag")
    user.await_job(1, DAG_NodesQueued=1)
    script = """
        htcondor dag status 1 2>&1; echo "status $?"
        { sleep 2; touch open; } & condor_watch_q -clusters 1 -interval 5 -exit all,done
    """
    printed = through_shims(user, script)
    assert "status 0" in printed and "outdated" not in printed and "2 jobs; 2 completed" in printed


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
