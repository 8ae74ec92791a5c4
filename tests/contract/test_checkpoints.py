"""Jobs that save their files, are stopped, and go on from there."""

import shutil

import pytest

from tests.support import places
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

EXAMPLE = places.REPOSITORY / "examples" / "checkpoint"
JOB = "executable = run.sh\noutput = out\nerror = err\n"
# Each start goes one step further. The third waits to be stopped, once.
STEPS = """
    step=$(($(cat state 2>/dev/null) + 1))
    echo $step; echo e$step >&2; echo $step >state; echo >made.$step
    if [ $step = 3 ] && [ ! -e "$1/waited" ]; then echo >"$1/waited"; exec sleep 1000; fi
    echo $step >>"$1/steps"
    [ $step = 4 ] || exit 85
"""
EVICTED = """
    if [ -d saved ]; then cat saved/state input; exit; fi
    trap 'mkdir saved; echo farewell >saved/state; exit 0' TERM
    echo first; echo changed >input; echo >"$1/waited"
    while :; do sleep 0.1; done
"""


def submit(user, folder, script, commands):
    user.script(f"{folder}/run.sh", script).parent.chmod(0o777)
    return user.submit(f"{JOB}arguments = {user.folder / folder}\n{commands}\nqueue", cwd=folder)


def await_waiting(user, folder, job):
    eventually((user.folder / folder / "waited").exists, 240)
    user.await_job(job, JobStatus=2)


def kept(user):
    return list(user.home.glob("spool/*/checkpoints/*/*"))


@pytest.mark.parametrize(
    "place", ["local", *(pytest.param(p, marks=pytest.mark.sites) for p in ("slurm", "ssh", "rest", "arc"))]
)
def test_a_vacated_job_resumes_from_its_files(request, place):
    user = request.getfixturevalue("user" if place == "local" else "grid_user")
    user.write("evicted/input", "original\n")
    site = f"grid_resource = site {place}\n"
    on_eviction = "when_to_transfer_output = ON_EXIT_OR_EVICT\ntransfer_checkpoint_files = saved, input"
    jobs = {
        "steps": submit(user, "steps", STEPS, f"{site}checkpoint_exit_code = 85"),
        "evicted": submit(user, "evicted", EVICTED, f"{site}{on_eviction}\ntransfer_input_files = input"),
    }
    for folder, job in jobs.items():
        await_waiting(user, folder, job)
    user.run("vacate-job", *jobs.values())
    user.wait(*jobs.values())

    assert user.read("steps/steps").split() == ["1", "2", "3", "4"]
    assert (user.read("steps/out"), user.read("steps/err")) == ("1\n2\n3\n4\n", "e1\ne2\ne3\ne4\n")
    assert sorted(path.name for path in user.folder.glob("steps/made.*")) == [f"made.{step}" for step in range(1, 5)]
    assert user.read("evicted/out") == "first\nfarewell\nchanged\n"
    assert [(ad["ExitCode"], ad["NumJobStarts"]) for ad in user.jobs().values()] == [(0, 2), (0, 2)]
    assert not kept(user)


@pytest.mark.sites
@pytest.mark.parametrize("place", ["arc", "condor"])
def test_a_job_restarts_in_place_at_any_site(grid_user, place):
    script = "step=$(($(cat state 2>/dev/null) + 1)); echo $step | tee state; [ $step = 3 ] || exit 85"
    grid_user.wait(submit(grid_user, "a", script, f"grid_resource = site {place}\ncheckpoint_exit_code = 85"))
    assert (grid_user.read("a/out"), grid_user.read("a/state")) == ("1\n2\n3\n", "3\n")


def test_the_example_counts_each_number_once(user):
    shutil.copytree(EXAMPLE, user.folder, dirs_exist_ok=True)
    user.run("submit", "count.sub")
    eventually(lambda: kept(user))
    user.run("vacate-job", 1)
    user.wait(1)
    assert user.read("count.out").split() == [str(number) for number in range(1, 31)]
    assert user.job(1)["NumJobStarts"] == 2


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_a_hold_keeps_the_last_checkpoint(user, transfer):
    job = submit(user, "a", STEPS, f"checkpoint_exit_code = 85\nshould_transfer_files = {transfer}")
    await_waiting(user, "a", job)
    user.run("hold", job)
    user.run("release", job)
    user.wait(job)
    assert user.read("a/out") == "1\n2\n3\n4\n"
    assert user.read("a/steps").split() == (["1", "2", "3", "4"] if transfer == "YES" else ["1", "2", "4"])


@pytest.mark.sites
@pytest.mark.parametrize("place", ["slurm", "arc"])
def test_a_hold_at_a_site_keeps_the_last_checkpoint(grid_user, place):
    job = submit(grid_user, "a", STEPS, f"grid_resource = site {place}\ncheckpoint_exit_code = 85")
    await_waiting(grid_user, "a", job)
    grid_user.run("hold", job)
    eventually(lambda: kept(grid_user), 240)
    grid_user.run("release", job)
    grid_user.wait(job)
    assert grid_user.read("a/steps").split() == grid_user.read("a/out").split() == ["1", "2", "3", "4"]


def test_a_job_that_had_to_be_killed_keeps_its_earlier_checkpoint(user):
    script = """
        if [ ! -e state ]; then echo good >state; exit 85; fi
        if [ -e "$1/waited" ]; then exec cat state; fi
        trap '' TERM; echo half >state; echo >"$1/waited"; exec sleep 1000
    """
    commands = "checkpoint_exit_code = 85\nwhen_to_transfer_output = ON_EXIT_OR_EVICT\njob_max_vacate_time = 0"
    job = submit(user, "a", script, commands)
    await_waiting(user, "a", job)
    user.run("vacate-job", job)
    user.wait(job)
    assert user.read("a/out") == "good\n"


def test_a_checkpoint_that_lacks_a_file_holds_the_job_and_replaces_nothing(user):
    script = """
        if [ ! -e state ]; then echo good >state; exit 85; fi
        if [ -e "$1/failed" ]; then exec cat state; fi
        rm state; echo >"$1/failed"; exit 85
    """
    job = submit(user, "a", script, "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state")
    assert "could not be saved (state is missing)" in user.await_job(job, JobStatus=5)["HoldReason"]
    user.run("release", job)
    user.wait(job)
    assert user.read("a/out") == "good\n"


def test_a_retry_resumes_and_a_job_that_restarts_for_ever_meets_its_time_limit(user):
    script = 'if [ ! -e state ]; then echo start; echo >state; exit 85; fi; [ -e "$1/failed" ] || ! echo >"$1/failed"'
    retried = submit(user, "a", script, "checkpoint_exit_code = 85\nmax_retries = 1")
    endless = submit(user, "b", "exit 85", "checkpoint_exit_code = 85\nbatch_runtime = 1")
    user.wait(retried)
    assert (user.job(retried)["NumJobStarts"], user.read("a/out")) == (2, "start\n")
    assert user.await_job(endless, JobStatus=5)["HoldReasonCode"] == 47


@pytest.mark.parametrize("name", ["../x", "/tmp/x", ".", ".gridgate/record"])
def test_submit_refuses_a_checkpoint_file_outside_the_sandbox(user, name):
    user.script("run.sh", ":")
    user.write("job.sub", f"{JOB}transfer_checkpoint_files = {name}\nqueue")
    assert "job.sub:4:" in user.run("submit", "job.sub", status=1).stderr
