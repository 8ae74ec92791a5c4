"""The batch core under a toy batch system that differs from Slurm wherever a real one does.

Its ids look like `7[].head_1`, its arrays start at 1 and take one range, its job names have no room for the tag, and it
has neither a shell in a job nor jobs on several nodes.
"""

import os
import re
import shlex
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.base import HoldCode, PermanentError, RemoteState, Site, UnsureError
from backends.batch.backend import BatchBackend
from backends.batch.capacity import NodeKind
from backends.batch.commands import CommandDialect
from backends.batch.kind import BATCH
from backends.batch.tasks import JOB_ID, Ending, Task, TaskStatus
from tests.support.attempts import create, finish, new_context, pack, send
from tests.support.slurm import files_in, script_job
from translators.ad import Ad
from translators.batch.script import ScriptWriter
from translators.translation import Document

STATES = {"Q": RemoteState.QUEUED, "F": RemoteState.ENDED, "X": RemoteState.ENDED}


class ToyWriter(ScriptWriter):
    target = "toy"
    job_id_variable = "TOY_ID"
    array_id_variable = "TOY_ARRAY"
    index_variable = "TOY_INDEX"
    first_index = 1

    def options(self, order, ledger):
        return {"cores": str(order.job.cpus)}

    def describe(self, array, options, folder, body):
        header = {**options, "tag": array.tag, "log": array.log("@")}
        if array.is_array:
            header["range"] = f"{array.indexes[0]} {array.indexes[-1]}"
        return (Document("job.toy", "".join(f"#TOY {name} {value}\n" for name, value in header.items()) + body),)


class Toy(CommandDialect):
    system = "Toy"
    default_array_size = 100
    kind = replace(BATCH, spellings=("batch toy",))
    submit_program = "toysub"
    bin_setting = "toy_bin"
    config_variables = ("TOY_ROOT",)

    def write(self, orders, max_array_size):
        return ToyWriter(self.access.workdir).write(orders, max_array_size)

    def submit(self, translation, indexes):
        (run,) = indexes or [None]
        reply = self.submit_script(translation, f"toysub {run[0]} {run[-1]}" if run else "toysub")
        if reply.status:
            raise UnsureError(reply.complaint)
        return reply.out.strip(), ""

    def queue(self, server, job_id=""):
        rows = (line.split(",") for line in self.output_of("toystat").splitlines())
        return {Task(job, index, tag): TaskStatus(STATES[state], state, state) for job, index, tag, state in rows}

    def cancel(self, tasks):
        self.output_of(f"toydel {shlex.join(f'{task.job_id},{task.array_index}' for task in tasks)}")

    def ending(self, status, log, job_id):
        if f"{job_id} is out of time" in log:
            return Ending("F", PermanentError("it ran out of time", HoldCode.EXECUTE_DURATION))
        return Ending(status.name if status else "")

    def node_kinds(self):
        return [NodeKind("all", True, True, None, 4, 1024, (), 0)]


class ToyBackend(BatchBackend):
    dialect = Toy


# Each task is a file in $TOY_ROOT/tasks that is named `ID,INDEX` and holds `TAG,STATE`.
PROGRAMS = {
    "toysub": """
        n=$(($(ls scripts | wc -l) + 1)); cat >new
        [ $# -gt 0 ] || set -- $(sed -n 's/^#TOY range //p' new)
        id=$n${1:+[]}.head_1; mv new "scripts/$id"
        for index in $([ $# = 0 ] && echo - || seq "$@"); do
            echo "$(sed -n 's/^#TOY tag //p' "scripts/$id"),Q" >"tasks/$id,${index#-}"
        done
        [ ! -e mute ] && echo "$id"
    """,
    "toystat": "cd tasks; grep -r '' | tr : ,",
    "toydel": 'cd tasks; sed -i s/Q$/X/ "$@"',
}


class ToySite:
    def __init__(self, root):
        self.root = root
        self.context = new_context(root / "state")
        for name in ("bin", "scripts", "tasks"):
            (root / name).mkdir()
        for name, body in PROGRAMS.items():
            (root / "bin" / name).write_text(f'#!/bin/sh\ncd "${{TOY_ROOT:?}}"\n{body}\n')
            (root / "bin" / name).chmod(0o755)

    def backend(self):
        site = Site("toy", "batch toy", {"workdir": str(self.root / "work")})
        login = ToyBackend.login(site, Ad(), {"PATH": str(self.root / "bin"), "TOY_ROOT": str(self.root)})
        return ToyBackend(site, login, self.context)

    def tasks(self):
        return sorted(path.name for path in (self.root / "tasks").iterdir())

    def run_queued(self, last_words=""):
        for path in sorted((self.root / "tasks").iterdir()):
            (job_id, index), (tag, state) = path.name.split(","), path.read_text().strip().split(",")
            if state != "Q":
                continue
            script, own_id = self.root / "scripts" / job_id, job_id.replace("[]", f"[{index}]")
            variables = {"PATH": os.defpath, "TOY_ID": own_id, "TOY_ARRAY": job_id, "TOY_INDEX": index}
            name = re.search("#TOY log (.*)", script.read_text())[1].replace("@", index)
            with open(self.root / "work" / self.context.gateway_id / name, "a") as log:
                subprocess.run(["sh", script], env=variables, stdout=log, stderr=log)
                log.write(last_words)
            path.write_text(f"{tag},F\n")


