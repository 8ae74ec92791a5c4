"""What the gateway does for a job while it runs, at each target where it can."""

import os
import time
from pathlib import Path

import pytest

from tests.support import credentials
from tests.support.jobs import hold_of, send, settled, stdout_of
from tests.support.waiting import eventually

SITES = [pytest.param(place, marks=pytest.mark.sites) for place in ("ssh", "arc")]


@pytest.fixture
def at(request):
    def user_for(place):
        return request.getfixturevalue("user" if place == "local" else "grid_user")

    return user_for


@pytest.mark.parametrize("place", ["local", *SITES])
def test_streams_grow_credentials_are_renewed_and_a_policy_sees_the_memory(at, place):
    user = at(place)
    token = user.write("token", first := credentials.token(9000), 0o600)
    script = """
        stat -c %a "$BEARER_TOKEN_FILE"; first=$(cat "$_CONDOR_CREDS/lab.use"); echo "$first"
        while [ "$(cat "$BEARER_TOKEN_FILE")" = "$first" ]; do sleep 0.2; done
        cat "$BEARER_TOKEN_FILE"; echo; stat -c %a "$BEARER_TOKEN_FILE"
    """
    named = "scitokens_file = token\nuse_oauth_services = lab\nstream_output = true\nshould_transfer_files = YES"
    hungry = "periodic_hold = MemoryUsage > 50\nrequest_memory = 400"
    held = send(user, place, "exec perl -e 'vec($x, 80e6, 8) = 1; sleep 200'", hungry)
    if place == "arc":  # a job's own token would be its login there
        token = user.write("proxy", Path(user.env["X509_USER_PROXY"]).read_bytes(), 0o600)
        script = script.replace("BEARER_TOKEN_FILE", "X509_USER_PROXY").replace("$_CONDOR_CREDS/lab.use", "proxy")
        first, named = token.read_text().rstrip(), named.replace("scitokens_file = token", "x509userproxy = proxy")
    cluster = send(user, place, script, named)
    out = user.folder / f"out.{cluster}.0"
    eventually(lambda: out.exists() and out.read_text() == f"600\n{first}\n", 120)
    time.sleep(1)
    token.write_text(second := f"{first}\n# renewed")
    assert stdout_of(user, cluster) == f"600\n{first}\n{second}\n600\n"
    assert hold_of(user, held)[0] == 3 and 50 < user.job(held)["MemoryUsage"] < 120  # it may be seen as it grows
    assert not (user.folder / ".condor_creds").exists()


@pytest.mark.parametrize("place", ["local", pytest.param("slurm", marks=pytest.mark.sites)])
def test_times_are_the_job_s_own_however_long_the_agent_is_away(at, place):
    user = at(place)
    wait = f"date +%s; until [ -e {user.folder}/go.$1 ]; do sleep 0.1; done; date +%s >{user.folder}/ended.$1"
    cluster = send(user, place, wait, "should_transfer_files = YES", count=2)
    eventually(lambda: all(ad["JobStatus"] == 2 for ad in user.jobs().values()), 120)
    user.run("agent", "stop")
    user.write("go.0")
    time.sleep(4)
    user.write("go.1")
    user.run("agent", "start")
    for ad in settled(user, cluster):
        started, ended = (int(user.read(name)) for name in (f"out.{cluster}.{ad['ProcId']}", f"ended.{ad['ProcId']}"))
        assert abs(ad["JobStartDate"] - started) <= 1 and abs(ad["CompletionDate"] - ended) <= 1


@pytest.mark.sites
@pytest.mark.parametrize(("place", "shared", "in_place"), [("slurm", "", True), ("ssh", "", False), ("ssh", "/", True)])
def test_a_job_with_no_transfer_command_runs_in_place_where_the_site_shares_its_folder(
    grid_user, place, shared, in_place
):
    user, config = grid_user, (grid_user.home / "config.toml").read_text()
    user.configure(config.replace("[sites.ssh]", f'[sites.ssh]\nshared_paths = ["{shared}"]') if shared else config)
    cluster = send(user, place, 'echo "$PWD $0"; [ ! -e out.1.0 ] || cat out.1.0 >seen')
    said = stdout_of(user, cluster)
    assert (said == f"{user.folder} {user.folder}/run0.sh\n") is in_place
    assert ("runs in a sandbox" not in " ".join(user.run("audit", "job.sub").stdout.split())) is in_place
    assert not in_place or user.read("seen") == said


@pytest.mark.sites
def test_a_request_grows_from_the_memory_that_slurm_s_job_used(grid_user):
    growing = "request_memory = ifThenElse(MemoryUsage is undefined, 100, 3 * MemoryUsage)\nmax_retries = 1"
    script = "perl -e 'vec($x, 60e6, 8) = 1'; echo $SLURM_MEM_PER_NODE; [ $SLURM_MEM_PER_NODE != 100 ]"
    assert 3 * 57 <= int(stdout_of(grid_user, send(grid_user, "slurm", script, growing))) < 300


@pytest.mark.sites
def test_a_job_at_a_remote_pool_gets_its_proxy(grid_user):
    named = f"x509userproxy = {grid_user.env['X509_USER_PROXY']}"
    cluster = send(grid_user, "condor", 'stat -c %a "$X509_USER_PROXY"; cat "$X509_USER_PROXY"', named)
    with open(grid_user.env["X509_USER_PROXY"]) as proxy:
        assert stdout_of(grid_user, cluster) == f"600\n{proxy.read()}"
    assert not os.path.exists(grid_user.folder / "proxy")
