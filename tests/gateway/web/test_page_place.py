"""In Chromium, Back, reloading and a row that goes all leave the reader where they were."""

import pytest
from playwright.sync_api import expect

from tests.support.web import refresh

pytestmark = pytest.mark.browser


def top(page):
    return page.evaluate("() => scrollY")


def test_back_and_reloading_keep_the_scrolling_the_focus_and_what_was_chosen(page, gate):
    for size in (*[1] * 15, 160):
        gate.submit(text=f"executable = /bin/true\nhold = true\nqueue {size}")
    page.locator("#window").select_option("7d")
    expect(page.locator("#charts")).to_contain_text("Ended per 2 h 48 min")
    batch = page.locator("#batches [data-key='2'] a").last
    batch.focus()
    on_overview = top(page)
    page.keyboard.press("2")
    for first in ("16.50", "16.100"):
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#list tbody a").first).to_have_text(first)
    row = page.get_by_role("link", name="16.140")
    row.focus()
    in_list = top(page)
    assert min(on_overview, in_list) > 0
    page.keyboard.press("Enter")
    page.get_by_text("ClassAd").click()
    page.reload()
    expect(page.get_by_role("cell", name="ClusterId")).to_be_visible()
    page.get_by_role("button", name="remove").click()
    expect(page.locator("#confirm")).to_be_visible()

    for move in (page.go_back, page.reload):
        move()
        expect(row).to_be_focused()
        expect(page.locator("#confirm")).to_be_hidden()
        assert top(page) == in_list
    page.evaluate("() => history.go(-3)")
    for move in (lambda: None, page.reload):
        move()
        expect(batch).to_be_focused()
        expect(page.locator("#window")).to_have_value("7d")
        assert top(page) == on_overview


def test_the_focus_goes_to_a_neighbour_when_its_row_goes(page, gate, server):
    gate.stop_agent()
    for reason, size in (("first", 60), ("second", 2)):
        gate.hold(gate.submit(text=f"executable = /bin/true\nqueue {size}").cluster, reason=reason)
    focused = page.locator(":focus")
    page.goto(f"{server.address}#jobs?find=first")
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator("#list tbody a")).to_have_count(10)
    expect(focused).to_have_text("Next")

    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(f"{server.address}#jobs?state=held")
    expect(page.locator("#list [data-key='2.0'] .narrow")).to_have_text("second", use_inner_text=True)
    expect(page.locator("#list [data-key='2.0'] .narrow")).to_be_visible()
    page.get_by_role("link", name="1.3", exact=True).focus()
    gate.remove("1.3")
    refresh(page)
    expect(focused).to_have_text("1.4")

    page.keyboard.press("1")
    page.get_by_role("button", name="Release 59 jobs").press("Enter")
    expect(focused).to_have_text("2 jobs")
    for key in ("Tab", "Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#holds")).to_be_hidden()
    expect(focused).to_have_text("Overview")
