"""Real sites that stop, hang, restart or forget, in the middle of a run."""

import os

import pytest

from gateway.lifecycle.states import Phase
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.selection import Selection
from tests.support.forwarder import Forwarder
from tests.support.tally import Tally
from tests.support.waiting import eventually

pytestmark = [pytest.mark.sites, pytest.mark.timeout(900)]

USERS_OF = {"slurm": ("slurm", "rest"), "ssh": ("ssh",), "arc": ("arc",), "condor": ("condor",)}


def phases(user, names):
    with open_store(Home.find(user.home)) as store:
        attempts = [attempt for job in store.jobs.queued(Selection()) for attempt in store.attempts.of_job(job.id)]
    return {attempt.phase for attempt in attempts if attempt.endpoint.site in names}


@pytest.mark.disruptive
@pytest.mark.parametrize("fault", ["stopped", "frozen"])
@pytest.mark.parametrize("site", USERS_OF)
def test_a_site_that_goes_away_mid_run_and_comes_back(request, sites, site, fault):
    """Some jobs run through the outage and end in it; others are submitted in it. Another site works on."""
    tally = Tally.at(USERS_OF[site][0], request)
    user = tally.user
    closed = user.write("closed")
    for tally.place in USERS_OF[site]:
        tally.submit(2)
    eventually(lambda: len(tally.runs) == len(tally.jobs), 120)
    # A pool that stops evicts its jobs and runs them again by itself, so there only the schedd goes away.
    with getattr(sites, fault)("schedd" if site == "condor" else site):
        closed.unlink()
        for tally.place in USERS_OF[site]:
            tally.submit(2)
        other = "ssh" if site in ("arc", "condor") else "condor"
        user.submit(f"grid_resource = site {other}\nexecutable = /bin/true\nqueue", "--wait")
        if fault == "stopped" or site == "slurm":  # of the frozen ones, only Slurm's commands give up within seconds
            eventually(lambda: "Jobs wait for" in user.run("q").stdout, 120, pause=1)
        if fault == "frozen":  # a send has no answer, and may take effect once the site thaws
            eventually(lambda: Phase.SENDING in phases(user, USERS_OF[site]), 30)
        assert set(user.run("q", "-af", "JobStatus").stdout.split()) <= {"1", "2"}
    tally.assert_each_ran_once()


@pytest.mark.parametrize("place", [pytest.param("arc", marks=pytest.mark.long), "condor"])
def test_a_job_that_the_site_has_forgotten_is_held_and_not_run_again(request, sites, place):
    tally = Tally.at(place, request)
    user = tally.user
    user.write("closed")
    tally.submit(1)
    remote_id = user.await_job(1, JobStatus=2)["GridJobId"].split()[-1]
    eventually(lambda: tally.runs)
    user.run("agent", "stop")
    if place == "condor":
        sites.run("condor_rm", remote_id)
        sites.run("condor_rm", "-forcex", remote_id, check=False)
    else:
        proxy, url = user.env["X509_USER_PROXY"], f"{sites.env['ARC_URL']}/rest/1.0/jobs"
        curl = [
            "curl",
            "-fsS",
            "--capath",
            sites.env["X509_CERT_DIR"],
            "--cert",
            proxy,
            "-H",
            "Content-Type: application/xml",
        ]
        for action in ("kill", "clean"):
            body = f"<jobs><job><id>{remote_id}</id></job></jobs>"
            sites.run(*curl, "-d", body, f"{url}?action={action}", user="root")
    tally.assert_all_is_tidy()
    user.run("agent", "start")
    assert user.await_job(1, timeout=450, JobStatus=5)["HoldReasonCode"] == 2  # a CE is given five minutes
    assert tally.runs == {"1.0": 1}


@pytest.mark.parametrize("direction", ["up", "down"])
def test_an_ssh_connection_cut_in_the_middle_of_a_transfer(request, direction):
    tally = Tally.at("ssh", request)
    tally.data = os.urandom(4_000_000)
    tally.user.write("data", tally.data)
    ssh_config = tally.user.home.parent / "keys" / "ssh_config"
    with Forwarder(2222, cut_once_after={direction: 2_000_000}) as forwarder:
        rerouted = f"Port {forwarder.port}\n  HostKeyAlias [127.0.0.1]:2222"
        ssh_config.write_text(ssh_config.read_text().replace("Port 2222", rerouted))
        tally.submit(2)
        tally.assert_each_ran_once()
        assert forwarder.cuts == 1
