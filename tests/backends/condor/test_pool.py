"""The backend against the real pool."""

import os
import re
import shutil
from contextlib import closing, suppress
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from backends.base import CredentialError, HoldCode, PermanentError, RemoteState, Site, TransientError
from backends.condor.backend import CondorBackend
from backends.condor.client import WorkerProcess
from backends.staging import abandoning
from tests.support.attempts import await_state, create, finish, new_context, pack, send
from tests.support.forwarder import Forwarder
from tests.support.storage import serving
from tests.support.submit_files import read_job
from tests.support.waiting import eventually
from translators.ad import Ad, Expr
from translators.classad import classads
from translators.job import MIB, Command, Input, Job

pytestmark = pytest.mark.sites

AWKWARD = ("two words", "", '"q"', "it's", "$HOME", "`id`", "$(x)", "back\\slash\\", "née", "a\nb")


class Gateway:
    """One gateway's view of the pool. Each `backend()` is a new instance, as after a kill."""

    def __init__(self, sites, folder):
        self.sites = sites
        self.context = new_context(folder / "state $(of) mine")
        self.iwd = folder / "my runs"
        self.iwd.mkdir()
        self.token_file = folder / "token"
        self.token_file.write_text(Path(sites.env["CONDOR_TOKEN_FILE"]).read_text())
        self.token_file.chmod(0o600)
        self.resource = f"condor {sites.env['CONDOR_SCHEDD']} {sites.env['CONDOR_POOL']}"
        self.opened = []

    def backend(self, resource=None, kind=CondorBackend, **settings):
        site = Site("pool", resource or self.resource, {"token_file": str(self.token_file), **settings})
        self.opened.append(kind(site, CondorBackend.login(site, Ad(), {}), self.context))
        return self.opened[-1]

    def job(self, script, **fields):
        arguments = ("-c", script, "sh", *fields.pop("arguments", ()))
        return Job(executable="/bin/sh", transfer_executable=False, arguments=arguments, iwd=str(self.iwd), **fields)

    def constraint(self):
        return f'regexp("^{self.context.gateway_id}", GridgateToken)'

    def queue(self, *attributes):
        return self.sites.run("condor_q", "-constraint", self.constraint(), "-af", *attributes).stdout.splitlines()

    def close(self):
        self.token_file.write_text(Path(self.sites.env["CONDOR_TOKEN_FILE"]).read_text())
        self.backend().sweep(lambda token: False)
        for backend in self.opened:
            backend.close()


@pytest.fixture
def gateway(sites, tmp_path):
    with closing(Gateway(sites, tmp_path)) as gateway:
        yield gateway


def with_attributes(**attributes):
    commands = tuple(Command(f"+{name.lower()}", "", "j.sub", 1, (f"+{name.lower()}",)) for name in attributes)
    return {"ad": Ad(attributes), "commands": commands}


