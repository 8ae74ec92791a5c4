"""An endpoint's open attempts. Those that only wait for a poll are kept apart, so that a turn does not visit them."""

from backends.base import Attempt, Parcel, Report
from backends.staging.inputs import movable_inputs
from gateway.agent.pacing import Backoff
from gateway.agent.watching import Watch
from gateway.lifecycle.states import AttemptState, JobId, Phase, Stop
from translators.job import Job


class Tracked:
    """What the worker remembers of an attempt. A restart may lose all of it."""

    __slots__ = (
        *("abandoned", "backoff", "busy", "cancel_at", "downloads", "job", "job_id", "parcel", "state", "unsent"),
        "watch",
    )

    def __init__(self, job_id: JobId, state: AttemptState) -> None:
        self.job_id = job_id
        self.state = state
        self.job: Job  # once it is derived
        self.downloads: tuple[str, ...] | None = None  # the URLs still to be fetched; None until the job is derived
        self.parcel: Parcel | None = None
        self.unsent = False  # stored as SENDING, but `create` has not been called since
        self.busy = False  # in a call that is no mere look
        self.abandoned: set[str] | None = None  # the jobs for which that call should stop moving files
        self.backoff: Backoff | None = None
        self.cancel_at = 0.0
        self.watch: Watch | None = None  # once the site has the job

    def derived(self, job: Job) -> None:
        self.job, self.downloads = job, movable_inputs(job)

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.state.token, self.job, self.state.remote_id)

    @property
    def keeps_failing(self) -> bool:
        return self.backoff is not None and self.backoff.failures > 1


class Roster:
    def __init__(self) -> None:
        self.all: dict[str, Tracked] = {}
        self.active: dict[str, Tracked] = {}
        self.polled: dict[str, Attempt] = {}  # the others
        self.reports: dict[str, Report] = {}  # the last that were stored

    def note(self, job_id: JobId, state: AttemptState) -> None:
        """The store now has the attempt so."""
        token = state.token
        self.polled.pop(token, None)
        if state.phase is Phase.CLOSED:
            for known in (self.all, self.active, self.reports):
                known.pop(token, None)
            return
        tracked = self.active[token] = self.all[token] = self.all.get(token) or Tracked(job_id, state)
        tracked.state = state
        if state.stop is Stop.DISCARD and tracked.abandoned is not None:
            tracked.abandoned.add(str(job_id))

    def leave_to_polls(self, tracked: Tracked) -> None:
        del self.active[tracked.state.token]
        self.polled[tracked.state.token] = tracked.attempt

    def job_of(self, token: str) -> Job | None:
        tracked = self.all.get(token)
        return tracked.job if tracked and tracked.downloads is not None else None
