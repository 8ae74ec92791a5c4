"""What the standard universe does with no DMTCP."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from tests.support import places
from tests.support.waiting import eventually
from translators.runner.keeper.gate import HOST, Gate
from translators.runner.record import read_record

JOB = "universe = standard\nexecutable = run.sh\narguments = \"'a b' c\"\noutput = out\nerror = err\n"


@pytest.mark.sites
def test_at_a_site_the_job_runs_as_vanilla_and_says_why(grid_user):
    user = grid_user
    user.script("run.sh", 'printf "%s\\n" "$@"; exit 3')
    user.write("job.sub", f"{JOB}grid_resource = site slurm\nqueue")
    assert "if its node at slurm has no DMTCP; for checkpoints" in user.run("submit", "job.sub").stderr
    ad = user.await_job(1, JobStatus=4)
    assert (ad["ExitCode"], user.read("out"), user.read("err")) == (3, "a b\nc\n", "")
    assert "the node has no dmtcp_launch" in ad["GridgateExitNote"]
    places.change(user, "slurm", dmtcp="/opt/dmtcp/bin")
    assert "DMTCP" not in user.run("submit", "-dry-run", os.devnull, "job.sub").stderr


def test_in_the_built_in_pool_the_warning_says_how_to_get_checkpoints(user):
    if shutil.which("dmtcp_launch"):
        pytest.skip("needs a machine with no DMTCP on its PATH")
    user.script("run.sh", "true")
    user.write("job.sub", f"{JOB}queue")
    warnings = user.run("submit", "-dry-run", os.devnull, "job.sub").stderr
    assert re.search("this machine has no DMTCP, so the job runs as vanilla; .* `dmtcp` under .pool.", warnings)


def test_checkpoint_says_that_the_job_is_not_under_dmtcp(user):
    user.configure('[pool]\ndmtcp = "/nowhere"')
    user.script("run.sh", "exec sleep 1000")
    user.await_job(user.submit(f"{JOB}queue"), JobStatus=2)
    eventually(lambda: "has no dmtcp_launch in /nowhere" in user.run("checkpoint", "1.0", status=1).stderr)


@pytest.mark.parametrize(
    "place", ["local", *(pytest.param(each, marks=pytest.mark.sites) for each in ("slurm", "ssh"))]
)
def test_sites_check_warns_of_a_setting_that_names_no_folder_of_dmtcp(request, place):
    user = request.getfixturevalue("user" if place == "local" else "grid_user")
    assert "dmtcp " not in user.run("sites", "check", place).stdout
    if place == "local":
        user.configure('[pool]\ndmtcp = "/opt/a b/dmtcp_launch"')
    else:
        places.change(user, place, dmtcp="/opt/a b/dmtcp_launch")
    assert re.search(
        "warn +dmtcp .* no dmtcp_launch in /opt/a b/dmtcp_launch", user.run("sites", "check", place).stdout
    )


@pytest.mark.parametrize(("version", "verdict"), [("4.2.0", "ok"), ("3.1.0", "warn")])
def test_sites_check_tries_the_version(user, version, verdict):
    user.script("dmtcp_launch", f"echo 'dmtcp_launch (DMTCP) {version}'")
    user.configure(f'[pool]\ndmtcp = "{user.folder}"')
    assert re.search(f"{verdict} +dmtcp ", user.run("sites", "check", "local").stdout)


@pytest.mark.parametrize("ending", ["completed", "held", "vacated"])
def test_why_tells_what_kept_a_run_from_being_saved(user, ending):
    user.configure('[pool]\ndmtcp = "/nowhere"')
    user.script("run.sh", "exit 1" if ending == "completed" else f"touch {user.folder}/began; exec sleep 1000")
    job = user.submit(f"{JOB}{'batch_runtime = 3' * (ending == 'held')}\nqueue")
    if ending == "vacated":
        eventually((user.folder / "began").exists)
        user.await_job(job, JobStatus=2)
        user.run("qedit", job, "Requirements", "false")
        user.run("vacate-job", job)
    eventually(lambda: "GridgateUnsaved" in user.job(job))
    answer = user.run("why", job, status=None).stdout
    assert "In its last run, DMTCP could not checkpoint it: the node has no dmtcp_launch in /nowhere" in answer
    assert "Its next run starts from the beginning." in answer


@pytest.mark.parametrize(("interval", "is_warned_of"), [(-5, True), (0, False)])
def test_a_negative_interval_is_accepted_with_a_warning(user, interval, is_warned_of):
    user.write("job.sub", f"universe = standard\nexecutable = /bin/true\ncheckpoint_interval = {interval}\nqueue")
    warnings = user.run("submit", "--strict", "-dry-run", os.devnull, "job.sub").stderr
    assert ("job.sub:3: a negative checkpoint_interval acts as 0" in warnings) == is_warned_of


def test_a_windows_job_gets_no_advice_on_dmtcp(user):
    user.script("run.sh", "true")
    user.write("job.sub", f'{JOB}requirements = OpSys == "WINDOWS"\nqueue')
    warnings = user.run("submit", "job.sub").stderr
    assert "since it is a Windows job" in warnings and "dmtcp_launch" not in warnings
    assert "since it is a Windows job" in user.run("why", "1.0", status=None).stdout


@pytest.mark.parametrize(
    ("lines", "expected"), [("", (0, None)), ("saved=9\nsaved_at=70\nsaved=10\nsaved_at=80\n", (10, 80))]
)
def test_a_record_tells_of_its_last_checkpoint_if_any(lines, expected):
    record = read_record(f"{lines}exit=0\nend\n".encode())
    assert (record.saved, record.saved_at) == expected


def test_the_audit_of_a_windows_job_at_a_pool_says_why_it_has_no_checkpoints(user):
    user.script("run.sh", "true")
    user.write("job.sub", f'{JOB}checkpoint_interval = 60\nrequirements = OpSys == "WINDOWS"\nqueue')
    user.configure('[sites.campus]\nresource = "condor ap.invalid cm.invalid"')
    assert " ".join(user.run("audit", "job.sub", "--site", "campus").stdout.split()).count("is a Windows job") == 2


IN_A_TREE = """
import os, signal, sys, time
from translators.runner.keeper.tree import Tree
tree = Tree(lambda: os.execv(sys.executable, [sys.executable, "-c", sys.argv[1]]), [])
while tree.tend():
    time.sleep(0.01)
