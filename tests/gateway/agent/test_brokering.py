"""The broker as a user meets it, on sites in folders."""

import json

import htcondor2
import pytest

from tests.support import fake_site
from tests.support.waiting import eventually

PICKY = """
from backends.base import TransientError
from tests.support.fake_site import FolderBackend

class Picky(FolderBackend):
    def create(self, parcels):
        if self.root.name == "site-a":
            raise TransientError("the scheduler is away")
        return super().create(parcels)
"""
GATE = "while [ ! -e {gate} ]; do sleep 0.1; done"


def job(user, lines="grid_resource = auto a b", body="", count=1):
    """Each run appends its job's number to `runs`."""
    user.script("run.sh", f'echo "$1" >>{user.folder}/runs\n{body}')
    return user.submit(f"executable = run.sh\narguments = $(Cluster).$(Process)\nlog = job.log\n{lines}\nqueue {count}")


def ran_once_each(user):
    jobs = user.jobs()
    return sorted(user.read("runs").split()) == sorted(jobs) and all(ad["JobStatus"] == 4 for ad in jobs.values())


def places(user, *ids):
    return [ad.get("GridgateSite") for ad in user.jobs(*ids).values()]


def calls(site):
    return (site / "calls").read_text().split() if (site / "calls").exists() else []


def add_config(user, text):
    user.configure((user.home / "config.toml").read_text() + text)


def moves(user):
    with htcondor2.JobEventLog(str(user.folder / "job.log")) as log:
        return [event["Info"] for event in log.events(0) if event.type == htcondor2.JobEventType.GENERIC]


@pytest.fixture
def pair(user):
    return fake_site.install(user, "a", "b")


PREFER_A = 'grid_resource = auto a b\nrank = SiteName == "a"'


def test_rank_and_requirements_read_the_configs_attributes(user, pair):
    add_config(user, "attributes = { Price = 1, HasLicence = true }\n")
    job(user, 'grid_resource = auto\nrank = SiteName == "a"', count=2)
    job(user, "grid_resource = auto\nrequirements = HasLicence && Price < 2", count=2)
    user.wait()
    assert places(user) == ["a", "a", "b", "b"] and ran_once_each(user)
    answer = user.run("why", "1.0").stdout
    assert "ended at a with exit code 0" in answer and "ranked highest" in answer and "ranked lower" in answer
    assert "no machine there meets HasLicence" in user.run("why", "2.1").stdout


def test_the_backlog_stays_at_the_gateway_so_the_quick_site_takes_more(user):
    slow, _ = fake_site.install(user, "a", "b", settings="max_idle = 2")
    (slow / "paused").touch()
    job(user, PREFER_A, count=10)
    eventually(lambda: (user.folder / "runs").exists() and len(user.read("runs").split()) == 8)
    (slow / "paused").unlink()
    user.wait()
    assert places(user) == ["a"] * 2 + ["b"] * 8 and ran_once_each(user)


def test_no_job_leaves_unless_it_is_told_to(user, pair):
    add_config(user, '[[routes]]\nwhen = "Away =?= true"\nsites = ["b"]\n')
    job(user, "", count=6)
    job(user, "+Away = true\ngrid_resource = site local")
    job(user, "+Away = true\nuniverse = local")
    user.wait()
    assert places(user) == ["local"] * 8 and not any(map(calls, pair))
    job(user, "+Away = true")
    user.submit("executable = /bin/true\nqueue", "--site", "a")
    user.wait()
    assert places(user, 4, 5) == ["b", "a"]


def test_a_route_overflows_only_once_the_pool_is_full(user, pair):
    add_config(user, '[[routes]]\nsites = ["a"]\noverflow = true\n')
    gate = GATE.format(gate=user.folder / "go")
    job(user, "", gate, count=4)
    user.await_job("1.3", JobStatus=2)
    assert not calls(pair[0])
    job(user, "", gate, count=2)
    user.await_job("2.1", JobStatus=2)
    user.write("go")
    user.wait()
    assert places(user) == ["local"] * 4 + ["a"] * 2 and ran_once_each(user)


def test_a_job_that_waits_too_long_moves_and_a_fixed_one_never_does(user, pair):
    add_config(user, "[broker]\nmax_wait = 1\n")
    (pair[0] / "paused").touch()
    job(user, "grid_resource = site a")
    job(user, PREFER_A, count=4)
    user.wait(2)
    assert places(user) == ["a", *"bbbb"] and user.job(1)["JobStatus"] == 1
    assert len(moves(user)) == 4 and all(move.startswith("Job moves on from a: it waited") for move in moves(user))
    audited = json.loads(user.run("audit", "2.0", "--format", "json").stdout)["jobs"]
    assert [(each["site"], each["moved"][:9]) for each in audited] == [("a", "it waited"), ("b", "")]
    assert "It left a: it waited" in user.run("why", "2.0").stdout
    (pair[0] / "paused").unlink()
    # Our own cancels were no failures of the site's, so it is not resting.
    job(user, PREFER_A)
    user.wait()
    assert places(user, 1, 3) == ["a", "a"] and ran_once_each(user)


