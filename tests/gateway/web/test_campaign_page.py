"""Headless Chromium drives the campaign view, from a sweep's failures to its merge step."""

import pytest
from playwright.sync_api import expect

from tests.support import dags
from tests.support.web import MARKUP

FIT = f"""
[ $(($1 % 3)) != 1 ] || {{ echo "{MARKUP} no start for sample $1" >&2; exit 3; }}
echo "$1" >"fit.$1"
"""


def open_campaign(page, of):
    page.goto(f"{page.url.partition('#')[0]}#campaign?of={of}")


def mend_a_sweep(page, user, sites):
    """Three jobs go to each site, and one of those fails."""
    total = 3 * len(sites)
    user.script("fit.sh", FIT)
    common = "executable = fit.sh\narguments = $(Process)\nerror = err.$(Process)\nshould_transfer_files = YES\n"
    queues = "".join(f"grid_resource = site {site}\nqueue 3\n" for site in sites)
    user.submit(f"{common}request_memory = 200\n{queues}", "-batch-name", "sweep")
    user.submit("shell = cat fit.[0-9]* | sort -n >merged\nqueue", "--after", 1)
    user.run("wait", "--check", 1, status=1, timeout=900)

    open_campaign(page, "sweep")
    expect(page.locator("#headline")).to_have_text(user.run("report", "sweep").stdout.splitlines()[0])
    expect(page.locator(".cause")).to_contain_text([f"exited with code 3{MARKUP} no start for sample 1"])
    expect(page.locator(".use > p")).to_contain_text(["asked for 200 MB", "Next time: batch_runtime"])
    assert max(bar.bounding_box()["height"] for bar in page.locator(".use .plot rect").all()) > 50
    expect(page.locator("#core-hours li")).to_have_count(len(sites))
    assert user.job(2)["NumJobStarts"] == 0

    user.script("fit.sh", FIT.splitlines()[-1])
    page.get_by_role("button", name="Retry all").focus()
    page.reload()
    expect(page.get_by_role("button", name="Retry all")).to_be_focused()
    page.get_by_role("button", name="Retry all").click()
    page.get_by_label("Take the executable").check()
    page.get_by_label("Submit commands").fill("request_memory=2 gigs")
    page.locator("#retry-yes").click()
    expect(page.locator("#retry-refusal")).to_contain_text("request_memory")
    page.get_by_label("Submit commands").fill("request_memory=100MB")
    page.reload()
    page.get_by_role("button", name="Retry all").click()
    expect(page.get_by_label("Submit commands")).to_have_value("request_memory=100MB")
    page.locator("#retry-yes").click()
    expect(page.locator("#retried p")).to_have_text([f"{len(sites)} failed job(s) queued again; 0 left as they are."])

    user.run("wait", "--check", 2, timeout=900)
    assert user.read("merged").split() == list(map(str, range(total)))
    expect(page.locator("#headline")).to_have_text(f"sweep: {total} job(s); {total} succeeded")
    expect(page.locator(".use > p").first).to_contain_text("asked for 100 MB")
    expect(page.locator("#failures")).to_have_count(0)


@pytest.mark.browser
def test_a_sweep_is_mended_from_the_page_and_its_merge_step_runs(page, user):
    mend_a_sweep(page, user, ["local"])


@pytest.mark.sites
@pytest.mark.long
@pytest.mark.timeout(1800)
class TestAtRealSites:
    """It is not marked `browser`, since those tests run where there are no sites."""

    @pytest.fixture
    def user(self, grid_user):
        return grid_user

    def test_a_sweep_over_three_sites_is_mended_from_the_page(self, page, user):
        mend_a_sweep(page, user, ["ssh", "arc", "condor"])


@pytest.mark.browser
def test_a_retry_reaches_only_the_jobs_that_were_counted_and_only_once(page, user):
    user.script("job.sh", "exit $1")
    user.submit("executable = job.sh\narguments = $(code)\nbatch_name = b\nqueue code in 3 3 4")
    user.wait(1)
    open_campaign(page, "b")
    sent = []
    page.on("request", lambda request: request.url.endswith("/retry") and sent.append(request.post_data_json["jobs"]))
    page.get_by_role("button", name="Retry 2 jobs").click()
    expect(page.locator("#retry-question")).to_have_text("Retry 2 jobs?exited with code 3")
    yes = page.locator("#retry-yes")
    yes.dispatch_event("click", {"detail": 2})  # the second half of a double click that opened the question
    user.wait(user.submit("executable = job.sh\narguments = 3\nbatch_name = b\nqueue"))
    assert sent == []
    yes.evaluate("button => { button.click(); button.click(); }")
    expect(page.locator("#retried")).to_contain_text("2 failed job(s) queued again")
    user.wait(1)
    assert sent == [["1.0", "1.1"]]
    assert [ad["NumJobStarts"] for ad in user.jobs().values()] == [2, 2, 1, 1]


@pytest.mark.browser
def test_a_dag_is_folded_follows_its_nodes_and_leads_to_their_jobs(page, user):
    fits = [f"fit{n}" for n in range(120)]
    lines = [f"JOB {name} fit.sub {'NOOP' * (name not in ('fit70', 'fit99'))}" for name in fits]
    lines += ['VARS fit70 hold="true"', "JOB merge merge.sub NOOP", f"PARENT {' '.join(fits)} CHILD merge"]
    files = {"fit.sub": "shell = test $(JOB) = fit70 -o -e go\nqueue", "merge.sub": "shell = true\nqueue"}
    dags.write(user, {"x.dag": "\n".join(lines), **files})
    open_campaign(page, dags.submit(user))
    boxes, rows = page.locator(".graph .box"), page.locator("#dag-nodes tbody tr")
    expect(page.locator("#dag-states a")).to_have_text(["1 failed", "1 held", "1 can't run", "118 done"])
    expect(boxes.locator(".name")).to_have_text(["fit*", "merge"])
    boxes.first.click()
    expect(rows).to_have_count(50)
    expect(rows.nth(0)).to_contain_text("fit99failed")
    expect(rows.nth(1)).to_contain_text("fit70held")
    page.get_by_role("button", name="Next").click()
    page.reload()
    expect(page.locator("#dag-nodes")).to_contain_text("page 2 of 3")
    page.get_by_role("link", name="1 held", exact=True).click()
    expect(rows).to_have_count(1)
    rows.get_by_role("link").click()
    page.get_by_role("button", name="Release").click()
    page.go_back()
    expect(page.locator("#dag-nodes h2")).to_have_text("0 nodes held")

    user.write("go")
    page.get_by_role("button", name="Retry the DAG").click()
    page.locator("#retry-yes").click()
    expect(page.locator("#dag-states a")).to_have_text(["121 done"])
    page.set_viewport_size({"width": 390, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
