import pytest

from tests.support import fake_site
from tests.support.waiting import eventually


@pytest.fixture
def a(user):
    return fake_site.install(user, "a", "b")[0]


def submit(user, site, lines="", body=""):
    """Each run appends a line to `runs`."""
    user.write("runs", mode=0o666)
    user.script("run.sh", f"echo ran >>{user.folder}/runs\n{body}")
    user.submit(f"executable = run.sh\n{lines}\nqueue", "--site", site)


def ran_once_at(user):
    user.run("wait", "--check", 1, "-wait", 240)
    assert user.read("runs") == "ran\n"
    return user.job(1)["GridgateSite"]


def test_a_job_that_waits_at_a_site_goes_on_only_once_that_has_let_go(user, a):
    (a / "paused").touch()
    submit(user, "a")
    user.await_job(1, GridJobStatus="queued")
    assert "is at a already" in user.run("move", 1, "a", status=1).stderr
    (a / "down").touch()
    assert "can't be asked" in user.run("move", 1, "b").stderr
    eventually(lambda: "It waits for a" in user.run("why", 1).stdout, pause=0.3)
    assert user.read("runs") == ""
    (a / "down").unlink()
    assert ran_once_at(user) == "b"
    assert "It left a: moved to b" in user.run("why", 1).stdout


def test_a_job_that_has_started_unseen_stays(user, a):
    (a / "paused").touch()
    submit(user, "a", body=f"until [ -e {user.folder}/end ]; do sleep 0.1; done")
    user.await_job(1, GridJobStatus="queued")
    user.run("agent", "stop")
    (a / "paused").unlink()
    assert "has started at a" in user.run("move", 1, "b", status=1).stderr
    user.run("agent", "start")
    user.await_job(1, JobStatus=2)
    assert "is running" in user.run("move", "1.0", "b", status=1).stderr
    user.write("end")
    assert ran_once_at(user) == "a"


def test_a_failure_s_hold_ends_with_the_move(user, a):
    (a / "refuse").touch()
    submit(user, "a")
    user.await_job(1, JobStatus=5)
    user.run("move", 1, "local")
    assert ran_once_at(user) == "local"


def test_the_user_s_own_hold_stays(user, a):
    submit(user, "local", "hold = true")
    assert "there is no site `c`" in user.run("move", 1, "c", status=1).stderr
    assert "there is no job 2" in user.run("move", 2, "b", status=1).stderr
    user.run("move", 1, "b")
    assert user.job(1)["JobStatus"] == 5
    user.run("release", 1)
    assert ran_once_at(user) == "b"


@pytest.mark.sites
@pytest.mark.parametrize(
    ("site", "lines"),
    [("ssh", "batch_extra_submit_args = --begin=now+1hour"), ("condor", "request_memory = 900GB")],
)
def test_a_job_leaves_a_real_site_s_queue(grid_user, site, lines):
    other = "condor" if site == "ssh" else "local"
    grid_user.configure((grid_user.home / "config.toml").read_text() + '\n[pool]\nmemory = "1TB"\n')
    submit(grid_user, site, lines)
    eventually(lambda: f"waits in the queue of {site}" in grid_user.run("why", 1).stdout, pause=0.5)
    assert "can't be asked" not in grid_user.run("move", 1, other).stderr
    assert ran_once_at(grid_user) == other
