"""Replies that the real CEs can't be made to give."""

import io
import re
import tarfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import responses
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from lxml import etree

from backends.arc import backend as backend_module
from backends.arc.backend import ArcBackend
from backends.arc.bandwidth import UploadBudget
from backends.arc.glue import read_info
from backends.base import (
    Attempt,
    CredentialError,
    HoldCode,
    Parcel,
    PermanentError,
    RemoteState,
    Site,
    TransientError,
    UnsureError,
)
from backends.credentials.signing import make_proxy
from tests.support import attempts as drive
from tests.support.credentials import jwt, key, private, user_credentials
from translators import runner
from translators.ad import Ad
from translators.job import MIB, Input, Job
from translators.runner import checkpoints, top_level
from translators.translation import Manifest, StagedFile, Translation

URL = "https://ce.invalid/arex/rest/1.0"
ID = "Xy7" * 18  # as long as ARC 6's
LIST = re.compile(rf"{URL}/jobs\?state=.*")
POLL = re.compile(rf"{URL}/jobs\?action=(info|status)")
SPEC = top_level.name(runner.SPEC)
NEW = f"{URL}/jobs?action=new"


def listing(*jobs):
    fields = ("".join(f"<{name}>{value}</{name}>" for name, value in job.items()) for job in jobs)
    return "<jobs>" + "".join(f"<job>{each}</job>" for each in fields) + "</jobs>"


def item(status, id=ID, **more):
    return {"status-code": status, "id": id, **more}


@pytest.fixture
def ce():
    with responses.RequestsMock(assert_all_requests_are_fired=False) as mock:
        yield mock


def say(ce, method, url, status, reason):
    """`responses` can't set a reason phrase, which is where a CE puts its words."""
    ce.add(method, url, status=status)
    ce.response_callback = lambda response: setattr(response, "reason", reason) or response


@pytest.fixture
def context(tmp_path):
    return drive.new_context(tmp_path / "context")


@pytest.fixture
def backend(tmp_path, context):
    return ArcBackend(Site("ce", "arc ce.invalid"), {"token_file": private(tmp_path / "token", "first")}, context)


@pytest.fixture
def job(tmp_path):
    (tmp_path / "iwd").mkdir()
    return Job(executable="/bin/true", transfer_executable=False, iwd=str(tmp_path / "iwd"), stdout="out")


@pytest.fixture
def attempt(job):
    return Attempt("0" * 24, job, ID)


def test_the_token_is_read_again_when_its_file_changes(ce, backend, attempt, tmp_path):
    ce.post(POLL, body=listing(item(404)))
    backend.poll([attempt])
    private(tmp_path / "token", jwt(exp=1))
    with pytest.raises(CredentialError, match="expired"):
        backend.poll([attempt])
    private(tmp_path / "token", "second")
    backend.poll([attempt])
    assert [call.request.headers["Authorization"] for call in ce.calls] == ["Bearer first", "Bearer second"]


@pytest.mark.parametrize("status", [403, 500], ids=["ARC 6", "ARC 7"])
def test_a_refused_credential(ce, backend, attempt, status):
    say(ce, "POST", POLL, status, "User can't be assigned configuration")
    with pytest.raises(CredentialError, match="refused the token"):
        backend.poll([attempt])


@pytest.mark.parametrize(
    "reply",
    [
        {"status": 503},
        {"status": 404},
        {"status": 302, "headers": {"Location": "https://elsewhere.invalid/"}},
        {"body": "<html><body>maintenance</body></html>"},
        {"body": "<jobs><job><id>"},
        {"body": ""},
        {"body": requests.ConnectionError("reset")},
    ],
)
def test_an_outage_is_never_a_report(ce, backend, attempt, reply):
    ce.post(POLL, **reply)
    with pytest.raises(TransientError):
        backend.poll([attempt])
    assert all(call.request.url.startswith(URL) for call in ce.calls)


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (item(404), RemoteState.UNKNOWN),
        (item(200, state="FINISHED"), RemoteState.ENDED),
        (item(200, state="DREAMING"), RemoteState.UNKNOWN),
        (item(500, reason="Internal error"), RemoteState.UNKNOWN),
    ],
)
def test_a_job_s_own_answer(ce, backend, attempt, answer, state):
    ce.post(POLL, body=listing(answer), status=201)
    assert backend.poll([attempt])[attempt.token].state is state


