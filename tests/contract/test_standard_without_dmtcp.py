"""What the standard universe does with no DMTCP."""

import os
import socket
import subprocess
import sys

import pytest

from tests.support import places
from translators.runner.keeper.gate import HOST, Gate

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


def test_checkpoint_says_that_the_job_is_not_under_dmtcp(user):
    user.configure('[pool]\ndmtcp = "/nowhere"')
    user.script("run.sh", "exec sleep 1000")
    user.await_job(user.submit(f"{JOB}queue"), JobStatus=2)
    assert "it may lack DMTCP" in user.run("checkpoint", "1.0", status=1).stderr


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
