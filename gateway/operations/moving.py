"""Sends jobs that wait or are held to another site. The new site gets one only once the old has given it up."""

from collections.abc import Sequence
from contextlib import closing

from backends.base import Attempt, RemoteState
from gateway.lifecycle import inputs
from gateway.lifecycle.states import AttemptState, JobId, Phase, Status
from gateway.operations import control, editing, query
from gateway.operations.admission import Warnings
from gateway.operations.records import Changes
from gateway.placement import demand
from gateway.placement.prepare import job_at
from gateway.sites import config, connect
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators.ad import Ad
from translators.classad import own_attributes
from translators.errors import GridgateError
from translators.reasons import Cause, Reason


def move(home: Home, ids: Sequence[str | int], constraint: str, site: str) -> Changes:
    """If `submit` would refuse one of the jobs for that site, it raises InputError, and none is moved."""
    selection, reason = query.chosen(ids, constraint), f"moved to {site} {control.by_user('move')}"
    refusals, plans = {}, {}
    with open_store(home) as store:
        editor = editing.Editor(store, site=site)
        sent: dict[int, list[tuple[StoredJob, AttemptState]]] = {}
        for job in query.find(store.jobs.queued, selection, constraint):
            attempt = store.attempt_of(job)
            if refusal := _obstacle(store, job, attempt, site):
                refusals[job.id] = refusal
            elif (plan := editor.plan(job, {})).refusal:
                refusals[job.id] = f"can't run at {site} either: {plan.refusal.cause}"
            else:
                plans[job.id] = plan, editing.foresee(store, job, plan, inputs.Redirect(reason, plan.changes))
                if attempt and attempt.phase is Phase.STARTED and not attempt.stop:
                    sent.setdefault(attempt.endpoint.id, []).append((job, attempt))
        for there in sent.values():
            for started in _started(store, there, editor.warnings):
                refusals[started] = f"has started at {there[0][1].endpoint.site}"
                del plans[started]
        with store.transaction():
            for job in filter(None, map(store.jobs.get, plans)):
                plan, foreseen = plans[job.id]
                refusals[job.id] = editing.apply(store, job, plan, inputs.Redirect(reason, plan.changes), foreseen)
        return control.changes_of(refusals, [*control.announce(store), *editor.warnings])


def _obstacle(store: Store, job: StoredJob, attempt: AttemptState | None, site: str) -> str:
    """What can be told with no look at a site."""
    if not demand.takes_slot(job.ad):
        return "is of the local or scheduler universe, which runs on this machine"
    if refusal := store.foresee(job, inputs.Redirect("", {})).step.refusal:
        return refusal
    if job.ad.integer("JobStatus") == Status.HELD:
        return ""
    if not attempt or attempt.stop:
        sites = [endpoint.site for endpoint in store.endpoints.of_demand(job.demand)]
        return f"waits for {site} already" if sites == [site] else ""
    if attempt.endpoint.site == site:
        return f"is at {site} already"
    if attempt.endpoint.is_local:
        return "has started in the built-in pool"
    if job.ad.value(own_attributes.PACK) and attempt.phase is Phase.STARTED:
        return "is in a pack, which may have started it; hold it first, if such a run is to be given up"
    return ""


def _started(store: Store, sent: list[tuple[StoredJob, AttemptState]], warnings: Warnings) -> list[JobId]:
    """Ask one site, since the agent's last look at it may be minutes old."""
    endpoint = sent[0][1].endpoint
    try:
        site = config.load(store.home).site_for(endpoint.resource, endpoint.site)
        attempts = [Attempt(each.token, job_at(site, job.ad, (), Ad()), each.remote_id) for job, each in sent]
        with closing(connect.opener(store, endpoint)(site)) as backend:
            reports = backend.poll(attempts)
    except (GridgateError, OSError) as error:
        text = f"{endpoint.site} can't be asked, so its jobs move only once it confirms that they have stopped: {error}"
        warnings.add(Reason(Cause.OTHER, text))
        return []
    begun = {token for token, report in reports.items() if report.state in (RemoteState.RUNNING, RemoteState.ENDED)}
    return [job.id for job, attempt in sent if attempt.token in begun]