@pytest.mark.parametrize(
    ("snapshot", "state"),
    [
        ("arcrest:RUNNING", RemoteState.QUEUED),
        ("nordugrid:INLRMS:Q", RemoteState.QUEUED),
        ("nordugrid:INLRMS:R", RemoteState.RUNNING),
    ],
)
def test_only_the_batch_systems_word_makes_a_job_running(ce, backend, attempt, snapshot, state):
    ce.post(f"{URL}/jobs?action=info", body=in_snapshot("arcrest:RUNNING", snapshot))
    status = ce.post(f"{URL}/jobs?action=status", body=listing(item(200, state="RUNNING")))
    assert [backend.poll([attempt])[attempt.token].state for _ in range(3)] == [state] * 3
    assert (status.call_count, len(ce.calls)) == (2 * (state is RemoteState.RUNNING), 3)


def in_snapshot(*states):
    listed = "".join(f"<State>{state}</State>" for state in states)
    return listing(item(200, info_document=f'<ComputingActivity xmlns="urn:glue">{listed}</ComputingActivity>'))


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        ({"body": listing({"id": ID, "state": "FINISHED"})}, RemoteState.ENDED),
        ({"body": requests.ReadTimeout()}, RemoteState.QUEUED),
    ],
)
def test_the_rare_list_outranks_a_stalled_snapshot_and_may_fail(ce, backend, attempt, monkeypatch, reply, state):
    monkeypatch.setattr("backends.arc.states.LIST_PAUSE", 0)
    ce.post(POLL, body=in_snapshot("arcrest:QUEUING"))
    ce.get(LIST, **reply)
    assert backend.poll([attempt])[attempt.token].state is state


@pytest.mark.parametrize("information", ["", "<InfoRoot"])
def test_unreadable_information_stops_no_poll(ce, backend, attempt, information):
    ce.post(POLL, body=in_snapshot("arcrest:QUEUING", "nordugrid:INLRMS:Q"))
    ce.get(f"{URL}/info?schema=glue2", body=information)
    timed = attempt._replace(job=replace(attempt.job, wall_time=60))
    assert backend.poll([timed])[attempt.token].state is RemoteState.QUEUED


def test_an_absence_must_last_without_a_break(ce, backend, attempt, monkeypatch):
    clock = iter((0, 299, 400, 699, 700))
    monkeypatch.setattr("backends.arc.absences.time", SimpleNamespace(monotonic=lambda: next(clock)))
    for answer in (item(404), item(404), item(200, state="ACCEPTED"), item(404)):
        ce.post(POLL, body=listing(answer))
    seen = [backend.poll([attempt])[attempt.token].state.value for _ in range(6)]
    assert seen == ["unknown", "unknown", "queued", "unknown", "unknown", "absent"]


def test_a_job_that_is_away_is_neither_started_nor_collected(ce, backend, created):
    for method in ("GET", "HEAD", "PUT"):
        ce.add(method, re.compile(f"{URL}/jobs/{ID}/.*"), status=404)
    results = [backend.start(created), backend.start(created), backend.collect([created[0].attempt])]
    assert [type(error) for result in results for error in result.values()] == [TransientError] * 3


def test_entities_in_a_reply_are_not_resolved(ce, backend, context, job, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    doctype = f'<!DOCTYPE jobs [<!ENTITY x SYSTEM "file://{tmp_path}/secret">]>'
    ce.post(NEW, body=doctype + listing(item(500, "", reason="no \x01&x;")))
    (error,) = backend.create(drive.pack(backend, context, [job])).values()
    assert str(error) == "ce.invalid refused the job: no"


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ({"body": requests.ReadTimeout()}, UnsureError),
        ({"status": 502}, UnsureError),
        ({"status": 201, "body": "<jobs><job>"}, UnsureError),
        ({"status": 201, "body": listing(item(201), item(201))}, UnsureError),
        ({"status": 503}, TransientError),
        ({"status": 413}, PermanentError),
        ({"status": 201, "body": listing(item(500, "", reason="No more jobs allowed"))}, TransientError),
        ({"status": 201, "body": listing(item(500, "", reason="Failed to create session directory"))}, TransientError),
        ({"status": 201, "body": listing(item(500, "", reason="Job is not allowed by plugin"))}, PermanentError),
    ],
)
def test_a_failed_create_is_classed_and_never_repeated(ce, backend, context, job, reply, kind):
    ce.post(NEW, **reply)
    (error,) = backend.create(drive.pack(backend, context, [job])).values()
    assert (type(error), len(ce.calls)) == (kind, 1)


@pytest.fixture
def created(ce, backend, context, job):
    data = Path(job.iwd, "data")
    data.write_text("12345")
    ce.post(NEW, body=listing(item(201)), status=201)
    job = Job(executable="data", iwd=job.iwd)
    return drive.create(backend, drive.pack(backend, context, [job]))


def uploads(ce, status=200):
    received = []

    def put(request):
        received.append((request.url.partition("/session/")[2], b"".join(request.body)))
        return status, {}, ""

    ce.add_callback("PUT", re.compile(f"{URL}/jobs/{ID}/session/.*"), put)
    return received


