"""Asks running jobs for a checkpoint now. The command itself reaches their sites, so its answer is the site's."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from backends.base import Renewer, SiteError, Visit, Visitable
from gateway.formatting import WrongState
from gateway.lifecycle.states import Phase, Status
from gateway.operations import control, query
from gateway.operations.records import Changes
from gateway.sites.connect import OpenSites, bare_attempt
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators import runner
from translators.classad import own_attributes
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.runner import standard
from translators.runner.record import MAX_RECORD_BYTES, pairs_of
from translators.text import printable


def checkpoint(home: Home, ids: Sequence[str | int], constraint: str) -> Changes:
    with open_store(home) as store, ExitStack() as stack:
        sites = OpenSites(store, stack)
        jobs = list(query.find(store.jobs.queued, query.chosen(ids, constraint), constraint))
        return control.changes_of({job.id: _ask(store, sites, job) for job in jobs})


def why_vanilla(store: Store, job: StoredJob) -> str:
    """As `standard.why_not`, for a stored job."""
    try:
        return standard.why_not(job_from_ad(job.ad, store.jobs.commands(job)))
    except InputError:
        return ""  # it is held for that at its next start


def _ask(store: Store, sites: OpenSites, job: StoredJob) -> str:
    """Gives the refusal, if any."""
    if not standard.is_asked_for(job.ad):
        return "not of the standard universe, and has no `want_checkpoint = true`"
    state = store.attempt_of(job)
    if job.ad.value("JobStatus") != Status.RUNNING or not state or state.phase is not Phase.STARTED:
        return WrongState.FOR_CHECKPOINT
    if reason := why_vanilla(store, job):
        return f"runs without DMTCP, since {reason}"
    attempt = bare_attempt(job, state)
    try:
        backend = sites.backend(state.endpoint)
        if not isinstance(backend, Renewer) or not isinstance(backend, Visitable):
            return f"can't be reached at {state.endpoint.site}; set checkpoint_interval instead"
        if job.ad.value(own_attributes.PACK):
            return f"can't be reached in its pack at {state.endpoint.site}; set checkpoint_interval instead"
        if not (visit := backend.visit(attempt)).read(standard.REQUEST, 0, 0):
            return _not_under_dmtcp(visit, state.endpoint.site)
        backend.renew(attempt, standard.REQUEST, os.urandom(8).hex().encode())
    except (SiteError, OSError) as error:
        return f"can't be reached at {state.endpoint.site}: {error}"
    return ""


def _not_under_dmtcp(visit: Visit, site: str) -> str:
    """The cause is noted in the job's record before its program starts."""
    record = visit.read(runner.RECORD, 0, MAX_RECORD_BYTES)
    if record and (cause := dict(pairs_of(record.data)).get("unsaved")):
        return f"runs without DMTCP at {site}: {printable(cause)}"
    return f"is not seen to run under DMTCP at {site}; it may lack DMTCP, or have just started"
