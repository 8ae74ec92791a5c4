import time

import pytest

from tests.support.waiting import eventually

TICKING = "while [ ! -e '{0}/end' ]; do echo >>'{0}/ticks'; sleep 0.1; done & wait"


def ticks(user):
    return (user.folder / "ticks").stat().st_size


def start(user, *flags):
    user.write("ticks", mode=0o666)
    user.script("tick.sh", TICKING.format(user.folder))
    cluster = user.submit("executable = tick.sh\nshould_transfer_files = YES\nlog = log\nqueue", *flags)
    user.await_job(cluster, JobStatus=2)
    eventually(lambda: ticks(user))
    return f"{cluster}.0"


def stands_still(user):
    before = ticks(user)
    time.sleep(1)
    return ticks(user) == before


def suspend_and_continue(user, *flags):
    job = start(user, *flags)
    assert user.run("suspend", job).stdout == f"Job {job} suspended\n"
    eventually(lambda: stands_still(user))
    user.kill_agent()
    assert "0 running, 0 held, 1 suspended" in user.run("q").stdout.splitlines()[-2]
    assert f"gridgate continue {job}" in user.run("why", job).stdout
    assert stands_still(user) and user.job(job)["JobStatus"] == 7
    user.run("continue", job)
    user.write("end")
    user.wait(job)
    ad = user.job(job)
    assert (ad["ExitCode"], ad["NumJobStarts"], ad["TotalSuspensions"]) == (0, 1, 1) and ad["CumulativeSuspensionTime"]
    assert [code for code in user.events("log") if code != 27] == [0, 1, 10, 11, 5]


def test_a_suspended_job_stands_still_and_then_ends_as_if_it_had_not(user):
    suspend_and_continue(user)


@pytest.mark.sites
@pytest.mark.parametrize("site", ["ssh", "rest", "condor"])
def test_so_it_does_at_a_site(grid_user, site):
    suspend_and_continue(grid_user, "--site", site)


@pytest.mark.parametrize("verb", ["rm", "hold", "vacate-job"])
def test_a_suspended_job_can_be_stopped(user, verb):
    job = start(user)
    user.run("suspend", job)
    user.run(verb, job)
    if verb == "hold":
        user.run("release", job)
    user.write("end")
    user.wait(job)
    assert [user.job(job)[name] for name in ("JobStatus", "NumJobStarts")] == ([3, 1] if verb == "rm" else [4, 2])


@pytest.mark.sites
def test_a_ce_refuses_and_the_job_goes_on(grid_user):
    job = start(grid_user, "--site", "arc")
    assert "can't be suspended at arc" in grid_user.run("suspend", job, status=1).stderr
    assert grid_user.job(job)["JobStatus"] == 2 and 10 not in grid_user.events("log")