def test_the_contract(gateway):
    iwd = gateway.iwd
    (iwd / "in, put").mkdir()
    (iwd / "in, put" / "a b.txt").write_text("data")
    (iwd / "stdin").write_text("typed")
    (iwd / "run me.sh").write_text("#!/bin/sh\necho own\n")
    script = 'printf "%s\\0" "$@" "$V"'
    jobs = [
        gateway.job(script, arguments=AWKWARD, environment={"V": "|".join(AWKWARD)}, stdout="95%j out"),
        gateway.job("cat - in*/*; echo oops >&2; exit 3", stdin="stdin", stdout="1.out", stderr="1.err",
                    inputs=(Input("in, put", "in, put"),)),
        gateway.job("kill -9 $$"),
        gateway.job("exit 137"),
        gateway.job("mkdir sub; echo x >sub/x; echo top >top.txt"),
        gateway.job("mkdir d; echo y >d/y; echo z >z", outputs=("d", "z"), remaps={"z": "far/zed"}),
        gateway.job("echo said; exit 2", outputs=("never",), stdout="6.out"),
        Job(executable="run me.sh", iwd=str(iwd), stdout="7.out"),
        gateway.job("cat .job.ad", stdout="ad", cpus=2, memory=300 * MIB, requirements='OpSys == "LINUX"',
                    name="fit(a,b) $HOME #1",
                    **with_attributes(Note='$ENV(HOME) "x" \\', Remote_Flavour=Expr("1 + 1"))),
    ]  # fmt: skip
    backend = gateway.backend()
    attempts = send(backend, gateway.context, jobs)
    await_state(backend, attempts, RemoteState.ENDED)
    assert backend.collect(attempts[1:2])[attempts[1].token].exit_code == 3
    (iwd / "1.out").unlink()

    outcomes = finish(gateway.backend(), attempts)

    endings = [(outcome.exit_code, outcome.signal) for outcome in outcomes]
    assert endings == [(0, None), (3, None), (None, 9), (137, None), *[(0, None)] * 2, (2, None), *[(0, None)] * 2]
    assert [index for index, outcome in enumerate(outcomes) if outcome.failure] == [6]
    assert outcomes[6].failure.code == HoldCode.OUTPUT_TRANSFER and "never" in str(outcomes[6].failure)
    assert (iwd / "95%j out").read_text().split("\0")[:-1] == [*AWKWARD, "|".join(AWKWARD)]
    expected = {"1.out": "typeddata", "1.err": "oops\n", "top.txt": "top\n", "d/y": "y\n", "far/zed": "z\n"}
    expected |= {"6.out": "said\n", "7.out": "own\n"}
    assert {name: (iwd / name).read_text() for name in expected} == expected
    assert not (iwd / "sub").exists()
    ad = dict(line.split(" = ", 1) for line in (iwd / "ad").read_text().splitlines())
    assert (ad["RequestCpus"], ad["RequestMemory"], ad["Flavour"]) == ("2", "300", "1 + 1")
    assert classads.parse(ad["Note"]) == '$ENV(HOME) "x" \\'
    assert ad["JobBatchName"] == '"fit(a,b) $HOME #1"' and 'OpSys == "LINUX"' in ad["Requirements"]
    assert len({attempt.remote_id.partition(".")[0] for attempt in attempts[:8]}) == 1


