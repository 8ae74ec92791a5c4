"""Chromium drives the page while jobs run at real sites.

These are marked only `sites`, since `make test-browser` runs with no site up.
"""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import credentials, places
from tests.support.forwarder import Forwarder
from tests.support.web import MARKUP, count

pytestmark = [pytest.mark.sites, pytest.mark.xdist_group("page")]


@pytest.fixture
def user(grid_user):
    return grid_user


def talker(user):
    user.script("job.sh", f"echo '{MARKUP}' $1; until [ -e {user.folder}/go ]; do sleep 0.2; done; echo done")
    return "executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nshould_transfer_files = YES\n"


def test_a_remote_jobs_output_and_its_site_that_goes_down_and_comes_back(page, user, sites):
    with Forwarder(2222) as link:
        config = Path(places.ssh_config(user, sites.env["SSH_CONFIG"], "ssh_config"))
        config.write_text(config.read_text().replace("Port 2222", f"Port {link.port}\n  HostKeyAlias [127.0.0.1]:2222"))
        user.submit(f"{talker(user)}queue", "--site", "ssh")
        site = page.locator("#sites [data-key=ssh]")
        expect(site).to_contain_text("1 running")
        page.evaluate("() => location.hash = 'job?id=1.0'")
        expect(page.locator(".tail")).to_have_text(f"{MARKUP} 0")
        expect(page.locator("#pulse")).to_contain_text("output every 15 s")
        page.go_back()

        link.stop()
        expect(site.locator(".badge")).to_have_text("down")
        expect(page.locator("#notes")).to_contain_text("Jobs wait for ssh")
        expect(count(page, "running")).to_have_text("1")
        user.write("go")
        link.start()
        expect(count(page, "succeeded")).to_have_text("1")
        expect(site.locator(".badge")).to_have_text("up")
        expect(page.locator("#notes")).to_be_empty()
        page.go_forward()
        expect(page.locator(".tail")).to_have_text(f"{MARKUP} 0 done")
        expect(page.locator(".timeline b")).to_contain_text(["started", "site down", "site up", "ended"])
        user.await_job(1, JobStatus=4, NumJobStarts=1)


def test_a_credential_that_expires_and_is_renewed(page, user):
    token = user.home.parent / "keys" / "slurm.jwt"
    good, site = token.read_text(), page.locator("#sites [data-key=rest]")
    user.submit(f"{talker(user)}queue", "--site", "rest")
    expect(site).to_contain_text("1 running")
    expect(site).to_contain_text("left")
    token.write_text(credentials.token(lifetime=-1))
    expect(site.locator(".alarm")).to_have_text("credential expired")
    expect(page.locator("#notes")).to_contain_text("expired")
    page.evaluate("() => location.hash = 'job?id=1.0'")
    expect(page.locator("[data-key=Why]")).to_contain_text("Next: gridgate credentials info")
    user.write("go")
    token.write_text(good)
    expect(page.locator("#job h1")).to_have_text("Job 1.0 succeeded")
    page.go_back()
    expect(site.locator(".badge")).to_have_text("up")
    expect(site).to_contain_text("left")


def test_packs_are_shown_with_their_jobs_as_the_command_line_names_them(page, user):
    places.change(user, "slurm", max_jobs=1, pack_cpus=2)
    user.submit(f"{talker(user)}queue 4", "--site", "slurm", "--pack")
    pack = page.locator("#packs li")
    expect(pack).to_contain_text("2 idle · 2 running: 1.0 1.1 1.2 1.3")
    name = pack.locator("a").first.inner_text()
    assert f"4 of these jobs are in 1 pack(s): {name}." in user.run("q").stdout
    pack.get_by_role("link", name="1.1").click()
    expect(page.locator(".tail")).to_have_text(f"{MARKUP} 1")
    user.write("go")
    page.get_by_role("link", name=name).click()
    expect(page.locator("#list tbody a")).to_have_text(["1.0", "1.1", "1.2", "1.3"])
    page.keyboard.press("1")
    expect(count(page, "succeeded")).to_have_text("4")
    expect(page.locator("#packs")).to_be_hidden()
