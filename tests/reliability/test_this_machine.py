"""Trouble on the gateway's own machine."""

import shutil
import subprocess

import pytest

from tests.support.disks import small_disk
from tests.support.jobs import send
from tests.support.tally import Tally
from tests.support.waiting import eventually


def test_twenty_submits_at_once_share_one_new_store_and_one_agent(user):
    user.script("run.sh", f"echo $1 >>{user.folder}/runs")
    user.write("job.sub", "executable = run.sh\narguments = $(Cluster)\nlog = log\nqueue")
    racers = [user.start("submit", "-terse", "job.sub", stdout=subprocess.PIPE) for _ in range(20)]
    clusters = sorted(int(racer.communicate()[0].partition(".")[0]) for racer in racers)
    assert clusters == list(range(1, 21))
    user.wait()
    assert sorted(map(int, user.read("runs").split())) == clusters
    assert sorted(user.events("log")) == [0] * 20 + [1] * 20 + [5] * 20


def test_a_submit_killed_half_way_queues_nothing(user):
    user.write("job.sub", "executable = /bin/true\nhold = true\nqueue 500000")
    submit = user.start("submit", "job.sub")
    eventually(lambda: list(user.home.glob("spool/files/*/*")))
    submit.kill()
    submit.wait()
    assert user.jobs() == {}
    user.submit("executable = /bin/true\nqueue", "--wait")


BUG = """
import sys
if "gateway.agent" in sys.orig_argv:
    import pkgutil
    owner, name = pkgutil.resolve_name("{owner}"), "{name}"
    def buggy(*arguments, real=getattr(owner, name)):
        if "poison" in repr(arguments).lower():
            raise ZeroDivisionError("a bug")
        return real(*arguments)
    setattr(owner, name, buggy)
"""


@pytest.mark.parametrize(
    ("step", "seconds"),
    [
        ("gateway.placement.local_pool:LocalPool.match", 0),
        ("gateway.agent.site_worker.job_at", 0),
        ("gateway.lifecycle.policy.periodic", 100),
        ("gateway.lifecycle.policy.hold_on_exit", 0),
    ],
)
def test_a_bug_met_on_one_job_holds_that_job_alone(user, step, seconds):
    owner, _, name = step.rpartition(".")
    user.env["PYTHONPATH"] = str(user.write("bug/sitecustomize.py", BUG.format(owner=owner, name=name)).parent)
    poison = 'requirements = Machine != "poison"\nperiodic_remove = NumHolds > 9'
    user.submit(f"executable = /bin/sleep\narguments = {seconds}\n{poison}\nqueue")
    user.submit("executable = /bin/true\nqueue", "--wait")
    user.await_job(1, JobStatus=5)
    assert user.log.count("ZeroDivisionError: a bug") in (1, 2)
    (user.home / "agent.log").unlink()


@pytest.mark.sites  # mounting needs root
@pytest.mark.parametrize("disk", ["folder", "home"])
def test_a_full_disk_costs_no_rerun(user, disk):
    with small_disk(getattr(user, disk)) as (fill, ballast):
        user.configure("[pool]\ncpus = 2")
        tally = Tally(user, None, "local")
        closed = user.write("closed")
        tally.submit(2)
        eventually(lambda: len(tally.runs) == 2)
        if disk == "home":
            tally.submit(2)
            # The jobs' own sandboxes are there too, so they get their room back before they write.
            fill()
            user.write("job.sub", "executable = /bin/true\nqueue 2000")
            assert "space" in user.run("submit", "job.sub", status=1).stderr
            ballast.unlink()
            closed.unlink()
        else:
            fill()
            closed.unlink()
            eventually(lambda: "space" in user.run("q").stdout)
            ballast.unlink()
        tally.assert_each_ran_once()


@pytest.mark.sites
def test_the_agent_rides_out_a_full_disk_under_its_store(request):
    user = request.getfixturevalue("grid_user")
    config = user.read(user.home / "config.toml")
    with small_disk(user.home) as (fill, ballast):
        user.configure(config)
        tally = Tally.at("ssh", request)
        closed = user.write("closed")
        tally.submit(3)
        eventually(lambda: len(tally.runs) == 3)
        user.write(user.home / "agent.log", b" " * 100)  # the rest of this page is room for its complaint
        fill()
        closed.unlink()
        eventually(lambda: "full" in user.log or "space" in user.log or user.events("log").count(5) == 3)
        ballast.unlink()
        tally.assert_each_ran_once()


@pytest.mark.sites
@pytest.mark.parametrize("agent", ["running", "killed"])
def test_a_job_that_keeps_the_disk_full_is_named_and_can_be_removed(user, agent):
    with small_disk(user.home):
        send(
            user,
            "local",
            "sleep 1; while :; do cat /dev/zero >>scratch; sleep 0.2; done",
            "should_transfer_files = YES",
        )
        try:
            eventually(lambda: not shutil.disk_usage(user.home).free)
            if agent == "killed":
                user.kill_agent()
            for command in (["q"], ["why", "1.0"]):
                assert "is full. Job 1.0 has" in " ".join(user.run(*command).stdout.split())
        finally:
            user.run("rm", "1.0")
        eventually(lambda: shutil.disk_usage(user.home).free > 8 << 20)
        user.await_idle()


@pytest.mark.sites
def test_jobs_wait_at_the_limit_on_processes(sites, scratch, login_node_program):
    (scratch / "home").mkdir(0o777)
    (scratch / "home/config.toml").write_text("[pool]\ncpus = 60\n")
    (scratch / "job.sub").write_text("executable = /bin/sleep\narguments = 1\nqueue 60\n")
    commands = (
        f"ulimit -u 40; export GRIDGATE_HOME=$PWD/home PATH={login_node_program.parent}:$PATH\n"
        "gridgate submit job.sub; gridgate wait -wait 200 1; gridgate history -af ExitCode; gridgate agent stop"
    )
    subprocess.run(["chown", "-R", "54321", scratch], check=True)
    alone = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]  # other tests' processes would count
    done = sites.run(*alone, "env", f"HOME={scratch}", "bash", "-ec", commands, user="root", cwd=scratch, timeout=250)
    assert done.stdout.count("\n0") >= 60 and "Traceback" not in (scratch / "home/agent.log").read_text()
