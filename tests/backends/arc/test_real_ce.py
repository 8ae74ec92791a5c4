"""The ARC backend against the real CE, which is slow: each test sends all its jobs together."""

import io
import os
import random
import shutil
import socket
import time
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from backends.arc import session as session_module
from backends.arc import states
from backends.arc.backend import ArcBackend
from backends.arc.connection import Connection, Silent
from backends.arc.login import rest_url
from backends.arc.rest import Rest
from backends.arc.session import Session
from backends.base import CredentialError, HoldCode, PermanentError, RemoteState, Site, UnsureError
from backends.credentials.signing import make_proxy
from tests.support import attempts as drive
from tests.support.credentials import jwt, private, user_credentials
from tests.support.forwarder import Forwarder
from tests.support.storage import web_storage
from tests.support.waiting import eventually
from translators.ad import Ad
from translators.job import MIB, Input, Job
from translators.translation import Document

pytestmark = pytest.mark.sites


class Ce:
    """Makes backends that share one gateway's folder, as successive agents do."""

    def __init__(self, sites, folder):
        self.env = sites.env
        self.folder = folder
        self.context = drive.new_context(folder / "context")
        self.resource = f"arc {sites.env['ARC_URL']}"
        self.login = {"proxy": self.env["X509_USER_PROXY"], "ca_dir": self.env["X509_CERT_DIR"]}
        self.rest = Rest(Connection(rest_url(self.resource), self.login))

    def backend(self, resource=None, settings=None, **login):
        site = Site("ce", resource or self.resource, settings or {})
        return ArcBackend(site, self.login | login, self.context)

    def job(self, name, script="true", **fields):
        iwd = self.folder / name
        iwd.mkdir()
        (iwd / "run.sh").write_text(f"#!/bin/sh\n{script}\n")
        return Job(executable="run.sh", iwd=str(iwd), **{"stdout": "out", "stderr": "err"} | fields)

    def read(self, path):
        return (self.folder / path).read_text()

    def are_gone(self, *ids):
        return all(item.status == "404" for item in self.rest.act("status", ids).values())

    def await_gone(self, *ids):
        eventually(lambda: self.are_gone(*ids), 120, 0.5)


@pytest.fixture
def ce(sites, tmp_path):
    ce = Ce(sites, tmp_path)
    yield ce
    ce.backend().sweep(lambda token: False)


@pytest.fixture
def storage():
    with web_storage() as served:
        yield served


def run(ce, backend, jobs):
    attempts = drive.send(backend, ce.context, jobs)
    return attempts, drive.finish(backend, attempts)


