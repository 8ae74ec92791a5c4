"""In Chromium, an action reaches the jobs that it was aimed at and no others."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.web import count, refresh

pytestmark = pytest.mark.browser


def hold(gate, reason, size):
    gate.hold(gate.submit(text=f"executable = /bin/true\nbatch_name = sweep\nqueue {size}").cluster, reason=reason)


def middle(button):
    """Once the button takes clicks."""
    button.click(trial=True)
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@contextmanager
def in_one_moment(page):
    """The page's guard against hasty clicks is an animation, so no time passes for it while those stand still."""
    session = page.context.new_cdp_session(page)
    session.send("Animation.setPlaybackRate", {"playbackRate": 0})
    yield
    session.send("Animation.setPlaybackRate", {"playbackRate": 1})


def test_no_other_group_slides_under_the_pointer(page, gate):
    gate.stop_agent()
    gate.submit(text="executable = /bin/true\nqueue")  # so the note on the agent is there from the start
    hold(gate, "first", 3)
    hold(gate, "second", 2)
    refresh(page)
    expect(page.locator(".hold > b")).to_have_text(["3 jobs", "2 jobs"])
    spot = middle(page.get_by_role("button", name="Release 3 jobs"))
    page.mouse.move(*spot)
    hold(gate, "largest", 9)
    refresh(page)
    expect(page.locator(".hold > b")).to_have_text(["3 jobs", "2 jobs", "9 jobs"])
    page.mouse.dblclick(*middle(page.get_by_role("button", name="Release 3 jobs")))
    expect(page.locator(".hold.gone")).to_contain_text("first")
    page.mouse.click(*spot)
    page.mouse.move(0, 0)
    expect(page.locator(".hold > b")).to_have_text(["9 jobs", "2 jobs"])
    assert [job.status.name for job in gate.query()] == ["IDLE"] * 4 + ["HELD"] * 11


def test_a_question_outlasts_a_double_tap_and_removes_only_what_it_counted(page, gate):
    gate.stop_agent()
    hold(gate, "see ticket 4711", 5)
    page.set_viewport_size({"width": 390, "height": 720})
    refresh(page)
    spot = middle(page.get_by_role("button", name="Remove 5 jobs"))
    with in_one_moment(page):
        page.mouse.click(*spot)
        box = page.locator("#yes").bounding_box()
        page.mouse.click(box["x"] + 9, box["y"] + 9)  # wherever it has opened, that is where the finger is
    expect(page.locator("#question p")).to_contain_text(["Remove the 5 jobs?", "see ticket 4711", "Batch 1 sweep"])
    hold(gate, "see ticket 4711", 20)
    refresh(page)
    expect(count(page, "held")).to_have_text("25")
    page.locator("#yes").click()
    expect(page.locator("#toast")).to_have_text("Removed 5 jobs.")
    expect(count(page, "held")).to_have_text("20")


def test_hold_says_what_it_costs_and_a_double_click_does_not_undo_it(page, gate, server):
    gate.submit(text="shell = printf '\\033[31m10%%\\r100%%'; sleep 300\noutput = out\nqueue")
    page.goto(f"{server.address}#job?id=1.0")
    expect(page.locator(".tail .red")).to_have_text("100%")
    expect(page.locator("[data-key=stdout]")).to_contain_text("as of")
    button = page.get_by_role("button", name="hold").first
    spot = middle(button)
    page.mouse.dblclick(*spot)
    expect(page.locator("#question")).to_contain_text("starts again from the beginning")
    page.locator("#yes").press("Enter")
    expect(page.locator("#job h1")).to_have_text("Job 1.0 held")
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    page.mouse.click(*spot)
    gate.edit(1, attributes={"HoldReason": "on second thoughts"})
    refresh(page)
    expect(page.locator("[data-key=Why]")).to_contain_text("is held: on second thoughts")
    assert next(gate.query("1.0")).ad["NumJobStarts"] == 1

    page.set_viewport_size({"width": 390, "height": 720})
    page.get_by_role("button", name="remove").click()
    server.process.terminate()
    server.process.wait()
    page.locator("#yes").click()
    expect(page.locator("#toast")).to_contain_text("The server is not answering")
    expect(page.get_by_text("not updating")).to_be_visible()
