"""An HTCondor-CE. Its limit on jobs counts all of one user's, so these run in turn."""

import shutil

import pytest

from tests.support import places
from tests.support.jobs import hold_of, send, settled, stdout_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("ce")

SCOPES = "compute.create compute.read compute.modify compute.cancel"


@pytest.fixture
def user(grid_user, sites):
    places.add(grid_user, sites, "ce")
    return grid_user


def use_token(user, sites, *claims):
    token = sites.run("bash", "/srv/recipes/ce.sh", "token", 600, *claims, user="root").stdout
    user.write(user.home.parent / "keys" / "ce.token", token, 0o600)


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ((SCOPES, "test-user", "other.example:9619"), "with the audience localhost:9619"),
        (("compute.read", "test-user", "localhost:9619"), f"with the scopes {SCOPES}"),
        ((SCOPES, "stranger", "localhost:9619"), "does not know the subject stranger"),
    ],
)
def test_each_refused_token_has_its_own_cause_and_a_fresh_one_resumes(user, sites, claims, words):
    use_token(user, sites, *claims)
    assert words in user.run("sites", "check", "ce", status=1).stdout
    cluster = send(user, "ce", "echo in")
    eventually(lambda: words in user.run("why", cluster).stdout, pause=0.5)
    use_token(user, sites, SCOPES, "test-user", "localhost:9619")
    assert stdout_of(user, cluster) == "in\n"


def test_the_ca_is_looked_for_where_arc_s_is(user, sites):
    del user.env["X509_CERT_DIR"]
    (usual := user.home.parent / ".globus" / "certificates").mkdir(parents=True)
    assert "FAILED  trust" in user.run("sites", "check", "ce", status=1).stdout
    shutil.copytree(sites.env["X509_CERT_DIR"], usual, dirs_exist_ok=True)
    assert "logged in as griduser" in user.run("sites", "check", "ce").stdout


def test_a_campus_token_and_a_bearer_token_each_reach_their_own_site(user, sites):
    keys = user.home.parent / "keys"
    user.write(user.home.parent / ".condor/tokens.d/campus", (keys / "condor.token").read_text(), 0o600)
    user.env["BEARER_TOKEN_FILE"] = str(keys / "ce.token")
    for pool in ("CE", "CONDOR"):
        resource = f"condor {sites.env[f'{pool}_SCHEDD']} {sites.env[f'{pool}_POOL']}"
        user.configure("")
        assert "logged in as griduser" in user.run("sites", "check", resource).stdout


def test_an_evicted_job_runs_again_and_one_out_of_time_is_hold_47(user, sites):
    script = f"[ -e {user.folder}/again ] || {{ touch {user.folder}/again; sleep 200; }}; echo second"
    evicted = send(user, "ce", script, f'+Folder = "{user.folder}"')
    late = send(user, "ce", "sleep 200", "+WallSeconds = 1")
    eventually((user.folder / "again").exists)
    user.await_job(evicted, JobStatus=2)
    # The job must stay idle long enough for the CE to see it so.
    sites.run("condor_qedit", "-constraint", f'Folder == "{user.folder}"', "Requirements", "false", user="root")
    sites.run("condor_vacate_job", "-fast", "-constraint", f'Folder == "{user.folder}"', user="root")
    assert stdout_of(user, evicted) == "second\n" and 4 in user.events(f"log.{evicted}")
    assert hold_of(user, late)[0] == 47


def test_an_unrouted_job_waits_while_others_run_and_is_held_after_that(user):
    running = send(user, "ce", f"until [ -e {user.folder}/go ]; do sleep 1; done")
    user.await_job(running, JobStatus=2)
    unrouted = send(user, "ce", "true", '+Route = "none"\n+RouteSeconds = 1')
    eventually(lambda: "route is full" in user.job(unrouted).get("GridJobStatus", ""), pause=0.05)
    user.write("go")
    assert "which jobs its routes take" in hold_of(user, unrouted)[1]


@pytest.mark.long
def test_limits_on_a_submission_and_on_an_owner_make_jobs_wait(user):
    cluster = send(user, "ce", f"until [ -e {user.folder}/go ]; do sleep 1; done", "request_memory = 10", count=70)
    eventually(lambda: "MAX_JOBS_PER_OWNER" in user.run("why", f"{cluster}.69").stdout, pause=1)
    assert "down" not in user.run("sites").stdout.split()
    user.write("go")
    assert [ad["JobStatus"] for ad in settled(user, cluster)] == [4] * 70