def test_a_failing_site_is_rested_and_probed_before_it_gets_more(user, pair):
    (pair[0] / "refuse").touch()
    job(user, PREFER_A, count=4)
    user.wait()
    assert places(user) == ["b"] * 4 and moves(user) == ["Job moves on from a: no room at the inn"] * 4
    assert "it has already failed this job" in user.run("why", "1.0").stdout
    (pair[0] / "refuse").rename(pair[0] / "paused")
    job(user, "grid_resource = auto a", count=3)
    user.await_job("2.0", GridJobStatus="queued")
    assert "so it gets one at a time" in user.run("why", "2.1").stdout and places(user, 2) == ["a", None, None]
    sends = [call for call in calls(pair[0]) if call in ("describe", "create")]
    assert sends[-2:] == ["describe", "create"] and "create" in sends[:-2]
    (pair[0] / "paused").unlink()
    user.wait()
    assert places(user, 2) == ["a"] * 3 and ran_once_each(user)


def test_a_site_that_describes_itself_but_takes_no_job_is_rested(user, pair):
    packages = user.home.parent / "packages"
    user.write(packages / "picky.py", PICKY)
    user.write(packages / "folder_site-1.dist-info/entry_points.txt", "[gridgate.backends]\nfolder = picky:Picky\n")
    job(user, PREFER_A, count=2)
    user.wait()
    assert places(user) == ["b", "b"] and len(moves(user)) == 2 and ran_once_each(user)


def test_a_job_that_every_site_refuses_is_held_until_it_is_released(user, pair):
    for site in pair:
        (site / "refuse").touch()
    job(user)
    assert "no room at the inn" in user.await_job(1, JobStatus=5)["HoldReason"]
    (pair[1] / "refuse").unlink()
    user.run("release", 1)
    user.wait()
    assert places(user) == ["b"] and ran_once_each(user)


def test_a_jobs_own_failure_moves_nothing_and_rests_no_site(user, pair):
    job(user, PREFER_A, "exit 3", count=4)
    user.wait()
    job(user, PREFER_A)
    user.wait()
    assert places(user) == ["a"] * 5 and not moves(user) and ran_once_each(user)
    answer = user.run("why", 1).stdout
    assert "exit code 3" in answer and "Next: gridgate retry 1.0" in answer


def test_with_every_site_down_jobs_wait_and_say_so(user, pair):
    for site in pair:
        (site / "down").touch()
    job(user, count=2)
    note = "No site can take job 1.0, or any like it, now (a: it is unreachable or unusable: connection refused; b:"
    eventually(lambda: note in user.run("q").stdout, pause=0.3)
    answer = user.run("why", "1.1").stdout
    assert answer.count("connection refused") == 2 and "Next: gridgate sites check a" in answer
    (pair[1] / "down").unlink()
    user.wait()
    assert places(user) == ["b", "b"] and ran_once_each(user) and "No site" not in user.run("q").stdout


def test_in_an_outage_only_jobs_that_the_site_surely_lacks_move(user, pair):
    add_config(user, "[broker]\nmax_wait = 1000\n")
    (pair[0] / "paused").touch()
    job(user, PREFER_A)
    user.await_job(1, GridJobStatus="queued")
    (pair[0] / "down").touch()
    job(user, PREFER_A, count=3)
    user.wait(2)
    user.configure((user.home / "config.toml").read_text().replace("max_wait = 1000", "max_wait = 0"))
    job(user)
    user.wait(3)
    assert places(user) == ["a", *"bbbb"]
    assert "could then run twice" in user.run("why", 1).stdout
    for fault in ("down", "paused"):
        (pair[0] / fault).unlink()
    user.wait()
    assert ran_once_each(user)


def test_a_missing_credential_leaves_a_site_out_with_a_warning(user, pair):
    add_config(user, f'[sites.ce]\nresource = "arc 127.0.0.1:9"\ntoken_file = "{user.folder}/none"\n')
    user.write("job.sub", "executable = /bin/true\ngrid_resource = auto ce b\nqueue")
    done = user.run("submit", "job.sub")
    user.wait()
    assert "ce is left out" in done.stderr and places(user) == ["b"]
    assert "it was left out at submit" in user.run("why", 1).stdout


def test_qedit_settles_a_jobs_sites_anew(user, pair):
    job(user, 'grid_resource = auto a\nrequirements = SiteName == "b"')
    eventually(lambda: "No site can take job 1.0" in user.run("q").stdout, pause=0.3)
    user.run("qedit", 1, "GridResource", '"auto"')
    user.wait()
    assert places(user) == ["b"] and ran_once_each(user)


def test_a_site_that_hangs_keeps_no_job_from_the_others(user, pair):
    (pair[0] / "hang").touch()
    job(user, PREFER_A, count=2)
    user.wait()
    (pair[0] / "hang").unlink()
    assert places(user) == ["b", "b"] and ran_once_each(user)
