"""Headless Chromium drives the Translate view."""

import pytest
from playwright.sync_api import expect

from tests.support.web import MARKUP

pytestmark = pytest.mark.browser

SCRIPT = "#!/bin/bash\n#SBATCH -t 5\necho hi\n"


@pytest.fixture
def server(idle_server):
    return idle_server


@pytest.fixture
def source(page):
    page.get_by_role("link", name="Translate").click()
    return page.locator("#source")


def test_the_paste_box(page, source):
    page.get_by_role("button", name="Try an example").click()
    expect(page.locator(".columns pre")).to_contain_text(['(count="3")', "--cpus-per-task=3", "request_cpus = 3"])
    expect(page.locator("tr", has_text="request_gpus").locator(".badge")).to_have_text(["dropped", "exact", "exact"])
    expect(page.locator("#line-numbers")).to_have_text("\n".join(map(str, range(1, 12))))
    retries = page.locator("tr", has_text="max_retries").locator(".badge").first
    expect(retries).to_have_text("dropped")
    page.get_by_label("What gridgate submit would send").check()
    expect(retries).to_have_text("emulated")
    expect(page.locator(".columns")).to_contain_text("gridgate audit job.sub --to slurm")
    source.fill(f"executable = a\nrequest_memory = {MARKUP}\nqueue")
    expect(page.locator("#translations .bad")).to_contain_text(["job.sub:2: request_memory"])
    expect(page.locator("#reading")).to_have_text("Read as a submit file.")
    for label in ("xRSL", "Slurm", "Remote pool"):
        page.locator("#targets").get_by_label(label).uncheck()
    expect(page.locator("#translations")).to_contain_text("Tick a language")


def test_a_script_has_a_name_and_can_be_saved(page, source):
    source.fill(SCRIPT)
    expect(page.locator("#own-script")).to_contain_text("run.sbatch")
    page.get_by_label("File name").press_sequentially("job1.sh")  # j and 1 are keys of the page's own
    expect(page.locator(".columns pre").first).to_contain_text("job1.sh")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save job1.sh").click()
    assert (saving.value.suggested_filename, saving.value.path().read_text()) == ("job1.sh", SCRIPT)


def test_nothing_typed_is_lost_to_the_example_a_reload_or_back(page, source):
    source.fill(SCRIPT)
    page.get_by_label("File name").fill("mine.sh")
    page.get_by_label("Read as").select_option("sbatch")
    page.get_by_label("ADL").check()
    page.get_by_role("button", name="Try an example").click()
    expect(page.locator("#reading")).to_have_text("Read as a submit file.")
    page.reload()
    page.get_by_role("button", name="Bring my text back").click()
    page.get_by_role("link", name="Overview").click()
    page.reload()
    page.go_back()
    expect(source).to_have_value(SCRIPT)
    expect(page.get_by_label("Read as")).to_have_value("sbatch")
    expect(page.locator(".columns")).to_contain_text("gridgate translate mine.sh --to adl")


def test_the_fates_can_be_read_on_a_phone(page, source):
    page.set_viewport_size({"width": 390, "height": 720})
    page.get_by_role("button", name="Try an example").click()
    cells = page.locator(".fate-table td[data-target]")
    expect(cells).to_have_count(30)
    boxes = cells.evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().toJSON())")
    assert all(box["width"] > 300 and box["right"] <= 390 for box in boxes)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
