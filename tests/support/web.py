"""A real `gridgate serve`, and a real browser."""

import shutil
import subprocess
from contextlib import contextmanager

import requests

MARKUP = "<img src=x onerror=alert(1)><b id=made>"  # the `page` fixture fails if it became elements

_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Server:
    def __init__(self, user, *flags):
        self.process = user.start("serve", *flags, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.stderr.read()
        self.origin, self.token = self.address.split("/?token=")
        self.port = int(self.origin.rpartition(":")[2])

    def request(self, method, path, headers=None, **options):
        """A header given as None is left out."""
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
            return session.request(method, self.origin + path, headers=headers, timeout=120, **options)

    def get(self, path, status=200, **query):
        return _json(self.request("GET", path, params=query), status)

    def post(self, path, status=200, **body):
        return _json(self.request("POST", path, json=body), status)

    def close(self):
        """Gives all else that it printed."""
        self.process.terminate()
        printed = "".join(self.process.communicate(timeout=60))
        assert "Traceback" not in printed and self.token not in printed, printed
        return printed


def _json(reply, status):
    assert reply.status_code == status, reply.text
    return reply.json()


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=90_000)
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on PATH; on Debian, `apt-get install chromium`"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


def count(page, state):
    """The overview's number of jobs in a state."""
    return page.locator(f"#counts a[href$={state}] b")


def refresh(page):
    """Spare a test the wait for the page's next look."""
    page.evaluate("() => dispatchEvent(new Event('stale'))")
