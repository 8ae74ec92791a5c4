"""The release has jobs in every state at a place, and is then replaced by today's code."""

import pytest

from tests.support.places import REMOTE
from tests.support.tally import Tally
from tests.support.waiting import eventually
from tests.upgrade.installs import TODAY

pytestmark = pytest.mark.timeout(900)


def places(*in_ci):
    marks = {place: [pytest.mark.sites, *[pytest.mark.long] * (place not in in_ci)] for place in REMOTE}
    return ["local", *(pytest.param(place, marks=marks[place]) for place in REMOTE)]


@pytest.fixture(params=places("ssh"))
def tally(request, install, release_source):
    """Under the release: cluster 1 has finished, 2 is held, and 3 runs until the file `closed` is removed."""
    tally = Tally.at(request.param, request)
    user = tally.user
    user.command = install.copy_in(release_source).command
    user.wait(tally.submit(1))
    user.run("agent", "stop")
    user.run("hold", tally.submit(1))
    user.write("closed")
    tally.submit(2)
    user.run("agent", "start")
    eventually(lambda: len(tally.runs) == 3, 240)
    for job in ("3.0", "3.1"):
        user.await_job(job, JobStatus=2)
    return tally


def finish(tally):
    user = tally.user
    (user.folder / "closed").unlink(missing_ok=True)
    user.run("release", 2)
    tally.submit(1)
    user.run("agent", "start")
    tally.assert_each_ran_once(held=["2.0"])
    assert "fates" in user.run("audit", "1.0", "--format", "json").stdout


@pytest.mark.parametrize("tally", places("arc", "ssh", "condor"), indirect=True)
def test_with_the_agent_stopped(tally, install):
    user = tally.user
    user.run("agent", "stop")
    tally.submit(2)
    before = user.jobs()
    install.copy_in(TODAY)
    assert user.jobs() == before
    assert [ad["JobStatus"] for ad in before.values()] == [4, 5, 2, 2, 1, 1]
    finish(tally)


def test_while_the_old_agent_runs_and_through_the_old_shims(tally, install):
    user = tally.user
    user.run("shims", "bin")
    old_agent = user.agent_pid
    install.copy_in(TODAY)
    assert user.agent_pid == old_agent
    command, user.command = user.command, lambda verb, *words: [user.folder / f"bin/condor_{verb}", *words]
    assert user.run("q", "3", "-af", "JobStatus").stdout == "2\n2\n"
    user.command = command
    assert user.agent_pid not in (old_agent, None)
    finish(tally)


def test_jobs_that_end_before_any_new_command_is_typed(tally, install):
    """The old agent must bring their outputs home, or leave them for the new one."""
    user = tally.user
    install.copy_in(TODAY)
    (user.folder / "closed").unlink()
    user.await_idle(240)
    finish(tally)