print(os.waitstatus_to_exitcode(tree.status), tree.crashes)
"""
ACROSS_EXEC = """
import os, signal, sys, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
{}
os.execv(sys.executable, ["python", "-c", "import signal; signal.pthread_sigmask(signal.SIG_SETMASK, [])"])
"""


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (ACROSS_EXEC.format("signal.pthread_kill(threading.get_ident(), signal.SIGUSR2)"), "0 0"),
        (ACROSS_EXEC.format("os.kill(os.getpid(), signal.SIGUSR2)"), "-12 0"),
        ("import os; os.system('ulimit -c 0; kill -SEGV $$'); os.system('kill -KILL $$')", "0 1"),
    ],
    ids=["DMTCP's signal", "the job's own", "a child's crash"],
)
def test_the_keeper_drops_only_dmtcp_s_stray_signal_and_sees_a_child_crash(program, expected):
    assert subprocess.check_output([sys.executable, "-c", IN_A_TREE, program], text=True).strip() == expected


def test_the_setting_must_be_a_full_path(user):
    user.configure('[pool]\ndmtcp = "bin"')
    assert "config.toml:2: " in (error := user.run("config", status=1).stderr) and "full path of a folder" in error


def test_the_coordinator_may_write_to_a_process_that_has_just_left():
    gate = Gate(lambda: None)
    with gate.back.dup() as coordinator, socket.create_connection((HOST, gate.port), 30) as process:
        coordinator.settimeout(30)
        gate.open()
        with coordinator.accept()[0] as connection:
            process.close()
            assert connection.recv(1) == b""
            assert connection.sendall(bytes(1 << 22)) is None


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another user")
def test_only_the_job_s_user_reaches_the_coordinator():
    gate = Gate(lambda: None)
    with gate.back.dup() as coordinator:
        coordinator.settimeout(30)
        gate.open()
        for port in (gate.port, gate.command_port):
            connect = f"socket.create_connection(({HOST!r}, {port}), 30)"
            as_nobody = f"import encodings.idna, os, socket; os.setuid(65534); print({connect}.recv(1))"
            assert subprocess.check_output([sys.executable, "-c", as_nobody], text=True) == "b''\n"
            with socket.create_connection((HOST, port), 30) as own:
                own.sendall(b"!")
                with coordinator.accept()[0] as first:
                    assert first.recv(1) == b"!"
