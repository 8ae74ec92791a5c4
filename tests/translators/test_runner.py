"""The runner under both shells and with each waiter, from gathered inputs to landed outputs."""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from backends import staging
from backends.base import HoldCode
from tests.support.waiting import eventually
from translators import runner
from translators.ad import Ad
from translators.job import Input, Job
from translators.runner import checkpoints
from translators.runner.record import read_record
from translators.translation import Order

TOOLS = ("cat", "chmod", "cp", "env", "ln", "mkdir", "mv", "rm", "sleep", "stat", "tar", "touch")
AWKWARD = ("", "a b", "it's", '"q"', "$HOME", "`id`", "\\n\\\\", "line\nbreak\n", "é€", "\udcff\x01\udc81", "*", "-n")


class Node:
    def __init__(self, folder, shell, waiter):
        self.shell, self.waiter = shutil.which(shell), waiter
        self.home, self.sandbox, self.tools = folder / "home", folder / "sand box", folder / "tools"
        self.home.mkdir()
        self.tools.mkdir()
        for tool in TOOLS:
            (self.tools / tool).symlink_to(shutil.which(tool))
        if waiter != "sh":
            (self.tools / waiter).symlink_to(sys.executable if waiter == "python3" else shutil.which(waiter))

    def job(self, script, **fields):
        (self.home / "run.sh").write_text(script if script.startswith("#!") else f"#!/bin/sh\n{script}\n")
        return Job(**{"executable": "run.sh", "iwd": str(self.home), "stdout": "out", "stderr": "err", **fields})

    def place(self, job, pack=False, **options):
        order = Order(job, staging.gather(job, frozenset(), self.home / "cache"), "0" * 24)
        staging.place(order.manifest, runner.documents(order, pack=pack, **options), self.sandbox)

    def start(self):
        environment = {"PATH": str(self.tools), "SITE": "theirs"}
        return subprocess.Popen([self.shell, runner.SCRIPT], cwd=self.sandbox, env=environment)

    def run(self, job, **options):
        self.place(job, **options)
        self.status = self.start().wait()
        return staging.land(job, self.sandbox)

    def files(self):
        return {str(path.relative_to(self.home)) for path in self.home.rglob("*")} - {"run.sh", "out", "err"}


def make_node(folder, shell, waiter):
    if not shutil.which(shell) or (waiter == "perl" and not shutil.which("perl")):
        pytest.skip(f"needs {shell} and {waiter}")
    return Node(folder, shell, waiter)


@pytest.fixture(params=[(s, w) for s in ("dash", "bash") for w in ("perl", "python3", "sh")], ids="-".join)
def any_node(request, tmp_path):
    return make_node(tmp_path, *request.param)


@pytest.fixture(params=["dash", "bash"])
def node(request, tmp_path):
    return make_node(tmp_path, request.param, "perl")


def test_arguments_and_variables_arrive_exactly(any_node):
    variables = {f"V{index}": value for index, value in enumerate(AWKWARD)}
    variables |= {"no-identifier": "x", "1st": "y", "PATH": "/nowhere", "PERL5OPT": "-Mabsent", "IFS": "a", "UID": "u"}
    variables |= {"gg_program": "z", "OMP_NUM_THREADS": "7", "PYTHONHOME": "/nowhere"}
    script = f"#!{sys.executable} -I\nimport json, os, sys\nprint(json.dumps([sys.argv[1:], dict(os.environ)]))"
    outcome = any_node.run(any_node.job(script, arguments=AWKWARD, environment=variables, cpus=3))
    arguments, seen = json.loads((any_node.home / "out").read_text())
    assert (outcome.exit_code, outcome.failure, tuple(arguments)) == (0, None, AWKWARD)
    assert {name: seen.get(name) for name in variables} == variables
    assert (seen["SITE"], seen["MKL_NUM_THREADS"]) == ("theirs", "3")
    assert seen["_CONDOR_SCRATCH_DIR"] == str(any_node.sandbox)
    assert seen["TMPDIR"] == str(any_node.sandbox) or re.fullmatch(r"/tmp/gg-\d+/sand box", seen["TMPDIR"])
    assert not [name for name in seen if name.startswith("GRIDGATE")]


