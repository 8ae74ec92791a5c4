"""The backend against the real Slurm, all three ways."""

import os
import re
import socket
import stat
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from backends import registry
from backends.base import Attempt, CredentialError, HoldCode, PermanentError, RemoteState, Site, TransientError
from backends.batch.slurm.backend import SlurmBackend
from tests.support.attempts import await_state, create, finish, new_context, pack, send
from tests.support.slurm import files_in, script_job
from tests.support.waiting import eventually
from translators.ad import Ad
from translators.job import MIB, Input

pytestmark = pytest.mark.sites
every_way = pytest.mark.parametrize("way", ["local", "ssh", "rest"])


@pytest.fixture
def context(tmp_path):
    return new_context(tmp_path / "state")


@pytest.fixture
def workdir(scratch):
    return scratch / "work 5%j"


@pytest.fixture
def ssh_config(sites, tmp_path):
    """A copy, so that the test has a connection of its own."""
    path = tmp_path / "ssh_config"
    path.write_text(Path(sites.env["SSH_CONFIG"]).read_text())
    return path


@pytest.fixture
def connect(sites, workdir, context, ssh_config):
    opened = []

    def connect(way, resource="", **settings):
        usual, defaults = {
            "local": ("batch slurm", {}),
            "ssh": ("batch slurm login", {"ssh_config": str(ssh_config)}),
            "rest": (f"slurmrest {sites.env['SLURM_REST_URL']}", {"token_file": sites.env["SLURM_JWT_FILE"]}),
        }[way]
        site = Site("hpc", resource or usual, {"workdir": str(workdir)} | defaults | settings)
        backend = registry.backend_for(site.resource)
        opened.append(backend(site, backend.login(site, Ad(), {"PATH": sites.env["SLURM_SHIMS"]}), context))
        return opened[-1]

    yield connect
    for backend in opened:
        backend.close()


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def record_of(sites, attempt):
    return sites.run("scontrol", "show", "job", attempt.remote_id.partition("/")[0]).stdout


@every_way
def test_a_cluster_runs_as_an_array_and_leaves_only_markers(way, connect, context, workdir, tmp_path, sites):
    backend, iwd = connect(way), tmp_path / "my runs"
    (iwd / "data").mkdir(parents=True)
    (iwd / "data/big").write_text("x" * 5000)
    words = ("--stop", "2025-09-15 00:00:00", "", '"q"', "it's", "$HOME `é` \\")
    common = {"name": "fit(a,b) $HOME #1", "inputs": (Input("data", "data"),)}
    change = "echo y >>data/big; wc -c <data/big"
    jobs = [
        script_job(iwd, 'printf "<%s>" "$@" "$B"', 0, arguments=words, environment={"B": "x,y z"}, **common),
        script_job(iwd, f"{change}; echo oops >&2; exit 3", 1, stdout="eff_95%j.out", **common),
        script_job(iwd, f"{change}; kill -9 $$", 2, stdout="run 1.out", **common),
        script_job(iwd, "mkdir sub; echo x >sub/x.txt; echo $USER $HOME >top.txt; exit 137", 3, **common),
        script_job(iwd, "mkdir d; echo x >d/x; chmod 500 d; echo kept", 4, outputs=("d", "never"), **common),
    ]
    attempts = send(backend, context, jobs)
    assert len({attempt.remote_id.partition("_")[0] for attempt in attempts}) == 1
    assert "JobName=fit(a,b) $HOME #1." in record_of(sites, attempts[0])
    assert stat.S_IMODE((workdir / context.gateway_id).stat().st_mode) == 0o700

    outcomes = finish(backend, attempts)
    endings = [(outcome.exit_code, outcome.signal) for outcome in outcomes]
    assert endings == [(0, None), (3, None), (None, 9), (137, None), (0, None)]
    assert [outcome.failure for outcome in outcomes[:4]] == [None] * 4
    assert outcomes[4].failure.code == HoldCode.OUTPUT_TRANSFER and "never" in str(outcomes[4].failure)
    assert (iwd / "out.0").read_text() == "".join(f"<{word}>" for word in (*words, "x,y z"))
    assert (iwd / "eff_95%j.out").read_text() == (iwd / "run 1.out").read_text() == "5002\n"
    assert [(iwd / name).read_text() for name in ("err.1", "out.4", "d/x")] == ["oops\n", "kept\n", "x\n"]
    assert (iwd / "top.txt").read_text() == "griduser /home/griduser\n" and not (iwd / "sub").exists()
    assert files_in(workdir) == []