def test_jobs_get_their_files_and_resources_and_come_home(ce, storage):
    url, files = storage
    files["/in.txt"] = b"from afar\n"
    many = tuple(Input(name, name) for name in ["ä b%#?.txt", "empty", *(f"f{n}" for n in range(10))])
    slurm = 'scontrol show job "$SLURM_JOB_ID"'
    jobs = [
        ce.job("args", 'printf "[%s]" "$@" "$A"; echo new >made', arguments=("$HOME", '"', ""), environment={"A": "`"}),
        ce.job("many", "cat ä* empty f9; mkdir d; echo x >d/x", inputs=many, outputs=("d",)),
        ce.job("three", "echo oops >&2; exit 3"),
        ce.job("killed", "kill -9 $$"),
        ce.job("missing", "echo said", outputs=("never",)),
        ce.job("big", slurm, cpus=8, memory=16384 * MIB, wall_time=7200),
        ce.job("rte", "echo $POVRAY_VERSION", runtime_environments=("APPS/GRAPH/POVRAY",)),
        ce.job(
            "urls",
            "tr a-z A-Z <in.txt >result",
            inputs=(Input(f"{url}/in.txt", "in.txt"),),
            outputs=("result",),
            remaps={"result": f"{url}/result"},
        ),
        ce.job("fails", "echo said; exit 4", output_destination=f"{url}/fails/", outputs=()),
        ce.job("adl", slurm, cpus=2, ad=Ad({"ArcResources": "<QueueName>short</QueueName>"}), wall_time=120),
    ]
    for item in many:
        (ce.folder / "many" / item.name).write_text(item.name * (item.name != "empty"))

    attempts, outcomes = run(ce, ce.backend("nordugrid " + ce.rest.host), jobs)

    _, _, three, killed, missing, *_ = outcomes
    assert [outcome.failure for outcome in outcomes if outcome is not missing] == [None] * 9
    assert [outcome.exit_code for outcome in outcomes] == [0, 0, 3, None, 0, 0, 0, 0, 4, 0]
    assert ce.read("args/out") == '[$HOME]["][][`]'
    assert sorted(os.listdir(ce.folder / "args")) == ["err", "made", "out", "run.sh"]
    assert (ce.read("many/out"), ce.read("many/d/x")) == ("ä b%#?.txtf9", "x\n")
    assert (three.ran, ce.read("three/err"), killed.signal) == (True, "oops\n", 9)
    assert (missing.failure.code, ce.read("missing/out")) == (12, "said\n")
    assert "never" in str(missing.failure)
    assert {"NumNodes=1", "NumCPUs=8", "MinMemoryCPU=2G", "TimeLimit=02:00:00"} <= set(ce.read("big/out").split())
    assert ce.read("rte/out") == "3.6\n"
    assert (files["/result"], files["/fails/out"]) == (b"FROM AFAR\n", b"said\n")
    assert {"Partition=short", "NumCPUs=2"} <= set(ce.read("adl/out").split())
    assert not (ce.context.folder / "delegation.json").exists()
    ce.await_gone(*(attempt.remote_id for attempt in attempts))


def test_a_refusal_concerns_only_its_own_job(ce):
    backend = ce.backend()
    jobs = [ce.job("a"), ce.job("queue", queue="nowhere"), ce.job("garbled"), ce.job("b")]
    parcels = drive.pack(backend, ce.context, [*jobs, ce.job("rte", runtime_environments=("NO/SUCH",))])
    parcels[2] = reworded(parcels[2], "&", '&(executables="unlisted")')

    results = backend.create(parcels)

    a, queue, garbled, b, rte = (results[parcel.attempt.token] for parcel in parcels)
    assert all(isinstance(error, PermanentError) for error in (queue, garbled, rte))
    assert ("nowhere" in str(queue), "pars" in str(garbled), "NO/SUCH" in str(rte)) == (True, True, True)
    assert sorted(backend.sweep(lambda token: False)) == sorted([f"job {a}", f"job {b}"])


def reworded(parcel, old, new):
    first, *others = parcel.translation.documents
    documents = (Document(first.name, first.text.replace(old, new, 1)), *others)
    return parcel._replace(translation=replace(parcel.translation, documents=documents))


@pytest.mark.timeout(600)
def test_the_sites_verdicts(ce, storage):
    url, _ = storage
    backend = ce.backend()
    jobs = [
        ce.job("sbatch", cpus=64),
        ce.job("rte"),
        ce.job("input", inputs=(Input(f"{url}/absent?secret=1", "absent"),)),
        ce.job("output", "echo said", outputs=("unwritten",), remaps={"unwritten": f"{url}/x"}),
        ce.job("scancel", 'echo said; scancel "$SLURM_JOB_ID"; sleep 60'),
        ce.job("timeout", "echo said; sleep 200", wall_time=60),
    ]
    parcels = drive.pack(backend, ce.context, jobs)
    parcels[1] = reworded(parcels[1], "&", '&(runtimeenvironment="NO/SUCH")')
    parcels = drive.create(backend, parcels)
    assert not backend.start(parcels)

    attempts = [parcel.attempt for parcel in parcels]
    drive.await_state(backend, attempts, RemoteState.ENDED, timeout=420)  # Slurm's shortest time-out takes minutes
    outcomes = drive.finish(backend, attempts)

    assert [(outcome.failure.code, outcome.ran) for outcome in outcomes] == [
        (HoldCode.SITE, False),
        (HoldCode.SITE, False),
        (HoldCode.INPUT_TRANSFER, False),
        (HoldCode.OUTPUT_TRANSFER, True),
        (HoldCode.SITE, True),
        (HoldCode.EXECUTE_DURATION, True),
    ]
    for outcome, words in zip(
        outcomes, ["sbatch: error", "NO/SUCH", "/absent", "unwritten", "cancel", "time"], strict=True
    ):
        assert words in str(outcome.failure)
        assert "secret" not in str(outcome.failure)
    assert [ce.read(f"{name}/out") for name in ("output", "scancel", "timeout")] == ["said\n"] * 3