def test_the_gate_goes_last(ce, backend, created):
    received = uploads(ce)
    assert backend.start(created) == {}
    assert received == [
        ("data", b"12345"),
        *((each.name, each.content) for each in created[0].translation.documents[1:]),
    ]
    assert received[-1][0] == SPEC


@pytest.mark.parametrize("content", ["123", "1234567", None])
def test_an_input_that_changed_keeps_the_gate_shut(ce, backend, created, job, content):
    received, data = uploads(ce), Path(job.iwd, "data")
    data.write_text(content) if content else data.unlink()
    (error,) = backend.start(created).values()
    assert error.code == HoldCode.INPUT_TRANSFER
    assert SPEC not in dict(received)


def test_a_refused_upload_is_tried_again_later(ce, backend, created):
    received = uploads(ce, 500)
    (error,) = backend.start(created).values()
    assert isinstance(error, TransientError)
    assert set(dict(received)) == {"data"}


def test_inputs_that_can_never_arrive_in_time_hold_the_job(ce, backend, created, monkeypatch):
    uploads(ce)
    monkeypatch.setattr(backend_module, "CE_PATIENCE", -1)
    (error,) = backend.start(created).values()
    assert (error.code, "by URL" in str(error)) == (HoldCode.INPUT_TRANSFER, True)


def test_jobs_are_created_only_as_fast_as_the_uplink_carries_them(job):
    manifest, translation = Manifest((StagedFile("data", "/data", 10 * MIB),)), Translation("xrsl", (), ())
    parcels = [Parcel(Attempt(str(number), job), manifest, translation) for number in range(100)]
    budget = UploadBudget()

    def round_trip(seconds_each):
        admitted = budget.admit(parcels)
        assert len(budget.admit(parcels[-2:])) == 1 or len(admitted) == 100  # what is owed counts
        budget.observe(admitted, seconds_each * len(admitted))
        for parcel in parcels:
            budget.release(parcel.attempt.token)
        return len(admitted)

    assert [round_trip(seconds) for seconds in (0.1, 0.1, 0.1, 14, 900, 900)] == [3, 14, 59, 100, 10, 1]


def ended(ce, failed=None, record=None, packed=True, others=()):
    """A job whose folder holds `record` and its stdout."""
    files = {runner.STDOUT: b"said\n"} | ({runner.RECORD: f"waiter=perl\n{record}\nend\n".encode()} if record else {})
    if record and packed:
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        files = {top_level.name(runner.OUTPUT_ARCHIVE): archive.getvalue()}
    files.update(others)
    texts = {"diagnose/failed": failed, "diagnose/status": "FINISHED"}
    texts |= {f"session/{name}": content for name, content in files.items()}

    def get(request):
        body = texts.get(request.url.partition(f"{ID}/")[2])
        return (200, {"Content-Length": str(len(body))}, body) if body else (404, {}, "")

    ce.add_callback("GET", re.compile(f"{URL}/jobs/{ID}/.*"), get)


@pytest.mark.parametrize(
    ("failed", "record", "code", "evicted"),
    [
        ("LRMS error: (3) Job finished with non-zero exit code", "exit=3", None, False),
        ("LRMS error: (1) Job failed", "exit=0", HoldCode.SITE, False),
        ("LRMS error: (271) job killed: vmem", "exit=0", HoldCode.OUT_OF_RESOURCES, False),
        ("LRMS error: (253) Job out of memory", "signal=9", HoldCode.OUT_OF_RESOURCES, False),
        ("LRMS error: (271) job killed: wall", "signal=9", HoldCode.EXECUTE_DURATION, False),
        ("LRMS error: (271) job killed: cput", None, HoldCode.EXECUTE_DURATION, False),
        ("LRMS error: (265) Job failed", None, HoldCode.SITE, False),
        ("LRMS error: (-1) Node fail", None, HoldCode.SITE, True),
        ("User file: /.gridgate/job.sh - Timeout waiting", None, HoldCode.INPUT_TRANSFER, True),
        ("User file: /memory - Invalid file: size is too big", None, HoldCode.INPUT_TRANSFER, False),
        ("Failed in data staging: https://u:secret@h/walltime?secret", None, HoldCode.INPUT_TRANSFER, False),
        ("Failed in data staging: Failed writing to destination", "exit=0", HoldCode.OUTPUT_TRANSFER, False),
        (None, None, HoldCode.SITE, False),
    ],
)
def test_verdicts(ce, backend, attempt, failed, record, code, evicted):
    ended(ce, failed, record)
    outcome = backend.collect([attempt])[attempt.token]
    assert (outcome.failure and outcome.failure.code, outcome.evicted) == (code, evicted)
    assert "secret" not in str(outcome.failure)
    assert Path(attempt.job.iwd, "out").read_text() == "said\n"


