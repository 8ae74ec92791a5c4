"""What needs no pool: finding a token, pools that are closed or silent, and folding slots."""

import base64
import json
import os
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from backends.base import Attempt, CredentialError, HoldCode, PermanentError, RemoteState, Site, TransientError
from backends.condor import login, slots
from backends.condor.backend import CondorBackend
from backends.condor.queue import RemoteJob
from tests.support.attempts import new_context
from translators.ad import Ad
from translators.errors import InputError
from translators.job import Job
from translators.reasons import Cause

ATTEMPT = Attempt("0" * 24, Job(executable="/bin/true", iwd="/"), "1.0")


def write_token(path, algorithm="HS256", **claims):
    parts = ({"alg": algorithm}, {"sub": "me@pool", **claims}, path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts))
    path.chmod(0o600)
    return str(path)


def backend_at(port, folder, **settings):
    site = Site("pool", f"condor ap 127.0.0.1:{port}", settings)
    return closing(CondorBackend(site, {"token_file": write_token(folder / "token")}, new_context(folder / "state")))


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener


def test_the_token_is_looked_for_in_order(tmp_path):
    def found(settings=None, **attributes):
        site = Site("pool", "condor ap cm", settings or {})
        return CondorBackend.login(site, Ad(attributes), environ)["token_file"]

    environ = {"HOME": str(tmp_path), "BEARER_TOKEN_FILE": write_token(tmp_path / "bearer")}
    assert found() == environ["BEARER_TOKEN_FILE"]
    write_token(tmp_path / ".condor/tokens.d/campus")
    assert found() == f"{tmp_path}/.condor/tokens.d"
    assert found(ScitokensFile=write_token(tmp_path / "job")) == f"{tmp_path}/job"
    write_token(tmp_path / "site")
    assert found({"token_file": "~/site"}, ScitokensFile=f"{tmp_path}/job") == f"{tmp_path}/site"


def test_a_folder_offers_every_fresh_line_of_every_file(tmp_path):
    a, b, c, old = (
        Path(write_token(tmp_path / name, exp=1 if name == "old" else 2**33)) for name in ("a", "b", "c", "old")
    )
    fresh = tuple(file.read_text() for file in (a, b, c))
    b.write_text("\n".join((old.read_text(), fresh[1], "# another pool", fresh[2])))
    c.unlink()
    assert login.read(str(tmp_path)) == (fresh, "")


@pytest.mark.parametrize(
    ("algorithms", "methods"),
    [(["HS256"], "IDTOKENS"), (["ES256"], "SCITOKENS"), (["ES256", "HS256"], "IDTOKENS, SCITOKENS")],
)
def test_the_tokens_decide_the_methods(algorithms, methods, tmp_path):
    for algorithm in algorithms:
        write_token(tmp_path / algorithm, algorithm)
    assert login.parameters(login.read(str(tmp_path)), tmp_path, "")["SEC_CLIENT_AUTHENTICATION_METHODS"] == methods


@pytest.mark.parametrize("flaw", ["missing", "expired", "open", "garbage"])
def test_a_bad_bearer_token_does_not_stop_a_pool_s_own(flaw, tmp_path):
    write_token(tmp_path / ".condor/tokens.d/campus")
    bearer = Path(write_token(tmp_path / "bearer", "ES256", exp=1 if flaw == "expired" else 2**33))
    {"missing": bearer.unlink, "open": lambda: bearer.chmod(0o644), "garbage": lambda: bearer.write_text("a b")}.get(
        flaw, str
    )()
    found = login.find({}, Ad(), {"HOME": str(tmp_path), "BEARER_TOKEN_FILE": str(bearer)})
    offered = login.read(found["token_file"], found.get("bearer_file", ""))
    assert (len(offered.pools), offered.bearer) == (1, "")


def test_an_unusable_token_is_refused_at_submit(tmp_path):
    write_token(tmp_path / "expired", exp=1)
    os.chmod(write_token(tmp_path / "open"), 0o644)
    for name, words in (("expired", "expired"), ("open", "open to others"), ("missing", "does not exist")):
        with pytest.raises(InputError, match=words):
            CondorBackend.login(Site("pool", "condor ap cm", {"token_file": str(tmp_path / name)}), Ad(), {})


@pytest.mark.parametrize("resource", ["condor", "condor ap", "condor ap cm more", 'condor a"p cm', "condor ap $(X)"])
def test_a_malformed_resource_is_refused(resource):
    with pytest.raises(InputError, match="condor SCHEDD COLLECTOR"):
        CondorBackend.login(Site("pool", resource), Ad(), {})


def test_an_expired_token_makes_work_wait(silent, tmp_path):
    with backend_at(silent.getsockname()[1], tmp_path) as backend:
        write_token(tmp_path / "token", exp=1)
        with pytest.raises(CredentialError, match="expired"):
            backend.poll([ATTEMPT])
        (step,) = backend.check()
        assert (step.name, step.passed) == ("token", False) and "expired" in step.detail
        assert backend.identity() == "me@pool"