def test_states_and_cancel(ce, monkeypatch):
    monkeypatch.setattr("backends.arc.absences.PATIENCE", 0)
    backend = ce.backend()
    jobs = [ce.job("runs", "echo said; sleep 200"), ce.job("stuck", queue="short", wall_time=3600), ce.job("gated")]
    parcels = drive.create(backend, drive.pack(backend, ce.context, jobs))
    assert not backend.start(parcels[:2])
    attempts = runs, stuck, gated = [parcel.attempt for parcel in parcels]

    def settled():
        reports = backend.poll(attempts)
        assert reports[stuck.token].state is not RemoteState.RUNNING
        assert reports[gated.token].state is RemoteState.QUEUED
        seen = reports[runs.token].state, reports[stuck.token].state
        return seen == (RemoteState.RUNNING, RemoteState.STUCK) and reports

    assert "allows 300 s" in eventually(settled, 120, 0.5)[stuck.token].detail
    backend.cancel(attempts)
    outcomes = drive.finish(backend, attempts)
    assert all("cancelled" in str(outcome.failure) for outcome in outcomes), outcomes
    assert ce.read("runs/out") == "said\n"

    drive.await_state(backend, attempts, RemoteState.ABSENT)
    backend.cancel(attempts)
    backend.clean(attempts)
    assert all("lost" in str(outcome.failure) for outcome in ce.backend().collect(attempts).values())


def test_a_new_instance_carries_on_after_each_step_and_each_step_can_be_repeated(ce, scratch):
    job = ce.job("job", f"echo ran >>{scratch}/runs; echo more >>data; sleep 2", inputs=(Input("data", "data"),))
    (ce.folder / "job/data").write_text("first\n")
    (parcel,) = drive.pack(ce.backend(), ce.context, [job])
    ids = ce.backend().create([parcel])
    assert ce.backend().create([parcel]) == ce.backend().find([parcel.attempt]) == ids
    attempt = parcel.attempt._replace(remote_id=ids[parcel.attempt.token])
    parcel = parcel._replace(attempt=attempt)

    assert not ce.backend().start([parcel])
    eventually((scratch / "runs").exists, 120)
    assert not ce.backend().start([parcel])
    drive.await_state(ce.backend(), [attempt], RemoteState.ENDED)
    for _ in range(2):
        outcome = ce.backend().collect([attempt])[attempt.token]
        assert (outcome.exit_code, outcome.failure, ce.read("job/data")) == (0, None, "first\nmore\n")
    for _ in range(2):
        ce.backend().clean([attempt])
    ce.await_gone(attempt.remote_id)
    assert (scratch / "runs").read_text() == "ran\n"
    assert not [path for path in ce.context.folder.rglob("*") if path.is_file()]