@every_way
def test_requests_reach_slurm_and_bad_ones_fail_alone(way, connect, context, tmp_path, sites):
    backend = connect(way)
    extra = "--exclude=node1 --comment='a b' --constraint=ssd --mail-type=ALL --nice=5"
    needs = {"cpus": 2, "memory": 1536 * MIB, "wall_time": 7200, "gpus": 1, "extra_sbatch": extra}
    parcels = pack(
        backend,
        context,
        [
            script_job(tmp_path, "true", 0, queue="nowhere"),
            script_job(tmp_path, "true", 1, memory=999_999 * MIB),
            script_job(tmp_path, "srun sh -c 'echo $SLURM_CPUS_PER_TASK'", 2, **needs),
            script_job(tmp_path, "true", 3, queue="short", wall_time=3600),
        ],
    )
    results = list(backend.create(parcels).values())
    assert [type(result) for result in results] == [PermanentError, PermanentError, str, str]
    assert "partition" in str(results[0])
    good, stuck = (parcels[n].attempt._replace(remote_id=results[n]) for n in (2, 3))
    record = record_of(sites, good)
    for said in ("TimeLimit=02:00:00", "MinMemoryNode=1.50G", "CPUs/Task=2", "gres/gpu:1", "Requeue=0", "Comment=a b"):
        assert said in record
    await_state(backend, [stuck], RemoteState.STUCK)
    assert "PartitionTimeLimit" in backend.poll([stuck])[stuck.token].detail
    backend.cancel([stuck])
    ran, never = finish(backend, [good, stuck])
    assert (ran.exit_code, ran.failure, (tmp_path / "out.2").read_text()) == (0, None, "2\n")
    assert never.failure and not never.ran


@every_way
def test_one_task_of_an_array_is_cancelled_alone(way, connect, context, tmp_path, scratch, workdir):
    backend = connect(way)
    body = f"trap 'exit 0' TERM; echo begun; touch {scratch}/$1; until [ -e {scratch}/go ]; do sleep 0.2; done"
    first, second = send(backend, context, [script_job(tmp_path, body, n, arguments=(str(n),)) for n in range(2)])
    eventually((scratch / "0").exists)
    backend.cancel([first])
    await_state(backend, [first], RemoteState.ENDED)
    (cancelled,) = finish(connect(way), [first])
    assert "CANCELLED" in str(cancelled.failure) and (tmp_path / "out.0").read_text().startswith("begun\n")
    await_state(backend, [second], RemoteState.RUNNING)
    (scratch / "go").touch()
    assert finish(backend, [second])[0].exit_code == 0
    assert files_in(workdir) == []


@every_way
def test_regrouped_tokens_are_found_and_run_once(way, connect, context, tmp_path, scratch, workdir):
    backend = connect(way)
    parcels = pack(backend, context, [script_job(tmp_path, f"echo {n} >>{scratch}/runs", n) for n in range(4)])
    ids = backend.create(parcels[1:])
    reborn = connect(way)
    assert reborn.find([Attempt(p.attempt.token, p.attempt.job) for p in reversed(parcels)]) == ids
    attempts = [parcel.attempt for parcel in create(reborn, parcels)]
    assert [outcome.exit_code for outcome in finish(reborn, attempts)] == [0] * 4
    assert connect(way).create(parcels) == {attempt.token: attempt.remote_id for attempt in attempts}
    assert sorted((scratch / "runs").read_text().split()) == ["0", "1", "2", "3"]
    assert files_in(workdir) == []


@every_way
def test_a_shared_file_system_job_runs_in_its_folder(way, connect, context, scratch, tmp_path):
    backend = connect(way)
    there = script_job(scratch, "pwd; echo x >made", shared_filesystem=True)
    only_here = script_job(tmp_path, "true", 1, shared_filesystem=True)
    ran, lacking = finish(backend, send(backend, context, [there, only_here]))
    assert ran.exit_code == 0 and (scratch / "out.0").read_text() == f"{scratch}\n" and (scratch / "made").exists()
    assert lacking.failure.code == HoldCode.BAD_IWD


