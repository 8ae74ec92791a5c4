import pytest

from backends.base import HoldCode, Outcome, PermanentError, RemoteState, Report
from gateway.lifecycle import inputs, machine
from gateway.lifecycle.states import Endpoint, Phase, Status, Stop
from translators.ad import Ad
from translators.classad import classads

SITE = Endpoint(1, "hpc", "batch slurm", {})
RUNNING, ENDED = Report(RemoteState.RUNNING), Report(RemoteState.ENDED)
SEND = (inputs.Dispatched("t", SITE), inputs.Sending(), inputs.Created("7"), inputs.Started())


class Story:
    """One job and its latest attempt, with no store. tests/gateway/store/test_state_machine.py has one."""

    def __init__(self, **policy):
        self.ad = Ad(machine.initial(False, 0)) | {name: classads.parse(text) for name, text in policy.items()}
        self.attempt = None
        self.now = 0
        self.codes = []

    @property
    def current(self):
        return self.attempt if self.attempt and self.attempt.current else None

    @property
    def status(self):
        return self.ad["JobStatus"]

    def hears(self, *items):
        for item in items:
            step = machine.step(
                self.ad, self.current if isinstance(item, inputs.Action) else self.attempt, item, self.now
            )
            self.ad = self.ad | step.changes
            self.attempt = step.attempt or self.attempt
            self.codes += [event.code for event in step.events]
            self.refusal = step.refusal
        return self

    def exits(self, code):
        return self.hears(*SEND, ENDED, Outcome(exit_code=code), inputs.Cleaned())


def test_a_job_too_quick_to_be_seen_running_still_counts_a_start():
    job = Story().exits(0)
    assert (job.status, job.ad["NumJobStarts"], job.codes) == (Status.COMPLETED, 1, [27, 1, 5])


def test_an_outage_changes_no_state_and_is_logged_once():
    job = Story().hears(*SEND, RUNNING, inputs.SiteDown("refused"), inputs.SiteDown("timed out"))
    assert (job.status, job.ad[machine.WAIT_REASON]) == (Status.RUNNING, "timed out")
    assert job.hears(inputs.SiteUp(), inputs.SiteUp()).codes == [27, 1, 26, 25]


def test_the_site_s_verdict_outranks_exit_code_0():
    verdict = PermanentError("OUT_OF_MEMORY", HoldCode.OUT_OF_RESOURCES)
    job = Story().hears(*SEND, ENDED, Outcome(exit_code=0, failure=verdict))
    assert (job.status, job.ad["HoldReasonCode"], job.ad["ExitCode"]) == (Status.HELD, 34, 0)


def test_a_site_s_memory_verdict_takes_the_next_size_until_there_is_none():
    job = Story(RequestMemory="100")
    job.ad["GridgateRetryRequestMemory"] = (500,)
    too_small = (*SEND, ENDED, Outcome(failure=PermanentError("OUT_OF_MEMORY", HoldCode.OUT_OF_RESOURCES)))
    assert (job.hears(*too_small).status, job.ad["RequestMemory"]) == (Status.IDLE, 500)
    assert (job.hears(*too_small).ad["HoldReasonCode"], job.ad["NumJobStarts"]) == (34, 2)


def test_checkpoints_add_up_over_runs_however_those_end():
    job = Story().hears(*SEND, RUNNING, inputs.Vacate(), ENDED)
    job.now = 50
    job.hears(Outcome(evicted=True, saved=2, saved_at=40, unsaved="a memfd"), inputs.Cleaned())
    assert (job.ad["NumCkpts"], job.ad["LastCkptTime"], job.ad["GridgateUnsaved"]) == (2, 40, "a memfd")
    last = Outcome(exit_code=0, saved=1, saved_at=9999)  # the node's clock is off
    job.hears(*SEND, ENDED, last, last)
    assert (job.ad["NumCkpts"], job.ad["LastCkptTime"], job.ad.value("GridgateUnsaved")) == (3, 50, None)


def test_no_evidence_is_never_success():
    assert Story().hears(*SEND, Report(RemoteState.ABSENT), Outcome()).status == Status.HELD


def test_an_unknown_state_changes_nothing():
    job = Story().hears(*SEND, RUNNING, Report(RemoteState.UNKNOWN, "WOBBLING"))
    assert (job.status, job.ad["GridJobStatus"]) == (Status.RUNNING, "WOBBLING")


