"""Whether a site is answering, kept for each lane, and what its jobs and `q` are told about it."""

import logging
import math
import time
from collections.abc import Iterable

from backends import registry
from backends.base import CredentialError, Outcome
from gateway.agent.calls import Lane
from gateway.agent.live_config import file_stamp
from gateway.agent.pacing import Backoff
from gateway.lifecycle import inputs
from gateway.lifecycle.states import AttemptState, Endpoint
from gateway.placement.health import Health, blame
from gateway.store.database import Store
from translators.errors import GridgateError

_CREDENTIAL_CHECK = 1.0


class SiteHealth:
    def __init__(self, store: Store, endpoint: Endpoint) -> None:
        self._store = store
        self._endpoint = endpoint
        self.stored = store.endpoints.health(endpoint.id)
        self._troubles: dict[Lane, tuple[GridgateError, Backoff]] = {}
        self._told: dict[str, str] = {}
        self._credential_files = registry.kind_of(endpoint.resource).credential_files(endpoint.login)
        self._credentials = self._credential_stamps()

    @property
    def trouble(self) -> GridgateError | None:
        return next((error for error, _ in self._troubles.values()), None)

    def resumes_at(self, lane: Lane) -> float:
        return self._troubles[lane][1].until if lane in self._troubles else 0

    def next_look(self, now: float) -> float:
        """A renewed credential ends the pause at once, so its file is watched."""
        if not self._troubles or not self._credentials:
            return math.inf
        stamps, self._credentials = self._credentials, self._credential_stamps()
        if stamps != self._credentials:
            self.try_again()
        return now + _CREDENTIAL_CHECK

    def try_again(self) -> None:
        for _, backoff in self._troubles.values():
            backoff.until = 0

    def try_soon(self) -> None:
        for _, backoff in self._troubles.values():
            backoff.shorten()

    def failed(self, lane: Lane, error: GridgateError, now: float) -> None:
        backoff = self._troubles[lane][1] if lane in self._troubles else Backoff()
        backoff.fail(now)
        self._troubles[lane] = error, backoff
        if str(self.trouble) != self.stored.trouble:
            logging.warning("%s: %s", self._endpoint.site, error)
            since = self.stored.trouble_since or int(time.time())
            self._save(self.stored._replace(trouble=str(self.trouble), trouble_since=since))

    def answered(self, lane: Lane) -> None:
        if self._troubles.pop(lane, None):
            self.try_again()
        self._save(self.stored._replace(heard_at=int(time.time())))
        if self.stored.trouble and not self._troubles:
            logging.info("%s answers again", self._endpoint.site)
            self._clear()

    def forget_failure(self, lane: Lane) -> None:
        """Call when the lane has no work. A failure that will not be retried says nothing about the site any more."""
        if self._troubles.pop(lane, None) and not self._troubles:
            self._clear()

    def pause(self) -> None:
        self._save(self.stored.rested(self.stored.trouble, int(time.time())))

    def judge(self, token: str, result: object) -> None:
        """Count a brokered job's result for or against the site, before it is stored.

        Neither the job's own exit code nor the end of a job that we cancelled is the site's doing.
        """
        if failure := blame(result):
            found = self._store.attempts.get(token)
            if found and not found[1].stop:
                self._save(self.stored.after_failure(str(failure), int(time.time())))
        elif isinstance(result, Outcome) and result.ran and not result.failure:
            self._save(self.stored.after_success())

    def tell(self, attempts: Iterable[AttemptState]) -> None:
        """Give each job the reason why it waits, once."""
        if not (error := self.trouble):
            return
        reason = str(error)
        item = inputs.Delayed(reason) if isinstance(error, CredentialError) else inputs.SiteDown(reason)
        for attempt in attempts:
            if attempt.current and self._told.get(attempt.token) != reason:
                self._told[attempt.token] = reason
                self._store.report(attempt.token, item)

    def _clear(self) -> None:
        self._save(self.stored._replace(trouble="", trouble_since=0))
        self._told.clear()
        for _, attempt in self._store.attempts.open_at(self._endpoint.id):
            self._store.report(attempt.token, inputs.SiteUp())

    def _save(self, health: Health) -> None:
        if health != self.stored:
            self.stored = health
            self._store.endpoints.set_health(self._endpoint.id, health)

    def _credential_stamps(self) -> list[object]:
        return [file_stamp(path) for path in self._credential_files]