def test_strays_are_found_or_removed_and_other_jobs_are_left_alone(ce, sites, monkeypatch):
    neighbour = Ce(sites, ce.folder / "neighbour")
    (theirs,) = drive.create(neighbour.backend(), drive.pack(neighbour.backend(), neighbour.context, [ce.job("n")]))
    prompt, late, abandoned = parcels = drive.pack(ce.backend(), ce.context, [ce.job(name) for name in "abc"])

    def arrives(parcel):
        return ce.rest.create(parcel.translation.documents[0].content, 1)[0]

    def unanswered(*_, **__):
        raise Silent("no answer")

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "request", unanswered)
        assert [type(error) for error in ce.backend().create(parcels).values()] == [UnsureError] * 3
    found = arrives(prompt)
    # One look can miss a job that the CE is just taking in, or fail on another's job that is being cleaned.
    assert eventually(lambda: ce.backend().find([parcel.attempt for parcel in parcels])) == {
        prompt.attempt.token: found
    }
    (again,) = drive.create(ce.backend(), [late])
    ce.backend().clean([abandoned.attempt])
    strays = arrives(late), arrives(abandoned)

    ours = [prompt.attempt._replace(remote_id=found), again.attempt]
    eventually(lambda: ce.backend().poll(ours) and ce.are_gone(*strays), 120, 1)
    assert {report.state for report in ce.backend().poll(ours).values()} == {RemoteState.QUEUED}
    assert eventually(lambda: ce.backend().sweep(lambda token: token == late.attempt.token)) == [f"job {found}"]
    ce.await_gone(found)
    eventually(lambda: {theirs.attempt.remote_id, again.attempt.remote_id} <= ce.rest.states(states.EARLY).keys())
    neighbour.backend().clean([theirs.attempt])


