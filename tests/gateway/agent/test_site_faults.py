"""Faults of a site, shown by a backend that comes in through the entry point."""

import shutil
import time

import pytest

from gateway.agent.polling import Budgets
from gateway.explain.notices import notes
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.selection import Selection
from tests.support import fake_site
from tests.support.waiting import eventually


@pytest.fixture
def site(user):
    return fake_site.install(user, "far")[0]


def submit(user, count=3, body="", commands="", site="far"):
    user.script("run.sh", f"echo >>{user.folder}/ran.$1\n{body}\necho $1")
    names = "arguments = $(Cluster).$(Process)\noutput = out.$(Cluster).$(Process)\nlog = log.$(Cluster).$(Process)"
    return user.submit(f"grid_resource = site {site}\nexecutable = run.sh\n{names}\n{commands}\nqueue {count}")


def assert_ran_once(user, *ids):
    user.wait(*ids)
    assert [(user.read(f"ran.{job}"), user.read(f"out.{job}")) for job in ids] == [("\n", f"{job}\n") for job in ids]


def calls(site):
    return (site / "calls").read_text().split() if (site / "calls").exists() else []


@pytest.mark.parametrize("call", ["create", "start", "collect", "clean"])
def test_an_answer_lost_after_the_site_acted_repeats_no_job(user, site, call):
    (site / f"mute-{call}").touch()
    submit(user)
    assert_ran_once(user, "1.0", "1.1", "1.2")
    eventually(lambda: not (site / f"mute-{call}").exists() and not list((site / "jobs").iterdir()))
    assert [code for code in user.events("log.1.0") if code not in (25, 26)] == [0, 27, 1, 5]


def test_while_a_site_is_down_jobs_keep_their_state_and_q_says_why(user, site):
    submit(user, 1, f"until [ -e {user.folder}/go ]; do sleep 0.1; done")
    user.await_job(1, JobStatus=2)
    (site / "down").touch()
    user.write("go")
    eventually(lambda: "Jobs wait for far" in user.run("q").stdout)
    assert [user.job(1)[name] for name in ("JobStatus", "GridgateWaitReason")] == [2, "connection refused"]
    assert "down" in user.run("sites").stdout.splitlines()[2]
    (site / "down").unlink()
    assert_ran_once(user, "1.0")
    assert user.events("log.1.0") == [0, 27, 1, 26, 25, 5]


def test_waiting_for_a_job_tells_only_of_its_own_site(user, site):
    (site / "down").touch()
    submit(user, 1)
    user.await_job(1, GridgateWaitReason="connection refused")
    submit(user, 1)
    submit(user, 1, "sleep 600", site="local")
    with open_store(Home.find(user.home)) as store:
        told = ["Jobs wait for far" in " ".join(notes(store, Selection.of(ids))) for ids in ([], [1], ["2.0"], [3])]
    assert told == [True, True, True, False]


def test_a_job_never_sent_can_be_removed_while_its_site_is_down(user, site):
    (site / "down").touch()
    submit(user, 1)
    user.await_job(1, GridgateWaitReason="connection refused")
    user.run("rm", 1)
    user.wait(1)
    assert user.job(1)["JobStatus"] == 3


def test_a_removed_job_stays_in_the_queue_until_its_site_confirms_or_it_is_forced(user, site):
    submit(user, 1, "exec sleep 200")
    user.await_job(1, JobStatus=2)
    (site / "down").touch()
    user.run("rm", 1)
    assert user.run("q", "-af", "JobStatus").stdout == "3\n"
    user.run("rm", "-forcex", 1)
    assert user.run("q", "-af", "JobStatus").stdout == ""
    (site / "down").unlink()
    eventually(lambda: not list((site / "jobs").iterdir()))


def test_a_hung_site_delays_no_other_site_and_no_command(user):
    hung, _ = fake_site.install(user, "far", "near")
    (hung / "hang").touch()
    submit(user, 1)
    eventually(lambda: calls(hung))
    submit(user, 1, site="near")
    submit(user, 1, site="local")
    assert_ran_once(user, "2.0", "3.0")
    user.run("agent", "stop")
    (hung / "hang").unlink()
    user.run("agent", "start")
    assert_ran_once(user, "1.0")


