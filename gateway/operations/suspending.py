"""Suspends and continues running jobs. The command itself reaches their sites, so its answer is the site's."""

from collections.abc import Sequence
from contextlib import ExitStack

from backends.base import SiteError, Suspender
from gateway.lifecycle import inputs
from gateway.operations import control, query
from gateway.operations.records import Changes
from gateway.sites.connect import OpenSites, bare_attempt
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators.classad import own_attributes


def suspend(home: Home, ids: Sequence[str | int], constraint: str, *, stopped: bool) -> Changes:
    selection = query.chosen(ids, constraint)
    with open_store(home) as store, ExitStack() as stack:
        sites = _Sites(store, stack)
        jobs = list(query.find(store.jobs.queued, selection, constraint))
        refusals = {job.id: sites.suspend(job, stopped) for job in jobs}
        return control.changes_of(refusals, control.announce(store))


class _Sites:
    def __init__(self, store: Store, stack: ExitStack) -> None:
        self._store = store
        self._open = OpenSites(store, stack)

    def suspend(self, job: StoredJob, stopped: bool) -> str:
        """Gives the refusal, if any. Whenever the command is killed, a job that is stopped shows as suspended."""
        foreseen = self._store.foresee(job, inputs.Suspend(stopped))
        if foreseen.step.refusal or not (state := foreseen.attempt):
            return foreseen.step.refusal
        if job.ad.value(own_attributes.PACK):
            return "can't be suspended in its pack; hold it instead, which loses its progress"
        if not isinstance(backend := self._open.backend(state.endpoint), Suspender):
            return f"can't be suspended at {state.endpoint.site}; hold it instead, which loses its progress"
        if stopped and (refusal := self._record(job, True)):
            return refusal
        try:
            backend.suspend(bare_attempt(job, state), stopped)
        except SiteError as error:
            if stopped:
                self._record(job, False)
            return f"is left as it was at {state.endpoint.site}: {error}"
        return "" if stopped else self._record(job, False)

    def _record(self, job: StoredJob, stopped: bool) -> str:
        with self._store.transaction():
            now = self._store.jobs.get(job.id)
            if now is None or now.token != job.token:
                return "no longer running"
            return self._store.apply(now, inputs.Suspend(stopped)).refusal
