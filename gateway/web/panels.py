"""What only the page asks for. These routes change with it, and are not public."""

import heapq
import time
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Response

from gateway.explain.job import why
from gateway.explain.notices import notes
from gateway.lifecycle.states import Status
from gateway.operations import attach, query, sites
from gateway.store import agent_lock
from gateway.store.database import Store
from gateway.web.board import STATES, Board
from gateway.web.service import Served, answer, stored_job
from gateway.web.trend import QUEUED, WINDOWS
from gateway.web.v1 import changed
from translators.errors import GridgateError, InputError

router = APIRouter(prefix="/page", include_in_schema=False)

_MOST_ROWS = 30  # of batches, and of causes of holds
_TAIL_BYTES = 16 * 1024


@router.get("/overview")
def overview(service: Served, window: str = "1h") -> Response:
    if window not in WINDOWS:
        raise InputError(f"the window is one of {', '.join(WINDOWS)}")
    with query.opened(service.home) as store:
        with service.board(store) as board:
            now = time.time()
            queue = {
                "now": now,
                "counts": {state: board.counts[state] for state in STATES},
                "trend": board.trend.series(window, board.counts, now),
                "batches": _batches(board),
                "batch_count": len(board.batches),
                "holds": _holds(store, board),
                "hold_count": len(board.holds),
            }
        try:
            places, problems = [state.as_json(now) for state in sites.states(store)], notes(store)
        except InputError as error:
            places, problems = [], [str(error)]
    agent = (
        "running" if agent_lock.running_pid(service.home) else "stopped" if agent_lock.is_stopped(service.home) else ""
    )
    return answer({**queue, "sites": places, "notes": problems, "agent": agent})


@router.post("/holds/{key}/{action}")
def act_on_holds(service: Served, key: str, action: Literal["release", "remove"]) -> Response:
    with query.opened(service.home) as store, service.board(store) as board:
        jobs = [str(job) for cause, held in board.holds.items() if cause.key == key for job in held]
    if not jobs:
        raise HTTPException(404, "no job is held for that reason any more")
    act = service.gateway.release if action == "release" else service.gateway.remove
    return changed(act(*jobs, constraint=f"JobStatus == {Status.HELD:d}"))


@router.get("/jobs/{job}/why")
def explain(service: Served, job: str) -> Response:
    return answer({"text": why(service.home, _existing(service, job)).text})


@router.get("/jobs/{job}/tail")
def tail(service: Served, job: str, stderr: bool = False) -> Response:
    try:
        data = attach.tail(service.home, _existing(service, job), stderr=stderr, most=_TAIL_BYTES)
    except GridgateError as error:
        return answer({"text": "", "missing": str(error)})
    return answer({"text": data.decode(errors="replace"), "missing": ""})


def _existing(service: Served, job: str) -> str:
    with query.opened(service.home) as store:
        return str(stored_job(store, job).id)


def _batches(board: Board) -> list[dict[str, Any]]:
    """Unfinished ones first, and then the latest."""

    def rank(cluster: int) -> tuple[bool, int]:
        return any(map(board.batches[cluster].counts.get, QUEUED)), cluster

    chosen = {cluster: board.batches[cluster] for cluster in heapq.nlargest(_MOST_ROWS, board.batches, key=rank)}
    return [
        {"cluster": cluster, "name": batch.name, "submitted": batch.submitted, "counts": dict(batch.counts)}
        for cluster, batch in chosen.items()
    ]


def _holds(store: Store, board: Board) -> list[dict[str, Any]]:
    rows = []
    for cause, jobs in heapq.nlargest(_MOST_ROWS, board.holds.items(), key=lambda entry: len(entry[1])):
        if example := store.jobs.get(min(jobs)):
            reason = example.ad.text("HoldReason")
            rows.append({**cause._asdict(), "count": len(jobs), "job": str(example.id), "reason": reason})
    return rows
