import pytest

from gateway.lifecycle import machine, policy
from gateway.lifecycle.states import Status
from translators.ad import Ad
from translators.classad import classads

STARTED = 1000


def running(**expressions):
    """In its second run; the first took 50 s."""
    state = {"JobStatus": int(Status.RUNNING), "JobCurrentStartDate": STARTED, "JobRunCount": 2}
    ad = Ad(machine.initial(False, 0)) | state | {"RemoteWallClockTime": 50.0}
    return ad | {name: classads.parse(text) for name, text in expressions.items()}


@pytest.mark.parametrize(
    "late",
    [
        "RemoteWallClockTime > 60",
        "RemoteWallClockTime - CumulativeSuspensionTime > 60",
        "CurrentTime - ShadowBday > 10",
        "NumShadowStarts == 2 && ServerTime - JobCurrentStartDate > 10",
    ],
)
def test_every_policy_sees_the_current_run(late):
    for now, due in ((STARTED + 10, False), (STARTED + 11, True)):
        assert bool(policy.periodic(running(PeriodicHold=late), now)) is due
        assert bool(policy.periodic(running(PeriodicRemove=late), now)) is due
        assert bool(policy.hold_on_exit(running(OnExitHold=late), now)) is due
        assert bool(policy.requeue_on_exit(running(OnExitRemove=late), now)) is not due


def test_a_reason_sees_what_its_policy_saw():
    ad = running(PeriodicHold="true", PeriodicHoldReason='strcat("after ", int(RemoteWallClockTime))')
    assert policy.periodic(ad, STARTED + 11).reason == "after 61"


def test_a_job_that_waits_gains_no_time():
    assert not policy.periodic(running(PeriodicRemove="RemoteWallClockTime > 60", JobStatus="1"), STARTED + 999)
