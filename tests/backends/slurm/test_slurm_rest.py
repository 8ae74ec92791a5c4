"""Replies that the real slurmrestd can't be made to give."""

import pytest
import requests
import responses

from backends.base import PermanentError, Site, TransientError, UnsureError
from backends.batch.slurm.rest import SlurmRest
from backends.batch.tasks import Task
from backends.credentials.files import BadCredentialError
from translators.translation import Document, Translation

URL = "https://hpc.example.org"
API = f"{URL}/slurm/v0.0.40"
TAG = "a" * 24
JOB = Translation("slurm", (Document("job.sbatch", ""), Document("job.json", '{"job": {}}')), ())


@pytest.fixture
def server():
    with responses.RequestsMock(assert_all_requests_are_fired=False) as server:
        server.get(f"{URL}/slurm/v0.0.42/ping/", status=404, body="Unable find requested URL")
        server.get(f"{URL}/slurm/v0.0.41/ping/", status=404, body="Unable find requested URL")
        server.get(f"{API}/ping/", json={"pings": []})
        yield server


@pytest.fixture
def rest(server, tmp_path):
    (tmp_path / "jwt").write_text("secret")
    return SlurmRest(Site("hpc", f"slurmrest {URL}"), {"token_file": str(tmp_path / "jwt")}, TAG[:8])


def failed(status, words):
    return {"status": status, "json": {"errors": [{"error": words}], "jobs": []}}


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (failed(500, "Invalid partition name specified"), PermanentError),
        (failed(502, "Unable to contact slurm controller (connect failure)"), TransientError),
        (failed(500, "Socket timed out on send/recv operation"), UnsureError),
        (failed(511, "Protocol authentication error"), BadCredentialError),
        ({"status": 504, "body": "<html>"}, UnsureError),
        ({"body": requests.ReadTimeout("no reply")}, UnsureError),
    ],
)
def test_submit_errors(server, rest, reply, kind):
    server.post(f"{API}/job/submit", **reply)
    with pytest.raises(kind) as caught:
        rest.submit(JOB, [])
    assert caught.type is kind and "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "reply",
    [
        failed(502, "Unable to contact slurm controller"),
        failed(200, "Zero Bytes were transmitted or received"),
        {"body": "<html>"},
        {"json": {"jobs": [{"name": TAG}]}},
        {"status": 302, "headers": {"Location": "https://elsewhere.example.org"}},
    ],
)
def test_a_bad_listing_is_not_an_empty_queue(server, rest, reply):
    server.get(f"{API}/jobs/", **reply)
    with pytest.raises(TransientError):
        rest.queue("")
    assert all(call.request.url.startswith(URL) for call in server.calls)


def test_an_old_server_cancels_one_job_at_a_time(server, rest):
    server.delete(f"{API}/jobs/", status=404)
    one = server.delete(f"{API}/job/7_1", json={})
    rest.cancel([Task("7", "1", TAG)])
    assert one.call_count == 1


def test_check_names_an_untrusted_certificate(server, rest):
    server.replace("GET", f"{URL}/slurm/v0.0.42/ping/", body=requests.exceptions.SSLError("CERTIFICATE_VERIFY_FAILED"))
    _, step = rest.check_access()
    assert (step.name, step.passed) == ("trust", False) and "ca_file" in step.cure
