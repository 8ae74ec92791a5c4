"""Looking after jobs that a site has: reading their use, mirroring their streams and renewing their credentials."""

import logging
import math
import os
from collections.abc import Iterable, Sequence

from backends.base import Attempt, Renewer, Site, SiteError, Usage, UsageReader, Visitable
from backends.credentials.files import read_credential
from gateway.lifecycle.states import AttemptState
from translators import runner
from translators.classad.standard import reads_usage
from translators.job import Job
from translators.runner import credentials, sharing

_PAUSE = 30  # seconds, unless the site costs nobody anything, or the user has set its `min_poll`
_SHORTEST_PAUSE = 2
_LONGEST_PAUSE = 300  # as HTCondor's own updates
_REST_PER_SECOND = 10  # after a slow round
_MOST_VISITS = 20  # in one round
_MOST_BYTES = 4 << 20  # of one stream in one round


class Watch:
    """What is watched of one attempt. Only the thread that has the attempt changes it."""

    def __init__(self, job: Job, now: float, *, mirrors: bool, measures: bool) -> None:
        self._measures = measures
        self.running = False
        self._since = self.looked_at = now
        self._is_eager = reads_usage(job.ad, "PeriodicHold", "PeriodicRemove")
        streams = {path: name for path, name in runner.streams_of(job).items() if name in sharing.streamed(job)}
        self._mirrored = {path: 0 for path, name in streams.items() if mirrors and not sharing.is_live(job, name)}
        self._credentials = credentials.files_of(job)
        self._sent_at = dict.fromkeys(self._credentials, float(job.ad.integer("LastMatchTime")))

    def due(self, pause: float) -> float:
        """The use of a job that nothing waits for is read ever less often."""
        if self._credentials or (self.running and (self._is_eager or self._mirrored)):
            return self.looked_at + pause
        age = self.looked_at - self._since
        return self.looked_at + max(pause, min(age, _LONGEST_PAUSE)) if self.running and self._measures else math.inf

    def note(self, state: AttemptState, now: float) -> None:
        if state.running and not self.running:
            self._since = self.looked_at = now
        self.running = state.running

    def visit(self, backend: object, attempt: Attempt) -> bool:
        """Whether there was anything to do at the site."""
        stale = [name for name, path in self._credentials.items() if _changed_at(path) > self._sent_at[name]]
        for name in stale:
            changed_at = _changed_at(path := self._credentials[name])
            if isinstance(backend, Renewer):
                backend.renew(attempt, name, read_credential(path, "credential", ""))
            self._sent_at[name] = changed_at
        if self.running and isinstance(backend, Visitable):
            for path in self._mirrored:
                self._mirror(backend, attempt, path)
        return bool(stale or (self.running and self._mirrored))

    def _mirror(self, backend: Visitable, attempt: Attempt, path: str) -> None:
        job, position = attempt.job, self._mirrored[path]
        excerpt = backend.visit(attempt).read(path, position, _MOST_BYTES)
        if excerpt and excerpt.data:
            destination = job.stream_destination(runner.streams_of(job)[path])
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            with open(destination, "ab" if position else "wb") as file:
                file.write(excerpt.data)
            self._mirrored[path] = excerpt.end


class WatchClock:
    """When an endpoint's next round may begin."""

    def __init__(self) -> None:
        self._pause: float = _PAUSE
        self._began = self._rests_until = 0.0
        self._first_due = math.inf

    @property
    def due(self) -> float:
        return max(self._rests_until, self._first_due)

    def configure(self, site: Site, watches: Iterable[Watch]) -> None:
        self._pause = max(site.settings.get("min_poll", _PAUSE if site.kind.min_poll else 0), _SHORTEST_PAUSE)
        self._count_only(watches)

    def include(self, watch: Watch) -> None:
        self._first_due = min(self._first_due, watch.due(self._pause))

    def chosen(self, watches: Iterable[tuple[str, Watch]], now: float) -> dict[str, Watch]:
        """Begin a round. Those that will soon be due join it, and those that were visited least lately come first."""
        self._began, self._rests_until = now, math.inf
        due = sorted((pair for pair in watches if pair[1].due(self._pause) <= now + self._pause), key=_looked_at)
        return dict(due)

    def ended(self, now: float, watches: Iterable[Watch]) -> None:
        self._rests_until = now + max(self._pause, (now - self._began) * _REST_PER_SECOND)
        self._count_only(watches)

    def _count_only(self, watches: Iterable[Watch]) -> None:
        self._first_due = min((watch.due(self._pause) for watch in watches), default=math.inf)


def look(backend: object, attempts: Sequence[Attempt], watches: Sequence[Watch], now: float) -> dict[str, Usage]:
    """One round. A failure counts against neither the job nor the site; the next round tries again."""
    visits = 0
    for attempt, watch in zip(attempts, watches, strict=True):
        if visits < _MOST_VISITS:
            watch.looked_at = now
            try:
                visits += watch.visit(backend, attempt)
            except (SiteError, OSError) as error:
                visits += 1
                logging.debug("job %s: %s", attempt.job.id, error)
    return usage_of(backend, [attempt for attempt, watch in zip(attempts, watches, strict=True) if watch.running])


def usage_of(backend: object, attempts: Sequence[Attempt]) -> dict[str, Usage]:
    try:
        return dict(backend.read_usage(attempts)) if attempts and isinstance(backend, UsageReader) else {}
    except (SiteError, OSError):
        return {}


def _looked_at(pair: tuple[str, Watch]) -> float:
    return pair[1].looked_at


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return 0
