"""Asks running jobs for a checkpoint now. The command itself reaches their sites, so its answer is the site's."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from backends.base import Renewer, SiteError, Visitable
from gateway.formatting import WrongState
from gateway.lifecycle.states import Phase, Status
from gateway.operations import control, query
from gateway.operations.records import Changes
from gateway.sites.connect import OpenSites, bare_attempt
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators.classad import own_attributes
from translators.runner import standard


def checkpoint(home: Home, ids: Sequence[str | int], constraint: str) -> Changes:
    with open_store(home) as store, ExitStack() as stack:
        sites = OpenSites(store, stack)
        jobs = list(query.find(store.jobs.queued, query.chosen(ids, constraint), constraint))
        return control.changes_of({job.id: _ask(store, sites, job) for job in jobs})


def _ask(store: Store, sites: OpenSites, job: StoredJob) -> str:
    """Gives the refusal, if any."""
    if not standard.is_asked_for(job.ad):
        return "not of the standard universe, and has no `want_checkpoint = true`"
    state = store.attempt_of(job)
    if job.ad.value("JobStatus") != Status.RUNNING or not state or state.phase is not Phase.STARTED:
        return WrongState.FOR_CHECKPOINT
    attempt = bare_attempt(job, state)
    try:
        backend = sites.backend(state.endpoint)
        if not isinstance(backend, Renewer) or not isinstance(backend, Visitable):
            return f"can't be reached at {state.endpoint.site}; set checkpoint_interval instead"
        if job.ad.value(own_attributes.PACK) or not backend.visit(attempt).read(standard.REQUEST, 0, 0):
            return f"is not seen to run under DMTCP at {state.endpoint.site}; it may lack DMTCP, or have just started"
        backend.renew(attempt, standard.REQUEST, os.urandom(8).hex().encode())
    except (SiteError, OSError) as error:
        return f"can't be reached at {state.endpoint.site}: {error}"
    return ""
