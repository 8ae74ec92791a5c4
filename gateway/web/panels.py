"""What only the page asks for. These routes change with it, and are not public."""

import heapq
import time
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Response

from gateway import Status
from gateway.api.board import STATES, Board
from gateway.api.queue_view import QueueView
from gateway.api.trend import QUEUED, WINDOWS
from gateway.web.service import Served, answer, changed
from translators.errors import GridgateError, InputError

router = APIRouter(prefix="/page", include_in_schema=False)

_MOST_ROWS = 30  # of batches, and of groups of held jobs
_TAIL_BYTES = 16 * 1024


@router.get("/overview")
def overview(service: Served, window: str = "1h") -> Response:
    if window not in WINDOWS:
        raise InputError(f"the window is one of {', '.join(WINDOWS)}")
    with service.front.queue() as queue:
        with service.board(queue) as board:
            now = time.time()
            summary = {
                "now": now,
                "counts": {state: board.counts[state] for state in STATES},
                "trend": board.trend.series(window, board.counts, now),
                "batches": _batches(board),
                "batch_count": len(board.batches),
                "holds": _holds(queue, board),
                "hold_count": len(board.holds),
            }
        try:
            sites, problems = [state.info(now) for state in queue.site_states()], queue.notes()
        except InputError as error:
            sites, problems = [], [str(error)]
    agent = service.gateway.agent()
    state = "running" if agent.pid else "stopped" if agent.stopped else ""
    return answer({**summary, "sites": sites, "notes": problems, "agent": state})


@router.post("/holds/{key}/{action}")
def act_on_holds(service: Served, key: str, action: Literal["release", "remove"]) -> Response:
    with service.front.queue() as queue, service.board(queue) as board:
        jobs = [str(job) for group, held in board.holds.items() if group.key == key for job in held]
    if not jobs:
        raise HTTPException(404, "no job is held for that reason any more")
    act = service.gateway.release if action == "release" else service.gateway.remove
    return changed(act(*jobs, constraint=f"JobStatus == {Status.HELD:d}"))


@router.get("/jobs/{job}/why")
def explain(service: Served, job: str) -> Response:
    service.job(job)
    return answer({"text": service.gateway.why(job).text})


@router.get("/jobs/{job}/tail")
def tail(service: Served, job: str, stderr: bool = False) -> Response:
    try:
        service.job(job)
        data = service.gateway.tail(job, stderr=stderr, max_bytes=_TAIL_BYTES)
    except GridgateError as error:
        return answer({"text": "", "missing": str(error)})
    return answer({"text": data.decode(errors="replace"), "missing": ""})


def _batches(board: Board) -> list[dict[str, Any]]:
    """Return the rows of the batches table: unfinished ones first, and then the latest."""

    def rank(cluster: int) -> tuple[bool, int]:
        return any(map(board.batches[cluster].counts.get, QUEUED)), cluster

    chosen = {cluster: board.batches[cluster] for cluster in heapq.nlargest(_MOST_ROWS, board.batches, key=rank)}
    return [
        {"cluster": cluster, "name": batch.name, "submitted": batch.submitted, "counts": dict(batch.counts)}
        for cluster, batch in chosen.items()
    ]


def _holds(queue: QueueView, board: Board) -> list[dict[str, Any]]:
    rows = []
    for group, jobs in heapq.nlargest(_MOST_ROWS, board.holds.items(), key=lambda entry: len(entry[1])):
        if example := queue.job(first := str(min(jobs))):
            reason = example.text("HoldReason")
            rows.append({**group._asdict(), "count": len(jobs), "job": first, "reason": reason})
    return rows