def test_transfers_survive_cut_connections(ce, monkeypatch):
    monkeypatch.setattr(session_module, "PIECE", MIB)
    content = random.Random(1).randbytes(6 * MIB + 1)
    job = ce.job("job", "cp data copy", inputs=(Input("data", "data"),))
    (ce.folder / "job/data").write_bytes(content)
    with Forwarder(urlsplit(ce.env["ARC_URL"]).port, cut_each_after=5 * MIB // 2) as forwarder:
        _, (outcome,) = run(ce, ce.backend(f"arc localhost:{forwarder.port}"), [job])
    assert (outcome.exit_code, outcome.failure) == (0, None)
    assert (ce.folder / "job/copy").read_bytes() == content
    assert forwarder.cuts >= 4


def test_odd_file_names_reach_the_session_folder(ce):
    (parcel,) = drive.create(ce.backend(), drive.pack(ce.backend(), ce.context, [ce.job("job")]))
    session = Session(ce.rest, parcel.attempt.remote_id)
    session.upload("a b/é%#?;+", io.BytesIO(b"text"), 4)
    with session.open("a b/é%#?;+") as file:
        assert file.read() == b"text"
    assert session.open("absent") is None


def test_a_token_alone_is_enough(ce):
    site = Site("ce", ce.resource)
    environ = {name: ce.env[name] for name in ("BEARER_TOKEN_FILE", "X509_CERT_DIR")}
    login = ArcBackend.login(site, Ad(), environ)
    assert "proxy" not in login
    backend = ArcBackend(site, login, ce.context)
    assert [step.passed for step in backend.check()] == [True] * 4
    _, (outcome,) = run(ce, backend, [ce.job("job", "echo hello")])
    assert (outcome.exit_code, ce.read("job/out"), backend.identity()) == (0, "hello\n", "test-user")


def test_a_token_logs_in_while_a_proxy_is_delegated(ce):
    backend = ce.backend(token_file=ce.env["BEARER_TOKEN_FILE"])
    job = ce.job("job", 'grep -c "BEGIN.*PRIVATE" "$X509_USER_PROXY"', runtime_environments=("ENV/PROXY",))
    attempts = drive.send(backend, ce.context, [job])
    assert attempts[0].remote_id not in ce.rest.states(states.ALL)  # it belongs to the token's subject
    drive.finish(backend, attempts)
    assert ce.read("job/out") == "1\n"


def test_our_own_proxy_logs_in_is_delegated_and_is_renewed(ce, sites, scratch):
    def renew(lifetime):
        return make_proxy(ce.env, pytest.fail, out=str(ce.folder / "proxy"), lifetime=lifetime)

    def delegated_until():
        response = ce.rest.connection.request("POST", f"delegations/{delegation}?action=get")
        return sites.run("openssl", "x509", "-noout", "-enddate", input=response.text).stdout

    proxy = renew(1)
    backend = ce.backend(proxy=proxy.path)
    eventually(lambda: proxy.expired)
    with pytest.raises(CredentialError, match="expired"):
        backend.describe()

    renew(3600)
    shutil.copy(proxy.path, scratch / "proxy")
    sites.run("chown", "griduser", scratch / "proxy", user="root")
    shown = sites.run("arcproxy", "-I", "-P", scratch / "proxy", "-T", ce.env["X509_CERT_DIR"]).stdout
    assert "RFC compliant" in shown
    assert f"Identity: {proxy.identity}" in shown

    (ce.context.folder / "delegation.json").write_text('["0123456789ab", []]')  # one that the CE has dropped
    script = (
        'openssl x509 -in "$X509_USER_PROXY" -noout -subject; grep -c "BEGIN.*PRIVATE" user.proxy; touch user.proxy'
    )
    jobs = [
        ce.job(name, script, runtime_environments=("ENV/PROXY",), outputs=outputs)
        for name, outputs in (("new", None), ("asked", ("user.proxy",)), ("all", ("./",)))
    ]
    attempts = drive.send(backend, ce.context, jobs)
    (delegation,) = {ce.rest.record(attempt.remote_id)["delegationid"] for attempt in attempts}
    before = delegated_until()
    renew(7200)
    ce.backend(proxy=proxy.path).poll(attempts)
    assert delegated_until() != before

    assert [outcome.exit_code for outcome in drive.finish(backend, attempts)] == [0, 0, 0]
    subject, keys = ce.read("new/out").splitlines()
    assert ("Test User" in subject, subject.count("CN"), keys) == (True, 3, "1")
    home = [path for name in ("new", "asked", "all") for path in (ce.folder / name).rglob("*") if path.is_file()]
    assert not [path for path in home if b"PRIVATE KEY-----" in path.read_bytes()]


def test_describe(ce):
    main, short = ce.backend(settings={"queue": "main"}).describe()
    assert [main[name] for name in ("Queue", "Cpus", "Memory", "TotalCpus", "Arch", "OpSys", "IsDefaultQueue")] == [
        *("main", 16, 16384, 32, "X86_64", "LINUX", True)
    ]
    assert (short["MaxWallTime"], short["IsDefaultQueue"]) == (300, False)
    assert "APPS/GRAPH/POVRAY-3.6" in short["RuntimeEnvironments"]


def test_check_names_the_step_that_fails_and_its_cure(ce, tmp_path):
    stranger = make_proxy(user_credentials(tmp_path), pytest.fail, out=str(tmp_path / "stranger"))
    expired = private(tmp_path / "expired", jwt(sub="me", exp=time.time() - 5))
    forged = private(tmp_path / "forged", jwt(sub="me", exp=time.time() + 500))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cases = [
            (ce.backend(f"arc localhost:{closed.getsockname()[1]}"), "reach", "Connection refused", "port"),
            (ce.backend(ca_dir=str(tmp_path)), "trust", "can't verify", "X509_CERT_DIR"),
            (ce.backend(ce.resource.replace("localhost", "127.0.0.1")), "trust", "mismatch", "host name"),
            (ce.backend(token_file=expired), "login", "expired at", "fresh token"),
            (ce.backend(token_file=forged), "login", "refused the token", "issuer"),
            (ce.backend(proxy=stranger.path), "login", "refused the proxy", "CA"),
            (ce.backend(proxy=str(tmp_path / "none")), "login", "does not exist", "credentials init"),
            (ce.backend(settings={"queue": "long"}), "queues", "no queue long", "main, short"),
        ]
        for backend, name, detail, cure in cases:
            *passed, failed = backend.check()
            assert all(step.passed for step in passed)
            assert (failed.name, failed.passed) == (name, False)
            assert detail in failed.detail
            assert cure in failed.cure
