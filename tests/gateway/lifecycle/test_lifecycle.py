import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from backends.base import HoldCode, Outcome, PermanentError, RemoteState, Report
from gateway.lifecycle import inputs, machine
from gateway.lifecycle.events import EventCode
from gateway.lifecycle.states import Endpoint, Phase, Status, Stop
from translators.ad import Ad
from translators.classad import classads

SITE = Endpoint(1, "hpc", "batch slurm", {})
RUNNING, ENDED = Report(RemoteState.RUNNING), Report(RemoteState.ENDED)
SEND = (inputs.Dispatched("t", SITE), inputs.Sending(), inputs.Created("7"), inputs.Started())


class Story:
    """One job, with its steps applied as the store applies them."""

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


class Lifecycle(RuleBasedStateMachine):
    """A user, an agent that may crash, and a site whose truth the model knows."""

    def __init__(self):
        super().__init__()
        self.job = Story()
        self.alive_at_site = set()
        self.tokens = 0

    def in_phase(self, *phases):
        return self.job.current and self.job.attempt.phase in phases

    @rule(order=st.sampled_from([inputs.Hold("h", 1), inputs.Release("r"), inputs.Edit({"A": 1}), inputs.Retry("r")]))
    def user_orders(self, order):
        self.job.hears(order)

    @precondition(lambda self: self.tokens)
    @rule()
    def user_removes(self):
        self.job.hears(inputs.Remove("rm"))

    @rule()
    def dispatch(self):
        self.tokens += 1
        if self.job.hears(inputs.Dispatched(f"t{self.tokens}", SITE)).current:
            self.job.hears(inputs.Sending())

    @precondition(lambda self: self.in_phase(Phase.SENDING))
    @rule(answer=st.sampled_from(["id", "id", "lost and late", "refused", "down"]))
    def create(self, answer):
        token = self.job.attempt.token
        if answer in ("id", "lost and late"):
            self.alive_at_site.add(token)
        replies = {"id": inputs.Created("7"), "refused": PermanentError("no"), "down": inputs.NotSent()}
        self.job.hears(replies.get(answer, inputs.NotSent(doubtful=True)))

    @precondition(lambda self: self.in_phase(Phase.CREATED, Phase.STARTED))
    @rule(state=st.sampled_from(RemoteState))
    def start_and_poll(self, state):
        if state in (RemoteState.ENDED, RemoteState.ABSENT):
            self.alive_at_site.discard(self.job.attempt.token)
        self.job.hears(inputs.Started(), Report(state))

    @precondition(lambda self: self.in_phase(Phase.ENDED))
    @rule(
        outcome=st.sampled_from([Outcome(exit_code=0), Outcome(signal=9), Outcome(evicted=True), PermanentError("x")])
    )
    def collect(self, outcome):
        self.job.hears(outcome)

    @precondition(lambda self: self.job.attempt and self.job.attempt.phase is Phase.SETTLED)
    @rule()
    def clean(self):
        self.alive_at_site.discard(self.job.attempt.token)
        self.job.hears(inputs.Cleaned())

    @precondition(lambda self: self.job.attempt)
    @rule(item=st.sampled_from([inputs.SiteDown("down"), inputs.SiteUp(), inputs.Delayed("slow")]))
    def outage(self, item):
        before = self.job.status
        assert self.job.hears(item).status == before

    @invariant()
    def only_the_current_attempt_can_be_alive(self):
        assert self.alive_at_site <= ({self.job.current.token} if self.job.current else set())

    @invariant()
    def a_running_job_has_a_wanted_attempt_and_a_stopped_job_has_none(self):
        wanted = self.job.current and not self.job.attempt.stop
        if self.job.status != Status.IDLE:
            assert bool(wanted) == (self.job.status == Status.RUNNING)

    @invariant()
    def the_log_agrees_with_the_ad(self):
        codes = self.job.codes
        assert codes.count(EventCode.EXECUTING) == self.job.ad["NumJobStarts"]
        endings = codes.count(EventCode.TERMINATED) + codes.count(EventCode.ABORTED) - codes.count(EventCode.SUBMITTED)
        assert endings == (self.job.status in (Status.COMPLETED, Status.REMOVED))


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=150, stateful_step_count=40)
