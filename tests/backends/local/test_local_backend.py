"""The built-in pool, with real processes."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from backends.base import HoldCode, PermanentError, RemoteState, Site, TransientError
from backends.local.backend import LocalBackend
from backends.local.endings import fields_of
from tests.support import attempts
from tests.support.waiting import eventually
from translators.ad import Ad
from translators.errors import InputError
from translators.job import MIB, NODE, Input, Job

PYTHON = f"#!{sys.executable} -I\n"
ALL_NODES = Ad({"ParallelShutdownPolicy": "WAIT_FOR_ALL"})
GATE = 'echo $$ >>"$1/runs"; while [ ! -e "$1/go" ]; do sleep 0.02; done; echo done'


class Pool:
    def __init__(self, folder):
        self.home = folder / "my runs"
        self.home.mkdir()
        self.woken = threading.Event()
        self.context = replace(attempts.new_context(folder / "pool"), wake=self.woken.set)
        self.site = Site("local", "local", {"gpus": ["3", "5"]})
        self.backend = LocalBackend(self.site, {}, self.context)

    def restart(self):
        self.backend.close()
        self.backend = LocalBackend(self.site, {}, self.context)

    def job(self, script, name="run.sh", **fields):
        (self.home / name).write_text(script if script.startswith("#!") else f"#!/bin/sh\n{script}\n")
        defaults = {"executable": name, "stdout": "out", "stderr": "err", "arguments": (str(self.home),)}
        return Job(iwd=str(self.home), **(defaults | fields))

    def send(self, *jobs):
        return attempts.send(self.backend, self.context, jobs)

    def finish(self, sent):
        ended = (RemoteState.ENDED, RemoteState.ABSENT)
        eventually(lambda: all(report.state in ended for report in self.backend.poll(sent).values()), pause=0.01)
        return attempts.finish(self.backend, sent)

    def run(self, job):
        return self.finish(self.send(job))[0]

    def text(self, name):
        return (self.home / name).read_text()

    def pids(self, name, count=1):
        eventually(lambda: (self.home / name).exists() and self.text(name).count("\n") >= count)
        return [int(pid) for pid in self.text(name).split()]

    def record(self, attempt):
        return self.context.folder / "jobs" / f"{attempt.token}.record"


@pytest.fixture
def pool(tmp_path):
    pool = Pool(tmp_path)
    yield pool
    pool.backend.sweep(lambda token: False)
    eventually(lambda: not list(pool.context.folder.glob("jobs/*")))
    pool.backend.close()


def status_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["Z"]


def alive(pid):
    return status_of(pid)[0] != "Z"


def test_a_job_gets_its_arguments_and_htcondors_environment_and_nothing_of_the_agents(pool, monkeypatch):
    monkeypatch.setenv("AGENT_ONLY", "1")
    script = "import json, os, sys\nprint(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]))\n"
    script += "for name in 'JOB', 'MACHINE': sys.stderr.write(open(os.environ[f'_CONDOR_{name}_AD']).read())"
    arguments, variables = ("", "a b", "$x`y`\\", "é\udcff"), {"no-name": "'\n", "TMP": "/mine"}
    job = pool.job(PYTHON + script, arguments=arguments, environment=variables, cpus=2, ad=Ad({"Tag": "t"}))
    assert pool.run(job).exit_code == 0
    seen, environment, folder = json.loads(pool.text("out"))
    assert tuple(seen) == arguments and variables.items() <= environment.items()
    assert environment["_CONDOR_SCRATCH_DIR"] == folder != str(pool.home)
    assert environment["TMPDIR"].endswith(folder.rpartition("/")[2]) and len(environment["TMPDIR"]) <= 50
    assert (environment["OMP_NUM_THREADS"], environment["CUDA_VISIBLE_DEVICES"]) == ("2", "")
    assert "AGENT_ONLY" not in environment
    assert {'Tag = "t"', "Cpus = 2"} <= set(pool.text("err").splitlines())


def test_a_job_inherits_no_descriptor_and_no_signal_setting(pool):
    pool.run(pool.job("ls /proc/self/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"))
    *descriptors, _, blocked, _, ignored = pool.text("out").split()
    assert descriptors == ["0", "1", "2", "3"]
    assert int(blocked, 16) == int(ignored, 16) & 0x7FFFFFFF == 0


@pytest.mark.parametrize(
    ("script", "ending"), [("exit 3", (3, None)), ("exit 137", (137, None)), ("kill -9 $$", (None, 9))]
)
def test_endings(pool, script, ending):
    outcome = pool.run(pool.job(f"echo said >&2; {script}"))
    assert (outcome.exit_code, outcome.signal, outcome.failure, pool.text("err")) == (*ending, None, "said\n")
    assert pool.woken.is_set()


def test_what_cannot_start_is_held(pool):
    outcome = pool.run(pool.job("#!/no/such/shell\n"))
    assert (outcome.failure.code, outcome.failure.subcode, outcome.ran) == (HoldCode.CANNOT_EXECUTE, 2, False)
    parcels = attempts.pack(pool.backend, pool.context, [pool.job("")])
    (pool.home / "run.sh").unlink()
    pool.backend.start(parcels)
    assert pool.finish([parcels[0].attempt])[0].failure.code == HoldCode.INPUT_TRANSFER


def test_transfer_rules(pool):
    (pool.home / "in").mkdir()
    for name in ("same", "edited", "words"):
        (pool.home / "in" / name).write_text("1")
    script = "cat; printf 2 >edited; mkdir sub; echo x >sub/x; : >top; chmod 500 sub"
    job = pool.job(script, inputs=(Input("in/", ""),), stdin="in/words")
    assert pool.run(job).failure is None
    assert {path.name for path in pool.home.iterdir()} == {"in", "run.sh", "out", "err", "edited", "top"}
    assert (pool.text("out"), pool.text("in/edited")) == ("1", "1")
    outcome = pool.run(replace(job, outputs=("sub", "nope")))
    assert (outcome.exit_code, outcome.failure.code, pool.text("sub/x")) == (0, HoldCode.OUTPUT_TRANSFER, "x\n")


def test_stdin_keeps_clear_of_an_input_with_its_name(pool):
    (pool.home / "a").mkdir()
    (pool.home / "a/x").write_text("stdin ")
    (pool.home / "x").write_text("file")
    pool.run(pool.job("cat - x", stdin="a/x", inputs=(Input("x", "x"),), stderr="out"))
    assert pool.text("out") == "stdin file"


def test_an_output_outside_the_sandbox_is_copied(pool, tmp_path):
    far = tmp_path / "far"
    assert pool.run(pool.job(f"echo 1 >{far}", outputs=(str(far),))).failure is None
    far.write_text("later")
    assert pool.text("far") == "1\n"


@pytest.mark.parametrize("fields", [{"shared_filesystem": True}, {"universe": "local"}, {"universe": "scheduler"}])
def test_in_place_the_original_runs_until_it_is_edited(pool, tmp_path, fields):
    job = pool.job('echo "$0"; pwd', stdout="logs/out", executable_copy=str(tmp_path / "copy"), **fields)
    (pool.home / "run.sh").chmod(0o755)
    shutil.copy2(pool.home / "run.sh", job.executable_copy)
    pool.run(job)
    assert pool.text("logs/out").splitlines() == [str(pool.home / "run.sh"), str(pool.home)]
    pool.job("exit 1")
    assert pool.run(job).exit_code == 0


def test_a_program_of_the_machine_is_found_on_the_path(pool):
    pool.run(pool.job("", executable="echo", transfer_executable=False, arguments=("hi",)))
    assert pool.text("out") == "hi\n"


ESCAPERS = """(setsid sh -c 'trap "" TERM; echo $$ >>"$0/pids"; exec sleep 300' "$1" &)
sleep 300 & echo $! >>"$1/pids"
until [ "$(wc -l <"$1/pids")" = 2 ]; do sleep 0.01; done
"""


def test_cancel_sends_the_kill_signal_and_then_ends_the_whole_tree(pool):
    ad = Ad({"KillSig": "SIGUSR2", "JobMaxVacateTime": 1})
    script = (
        f"trap 'echo asked' USR2\n{ESCAPERS.replace('TERM', 'USR2')}echo $$ >>\"$1/pids\"; while :; do sleep 1; done"
    )
    sent = pool.send(pool.job(script, ad=ad))
    pids = pool.pids("pids", 3)
    pool.restart()
    pool.backend.cancel(sent)
    assert pool.finish(sent)[0].failure
    assert pool.text("out") == "asked\n" and not any(map(alive, pids))


def test_stragglers_end_with_the_main_process(pool):
    assert pool.run(pool.job(ESCAPERS)).exit_code == 0
    assert not any(map(alive, pool.pids("pids", 2)))


def test_cancel_before_and_right_after_the_start(pool):
    waiting = [
        p.attempt for p in attempts.create(pool.backend, attempts.pack(pool.backend, pool.context, [pool.job("")]))
    ]
    assert pool.backend.poll(waiting)[waiting[0].token].state is RemoteState.QUEUED
    sent = pool.send(*[pool.job("sleep 300")] * 4)
    pool.backend.cancel(waiting + sent)
    assert all(outcome.failure for outcome in pool.finish(waiting + sent))


def test_a_tree_over_its_memory_is_held_but_shared_pages_count_once(pool):
    apart = "import os, time\nos.fork()\nblock = b'x' * (60 << 20)\ntime.sleep(300)"
    outcome = pool.run(pool.job(PYTHON + apart, memory=100 * MIB))
    assert outcome.failure.code == HoldCode.OUT_OF_RESOURCES and outcome.peak_memory > 100 * MIB
    # The time limit is checked after the memory, so a job held for its time was measured with both processes alive.
    shared = "import os, time\nblock = b'x' * (60 << 20)\nos.fork()\nos.write(1, b'.')\ntime.sleep(300)"
    job = pool.job(PYTHON + shared, memory=100 * MIB, wall_time=3, stdout="forked")
    outcome = pool.run(job)
    assert outcome.failure.code == HoldCode.EXECUTE_DURATION and 60 * MIB < outcome.peak_memory < 100 * MIB
    assert Path(job.iwd, "forked").read_text() == ".."
    assert outcome.user_seconds + outcome.system_seconds > 0


def test_a_job_over_its_time_is_held(pool):
    assert pool.run(pool.job("sleep 300", wall_time=1)).failure.code == HoldCode.EXECUTE_DURATION


def test_a_job_outlives_a_killed_agent_and_never_starts_twice(pool):
    parcels = attempts.pack(pool.backend, pool.context, [pool.job(GATE)])
    agent = """import os, pickle, sys
