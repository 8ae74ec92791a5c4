"""Any order of a user's actions and a site's answers, applied by the real store."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from backends.base import Outcome, PermanentError, RemoteState, Report
from gateway.lifecycle import inputs
from gateway.lifecycle.events import EventCode
from gateway.lifecycle.states import JobId, Phase, Status
from gateway.operations.job_file import JobFile
from gateway.operations.submit import submit
from gateway.store import agent_lock
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.selection import Selection

JOB = JobFile("job.sub", "grid_resource = batch slurm\nexecutable = /bin/true\ntransfer_executable = false\nqueue")


class StoredStory:
    """One job. Everything about it is read back from the store."""

    def __init__(self, store):
        self.store = store
        self.id = JobId(submit(store.home, JOB, checks=False).cluster, 0)
        (self.endpoint,) = store.endpoints.all()

    @property
    def ad(self):
        return self.store.jobs.get(self.id).ad

    @property
    def status(self):
        return self.ad["JobStatus"]

    @property
    def attempt(self):
        return next(reversed(self.store.attempts.of_job(self.id)), None)

    @property
    def current(self):
        token = self.store.jobs.get(self.id).token
        return self.store.attempts.get(token)[1] if token else None

    @property
    def codes(self):
        return [event.code for event in self.store.events.read(Selection.of([self.id.cluster]))][1:]

    def hears(self, *items):
        with self.store.transaction(durable=False):
            for item in items:
                if isinstance(item, inputs.Action):
                    self.store.apply(self.store.jobs.get(self.id), item)
                else:
                    self.store.report(self.attempt.token, item)
        return self


class Lifecycle(RuleBasedStateMachine):
    """A user, an agent that may crash, and a site whose truth the model knows."""

    def __init__(self, store):
        super().__init__()
        self.job = StoredStory(store)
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
        if self.job.hears(inputs.Dispatched(f"{self.job.id}-{self.tokens}", self.job.endpoint)).current:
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


def test_a_job_never_has_two_attempts_that_could_be_alive(tmp_path):
    home = Home.find(tmp_path)
    agent_lock.stop(home)
    with open_store(home) as store:
        run_state_machine_as_test(lambda: Lifecycle(store), settings=settings(max_examples=150, stateful_step_count=40))