@pytest.mark.parametrize("code", [3, 127, 137])
def test_exit_codes_are_the_payloads(any_node, code):
    outcome = any_node.run(any_node.job(f"echo oops >&2; exit {code}"))
    assert (outcome.exit_code, outcome.signal, outcome.failure, any_node.status) == (code, None, None, code)
    assert (any_node.home / "err").read_text() == "oops\n"


def test_signal_9_is_told_from_exit_137_or_the_doubt_is_stated(any_node):
    outcome = any_node.run(any_node.job("kill -9 $$"))
    if any_node.waiter == "sh":
        assert outcome.exit_code == 137 and "signal 9" in outcome.note
    else:
        assert (outcome.exit_code, outcome.signal, outcome.note) == (None, 9, "")


@pytest.mark.parametrize(("text", "errno"), [("#!/no/such/shell\n", 2), ("#!/bin/sh\r\n", 2), ("echo hi\n", 8)])
def test_what_cannot_execute_is_held(any_node, text, errno):
    job = any_node.job("")
    (any_node.home / "run.sh").write_bytes(text.encode())
    outcome = any_node.run(job)
    assert (outcome.failure.code, outcome.failure.subcode, outcome.ran) == (HoldCode.CANNOT_EXECUTE, errno, False)


def test_a_signalled_runner_passes_it_on_and_never_records_success(any_node):
    job = any_node.job("trap 'echo bye; exit 0' TERM; : >up; while :; do sleep 0.05; done")
    any_node.place(job)
    process = any_node.start()
    eventually((any_node.sandbox / "up").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait() != 0
    assert "SIGTERM" in str(staging.land(job, any_node.sandbox).failure)
    assert (any_node.home / "out").read_text() == "bye\n"


STOPPABLE = "trap 'echo farewell >state; exit 0' TERM; echo $$ >../pid; while :; do sleep 0.05; done"


def signal_only_the_job(node, job):
    """As Slurm begins to stop a job. Gives the runner, once the job has gone."""
    node.place(job)
    process, file = node.start(), node.sandbox.with_name("pid")
    pid = int(eventually(lambda: file.exists() and file.read_text()))
    process.send_signal(signal.SIGCONT)
    os.kill(pid, signal.SIGTERM)
    eventually(lambda: not os.path.exists(f"/proc/{pid}"))
    return process


def stop_the_runner_last(node, job):
    process = signal_only_the_job(node, job)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.3)
    process.terminate()
    process.wait()
    return staging.land(job, node.sandbox)


@pytest.mark.parametrize("script", [STOPPABLE, "echo $$ >../pid; exec sleep 1000"], ids=["exits with 0", "dies"])
def test_a_job_that_is_stopped_before_its_runner_has_not_ended_by_itself(any_node, script):
    assert "stopped from outside by SIGTERM" in str(stop_the_runner_last(any_node, any_node.job(script)).failure)


def test_a_job_that_was_only_continued_ends_as_it_says(node):
    job = node.job(STOPPABLE)
    assert signal_only_the_job(node, job).wait() == 0
    assert staging.land(job, node.sandbox).failure is None


def test_a_warning_signal_is_passed_on_and_the_job_may_succeed(any_node):
    job = any_node.job("trap 'exit 0' USR1; : >up; while :; do sleep 0.05; done")
    any_node.place(job)
    process = any_node.start()
    eventually((any_node.sandbox / "up").exists)
    process.send_signal(signal.SIGUSR1)
    assert process.wait() == 0
    assert staging.land(job, any_node.sandbox).failure is None


def test_a_broken_waiter_is_passed_over(node):
    (node.tools / "perl").unlink()
    (node.tools / "perl").symlink_to(shutil.which("false"))
    assert node.run(node.job("echo once; exit 4")).exit_code == 4
    assert (node.home / "out").read_text() == "once\n"


