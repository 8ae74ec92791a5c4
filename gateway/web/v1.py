"""/api/v1. Its routes are public: add to them, never change them."""

import itertools
from typing import Annotated

from fastapi import APIRouter, Query, Response

from gateway.web import shapes, views
from gateway.web.service import Served, answer, changed
from translators.audit import json_report
from translators.audit.records import Audit
from translators.errors import InputError

router = APIRouter(
    prefix="/api/v1",
    responses={"default": {"model": shapes.Problem, "description": "The cause, and what to do"}},
    generate_unique_id_function=lambda route: route.name,
)


@router.get("/jobs", response_model=shapes.JobList)
def list_jobs(
    service: Served,
    ids: Annotated[list[str] | None, Query(alias="id", description="A cluster or a job; may be repeated")] = None,
    state: shapes.State | None = None,
    constraint: Annotated[str, Query(description="A ClassAd expression")] = "",
    search: Annotated[str, Query(description="Text in a job's batch, command, site or hold reason, in any case")] = "",
    after: Annotated[str, Query(description="The `next` of the page before")] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The queue and the history together: the latest cluster first, and by proc within one."""
    with service.front.queue() as queue:
        with service.board(queue) as board:
            total, jobs = queue.listing(board, ids or (), state=state, after=after, constraint=constraint)
        summaries = (job for job in map(views.summary, jobs) if views.mentions(job, search))
        found = list(itertools.islice(summaries, limit + 1))
    following = found[limit - 1].id if len(found) > limit else None
    return answer(shapes.JobList(found[:limit], None if constraint or search else total, following))


@router.post("/jobs", response_model=shapes.Submitted, status_code=201)
def submit(service: Served, request: shapes.SubmitRequest) -> Response:
    """Queue all the jobs, or none. Like `gridgate submit`, it reads the server's files and variables."""
    if (request.text is None) == (request.commands is None):
        raise InputError("give either text or commands")
    submitted = service.gateway.submit(**request.model_dump())
    return answer(shapes.Submitted(submitted.cluster, submitted.size, list(submitted.warnings)), 201)


@router.post("/jobs/hold", response_model=shapes.Changed)
def hold(service: Served, request: shapes.HoldRequest) -> Response:
    """Stop jobs and keep them in the queue."""
    return changed(service.gateway.hold(*request.ids, constraint=request.constraint, reason=request.reason))


@router.post("/jobs/release", response_model=shapes.Changed)
def release(service: Served, request: shapes.ActRequest) -> Response:
    """Let held jobs run."""
    return changed(service.gateway.release(*request.ids, constraint=request.constraint))


@router.post("/jobs/remove", response_model=shapes.Changed)
def remove(service: Served, request: shapes.ActRequest) -> Response:
    """Stop jobs for good."""
    return changed(service.gateway.remove(*request.ids, constraint=request.constraint))


@router.post("/jobs/retry", response_model=shapes.Changed)
def retry(service: Served, request: shapes.ActRequest) -> Response:
    """Run again the jobs that ended badly, or were held by anything but the user."""
    return changed(service.gateway.retry(*request.ids, constraint=request.constraint))


@router.get("/jobs/{job}", response_model=shapes.JobDetail)
def get_job(service: Served, job: str) -> Response:
    """One job, with its ClassAd and its events."""
    return answer(views.detail(service.job(job), list(service.gateway.events(job))))


@router.get("/jobs/{job}/audit", response_model=shapes.Report)
def audit_job(service: Served, job: str) -> Response:
    """What was really sent, for each attempt."""
    service.job(job)
    return _report(service.front.audit_sent(job))


@router.post("/translate", response_model=shapes.Report)
def translate(service: Served, request: shapes.TranslateRequest) -> Response:
    """Each job as standalone text. It reads no file, variable or setting of the server."""
    return _report(service.front.translate_pasted(request.name, request.text, request.to, request.limit))


@router.post("/audit", response_model=shapes.Report)
def audit(service: Served, request: shapes.AuditRequest) -> Response:
    """What `submit` would send, and each command's fate. It reads no file, variable or setting of the server."""
    return _report(service.front.audit_pasted(request.name, request.text, request.to or "", request.limit))


def _report(audit: Audit) -> Response:
    return Response(json_report.render(audit), media_type="application/json")