def test_a_job_that_can_never_start_is_held_and_cancelled():
    job = Story().hears(*SEND, Report(RemoteState.STUCK, "PartitionTimeLimit"))
    assert (job.ad["HoldReason"], job.attempt.stop) == ("PartitionTimeLimit", Stop.DISCARD)


def test_a_released_job_waits_until_its_old_attempt_has_surely_stopped():
    job = Story().hears(*SEND, RUNNING, inputs.Hold("no", 1), inputs.Release("go"), inputs.Dispatched("u", SITE))
    assert (job.refusal, job.attempt.token) == ("not waiting", "t")
    assert job.hears(ENDED, inputs.Dispatched("u", SITE)).attempt.token == "u"


@pytest.mark.parametrize("asks", [{"SuccessCheckpointExitCode": "85"}, {"WhenToTransferOutput": '"ON_EXIT_OR_EVICT"'}])
@pytest.mark.parametrize("order", [inputs.Hold("no", 1), inputs.Tick()])
@pytest.mark.parametrize("outcome", [Outcome(failure=PermanentError("cancelled")), Outcome(exit_code=0)])
def test_a_held_job_s_checkpoints_are_collected_and_it_stays_held(asks, order, outcome):
    job = Story(PeriodicHold="JobStatus == 2", **asks).hears(*SEND, RUNNING, order, ENDED)
    assert job.attempt.phase is Phase.ENDED
    job.hears(outcome)
    assert (job.status, job.ad["NumHolds"], job.current) == (Status.HELD, 1, None)


def test_a_send_that_may_yet_take_effect_binds_the_job_until_it_is_cleaned():
    job = Story().hears(*SEND[:2], inputs.NotSent(doubtful=True), inputs.Remove("rm"))
    assert job.current
    assert not job.hears(inputs.Cleaned()).current


def test_removal_outranks_a_result_that_arrives_after_it():
    job = Story().hears(*SEND, ENDED, inputs.Remove("rm"), Outcome(exit_code=0))
    assert (job.status, job.codes, job.current) == (Status.REMOVED, [27, 9], None)


def test_periodic_release_counts_starts_and_time():
    job = Story(
        OnExitHold="ExitCode != 0", PeriodicRelease="NumJobStarts < 2 && CurrentTime - EnteredCurrentStatus > 60"
    )
    assert job.exits(1).hears(inputs.Tick()).status == Status.HELD
    job.now = 61
    assert job.hears(inputs.Tick()).status == Status.IDLE
    job.exits(1).now = 999
    assert job.hears(inputs.Tick()).status == Status.HELD


def test_periodic_release_leaves_a_user_s_hold():
    assert Story(PeriodicRelease="true").hears(inputs.Hold("mine", HoldCode.USER), inputs.Tick()).status == Status.HELD


def test_the_user_s_hold_replaces_one_that_policy_would_release():
    job = (
        Story(OnExitHold="true", PeriodicRelease="true")
        .exits(0)
        .hears(inputs.Hold("mine", HoldCode.USER), inputs.Tick())
    )
    assert job.ad["HoldReason"] == "mine"
    assert job.hears(inputs.Hold("again", HoldCode.USER)).refusal == "already held"


def test_periodic_hold_gives_its_own_reason_and_subcode():
    job = Story(
        PeriodicHold="JobStatus == 2", PeriodicHoldReason='strcat("run ", NumJobStarts)', PeriodicHoldSubCode="42"
    )
    job.hears(*SEND, RUNNING, inputs.Tick())
    assert [job.ad[f"HoldReason{part}"] for part in ("", "Code", "SubCode")] == ["run 1", 3, 42]


@pytest.mark.parametrize(("policy", "status"), [("false", Status.IDLE), ("Nope > 1", Status.COMPLETED)])
def test_only_a_false_on_exit_remove_runs_the_job_again(policy, status):
    assert Story(OnExitRemove=policy).exits(0).status == status


def test_retry_takes_only_failed_jobs():
    assert Story().exits(0).hears(inputs.Retry("again")).refusal == "has not failed"
    assert Story(JobSuccessExitCode="3").exits(3).hears(inputs.Retry("again")).refusal == "has not failed"
    assert Story().exits(3).hears(inputs.Retry("again")).status == Status.IDLE