def test_only_new_or_changed_top_level_files_come_home(node):
    (node.home / "in").mkdir()
    for name in ("same", "edited", "replaced", "renamed", "chmodded"):
        (node.home / "in" / name).write_text("1")
    script = """printf 2 >edited; mv renamed moved; chmod +x chmodded
        echo 22 >t; touch -t 200101010000 t; mv t replaced
        mkdir sub; : >sub/x; : >.hidden; : >'-a b
c'; : >user.proxy; touch run.sh"""
    job = node.job(script, inputs=(Input("in/", ""),))
    node.place(job)
    (node.home / "run.sh").write_text("mine")
    node.start().wait()
    assert staging.land(job, node.sandbox).failure is None
    assert {name for name in node.files() if not name.startswith("in")} == {
        *("edited", "moved", "replaced", ".hidden", "-a b\nc")
    }
    assert (node.home / "run.sh").read_text() == "mine"


def test_archives_carry_everything_both_ways(node, tmp_path):
    (node.home / "data/empty").mkdir(parents=True)
    (node.home / "data/x").write_text("x")
    (node.home / "words").write_text("in")
    outside = tmp_path / "far"
    script = "mkdir -p d/e; cat - words data/x >d/f; ln -s f d/link; ln -s no d/dangling"
    script += f"; echo far >{outside}; cd data/empty"
    job = node.job(script, stdin="words", inputs=(Input("data", "data"),), outputs=("d", "d/f", "nope", str(outside)))
    order = Order(job, staging.gather(job, frozenset(), tmp_path), "0" * 24)
    script, spec = runner.documents(order, pack=True)
    staging.place(order.manifest._replace(files=()), [script], node.sandbox)
    with tarfile.open(node.sandbox / runner.INPUT_ARCHIVE, "w") as tar:
        staging.add_to_archive(tar, order.manifest.files, [spec])
    assert node.start().wait() == 0
    with open(node.sandbox / runner.OUTPUT_ARCHIVE, "rb") as archive:
        staging.unpack(archive, tmp_path / "copy")
    outcome = staging.land(job, tmp_path / "copy")
    assert (outcome.exit_code, outcome.failure.code) == (0, HoldCode.OUTPUT_TRANSFER) and "nope" in str(outcome.failure)
    assert [(node.home / name).read_text() for name in ("f", "d/f", "d/link", "far")] == [*["ininx"] * 3, "far\n"]
    assert (node.home / "d/e").is_dir()


@pytest.mark.parametrize(("outputs", "missed"), [(None, False), (("kept", "brief"), True)])
def test_a_file_that_goes_after_it_was_listed_costs_no_other_output(node, tmp_path, outputs, missed):
    (node.tools / "xargs").symlink_to(shutil.which("xargs"))
    (node.tools / "tar").unlink()
    (node.tools / "tar").write_text(f'#!/bin/sh\nrm -f brief; exec {shutil.which("tar")} "$@"\n')
    (node.tools / "tar").chmod(0o755)
    job = node.job("echo 1 >kept; echo 2 >brief; echo 3 >.update.ad.tmp", outputs=outputs)
    node.place(job, pack=True)
    assert node.start().wait() == 0
    with open(node.sandbox / runner.OUTPUT_ARCHIVE, "rb") as archive:
        staging.unpack(archive, tmp_path / "copy")
    failure = staging.land(job, tmp_path / "copy").failure
    assert "brief" in str(failure) if missed else failure is None
    assert node.files() == {"kept"}


@pytest.mark.parametrize("output", ["away/sub", "d/away/sub/", "near/away/sub"])
def test_an_output_behind_a_link_to_elsewhere_is_missing_and_nothing_there_changes(node, tmp_path, output):
    for tool in ("find", "readlink", "sh"):
        (node.tools / tool).symlink_to(shutil.which(tool))
    (tmp_path / "mine/sub").mkdir(parents=True)
    (tmp_path / "mine/sub/link").symlink_to(node.home)
    job = node.job(
        f"mkdir d; ln -s d near; ln -s {tmp_path}/mine away; ln -s {tmp_path}/mine d/away", outputs=(output,)
    )
    assert "away/sub" in str(node.run(job).failure)
    assert (tmp_path / "mine/sub/link").is_symlink()


