"""What only the page's job list and job view ask for. These routes change with them, and are not public."""

import itertools
import re
import time

from fastapi import APIRouter, Response

from gateway.web import finding, shapes, terminal, views
from gateway.web.service import Served, answer
from translators.errors import GridgateError

router = APIRouter(prefix="/page", include_in_schema=False)

_ROWS = 50
_TAIL_BYTES = 16 * 1024


@router.get("/jobs")
def find_jobs(
    service: Served, find: str = "", state: shapes.State | None = None, hold: str = "", after: str = ""
) -> Response:
    """`hold` is the key of a group of held jobs, which is then listed in place of what `find` would."""
    with service.front.queue() as queue:
        with service.board(queue) as board:
            query = finding.of_group(board, hold) if hold else finding.read(find, board)
            total, jobs = queue.listing(board, query.ids, state=state, after=after, constraint="")
        found = [views.row(ad) for ad in itertools.islice(filter(query.matches, jobs), _ROWS + 1)]
    return answer(
        {
            "jobs": found[:_ROWS],
            "total": None if query.is_search else total,
            "next": found[_ROWS - 1]["id"] if len(found) > _ROWS else None,
            "reading": query.reading(has_found=bool(found)),
        }
    )


@router.get("/jobs/{job}/why")
def explain(service: Served, job: str) -> Response:
    service.job(job)
    return answer({"text": service.gateway.why(job).text})


@router.get("/jobs/{job}/tail")
def tail(service: Served, job: str, stderr: bool = False) -> Response:
    try:
        service.job(job)
        data = service.gateway.tail(job, stderr=stderr, max_bytes=_TAIL_BYTES + 1)
    except GridgateError as error:
        return answer({"missing": str(error)})
    if is_cut := len(data) > _TAIL_BYTES:
        data = _from_whole_line(data)
    return answer({"runs": terminal.render(data.decode(errors="replace")), "is_cut": is_cut, "time": time.time()})


def _from_whole_line(data: bytes) -> bytes:
    """Where one line fills it all, it starts at a whole character."""
    first_break = re.search(rb"[\r\n](?=[^\r\n])", data)
    return data[first_break.end() :] if first_break else re.sub(rb"\A[\x80-\xbf]+", b"", data)