@pytest.fixture
def toy(tmp_path):
    return ToySite(tmp_path / "site")


def jobs(folder, count, **fields):
    return [script_job(folder, f"echo {n} >>{folder}/runs; echo job {n}; exit {n}", n, **fields) for n in range(count)]


def test_an_array_and_a_lone_job_run_and_come_home(toy, tmp_path):
    *like, other = jobs(tmp_path, 4)
    attempts = send(toy.backend(), toy.context, [*like, replace(other, cpus=2)])
    assert toy.tasks() == ["1[].head_1,1", "1[].head_1,2", "1[].head_1,3", "2.head_1,"]
    assert {report.state for report in toy.backend().poll(attempts).values()} == {RemoteState.QUEUED}
    toy.run_queued()
    assert [(each.exit_code, each.failure) for each in finish(toy.backend(), attempts)] == [(n, None) for n in range(4)]
    assert [(tmp_path / f"out.{n}").read_text() for n in range(4)] == [f"job {n}\n" for n in range(4)]
    assert files_in(toy.root / "work") == []


def test_an_array_with_a_gap_takes_one_submit_for_each_range(toy, tmp_path):
    backend = toy.backend()
    parcels = pack(backend, toy.context, jobs(tmp_path, 5))
    attempts = [parcel.attempt for parcel in create(backend, parcels[:2] + parcels[3:])]
    assert toy.tasks() == ["1[].head_1,1", "1[].head_1,2", "2[].head_1,4", "2[].head_1,5"]
    toy.run_queued()
    assert [outcome.exit_code for outcome in finish(backend, attempts)] == [0, 1, 3, 4]


@pytest.mark.parametrize("count", [1, 2])
def test_after_a_lost_reply_jobs_are_found_and_run_once(toy, tmp_path, count):
    parcels = pack(toy.backend(), toy.context, jobs(tmp_path, count))
    attempts = [parcel.attempt for parcel in parcels]
    (toy.root / "mute").touch()
    assert {type(error) for error in toy.backend().create(parcels).values()} == {UnsureError}
    in_the_queue = toy.backend().find(attempts)
    toy.run_queued()
    for task in toy.tasks():
        (toy.root / "tasks" / task).unlink()
    assert len(in_the_queue) == count and toy.backend().create(parcels) == in_the_queue
    assert toy.tasks() == [] and len((tmp_path / "runs").read_text().split()) == count


def test_one_task_is_cancelled_alone_and_the_systems_verdict_counts(toy, tmp_path):
    attempts = send(toy.backend(), toy.context, jobs(tmp_path, 3))
    toy.backend().cancel(attempts[:1])
    toy.run_queued("1[3].head_1 is out of time\n")
    cancelled, ran, late = finish(toy.backend(), attempts)
    assert not cancelled.ran and "Toy has it as X" in str(cancelled.failure)
    assert (ran.exit_code, ran.failure, late.failure.code) == (1, None, HoldCode.EXECUTE_DURATION)


def test_what_a_dialect_leaves_out_is_refused_in_plain_words(toy, tmp_path):
    backend = toy.backend()
    (parcel,) = pack(backend, toy.context, jobs(tmp_path, 1, universe="parallel", nodes=2))
    assert "several nodes" in parcel.translation.refusal
    with pytest.raises(PermanentError, match="Toy gives no shell"):
        backend.visit(parcel.attempt).enter(["true"], False)


def test_describe_and_check(toy):
    (ad,) = toy.backend().describe()
    assert (ad["Queue"], ad["Cpus"], ad["Memory"]) == ("all", 4, 1024)
    steps = [(step.name, step.passed) for step in toy.backend().check()]
    assert steps == [("toysub", True), ("toy", True), ("workdir", True), ("queues", True)]


def test_check_names_a_missing_submit_program(toy):
    backend = toy.backend()
    (toy.root / "bin/toysub").unlink()
    (step,) = backend.check()
    assert (step.name, step.passed) == ("toysub", False) and "toy_bin" in step.cure


@settings(derandomize=True, max_examples=200)
@given(
    st.from_regex(JOB_ID, fullmatch=True) | st.sampled_from(["812", "123[].pbs_1", "ƒ2Lq9xT"]),
    st.sampled_from(["", "0", "17"]),
    st.sampled_from(["", "c1", "east_2"]),
)
def test_any_job_id_survives_in_a_remote_id(job_id, index, server):
    token = "a" * 24
    task = Task(job_id, index, "b" * 24 if index else token, server)
    assert Task.parse(task.remote_id, token) == task