def test_clean_up_is_whole_and_touches_only_our_own(gateway, sites, scratch, tmp_path):
    (tmp_path / "other").mkdir()
    never = {"requirements": "Memory < 0"}
    (scratch / "hand.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    by_hand = sites.run("condor_submit", "-terse", "hand.sub", cwd=scratch).stdout.split()[0]
    try:
        with closing(Gateway(sites, tmp_path / "other")) as other:
            send(other.backend(), other.context, [other.job("true", **never)])
            backend = gateway.backend()
            done = send(backend, gateway.context, [gateway.job("true")] * 50)
            removed = send(backend, gateway.context, [gateway.job("sleep 300")] * 3 + [gateway.job("true", **never)])
            removed += [parcel.attempt for parcel in create(backend, pack(backend, gateway.context, [gateway.job("")]))]
            kept, forgotten = send(backend, gateway.context, [gateway.job("true", **never)] * 2)
            assert [outcome.exit_code for outcome in finish(backend, done)] == [0] * 50
            await_state(backend, removed[:3], RemoteState.RUNNING)
            backend.cancel(removed)
            assert all(outcome.failure for outcome in finish(backend, removed))

            assert backend.sweep(lambda token: token != forgotten.token) == [f"job {forgotten.remote_id}"]
            eventually(lambda: gateway.queue("GridgateToken") == [kept.token], pause=0.5)
            gateway.backend().sweep(lambda token: False)

            eventually(lambda: not gateway.queue("GridgateToken"), pause=0.5)
            clusters = {attempt.remote_id.partition(".")[0] for attempt in (*done, *removed, kept)}
            spooled = re.compile(rf"cluster({'|'.join(clusters)})\.")
            eventually(lambda: not spooled.search(sites.run("find", "/var/spool/condor", check=False).stdout), pause=1)
            assert not list(gateway.context.folder.glob("jobs/*"))
            assert other.queue("JobStatus") == ["1"]
            assert sites.run("condor_q", by_hand, "-af", "JobStatus").stdout == "5\n"
    finally:
        sites.run("condor_rm", by_hand)


class Killed(BaseException):
    pass


def test_a_kill_around_any_call_to_the_pool_runs_the_job_once(gateway, scratch, monkeypatch):
    """The longest way to a started job is: create, a restart, start. It is cut before and after each of its calls."""
    real_call = WorkerProcess.call
    countdown = [-1]

    def step():
        countdown[0] -= 1
        if countdown[0] == 0:
            raise Killed

    def call(worker, name, **arguments):
        step()
        result = real_call(worker, name, **arguments)
        step()
        return result

    monkeypatch.setattr(WorkerProcess, "call", call)
    attempts, survived = [], False
    while not survived:
        countdown[0] = len(attempts) + 1
        parcels = pack(gateway.backend(), gateway.context, [gateway.job(f"echo {len(attempts)} >>{scratch}/runs")])
        with suppress(Killed):
            with closing(gateway.backend()) as backend:
                parcels = create(backend, parcels)
            with closing(gateway.backend()) as backend:
                survived = not backend.start(parcels)
        countdown[0] = -1
        with closing(gateway.backend()) as backend:
            if not parcels[0].attempt.remote_id and not backend.find([parcels[0].attempt]):
                parcels = create(backend, parcels)
            assert not backend.start(parcels)
            assert not backend.start(parcels)
        attempts.append(parcels[0].attempt)

    assert len(attempts) > 12
    backend = gateway.backend()
    await_state(backend, attempts, RemoteState.ENDED)
    assert backend.create(parcels) == backend.find(attempts[-1:]) != {}
    assert not backend.start(parcels)
    assert [outcome.exit_code for outcome in finish(gateway.backend(), attempts)] == [0] * len(attempts)
    assert sorted(map(int, (scratch / "runs").read_text().split())) == list(range(len(attempts)))
    eventually(lambda: not gateway.queue("ClusterId"), pause=0.5)


def test_only_the_jobs_that_are_started_run(gateway):
    backend = gateway.backend()
    first, second, cancelled = create(backend, pack(backend, gateway.context, [gateway.job("true")] * 3))
    backend.cancel([cancelled.attempt])
    await_state(backend, [cancelled.attempt], RemoteState.ABSENT)

    assert not backend.start([first, cancelled])

    await_state(backend, [first.attempt], RemoteState.ENDED)
    reports = backend.poll([second.attempt, cancelled.attempt])
    assert [report.state for report in reports.values()] == [RemoteState.QUEUED, RemoteState.ABSENT]
    assert not backend.start([second])
    assert finish(backend, [second.attempt])[0].exit_code == 0


def test_a_failed_upload_is_repeated(gateway):
    backend = gateway.backend()
    (parcel,) = create(backend, pack(backend, gateway.context, [gateway.job("true")]))
    shutil.rmtree(gateway.context.folder / "jobs" / parcel.attempt.token)
    assert "No such file" in str(backend.start([parcel])[parcel.attempt.token])

    assert not gateway.backend().start([parcel])

    assert finish(backend, [parcel.attempt])[0].exit_code == 0


def test_what_the_pool_does_to_a_job_is_told(gateway, sites, scratch):
    backend = gateway.backend()
    again = f"test -e {scratch}/first || {{ touch {scratch}/first; sleep 300; }}; echo second"
    jobs = [gateway.job("sleep 300", wall_time=1), gateway.job("sleep 300"), gateway.job("sleep 300")]
    late, held, removed, evicted = send(backend, gateway.context, [*jobs, gateway.job(again, stdout="again")])
    await_state(backend, [held, removed], RemoteState.RUNNING)
    eventually((scratch / "first").exists)
    sites.run("condor_hold", "-reason", "too noisy", held.remote_id)
    sites.run("condor_rm", "-reason", "maintenance", removed.remote_id)
    sites.run("condor_vacate_job", evicted.remote_id)

    await_state(backend, [late, held], RemoteState.STUCK)

    reports = backend.poll([late, held])
    assert reports[late.token].code == HoldCode.EXECUTE_DURATION
    assert reports[held.token].code == HoldCode.SITE and "(code 1, subcode 0): too noisy" in reports[held.token].detail
    (parcel,) = pack(backend, gateway.context, [removed.job])
    assert not gateway.backend().start([parcel._replace(attempt=removed)])
    gone, restarted = finish(backend, [removed, evicted])
    assert "maintenance" in str(gone.failure)
    assert (restarted.exit_code, restarted.failure, (gateway.iwd / "again").read_text()) == (0, None, "second\n")


def test_a_job_that_the_pool_refuses_spares_the_others(gateway):
    backend = gateway.backend()
    bad = gateway.job("true", ad=Ad({"AcctGroup": "no spaces allowed"}))
    parcels = pack(backend, gateway.context, [bad, gateway.job("true")])

    refused, accepted = (backend.create(parcels)[parcel.attempt.token] for parcel in parcels)

    assert isinstance(refused, PermanentError) and "no spaces allowed" in str(refused)
    assert isinstance(accepted, str)


def test_the_pool_accepts_what_only_it_does(gateway, sites):
    """No slot of the test pool has a GPU or a container runtime, so these jobs only wait."""
    (gateway.iwd / "my.sif").write_text("image")
    files = (
        "container_image = my.sif\nrequest_gpus = 1\ngpus_minimum_memory = 2GB\naccounting_group = physics",
        "universe = docker\ndocker_image = debian\nrank = Mips",
    )
    jobs = [read_job(f"executable = /bin/true\n{lines}\nqueue", gateway.iwd) for lines in files]
    backend = gateway.backend()
    send(backend, gateway.context, jobs)

    ads = gateway.queue("ContainerImage", "GPUsMinMemory", "AccountingGroup", "DockerImage")
    assert ads == ["my.sif 2048 physics.me undefined", "undefined undefined undefined debian"]
    ours = ".gridgate-runner.sh,.gridgate-job.sh,.gridgate-in.tar"
    assert gateway.queue("TransferInput") == [f"{ours},my.sif", ours]


def test_a_token_of_a_kind_that_the_pool_does_not_take_is_refused(gateway, sites):
    gateway.token_file.write_text(Path(sites.env["BEARER_TOKEN_FILE"]).read_text())
    backend = gateway.backend()
    (refused,) = backend.create(pack(backend, gateway.context, [gateway.job("true")])).values()
    assert isinstance(refused, CredentialError)


def test_the_pool_moves_the_urls_of_its_own_schemes(gateway, scratch):

    class Files(SimpleHTTPRequestHandler):
        def do_PUT(self):
            Path(self.translate_path(self.path)).write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_error(200)

    class Fetching(CondorBackend):
        site_schemes = frozenset({"http"})

    (scratch / "in").write_text("far away")
    with serving(lambda *rest: Files(*rest, directory=scratch)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        backend = gateway.backend(kind=Fetching)
        job = gateway.job("mkdir d; cp in d/x; cp in y; echo said", stdout=f"{url}/stdout",
                          inputs=(Input(f"{url}/in", "in"),), outputs=("d/x", "y"),
                          remaps={"x": f"{url}/out"})  # fmt: skip
        (outcome,) = finish(backend, send(backend, gateway.context, [job]))

    assert (outcome.exit_code, outcome.failure) == (0, None)
    assert (scratch / "out").read_text() == (gateway.iwd / "y").read_text() == "far away"
    assert (scratch / "stdout").read_text() == "said\n"


def test_a_changed_token_takes_effect(gateway):
    backend = gateway.backend()
    assert backend.identity() == "griduser@localhost"
    assert [step.passed for step in backend.check()] == [True] * 5
    good = gateway.token_file.read_text()
    unstarted, *parcels = pack(backend, gateway.context, [gateway.job("true")] * 2)
    create(backend, [unstarted])

    gateway.token_file.write_text(good.strip()[:-8] + "A" * 8)
    (refused,) = backend.create(parcels).values()
    *_, failed = backend.check()
    gateway.token_file.write_text(good)

    assert isinstance(refused, CredentialError) and good.split(".")[1] not in str(refused)
    assert (failed.name, failed.passed) == ("login", False) and "condor_token_fetch" in failed.cure
    assert create(backend, parcels)[0].attempt.remote_id
    files = [path for path in gateway.context.folder.rglob("*") if not path.is_symlink() and path.is_file()]
    assert files and not any(good.strip().encode() in path.read_bytes() for path in files)


def test_an_unknown_schedd_is_named_with_the_known_ones(gateway, sites):
    *_, failed = gateway.backend(f"condor nosuch {sites.env['CONDOR_POOL']}").check()
    assert (failed.name, failed.passed) == ("schedd", False) and sites.env["CONDOR_SCHEDD"] in failed.detail


def test_the_slots_are_described(gateway):
    slot, other = gateway.backend().describe()
    assert (other["OpSys"], other["Cpus"]) == ("WINDOWS", 4)
    assert [slot[name] for name in ("Cpus", "Memory", "GPUs", "Count", "OpSys")] == [16, 16384, 0, 1, "LINUX"]
    assert slot["HasFileTransfer"] is True and "LoadAvg" not in slot


def test_a_schedd_that_freezes_mid_transfer_costs_a_wait_and_no_rerun(gateway, sites, scratch):
    name = re.search(r"sock=\w+", sites.run("condor_status", "-schedd", "-af", "MyAddress").stdout)[0]
    data = os.urandom(2 * MIB)
    (gateway.iwd / "big").write_bytes(data)
    job = gateway.job(f"cp big copy; echo ran >>{scratch}/runs", inputs=(Input("big", "big"),))
    with Forwarder(int(sites.env["CONDOR_POOL"].partition(":")[2])) as forwarder:
        address = f"<127.0.0.1:{forwarder.port}?{name}>"
        backend = gateway.backend(f"condor {address} {sites.env['CONDOR_POOL']}", timeout=4)
        (parcel,) = create(backend, pack(backend, gateway.context, [job]))
        token = parcel.attempt.token

        forwarder.budget = MIB
        assert "did not answer" in str(backend.start([parcel])[token])
        forwarder.budget = float("inf")
        assert not backend.start([parcel])
        await_state(backend, [parcel.attempt], RemoteState.ENDED)
        forwarder.budget = MIB
        assert isinstance(backend.collect([parcel.attempt])[token], TransientError)
        assert not (gateway.iwd / "copy").exists()
        forwarder.budget = float("inf")

        assert finish(backend, [parcel.attempt])[0].exit_code == 0
    assert (gateway.iwd / "copy").read_bytes() == data
    assert (scratch / "runs").read_text() == "ran\n"


def test_an_upload_that_is_stopped_for_one_job_is_repeated_for_the_others(gateway, sites):
    name = re.search(r"sock=\w+", sites.run("condor_status", "-schedd", "-af", "MyAddress").stdout)[0]
    (gateway.iwd / "big").write_bytes(os.urandom(2 * MIB))
    jobs = [gateway.job("test -s big", inputs=(Input("big", "big"),), proc=proc) for proc in (0, 1)]
    with Forwarder(int(sites.env["CONDOR_POOL"].partition(":")[2])) as forwarder:

        class OnceStalled:
            def __contains__(self, job_id):
                if forwarder.budget < 0:
                    forwarder.budget = float("inf")
                return job_id == jobs[0].id and forwarder.budget == float("inf")

        backend = gateway.backend(f"condor <127.0.0.1:{forwarder.port}?{name}> {sites.env['CONDOR_POOL']}")
        removed, kept = parcels = create(backend, pack(backend, gateway.context, jobs))
        forwarder.budget = MIB
        with abandoning.of(OnceStalled()):
            failures = backend.start(parcels)
        assert {token: str(why) for token, why in failures.items()} == {
            removed.attempt.token: "the transfer was stopped"
        }
        assert finish(backend, [kept.attempt])[0].exit_code == 0
