"""The dialect against what OpenPBS 23.06 answered. `test_real_pbs.py` is for a cluster of the tester's own."""

import re
from pathlib import Path

import pytest

from backends.base import FullError, HoldCode, PermanentError, RemoteState, Site, TransientError, UnsureError
from backends.batch.dialect import ArrayTooLargeError
from backends.batch.pbs import replies
from backends.batch.pbs.backend import PbsCommands
from backends.batch.tasks import Task

REPLIES = Path(__file__).with_name("replies")
REFUSALS = dict(re.findall(r"^## (.*)\n([^#]*)", (REPLIES / "refusals").read_text(), re.MULTILINE))
PROGRAMS = {
    "qselect": "echo 37.pbshead",
    "qstat": "case $* in -Q*) cat queues ;; -B*) cat server ;; *-x*) cat history ;; *) cat queue ;; esac",
    "pbsnodes": "cat nodes",
}


@pytest.fixture
def pbs(tmp_path):
    def replaying(**changes):
        for name, body in (PROGRAMS | changes).items():
            (tmp_path / name).write_text(f"#!/bin/sh\ncd {REPLIES}\n{body}\n")
            (tmp_path / name).chmod(0o755)
        return PbsCommands(Site("hpc", "batch pbs", {"pbs_bin": str(tmp_path)}), {}, "0123abcd")

    return replaying


def task(job_id, number):
    return Task(f"{job_id}.pbshead", "", f"0123abcd{number:016}")


def test_the_queue(pbs):
    assert {(task.job_id, task.array_index): status.state for task, status in pbs().queue("").items()} == {
        ("37.pbshead", ""): RemoteState.RUNNING,
        ("38.pbshead", ""): RemoteState.STUCK,  # held by a person
        ("39[].pbshead", "0"): RemoteState.ENDED,
        ("39[].pbshead", "1"): RemoteState.RUNNING,
        ("39[].pbshead", "2"): RemoteState.QUEUED,
        ("40.pbshead", ""): RemoteState.STUCK,  # it can never run
        ("44.pbshead", ""): RemoteState.QUEUED,  # it waits for another job
    }


def test_a_job_that_ends_between_two_commands_is_no_failure(pbs):
    said = "qstat: 42.pbshead Job has finished, use -x or -H to obtain historical job information"
    assert task(37, 1) in pbs(qstat=f"cat queue; echo '{said}' >&2; exit 35").queue("")
    pbs(qdel="echo 'qdel: Job has finished 42.pbshead' >&2; exit 35").cancel([task(42, 6)])


@pytest.mark.parametrize("program", ["qselect", "qstat"])
@pytest.mark.parametrize(
    "body", ["echo '{}: cannot connect to server pbshead (errno=15010)' >&2; exit 255", "kill -9 $$"]
)
def test_an_outage_is_never_an_empty_queue(pbs, program, body):
    with pytest.raises(TransientError):
        pbs(**{program: body.format(program)}).queue("")


def test_endings(pbs):
    late, failed, deleted = tasks = task(41, 5), task(42, 6), task(43, 7)
    verdicts = {each: replies.ending(status, "", "").verdict for each, status in pbs().history(tasks).items()}
    assert verdicts[late].code == HoldCode.EXECUTE_DURATION and verdicts[failed] is None
    assert "cancelled at the site" in str(verdicts[deleted])
    assert replies.ending(None, (REPLIES / "log").read_text(), "").verdict.code == HoldCode.EXECUTE_DURATION


def test_the_nodes_of_each_queue(pbs):
    kinds = {kind.queue: kind for kind in pbs().node_kinds()}
    assert {name for name in kinds if kinds[name].is_up} == {"workq", "short", "one"}
    assert (kinds["workq"].is_default, kinds["workq"].max_seconds, kinds["short"].max_seconds) == (True, None, 300)
    assert {(kind.cpus, kind.free_cpus, kind.memory) for kind in kinds.values()} == {(16, 5, 16384)}
    assert pbs().max_array_size() == 10_000


@pytest.mark.parametrize(
    ("asked", "kind", "words"),
    [
        ("-q nowhere", PermanentError, "Pick another batch_queue"),
        ("-q short -l walltime=1:00:00", PermanentError, "Ask for less"),
        ("-l select=1:ngpus=1", PermanentError, "Unknown resource: ngpus"),
        ("-l walltime=x", PermanentError, "Correct the job's options"),
        ("-J 0-20000", ArrayTooLargeError, "smaller ones follow"),
        ("-q one", FullError, "as earlier ones end"),
        ("-q off", TransientError, "not enabled"),
        ("down", TransientError, "cannot connect"),
    ],
)
def test_refusals(asked, kind, words):
    error = replies.submit_error(" ".join(REFUSALS[asked].split()))
    assert type(error) is kind and words in str(error)


@pytest.mark.parametrize("said", ["qsub: End of File", "Killed", ""])
def test_any_other_answer_may_have_queued_the_job(said):
    assert type(replies.submit_error(said)) is UnsureError
