"""The release's agent is killed in the middle of a step, and today's code takes over."""

import pytest

from tests.support.tally import ACTING, LONG, Tally, at_real
from tests.support.waiting import eventually
from tests.upgrade.installs import TODAY

POINTS = [f"{when} {call}" for call in ACTING for when in ("before", "after")]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("point", POINTS if LONG else ["after CREATE", "after START"])
@pytest.mark.parametrize("place", ["local", *map(at_real, ("arc", "slurm", "ssh", "rest", "condor") * LONG)])
def test_each_job_runs_once(request, install, release_source, place, point):
    tally = Tally.at(place, request)
    user = tally.user
    user.command = install.copy_in(release_source).command
    tally.sabotage(point)
    eventually(lambda: not user.agent_pid)
    install.copy_in(TODAY)
    user.run("agent", "start")
    # A CE waits for the release's own files. After ten minutes it gives up, and the job is sent anew.
    tally.assert_each_ran_once(sends=2 if place == "arc" and point in ("after CREATE", "before START") else 1)
