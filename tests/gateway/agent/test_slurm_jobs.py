"""The agent at the real Slurm: how hard it polls, and what follows a change of the config."""

import pytest

from tests.support import places
from tests.support.jobs import send, settled
from tests.support.slurm import counting_commands
from tests.support.user import User
from tests.support.waiting import eventually

pytestmark = pytest.mark.sites


@pytest.mark.parametrize(("count", "seconds"), [(8, 2), pytest.param(30, 4, marks=pytest.mark.long)])
def test_jobs_that_end_one_by_one_cost_few_calls_of_squeue(sites, scratch, count, seconds):
    user = places.connect(User(scratch), sites)
    programs, calls = counting_commands(scratch / "counted", sites.env["SLURM_SHIMS"])
    user.configure(places.table("hpc", "batch slurm", {"workdir": str(places.workdir(user)), "slurm_bin": programs}))
    try:
        cluster = send(user, "hpc", f"sleep $((($1 + 1) * {seconds})); exit $(($1 % 3 == 1))", count=count)
        assert [ad["ExitCode"] for ad in settled(user, cluster)] == [proc % 3 == 1 for proc in range(count)]
        user.await_idle()
    finally:
        user.close()
    print("squeue calls:", calls("squeue"))
    assert 0 < calls("squeue") <= 25 and calls("sbatch") == 1


@pytest.mark.parametrize("site", ["ssh", "rest"])
def test_jobs_are_collected_from_the_workdir_that_they_were_sent_to(grid_user, sites, site):
    user, old = grid_user, places.workdir(grid_user)
    where = "echo $_CONDOR_SCRATCH_DIR"
    script = f"echo >>{user.folder}/ran.$1; echo early; until [ -e {user.folder}/go ]; do sleep 0.2; done; {where}"
    before = send(user, site, script, count=3)
    eventually(lambda: user.run("q", "-af", "JobStatus").stdout == "2\n" * 3, pause=0.3)
    user.configure((user.home / "config.toml").read_text().replace(str(old), f"{old}/new"))
    after = send(user, site, where)
    eventually(lambda: user.run("tail", f"{before}.0").stdout == "early\n")
    user.run("rm", f"{before}.2")
    user.kill_agent()
    user.write("go")
    assert [ad["JobStatus"] for cluster in (before, after) for ad in settled(user, cluster)] == [4, 4, 3, 4]
    assert ["/new/" in user.read(f"out.{cluster}.0") for cluster in (before, after)] == [False, True]
    assert user.read("ran.0") == user.read("ran.1") == "\n"
    user.await_idle()
    assert not places.leftovers(user, sites, site)