def test_modes_and_empty_folders_lost_in_an_upload_are_restored(node):
    (node.home / "data/empty").mkdir(parents=True)
    (node.home / "data/tool").write_text("#!/bin/sh\necho tool")
    (node.home / "data/tool").chmod(0o750)
    job = node.job("data/tool && cd data/empty", inputs=(Input("data", "data"),))
    node.place(job)
    (node.sandbox / "data/empty").rmdir()
    for name in ("run.sh", "data/tool"):
        (node.sandbox / name).chmod(0o600)
    assert node.start().wait() == 0


def test_both_streams_share_a_file_that_is_also_listed(any_node):
    outcome = any_node.run(any_node.job("echo 1; echo 2 >&2; echo 3", stderr="./out", outputs=("out",)))
    assert (outcome.failure, (any_node.home / "out").read_text()) == (None, "1\n2\n3\n")


def test_an_executable_of_the_node_is_found_in_the_folder_and_then_on_the_path(node):
    assert node.run(node.job("", executable="env", transfer_executable=False)).exit_code == 0
    job = node.job("exit 5", executable="env", transfer_executable=False, inputs=(Input("run.sh", "env"),))
    (node.home / "run.sh").chmod(0o755)
    assert node.run(job).exit_code == 5


def test_a_job_runs_in_place(node):
    job = node.job(": >made", shared_filesystem=True, outputs=("made",))
    assert node.run(job, directory=str(node.home)).failure is None
    assert node.files() == {"made"}
    assert node.run(job, directory=str(node.home / "gone")).failure.code == HoldCode.BAD_IWD


def test_outputs_that_the_site_sends_are_checked_but_not_listed(node):
    schemes = frozenset({"gsiftp"})
    job = node.job(": >a; : >b", outputs=("a", "b", "c"), remaps={"a": "gsiftp://se/a", "c": "gsiftp://se/c"})
    node.place(job, site_schemes=schemes)
    node.start().wait()
    assert "a" not in os.fsdecode((node.sandbox / runner.OUTPUT_LIST).read_bytes()).split("\0")
    assert "output c;" in str(staging.land(job, node.sandbox, site_schemes=schemes).failure)
    assert node.files() == {"b"}


def test_no_part_of_a_record_is_evidence(node):
    node.run(node.job("exit 0"))
    whole = (node.sandbox / runner.RECORD).read_bytes()
    assert read_record(whole).exit_code == 0
    assert not any(read_record(whole[:length]) for length in range(len(whole)))


def test_inherited_values_are_masked():
    job = Job(executable="x", iwd="/", environment={"A": "open", "PATH": "/secret"}, inherited=frozenset({"PATH"}))
    _, spec = runner.documents(Order(job), pack=False)
    assert "/secret" in spec.text and "/secret" not in spec.shown and "A=open" in spec.shown


@pytest.mark.parametrize("waiter", ["perl", "python3"])
def test_a_signal_that_comes_before_the_payload_has_started_still_reaches_it(tmp_path, waiter):
    node = make_node(tmp_path, "dash", waiter)
    os.mkfifo(gate := node.home / "gate")  # the child stays in its open of stdin, short of the exec
    job = node.job("exec sleep 1000", stdin="gate", shared_filesystem=True)
    order = Order(job, token="0" * 24)
    (node.home / "run.sh").chmod(0o755)
    staging.place(order.manifest, runner.documents(order, pack=False, directory=job.iwd), node.sandbox)
    process, record = node.start(), node.sandbox / runner.RECORD
    eventually(lambda: record.exists() and "waiter=" in record.read_text())
    process.terminate()
    eventually(lambda: "interrupted=" in record.read_text())
    with open(gate, "w"):
        assert process.wait(60) == 128 + signal.SIGTERM


def checkpointing(node, script, **attributes):
    ad = Ad({"SuccessCheckpointExitCode": 85} | attributes)
    return node.job(script, ad=ad, checkpoint_folder=str(node.sandbox.with_name("kept")))