from backends import registry
from backends.base import Context
from backends.local.backend import LocalBackend
settings, folder, parcels = pickle.load(sys.stdin.buffer)
LocalBackend(registry.site("local", settings=settings), {}, Context(folder, "")).start(parcels)
os.killpg(0, 9)"""
    state = pickle.dumps((pool.site.settings, pool.context.folder, parcels))
    assert subprocess.run([sys.executable, "-c", agent], input=state, start_new_session=True).returncode == -9
    starter = int(status_of(pool.pids("runs")[0])[1])
    sent = [parcels[0].attempt]
    assert pool.backend.find(sent) and not pool.backend.start(attempts.create(pool.backend, parcels))
    assert pool.backend.poll(sent)[sent[0].token].state is RemoteState.RUNNING
    (pool.home / "go").touch()
    assert pool.woken.wait(60)
    assert not pool.backend.start(parcels)
    assert (pool.finish(sent)[0].exit_code, pool.text("out"), len(pool.pids("runs"))) == (0, "done\n", 1)
    eventually(lambda: not alive(starter))


@pytest.mark.parametrize(("blow", "evicted"), [("kill", False), ("reboot", True), ("shutdown", True)])
def test_a_job_without_its_starter_is_ended_and_is_no_success(pool, blow, evicted):
    sent = pool.send(pool.job(GATE))
    [pid] = pool.pids("runs")
    os.kill(int(status_of(pid)[1]), signal.SIGTERM if blow == "shutdown" else signal.SIGKILL)
    eventually(lambda: not alive(pid))
    if blow == "reboot":
        record = pool.record(sent[0])
        record.write_text(record.read_text().replace("boot=", "boot=earlier"))
        pool.restart()
    [outcome] = pool.finish(sent)
    assert outcome.failure and outcome.evicted == evicted
    assert pool.run(pool.job("")).exit_code == 0


def test_gpus_are_distinct_across_a_restart(pool):
    job = pool.job(f'echo $CUDA_VISIBLE_DEVICES >>"$1/gpus"; {GATE}', gpus=1)
    sent = pool.send(job)
    pool.restart()
    sent += pool.send(job)
    assert sorted(pool.pids("gpus", 2)) == [3, 5]
    third, greedy = attempts.pack(pool.backend, pool.context, [job, replace(job, gpus=3)])
    assert list(map(type, pool.backend.start([third, greedy]).values())) == [TransientError, PermanentError]
    (pool.home / "go").touch()
    pool.finish(sent)
    assert not pool.backend.start([third])
    assert pool.finish([third.attempt])[0].exit_code == 0


def test_sweep_stops_and_removes_only_what_is_denied(pool):
    kept, stray = pool.send(pool.job(GATE), pool.job(GATE))
    pool.pids("runs", 2)
    assert pool.backend.sweep(lambda token: token == kept.token) == [stray.token]
    eventually(lambda: not pool.record(stray).exists())
    (pool.home / "go").touch()
    assert pool.finish([kept])[0].exit_code == 0


def test_a_universe_that_the_pool_lacks_is_never_run_bare(pool):
    [parcel] = attempts.pack(pool.backend, pool.context, [pool.job("", universe="vm")])
    assert "vm universe" in parcel.translation.refusal
    assert isinstance(pool.backend.create([parcel])[parcel.attempt.token], PermanentError)


def describe(tmp_path, **settings):
    return LocalBackend(Site("local", "local", settings), {}, attempts.new_context(tmp_path)).describe()[0]


def test_the_size_is_the_settings_or_the_machines(tmp_path, monkeypatch):
    ad = describe(tmp_path, cpus=64, memory=2048 * MIB, gpus=2)
    assert (ad["Cpus"], ad["Memory"], ad["GPUs"], ad["OpSys"]) == (64, 2048, 2, "LINUX") and ad["Disk"] > 0
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(32))
    monkeypatch.setattr("backends.local.machine._cgroups", lambda controller: [tmp_path])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,GPU-ab")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    (tmp_path / "cpu.max").write_text("550000 100000\n")
    (tmp_path / "memory.max").write_text(f"{100 * MIB}\n")
    ad = describe(tmp_path)
    assert (ad["Cpus"], ad["Memory"], ad["GPUs"]) == (6, 100, 2)
    (tmp_path / "sbatch").touch(0o755)
    assert describe(tmp_path)["Cpus"] == 2


@pytest.mark.parametrize("settings", [{"cpus": 0}, {"cpus": True}, {"memory": 16}, {"gpus": -1}, {"gpus": [0, 0]}])
def test_unusable_settings_are_refused(tmp_path, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        describe(tmp_path, **settings)


def parallel_job(pool, script, **fields):
    return pool.job(script, universe="parallel", nodes=2, stdout=f"out.{NODE}", **fields)


def test_each_node_gets_gpus_of_its_own(pool):
    assert pool.run(parallel_job(pool, "echo $CUDA_VISIBLE_DEVICES", gpus=1, ad=ALL_NODES)).exit_code == 0
    assert (pool.text("out.0"), pool.text("out.1")) == ("3\n", "5\n")


def test_a_killed_starter_leaves_no_node_running(pool):
    sent = pool.send(parallel_job(pool, GATE))
    nodes = pool.pids("runs", 2)
    os.kill(int(fields_of(str(pool.record(sent[0]).with_suffix("")))["starter"]), signal.SIGKILL)
    assert "lost" in str(pool.finish(sent)[0].failure)
    eventually(lambda: all((status_of(pid) or "Z")[0] == "Z" for pid in nodes))


def test_a_checkpoint_from_elsewhere_writes_nothing_outside_the_sandbox(pool, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    with tarfile.open(kept / "checkpoint.tar", "w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(pool.home)
        for member in (link, *map(tarfile.TarInfo, ("link/inside", "../../../my runs/up", f"{pool.home}/absolute"))):
            tar.addfile(member)
    job = pool.job("ls link", ad=Ad({"SuccessCheckpointExitCode": 85}), checkpoint_folder=str(kept))
    assert pool.run(job).exit_code == 0
    assert (pool.text("out"), sorted(os.listdir(pool.home))) == ("inside\n", ["err", "out", "run.sh"])