def test_a_job_that_the_site_has_forgotten_is_held_and_never_a_success(user, site):
    (site / "paused").touch()
    submit(user, 1)
    eventually(lambda: "poll" in calls(site))
    shutil.rmtree(next((site / "jobs").iterdir()))
    assert "lost" in user.await_job(1, JobStatus=5)["HoldReason"]


def test_one_bad_job_does_not_stall_the_others(user, site):
    (site / "broken").touch()
    submit(user)
    assert_ran_once(user, "1.1", "1.2")
    assert "Job 1.0 waits: the disk is on fire" in user.run("q").stdout
    (site / "broken").unlink()
    assert_ran_once(user, "1.0")


def test_a_deleted_initialdir_holds_its_job_alone(user, site):
    (site / "paused").touch()
    user.write("gone/keep")
    submit(user, 1, commands="initialdir = gone")
    submit(user, 1)
    eventually(lambda: len(list(site.glob("jobs/*/ready"))) == 2)
    shutil.rmtree(user.folder / "gone")
    (site / "paused").unlink()
    assert_ran_once(user, "2.0")
    assert str(user.folder / "gone") in user.await_job(1, JobStatus=5)["HoldReason"]


def test_a_site_gets_no_more_than_max_jobs(user):
    (site,) = fake_site.install(user, "far", settings="max_jobs = 2")
    (site / "paused").touch()
    submit(user, 5)
    eventually(lambda: calls(site).count("poll") > 3)
    assert len(list((site / "jobs").iterdir())) == 2
    (site / "paused").unlink()
    assert_ran_once(user, *(f"1.{proc}" for proc in range(5)))


def test_an_edit_replaces_what_waits_at_the_site(user, site):
    (site / "paused").touch()
    submit(user, 1)
    eventually(lambda: "poll" in calls(site))
    user.run("qedit", 1, "Args", '"edited"')
    eventually(lambda: calls(site).count("start") == 2)
    (site / "paused").unlink()
    user.wait(1)
    assert (user.read("out.1.0"), (user.folder / "ran.1.0").exists()) == ("edited\n", False)


def test_sites_clean_takes_only_our_own_leftovers(user, site):
    (site / "paused").touch()
    submit(user, 1)
    eventually(lambda: "poll" in calls(site))
    (live,) = (site / "jobs").iterdir()
    stray, foreign = live.with_name(live.name[:8] + "0" * 16), live.with_name("f" * 24)
    stray.mkdir()
    foreign.mkdir()
    assert stray.name in user.run("sites", "clean", "far").stdout
    assert set((site / "jobs").iterdir()) == {live, foreign}


def test_a_full_site_is_not_down_and_gets_more_once_its_limit_is_lifted(user, site):
    (site / "limit").write_text("5")
    submit(user, 12, f"until [ -e {user.folder}/go ]; do sleep 0.1; done")
    eventually(lambda: user.run("q", "-af", "JobStatus").stdout.count("2") == 5)
    assert "the inn is full" in user.run("why", "1.11").stdout
    assert "unreachable" not in user.run("q").stdout and "down" not in user.run("sites").stdout.split()
    assert len((site / "offers").read_text().split()) <= 6
    (site / "limit").write_text("100")
    eventually(lambda: user.run("q", "-af", "JobStatus").stdout.count("2") == 12)
    user.write("go")
    assert_ran_once(user, *(f"1.{proc}" for proc in range(12)))
    assert user.events("log.1.11") == [0, 27, 1, 5]


def test_a_new_agent_gets_no_new_burst_of_polls(user):
    home = Home.find(user.home)
    with open_store(home) as store, store.transaction():
        first, now = Budgets(store), time.monotonic()
        for _ in range(15):
            first.of("arc ce")[0].charge(now)
        first.save("arc ce", now)
    with open_store(home) as store:
        waits = [Budgets(store).of(resource)[1] - now for resource in ("arc ce", "arc other")]
    assert waits[0] >= 29 and waits[1] < 0


def test_calls_that_are_no_polls_do_not_put_the_first_poll_off(user, site):
    config = (user.home / "config.toml").read_text()
    user.configure(config.replace("min_poll = 0.1", ""))
    (site / "mute-create").touch()
    submit(user, 1)
    assert_ran_once(user, "1.0")