def test_a_stopped_job_goes_on_from_its_last_checkpoint(any_node):
    script = """
        n=$(($(cat 'a state' 2>/dev/null) + 1)); echo $n; echo $n >'a state'; : >made.$n
        if [ $n = 3 ] && [ ! -e ../waited ]; then : >../waited; exec sleep 1000; fi
        [ $n = 4 ] || exit 85
    """
    job = checkpointing(any_node, script)
    any_node.place(job)
    process = any_node.start()
    eventually(any_node.sandbox.with_name("waited").exists)
    process.terminate()
    process.wait()
    assert staging.land(job, any_node.sandbox).failure and not any_node.files()

    shutil.rmtree(any_node.sandbox)
    assert any_node.run(job).exit_code == 0
    assert (any_node.home / "out").read_text() == "1\n2\n3\n4\n"
    assert any_node.files() == {"a state", "made.1", "made.2", "made.3", "made.4"}
    assert not os.listdir(job.checkpoint_folder)


def test_a_job_that_is_evicted_before_its_runner_hears_of_it_is_saved(any_node):
    job = checkpointing(any_node, STOPPABLE, SuccessCheckpointExitCode=None, WhenToTransferOutput="ON_EXIT_OR_EVICT")
    stop_the_runner_last(any_node, job)
    with tarfile.open(f"{job.checkpoint_folder}/checkpoint.tar") as tar:
        assert tar.extractfile("state").read() == b"farewell\n"


def test_a_standard_job_keeps_its_arguments_after_a_prologue_on_a_node_with_no_python(node):
    (node.tools / "bash").symlink_to(shutil.which("bash"))
    job = node.job('echo "$@"', arguments=("a", "b"), prologue="true", ad=Ad({"WantCheckpoint": True}))
    assert "no python3" in node.run(job).unsaved
    assert (node.home / "out").read_text() == "a b\n"


def test_the_parts_of_the_runner_share_no_variable_that_is_not_the_runner_s():
    main, *parts = (
        set(re.findall(r"\b(gg_\w+)=", Path(runner.__file__).with_name(name).read_text()))
        for name in ("runner.sh", "checkpoint.sh", "steps.sh")
    )
    assert set.intersection(*parts) <= main


def test_cpu_time_adds_up_over_restarts(node):
    script = "[ ! -e state ] || exit 0; : >state; perl -e '1 until (times)[0] >= 0.3'; exit 85"
    assert node.run(checkpointing(node, script)).user_seconds >= 0.25


def test_a_checkpoint_that_lacks_a_file_fails_the_job_and_the_last_good_one_comes_home(node):
    script = "if [ -e state ]; then rm state; else echo good >state; fi; exit 85"
    job = checkpointing(node, script, TransferCheckpoint="state")
    assert "(state is missing)" in str(node.run(job).failure)
    with tarfile.open(f"{job.checkpoint_folder}/checkpoint.tar") as tar:
        assert tar.extractfile("state").read() == b"good\n"


@pytest.mark.parametrize("length", [0, 512, 700, 1024, 2048])
def test_a_checkpoint_that_is_cut_short_never_replaces_a_good_one(node, length):
    job = checkpointing(
        node, "if [ -e state ]; then rm state; else echo >state; fi; exit 85", TransferCheckpoint="state"
    )
    node.run(job)
    good = (node.sandbox / checkpoints.SAVED).read_bytes()
    os.truncate(node.sandbox / checkpoints.SAVED, length)
    staging.land(job, node.sandbox)
    assert node.sandbox.with_name("kept").joinpath("checkpoint.tar").read_bytes() == good


def test_the_python_waiter_has_no_syntax_or_import_that_an_old_node_lacks():
    tree = ast.parse(Path(runner.__file__).with_name("waiter.py").read_text(), feature_version=(3, 5))
    nodes = list(ast.walk(tree))
    assert not [node for node in nodes if isinstance(node, ast.JoinedStr | ast.ImportFrom)]
    imported = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert imported == {"os", "signal", "sys", "time"}
