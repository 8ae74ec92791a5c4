import datetime
import json

import pytest

from tests.support import fake_site
from tests.support.waiting import eventually


@pytest.fixture
def a(user):
    """A site with a budget of one core-hour, beside one with none."""
    folder = fake_site.install(user, "a", "b")[0]
    user.run("sites", "set", "a", "budget=1")
    return folder


def sent(site):
    return len(list((site / "jobs").iterdir()))


def test_jobs_in_flight_count_with_their_limits_and_give_back_what_they_did_not_use(user, a):
    (a / "paused").touch()
    user.submit("executable = /bin/true\nrequest_cpus = 1 + 1\nbatch_runtime = 600\nqueue 5", "--site", "a")
    eventually(lambda: "a: its budget is 1 core-hours" in user.run("q").stdout and sent(a) == 3, pause=0.3)
    assert "1 are kept for jobs in flight; this job may take 0.333" in user.run("why", "1.3").stdout
    assert sent(a) == 3
    (a / "paused").unlink()
    user.run("wait", "--check", 1, "-wait", 120)


def test_a_job_behind_one_that_is_too_large_is_told_so(user, a):
    user.submit("executable = /bin/true\nbatch_runtime = 4000\nqueue\nbatch_runtime = 60\nqueue", "--site", "a")
    eventually(lambda: "a: for the job ahead of it, its budget" in user.run("why", "1.1").stdout, pause=0.3)
    user.run("rm", "1.0")
    user.run("wait", "--check", "1.1", "-wait", 120)


def test_a_brokered_job_goes_elsewhere(user, a):
    lines = 'executable = /bin/true\ngrid_resource = auto a b\nrank = SiteName == "a"\n'
    user.submit(f"{lines}batch_runtime = 3000\nqueue\nbatch_runtime = 4000\nqueue")
    user.run("wait", "--check", 1, "-wait", 120)
    assert [ad["GridgateSite"] for ad in user.jobs().values()] == ["a", "b"]
    assert "its budget is 1 core-hours" in user.run("why", "1.1").stdout


@pytest.mark.parametrize("cure", ["as advised", "a new period"])
def test_what_is_spent_stays_spent_until_the_budget_changes(user, a, cure):
    user.run("sites", "set", "a", "budget=0.0002")
    user.submit("executable = /bin/sleep\narguments = 1\nqueue", "--site", "a")
    user.run("wait", "--check", 1, "-wait", 120)
    (site,) = json.loads(user.run("report", 1, "--json").stdout)["sites"]
    assert site["budget_used"] == site["core_hours"] > site["budget"]
    eventually(lambda: "Forgot 1 job" in user.run("prune", "--older-than", 0).stdout, pause=0.3)
    user.submit("executable = /bin/true\nqueue", "--site", "a")
    eventually(lambda: "its budget" in user.run("q").stdout, pause=0.3)
    advised = user.run("why", 2).stdout.partition("Next: gridgate ")[2].split()
    tomorrow = datetime.date.today() + datetime.timedelta(1)
    user.run(*(advised if cure == "as advised" else ("sites", "set", "a", f"budget_since={tomorrow}")))
    user.run("wait", "--check", 2, "-wait", 120)


@pytest.mark.parametrize("setting", ["budget=-1", "budget=much", "budget_since=soon", "budget_since=2027-13-01"])
def test_a_bad_setting_is_refused(user, a, setting):
    assert setting.partition("=")[0] in user.run("sites", "set", "a", setting, status=1).stderr