def test_a_closed_port_is_an_outage(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with backend_at(closed.getsockname()[1], tmp_path) as backend:
            with pytest.raises(TransientError, match="can't reach"):
                backend.poll([ATTEMPT])
            *_, step = backend.check()
    assert (step.name, step.passed) == ("reach", False) and "port" in step.cure


def test_a_silent_pool_is_given_up_on(silent, tmp_path):
    with (
        backend_at(silent.getsockname()[1], tmp_path, timeout=1) as backend,
        pytest.raises(TransientError, match="did not answer"),
    ):
        backend.poll([ATTEMPT])


def test_threads_do_not_wait_for_each_other_and_close_frees_them(silent, tmp_path):
    with ThreadPoolExecutor() as threads, backend_at(silent.getsockname()[1], tmp_path) as backend:
        calls = [threads.submit(backend.poll, [ATTEMPT]), threads.submit(backend.describe)]
        with silent.accept()[0], silent.accept()[0]:
            assert not any(call.done() for call in calls)
            backend.close()
            assert all("client ended" in str(call.exception()) for call in calls)


def test_a_blocked_worker_dies_with_the_agent(silent, tmp_path):
    script = f"""
from pathlib import Path
from backends.condor.client import Address, PoolClient
login = {{"token_file": {write_token(tmp_path / "token")!r}}}
PoolClient(Address("ap", "127.0.0.1:{silent.getsockname()[1]}"), login, Path({str(tmp_path)!r}), 600).call("schedds")
"""
    with subprocess.Popen([sys.executable, "-c", script]) as agent, silent.accept()[0] as connection:
        agent.kill()
        connection.settimeout(15)  # the library itself would hang up only later
        while connection.recv(4096):
            pass
    assert agent.returncode < 0


@pytest.mark.parametrize(
    ("attributes", "state", "code"),
    [
        ({"JobStatus": 5, "HoldReasonCode": 16}, RemoteState.QUEUED, HoldCode.SITE),
        ({"JobStatus": 5, "HoldReasonCode": 34}, RemoteState.STUCK, HoldCode.OUT_OF_RESOURCES),
        ({"JobStatus": 5, "HoldReasonCode": 26}, RemoteState.STUCK, HoldCode.SITE),
        ({"JobStatus": 7}, RemoteState.RUNNING, HoldCode.SITE),
        ({"JobStatus": 42}, RemoteState.UNKNOWN, HoldCode.SITE),
    ],
)
def test_states(attributes, state, code):
    report = RemoteJob(Ad(attributes)).report()
    assert (report.state, report.code) == (state, code)


@pytest.mark.parametrize(
    ("subcode", "reason", "cause"),
    [
        (102, "over its limit", Cause.OUT_OF_MEMORY),
        (104, "over its limit", Cause.OUT_OF_DISK),
        (0, "Job has exceeded allocated disk", Cause.OUT_OF_DISK),
        (0, "Job has gone over memory limit", Cause.OUT_OF_MEMORY),
    ],
)
def test_a_hold_for_resources_says_which(subcode, reason, cause):
    held = {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": subcode, "HoldReason": reason}
    assert RemoteJob(Ad(held)).report().cause is cause


def test_alike_slots_are_folded():
    def slot(machine, free, **more):
        sizes = {"TotalSlotCpus": 8, "Cpus": free, "TotalSlotMemory": 900, "Memory": 1, "TotalSlotDisk": 50.0 + free}
        own = {"Name": f"slot1@{machine}", "Machine": machine, "FileSystemDomain": machine, "LoadAvg": free}
        return Ad({**sizes, **own, "State": "Unclaimed", "Rack": 7, **more})

    plain, special = slots.fold([slot("b", 2), slot("a", 8), slot("c", 0, HasCVMFS=True)])

    assert dict(plain) == {
        "Name": "slot1@a",
        "Machine": "a",
        "Count": 2,
        "Nodes": 2,
        "Rack": 7,
        "Cpus": 8,
        "Memory": 900,
        "Disk": 58,
        "GPUs": 0,
        "TotalCpus": 16,
        "FreeCpus": 10,
    }
    assert (special["Count"], special["HasCVMFS"]) == (1, True)


def test_the_command_offered_for_a_shell_keeps_each_address_one_word(tmp_path):
    schedd, collector = "<127.0.0.1:1?alias=ap&sock=schedd>", "127.0.0.1:1?noUDP&sock=collector"
    site = Site("pool", f"condor {schedd} {collector}")
    with closing(CondorBackend(site, {}, new_context(tmp_path))) as backend, pytest.raises(PermanentError) as refusal:
        backend.visit(ATTEMPT).enter(["sh"], terminal=False)
    words = shlex.shlex(str(refusal.value).split("`")[-2], posix=True, punctuation_chars=True)
    assert list(words) == ["condor_ssh_to_job", "-pool", collector, "-name", schedd, "1.0"]
