"""Headless Chromium drives the Translate view."""

import pytest
from playwright.sync_api import expect

from tests.support.web import MARKUP

pytestmark = pytest.mark.browser


def test_the_paste_box(page):
    page.get_by_role("link", name="Translate").click()
    page.get_by_role("button", name="Try an example").click()
    expect(page.locator(".columns pre")).to_contain_text(['(count="3")', "--cpus-per-task=3", "request_cpus = 3"])
    expect(page.locator("tr", has_text="request_gpus").locator(".badge")).to_have_text(["dropped", "exact", "exact"])
    page.locator("#source").fill(f"executable = a\nrequest_memory = {MARKUP}\nqueue")
    expect(page.locator("#translations .bad")).to_contain_text(["pasted:2: request_memory"])
