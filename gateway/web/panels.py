"""What only the page's overview asks for. These routes change with it, and are not public."""

import heapq
import itertools
import time
from collections import Counter
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Response

from gateway import Status
from gateway.api.board import STATES, Board
from gateway.api.hold_groups import HoldGroup
from gateway.api.queue_view import Pack
from gateway.api.trend import QUEUED, WINDOWS
from gateway.web.service import Served, answer, changed
from translators.errors import InputError

router = APIRouter(prefix="/page", include_in_schema=False)

_MOST_ROWS = 30  # of batches, of packs, and of groups of held jobs
_MOST_EXAMPLES = 3  # of a group's reasons, and of its batches
_MOST_MEMBERS = 10


@router.get("/overview")
def overview(service: Served, window: str = "1h") -> Response:
    if window not in WINDOWS:
        raise InputError(f"the window is one of {', '.join(WINDOWS)}")
    with service.front.queue() as queue:
        with service.board(queue) as board:
            now, groups = time.time(), board.holds.by_key
            largest = heapq.nlargest(_MOST_ROWS, groups, key=lambda key: len(groups[key].joined))
            summary = {
                "now": now,
                "seen": time.monotonic(),
                "counts": {state: board.counts[state] for state in STATES},
                "trend": board.trend.series(window, board.counts, now),
                "batches": _batches(board),
                "batch_count": len(board.batches),
                "holds": [_hold(board, key, groups[key]) for key in largest],
                "hold_count": len(groups),
            }
        pack_count, packs = queue.packs(_MOST_ROWS)
        try:
            sites, problems = [state.info(now) for state in queue.site_states()], queue.notes()
        except InputError as error:
            sites, problems = [], [str(error)]
    agent = service.gateway.agent()
    state = "running" if agent.pid else "stopped" if agent.stopped else ""
    summary |= {"packs": list(map(_pack, packs)), "pack_count": pack_count}
    return answer({**summary, "sites": sites, "notes": problems, "agent": state})


@router.post("/holds/{key}/{action}")
def act_on_holds(service: Served, key: str, action: Literal["release", "remove"], seen: float) -> Response:
    """`seen` is that of the overview which counted the jobs. Those that have joined the group since are left alone."""
    with service.front.queue() as queue, service.board(queue) as board:
        group = board.holds.by_key.get(key)
        jobs = list(map(str, group.as_of(seen))) if group else []
    if not jobs:
        raise HTTPException(404, "none of those jobs is held for that reason any more")
    act = service.gateway.release if action == "release" else service.gateway.remove
    return changed(act(*jobs, constraint=f"JobStatus == {Status.HELD:d}"))


def _batches(board: Board) -> list[dict[str, Any]]:
    """Return the rows of the batches table: unfinished ones first, and then the latest."""

    def rank(cluster: int) -> tuple[bool, int]:
        return any(map(board.batches[cluster].counts.get, QUEUED)), cluster

    chosen = {cluster: board.batches[cluster] for cluster in heapq.nlargest(_MOST_ROWS, board.batches, key=rank)}
    return [
        {"cluster": cluster, "name": batch.name, "submitted": batch.submitted, "counts": dict(batch.counts)}
        for cluster, batch in chosen.items()
    ]


def _hold(board: Board, key: str, group: HoldGroup) -> dict[str, Any]:
    reasons = itertools.islice(group.reasons.items(), _MOST_EXAMPLES)
    clusters = itertools.islice(group.clusters, _MOST_EXAMPLES)
    return {
        "key": key,
        "code": group.code,
        "count": len(group.joined),
        "reasons": [{"text": text, "job": str(next(iter(jobs)))} for text, jobs in reasons],
        "reason_count": len(group.reasons),
        "batches": [{"cluster": cluster, "name": board.batches[cluster].name} for cluster in clusters],
        "batch_count": len(group.clusters),
        "has_dag": any(board.batches[cluster].is_dag for cluster in group.clusters),
    }


def _pack(pack: Pack) -> dict[str, Any]:
    return {
        **pack._asdict(),
        "members": list(itertools.islice(pack.members, _MOST_MEMBERS)),
        "counts": dict(Counter(status.name.lower() for status in pack.members.values())),
    }
