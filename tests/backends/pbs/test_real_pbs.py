"""At a PBS cluster of the tester's own; see docs/testing.md. `tests/contract` runs there too."""

from pathlib import Path

import pytest

from tests.support import places
from tests.support.jobs import hold_of, send, settled, stdout_of

pytestmark = pytest.mark.skipif(
    not places.OWN_CLUSTER or "pbs" not in Path(places.OWN_CLUSTER).read_text(),
    reason="GRIDGATE_TEST_CLUSTER names no PBS cluster",
)
ITSELF = '. /etc/pbs.conf; "$PBS_EXEC/bin/{}" "$PBS_JOBID"'


@pytest.fixture
def user(user):
    return places.add_own(user)


def test_check_and_status(user):
    assert "FAILED" not in user.run("sites", "check", "own").stdout
    assert "true" in user.run("status", "-pool", "own", "-af", "IsDefaultQueue").stdout.lower().split()


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("commands", "words"), [("request_cpus = 9999", "Ask for less"), ("batch_queue = nowhere", "another batch_queue")]
)
def test_a_request_that_can_t_be_met_is_held(user, commands, words, count):
    assert all(words in ad["HoldReason"] for ad in settled(user, send(user, "own", "true", commands, count)))


def test_a_time_limit_and_a_deletion_are_told_as_holds(user):
    late = send(user, "own", "echo so far; sleep 200", "batch_runtime = 2")
    deleted = send(user, "own", f"{ITSELF.format('qdel')}; sleep 200")
    assert "cancelled at the site" in hold_of(user, deleted)[1]
    assert hold_of(user, late)[0] == 47 and user.read(f"out.{late}.0") == "so far\n"


def test_a_job_of_an_array_can_be_removed_alone_and_none_can_be_suspended(user):
    cluster = send(user, "own", "sleep 20; echo $1 $PBS_ARRAY_INDEX", "notification = error", 3)
    user.await_job(f"{cluster}.2", JobStatus=2)
    assert "PBS can't suspend" in user.run("suspend", f"{cluster}.2", status=1).stderr
    user.run("rm", f"{cluster}.1")
    assert [ad["JobStatus"] for ad in settled(user, cluster)] == [4, 3, 4] and user.read(f"out.{cluster}.2") == "2\n"


def test_a_job_gets_its_signal_and_its_checkpoint_comes_home(user):
    script = "[ ! -e saved ] || exec cat saved; trap 'echo kept >saved; exit' TERM; echo >&2 up; sleep 200 & wait"
    cluster = send(user, "own", script, "when_to_transfer_output = ON_EXIT_OR_EVICT\nshould_transfer_files = YES")
    user.await_job(cluster, JobStatus=2)
    user.run("vacate-job", cluster)
    assert stdout_of(user, cluster) == "kept\n"
