from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from backends import staging
from backends.base import HoldCode, PermanentError, TransientError
from backends.staging import urls
from tests.support.storage import serving
from translators import runner
from translators.job import Input, Job


class Handler(BaseHTTPRequestHandler):
    """Plays the server's `script` of faults, and then behaves."""

    def do_GET(self):
        step = self.step()
        self.answer(200 if step == "short" else step, b"whole", cut=step == "short")

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (step := self.step()) == 200:
            self.server.files[self.path] = body
        self.answer(step, b"")

    def step(self):
        self.server.requests += 1
        return self.server.script.pop(0) if self.server.script else 200

    def answer(self, status, body, cut=False):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/moved")
        self.end_headers()
        self.wfile.write(body[:2] if cut else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(urls, "FIRST_PAUSE", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(Handler) as server:
        server.script, server.files, server.requests = [], {}, 0
        server.url = f"http://me:secret@127.0.0.1:{server.server_port}"
        yield server


def fetch(url, folder):
    job = Job(executable="x", transfer_executable=False, iwd=str(folder), inputs=(Input(f"{url}/f?secret", "f"),))
    return Path(staging.gather(job, frozenset(), folder / "cache").files[0].source).read_text()


def land(server, folder, **fields):
    for name, text in {runner.RECORD: "exit=0\nend\n", runner.STDOUT: "", "a #1%": "a", "d/x y": "x"}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return staging.land(Job(executable="x", iwd=str(folder), output_destination=f"{server.url}/to", **fields), folder)


def test_a_broken_download_is_repeated_and_a_cluster_fetches_once(server, tmp_path):
    server.script = ["short", 503]
    assert [fetch(server.url, tmp_path) for _ in range(2)] == ["whole"] * 2
    assert server.requests == 3


@pytest.mark.parametrize(("step", "kind"), [("short", TransientError), (500, TransientError), (404, PermanentError)])
def test_a_failed_download_keeps_nothing_and_shows_no_credential(server, tmp_path, step, kind):
    server.script = [step] * (urls.TRIES if kind is TransientError else 1)
    with pytest.raises(kind, match=r"127\.0\.0\.1:\d+/f") as failure:
        fetch(server.url, tmp_path)
    assert "secret" not in str(failure.value)
    assert fetch(server.url, tmp_path) == "whole"


def test_a_server_that_is_down_is_waited_for(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(TransientError, match="Connection refused"):
        fetch(server.url, tmp_path)


def test_files_folders_and_streams_are_put(server, tmp_path):
    server.script = [503]
    assert land(server, tmp_path, outputs=("a #1%", "d"), stdout="logs/out").failure is None
    assert server.files == {"/to/a%20%231%25": b"a", "/to/d/x%20y": b"x", "/to/out": b""}


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirected_upload_keeps_its_body(server, tmp_path, status):
    server.script = [status]
    assert land(server, tmp_path, outputs=("a #1%",)).failure is None
    assert server.files == {"/moved": b"a"}


def test_a_refused_upload_holds_and_a_broken_one_waits(server, tmp_path):
    server.script = [403]
    failure = land(server, tmp_path, outputs=("d",)).failure
    assert failure.code == HoldCode.OUTPUT_TRANSFER and "403" in str(failure) and "secret" not in str(failure)
    server.script = [502] * urls.TRIES
    with pytest.raises(TransientError, match="502"):
        land(server, tmp_path, outputs=("d",))