def test_a_job_whose_archive_is_missing_is_no_success(ce, backend, attempt):
    ended(ce, record="exit=0", packed=False)
    outcome = backend.collect([attempt])[attempt.token]
    assert (outcome.exit_code, outcome.failure.code) == (0, HoldCode.OUTPUT_TRANSFER)


def test_a_job_killed_before_it_could_pack_keeps_its_checkpoint(ce, backend, attempt, tmp_path):
    with tarfile.open(fileobj=(saved := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo("state"))
    ended(ce, "LRMS error: (271) job killed: wall", others={checkpoints.SAVED: saved.getvalue()})
    job = replace(attempt.job, ad=Ad({"SuccessCheckpointExitCode": 85}), checkpoint_folder=str(tmp_path / "kept"))
    assert backend.collect([attempt._replace(job=job)])[attempt.token].failure.code == HoldCode.EXECUTE_DURATION
    assert (tmp_path / "kept" / "checkpoint.tar").read_bytes() == saved.getvalue()


def test_a_download_that_stays_short_lands_nothing(ce, backend, attempt):
    ce.get(f"{URL}/jobs/{ID}/session/{runner.STDOUT}", body="half", headers={"Content-Length": "8"})
    ce.get(f"{URL}/jobs/{ID}/diagnose/status", body="FINISHED")
    ce.get(re.compile(r".*(failed|out\.tar|record)$"), status=404)
    assert isinstance(backend.collect([attempt])[attempt.token], TransientError)
    assert not list(Path(attempt.job.iwd).iterdir())


def with_url(job, url):
    return Job(executable="/bin/true", transfer_executable=False, iwd=job.iwd, inputs=(Input(url, "in"),))


def test_one_delegation_serves_the_jobs_that_need_it_and_a_stale_one_is_replaced(ce, context, job, tmp_path):
    proxy = make_proxy(user_credentials(tmp_path), pytest.fail).path
    backend = ArcBackend(Site("ce", "arc ce.invalid"), {"proxy": proxy}, context)
    request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key("CE"), hashes.SHA256())
    for id in ("first", "second"):
        location = {"Location": f"{URL}/delegations?action=new/{id}"}  # as ARC 6 writes it
        ce.post(f"{URL}/delegations?action=new", body=request.public_bytes(Encoding.PEM), headers=location, status=201)
        ce.put(f"{URL}/delegations/{id}")
    ce.post(f"{URL}/delegations/first?action=renew", status=404)
    jobs = [job, *(with_url(job, f"{scheme}://se.invalid/in") for scheme in ("http", "gsiftp", "davs"))]

    for id in ("first", "second"):
        texts = [parcel.translation.documents[0].text for parcel in drive.pack(backend, context, jobs)]
        assert [re.findall(r'delegationid="(\w+)"', text) for text in texts] == [[], [], [id], [id]]


def test_what_needs_a_proxy_is_refused_under_a_token(ce, backend, context, job):
    (error,) = backend.create(drive.pack(backend, context, [with_url(job, "gsiftp://se.invalid/in")])).values()
    assert (type(error), "x509userproxy" in str(error), len(ce.calls)) == (PermanentError, True, 0)


def test_a_queue_with_shares_for_vos_is_described_once_and_gaps_stay_gaps():
    shares = "".join(
        f"<ComputingShare><Name>{name}</Name><MappingQueue>grid</MappingQueue><RunningJobs>{running}</RunningJobs>"
        "<MaxWallTime>undefined</MaxWallTime><ServingState>draining</ServingState></ComputingShare>"
        for name, running in (("grid_atlas", 2), ("grid", 5))
    )
    offer = read_info(etree.fromstring(f"<InfoRoot>{shares}</InfoRoot>"), "ce:443")
    (ad,) = offer.queues.values()
    assert (ad["Machine"], ad["RunningJobs"], ad["IsDefaultQueue"], offer.closed) == ("ce", 5, True, {"grid"})
    assert not {"Cpus", "Memory", "MaxWallTime"} & set(ad)


@pytest.mark.parametrize(("version", "warns"), [("6.13.0", True), ("6.14.0", False), ("7.0.0", False), ("", False)])
def test_check_warns_of_an_arc_that_takes_no_delegation(ce, backend, version, warns):
    endpoint = f"<ComputingEndpoint><ImplementationVersion>{version}</ImplementationVersion></ComputingEndpoint>"
    ce.get(f"{URL}/info?schema=glue2", body=f"<R>{endpoint}<ComputingShare><Name>grid</Name></ComputingShare></R>")
    ce.head(URL)
    ce.post(POLL, body=listing(item(404, "0")))
    assert [(step.name, step.passed) for step in backend.check()][3:] == [
        ("queues", True),
        *[("version", True)] * warns,
    ]