@every_way
def test_sweep_takes_only_this_gateways_unwanted_jobs(way, connect, context, tmp_path, workdir, sites):
    backend = connect(way)
    waiting = [script_job(tmp_path, "true", n, queue="short", wall_time=3600) for n in range(2)]
    other_context = new_context(tmp_path / "other")
    site = Site("hpc", "slurm", {"workdir": str(workdir), "slurm_bin": sites.env["SLURM_SHIMS"]})
    other = SlurmBackend(site, {}, other_context)
    theirs, (kept, orphan) = send(other, other_context, waiting[:1]), send(backend, context, waiting)
    assert backend.sweep({kept.token}.__contains__) == [f"jobs/{orphan.token}"]
    await_state(backend, [orphan], RemoteState.ENDED, RemoteState.ABSENT)
    await_state(backend, [kept], RemoteState.STUCK)
    await_state(other, theirs, RemoteState.STUCK)
    backend.clean([kept._replace(remote_id="")])
    other.clean(theirs)
    await_state(backend, [kept], RemoteState.ENDED, RemoteState.ABSENT)
    assert files_in(workdir) == []


@every_way
def test_describe_and_check(way, connect):
    backend = connect(way)
    ads = backend.describe()
    seen = {(ad["Queue"], ad["MaxWallTime"], ad["GPUs"], ad["Features"], ad["Cpus"], ad["Memory"]) for ad in ads}
    assert seen == {
        (*partition, *node, 16, 16384)
        for partition in (("main", 172800), ("short", 300))
        for node in ((0, ("avx2",)), (2, ("avx2", "ssd")))
    }
    assert {ad["Arch"].lower() for ad in ads} == {os.uname().machine}
    steps = list(backend.check())
    assert all(step.passed for step in steps) and steps[-1 if way == "rest" else -2].detail == "main, short"
    assert_fails(connect(way, queue="nowhere"), "queues", "main, short")
    assert_fails(connect(way, workdir="/proc/nowhere"), "workdir", "`workdir`")


def assert_fails(backend, step, cure):
    *before, last = backend.check()
    assert all(earlier.passed for earlier in before)
    assert (last.name, last.passed) == (step, False) and cure in last.cure


def test_ssh_faults_are_named(connect, ssh_config, closed_port):
    assert_fails(connect("ssh", f"batch slurm login:{closed_port}"), "reach", "port")
    assert_fails(connect("ssh", "batch slurm nobody@login"), "login", "gridgate sites login hpc")
    ssh_config.write_text(f"UserKnownHostsFile /dev/null\nStrictHostKeyChecking no\n{ssh_config.read_text()}")
    assert_fails(connect("ssh"), "trust", "gridgate sites login hpc")


def test_a_persons_connection_serves_the_agent_until_it_drops(connect, ssh_config):
    person = connect("ssh")
    assert person.interactive_login() == 0
    try:
        person.close()
        ssh_config.write_text(f"PubkeyAuthentication no\n{ssh_config.read_text()}")
        agent = connect("ssh")
        assert agent.describe()
        agent.close()
        assert agent.describe()
    finally:
        subprocess.run(["ssh", "-S", person._files._persons, "-O", "exit", "login"], check=True)
    eventually(lambda: not os.path.exists(person._files._persons))
    with pytest.raises(TransientError, match="gridgate sites login hpc"):
        agent.describe()


def test_the_default_workdir_is_in_the_remote_home(connect, context, tmp_path, sites):
    backend = connect("ssh", workdir="")
    folder = f"/home/griduser/.gridgate/work/{context.gateway_id}"
    try:
        outcomes = finish(backend, send(backend, context, [script_job(tmp_path, "pwd", n) for n in range(2)]))
        assert outcomes[1].exit_code == 0 and (tmp_path / "out.1").read_text().startswith(f"{folder}/jobs/")
    finally:
        sites.run("rm", "-rf", folder)


def test_rest_faults_are_named_and_the_token_is_read_afresh(connect, closed_port, tmp_path, sites):
    assert_fails(connect("rest", f"slurmrest http://127.0.0.1:{closed_port}"), "reach", "port")
    token_file = tmp_path / "jwt"
    token_file.touch(0o600)
    token_file.write_text(sites.run("scontrol", "token", "lifespan=3").stdout)
    backend = connect("rest", token_file=str(token_file))
    eventually(lambda: not list(backend.check())[-1].passed, pause=0.5)
    assert_fails(backend, "login", "scontrol token")
    with pytest.raises(CredentialError, match=r"expired|refused"):
        backend.describe()
    token_file.write_text(sites.run("scontrol", "token").stdout)
    assert backend.describe()


