from datetime import datetime

import pytest

from backends.base import HoldCode, Outcome, RemoteState, Report, Usage
from gateway.lifecycle import inputs, timing
from gateway.lifecycle.states import Status
from tests.gateway.lifecycle.test_lifecycle import ENDED, SEND, Story
from translators.classad.own_attributes import NOT_BEFORE

MONDAY_NOON = int(datetime(2027, 3, 1, 12).timestamp())


def submitted(now=MONDAY_NOON, **policy):
    job = Story(**policy)
    job.now = now
    job.ad.merge(timing.schedule(job.ad, now))
    return job


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"CronMinute": '"*/15"'}, (2027, 3, 1, 12, 15)),
        ({"CronMinute": "30", "CronHour": '"3, 9"'}, (2027, 3, 2, 3, 30)),
        ({"CronMinute": "0", "CronHour": "0", "CronDayOfWeek": '"5-7"'}, (2027, 3, 5, 0, 0)),
        ({"CronMinute": "0", "CronHour": "0", "CronDayOfMonth": "29", "CronMonth": "2"}, (2028, 2, 29, 0, 0)),
    ],
)
def test_a_cron_job_waits_for_its_time(fields, expected):
    assert submitted(**fields).ad[NOT_BEFORE] == datetime(*expected).timestamp()


def test_a_cron_job_runs_once_for_each_time_and_skips_one_that_it_has_missed():
    job = submitted(CronMinute="5", OnExitRemove="false")
    job.now = first = job.ad[NOT_BEFORE]
    assert job.exits(0).ad[NOT_BEFORE] == first + 3600
    job.now = first + 3600 + 600
    assert (job.hears(SEND[0]).current, job.status, job.ad[NOT_BEFORE]) == (None, Status.IDLE, first + 7200)


@pytest.mark.parametrize("fields", [{"CronMinute": "61"}, {"CronDayOfMonth": "30", "CronMonth": "2"}])
def test_a_faulty_schedule_holds_the_job(fields):
    assert submitted(**fields).hears(SEND[0]).ad["HoldReasonCode"] == HoldCode.MISSED_START


@pytest.mark.parametrize(("window", "late", "runs"), [("0", 5, True), ("0", 500, False), ("600", 500, True)])
def test_a_deferred_job_starts_only_within_its_window_or_when_released(window, late, runs):
    job = submitted(DeferralTime="CurrentTime + 100", DeferralWindow=window)
    assert job.ad[NOT_BEFORE] == MONDAY_NOON + 100
    job.now += 100 + late
    assert bool(job.hears(SEND[0]).current) is runs
    assert runs or job.hears(inputs.Release("now"), SEND[0]).current


@pytest.mark.parametrize("policy", [{"OnExitRemove": "false"}, {"OnExitHold": "true", "PeriodicRelease": "true"}])
def test_a_job_that_ends_at_once_and_runs_again_does_not_spin(policy):
    job = submitted(now=1000, **policy)
    while job.now < 1000 + 180:
        job.exits(1).hears(inputs.Tick())
        job.now = max(job.now, job.ad.integer(NOT_BEFORE))
        assert job.ad["NumJobStarts"] < 25
    job.now += 100
    job.hears(*SEND, ENDED, Outcome(exit_code=1, wall_seconds=90), inputs.Cleaned())
    assert not job.ad.value(NOT_BEFORE)


@pytest.mark.parametrize(("clock", "started"), [(1100, 1100), (400, 1000), (9000, 4970)])
def test_a_run_has_the_job_s_own_times_unless_the_node_s_clock_is_impossible(clock, started):
    job = submitted(now=1000).hears(*SEND)
    job.now = 5000
    job.hears(ENDED, Outcome(exit_code=0, started=clock, wall_seconds=30))
    names = ("JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "CompletionDate")
    assert [job.ad[name] for name in names] == [started, started, started, started + 30]


def test_a_job_that_is_first_seen_running_late_has_its_own_start():
    job = submitted(now=1000).hears(*SEND)
    job.now = 5000
    job.hears(Report(RemoteState.RUNNING, usage=Usage(1200, "n7")))
    assert (job.ad["JobStartDate"], job.ad["RemoteHost"]) == (1200, "slot1@n7")


def test_cpu_time_is_the_last_run_s_and_is_summed_apart():
    job = submitted(OnExitRemove="NumJobStarts == 2")
    for seconds in (3, 4):
        job.hears(*SEND, Report(RemoteState.RUNNING), Usage(user_seconds=1), ENDED)
        job.hears(Outcome(exit_code=0, user_seconds=seconds), inputs.Cleaned())
    assert (job.ad["RemoteUserCpu"], job.ad["CumulativeRemoteUserCpu"]) == (4, 7)
