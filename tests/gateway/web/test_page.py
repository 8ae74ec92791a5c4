"""Headless Chromium drives the page against a live agent."""

import pytest
from playwright.sync_api import expect

from tests.support.web import MARKUP, count

pytestmark = pytest.mark.browser


def test_it_follows_jobs_live_and_shows_their_text_as_text(page, user):
    expect(page.locator("#batches")).to_contain_text("No jobs yet")
    expect(page.locator("#sites")).to_contain_text("local")
    user.script("job.sh", f"echo '{MARKUP}'; until [ -e {user.folder}/go ]; do sleep 0.2; done; exit $1")
    user.submit(f"""
        executable = job.sh
        arguments = $(Process) {MARKUP}
        batch_name = {MARKUP}
        output = out.$(Process)
        getenv = true
        queue 2""")
    expect(count(page, "running")).to_have_text("2")
    expect(page.locator("#batches")).to_contain_text(MARKUP)
    count(page, "running").click()
    page.get_by_role("link", name="1.1").click()
    expect(page.locator(".tail")).to_have_text(MARKUP)
    user.write("go")
    expect(page.locator("#job h1")).to_have_text("Job 1.1 failed")
    expect(page.locator(".timeline b")).to_have_text(["submitted", "started", "ended"])
    expect(page.locator("#job .lines")).to_contain_text("exit")
    expect(page.locator("#job")).to_contain_text("To local")
    assert "PATH=***" in page.content() and user.env["PATH"] not in page.content()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#batches")).to_contain_text("1 succeeded · 1 failed")
    assert page.locator("#charts path.failed").bounding_box()["height"] > 0


def test_held_jobs_are_released_and_removed_by_keyboard(page, user):
    user.submit("executable = /bin/true\nhold = true\nqueue 3")
    user.submit("executable = /bin/sleep\narguments = 300\nqueue 2")
    user.run("hold", "2", "-reason", MARKUP)
    expect(page.locator(".hold > b")).to_have_text(["3 jobs", "2 jobs"])
    for key in ("j", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(count(page, "succeeded")).to_have_text("3")
    expect(page.locator(".hold")).to_contain_text(MARKUP)
    for key in ("Tab", "Tab", "Enter", "Escape"):
        page.keyboard.press(key)
    user.submit("executable = /bin/true\nhold = true\nqueue 4")  # its row goes above, and must not take the focus
    expect(count(page, "held")).to_have_text("6")
    expect(page.locator(":focus")).to_have_attribute("aria-label", f"Remove 2 jobs: {MARKUP}")
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#toast")).to_have_text("Removed 2 jobs.")
    expect(count(page, "removed")).to_have_text("2")


def test_the_list_pages_and_filters_and_no_view_is_too_wide(page, user):
    user.submit(f"executable = /bin/true\narguments = n$(Process).é {'long' * 60}\nhold = true\nqueue 120")
    page.keyboard.press("2")
    ids = page.locator("#list tbody a")
    expect(ids).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(ids.first).to_have_text("1.50")
    page.keyboard.press("Enter")
    expect(ids).to_have_count(20)
    page.reload()
    page.get_by_role("button", name="Previous").click()
    expect(ids.first).to_have_text("1.50")
    for words, found in (("N77.é", ["1.77"]), ("ProcId > 117", ["1.118", "1.119"]), ("1.5", ["1.5"])):
        page.keyboard.press("/")
        page.locator(":focus").fill(words)
        page.keyboard.press("Enter")
        expect(ids).to_have_text(found)
        page.keyboard.press("Escape")
    page.set_viewport_size({"width": 360, "height": 700})
    for keys, shown in ((["j", "Enter"], "#job .lines"), (["2"], "#list table"), (["1"], ".hold"), (["3"], "#source")):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator(shown)).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_it_tells_of_a_server_that_has_gone(page, server):
    expect(page.locator("#sites")).to_contain_text("local")
    server.process.terminate()
    expect(page.locator("#trouble")).to_contain_text("not answering")