def test_rest_takes_an_unknown_number_for_absent(connect):
    assert connect("rest")._dialect.queue("", "60000000") == {}


def test_rest_learns_that_an_array_is_too_large(connect, context, tmp_path):
    backend = connect("rest", max_array_size=1002)
    job = script_job(tmp_path, "true", queue="short", wall_time=3600)
    parcels = pack(backend, context, [replace(job, proc=n) for n in range(1002)])
    assert isinstance(backend.create(parcels[-1:])[parcels[-1].attempt.token], TransientError)
    assert len({parcel.translation.documents[0] for parcel in pack(backend, context, [job] * 1002)}) == 2


@pytest.mark.disruptive
@every_way
def test_an_outage_is_no_result(way, connect, context, tmp_path, scratch, sites):
    backend = connect(way)
    attempts = send(backend, context, [script_job(tmp_path, f"until [ -e {scratch}/go ]; do sleep 1; done; exit 3")])
    await_state(backend, attempts, RemoteState.RUNNING)
    with sites.stopped("slurm"):
        (scratch / "go").touch()
        for _ in range(3):
            with pytest.raises(TransientError):
                backend.poll(attempts)
    assert finish(backend, attempts)[0].exit_code == 3


@pytest.mark.parametrize("site", ["slurm", "ssh", "rest"])
def test_twenty_one_job_clusters_take_one_submit(grid_user, site):
    grid_user.script("run.sh", "echo $1")
    text = f"grid_resource = site {site}\nexecutable = run.sh\narguments = $(Cluster)\noutput = out.$(Cluster)\n"
    clusters = [grid_user.submit(f"{text}request_memory = 50\nhold = true\nqueue\n") for _ in range(20)]
    grid_user.run("release", "-all")
    grid_user.wait(*clusters)
    assert [grid_user.read(f"out.{cluster}") for cluster in clusters] == [f"{cluster}\n" for cluster in clusters]
    arrays = [re.search(r" (\d+)_\d+", ad["GridJobId"])[1] for ad in grid_user.jobs().values()]
    assert arrays == arrays[:1] * 20


@every_way
def test_a_job_with_several_partitions_is_stuck_only_if_none_can_take_it(way, connect, context, tmp_path, sites):
    """Slurm gives the reason of whichever partition it tried last. The jobs wait for a GPU, as the first has both."""
    backend, days = connect(way), 86400
    (blocker,) = send(backend, context, [script_job(tmp_path, "sleep 200", gpus=2)])
    asked = (("main,short", 600), ("short,main", 600), ("main,short", 3 * days))
    jobs = [
        script_job(tmp_path, "true", n, queue=queue, wall_time=time, gpus=1) for n, (queue, time) in enumerate(asked, 1)
    ]
    try:
        await_state(backend, [blocker], RemoteState.RUNNING)
        *fitting, hopeless = attempts = send(backend, context, jobs)

        def judged():
            reports = backend.poll(attempts)
            assert {reports[attempt.token].state for attempt in fitting} == {RemoteState.QUEUED}
            return reports[hopeless.token].state is RemoteState.STUCK

        eventually(judged, pause=0.2)
        backend.cancel([blocker, hopeless])
        assert [outcome.exit_code for outcome in finish(backend, fitting)] == [0, 0]
    finally:
        backend.sweep(lambda token: False)


def test_tasks_that_slurmrestd_cuts_from_its_list_still_wait(connect, context, tmp_path, sites):
    backend = connect("rest")
    attempts = send(backend, context, [script_job(tmp_path, "true", n, extra_sbatch="--hold") for n in range(200)])
    try:
        removed, kept = attempts[::5], [attempt for n, attempt in enumerate(attempts) if n % 5]
        backend.cancel(removed)
        assert RemoteState.ABSENT not in {report.state for report in connect("rest").poll(kept).values()}
        assert {report.state for report in backend.poll(removed).values()} <= {RemoteState.ABSENT, RemoteState.ENDED}
        backend.cancel(kept)
        assert attempts[0].remote_id.partition("_")[0] not in sites.run("squeue", "-h", "-o", "%F").stdout.split()
    finally:
        backend.sweep(lambda token: False)
