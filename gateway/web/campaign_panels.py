"""What only the campaign view asks for. These routes change with it, and are not public."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from gateway import Changes
from gateway.api import campaigns
from gateway.api.dag_picture import STATES, Look, Pictures
from gateway.formatting import not_warned_of, refusals, retried_jobs, retried_nodes
from gateway.web.dag_layout import lay_out
from gateway.web.service import Served, answer
from translators.errors import InputError
from translators.job import divide_up

router = APIRouter(prefix="/page", include_in_schema=False)

_NODES_A_PAGE = 50
_MOST_WARNINGS = 10
_pictures = Pictures()


class Retry(BaseModel):
    """It names every job and node that the user was asked about, so that no other is touched."""

    jobs: list[str] = []
    dag: int = 0  # that they belong to, which was running
    nodes: list[str] = []  # of that DAG, where no job is to blame
    fresh: bool = False
    site: str = ""
    commands: str = ""  # a KEY=VALUE on each line


@router.get("/campaign")
def campaign(service: Served, of: str, members: bool = False, unless: int | None = None) -> Response:
    """`unless` is the `version` of the answer before. The answer is null if that still holds."""
    if unless is not None and unless == campaigns.last_change(service.front.home):
        return answer(None)
    return answer(campaigns.describe(service.front.home, of, with_members=members))


@router.get("/dags/{dag}")
def graph(
    service: Served,
    dag: int,
    box: int | None = None,
    state: str = "",
    find: str = "",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """The folded graph, and a page of the nodes that `box`, `state` and `find` choose, if any of them is given."""
    with _pictures.look(service.front.home, dag) as look:
        if not look:
            return answer(None)
        picture = look.picture
        boxes = [
            {"title": each.title, "source": each.source, "size": len(each.nodes), "counts": counts}
            for each, counts in zip(picture.folded.boxes, picture.counts, strict=True)
        ]
        total = sum(picture.counts, Counter[str]())
        listing = _listing(look, box, state, find, page) if box is not None or state or find else None
    return answer(
        {
            "counts": {each: total[each] for each in STATES},
            "joins": len(picture.shape.names) - total.total(),
            "boxes": boxes,
            "layout": lay_out(len(boxes), picture.folded.edges),
            "listing": listing,
        }
    )


@router.post("/campaign/retry")
def retry(service: Served, request: Retry) -> Response:
    commands, said = _commands(request.commands), []
    if request.dag and not campaigns.is_alive(service.front.home, request.dag):  # its jobs would run with no DAG
        raise HTTPException(
            409, f"Nothing was done, since DAG {request.dag} has ended meanwhile; retry the DAG itself."
        )
    if request.nodes and (commands or request.site):
        raise InputError("a DAG submits its nodes anew; make the change in their submit files, and retry with none")
    changes = Changes((), {})
    if request.jobs:
        changes = service.gateway.retry(*request.jobs, fresh=request.fresh, site=request.site, changes=commands)
        said.append(retried_jobs(len(changes.done), len(changes.refused)))
    warnings = [*changes.warnings, *refusals(not_warned_of(changes.refused, changes.warnings))]
    if request.nodes:
        try:
            service.front.retry_nodes(str(request.dag), request.nodes)
            said.append(retried_nodes(len(set(request.nodes))))
        except InputError as error:
            if not said:
                raise
            warnings.insert(0, str(error))
    more = len(warnings) - _MOST_WARNINGS
    return answer({"said": said, "warnings": warnings[:_MOST_WARNINGS] + [f"... and {more:,} more"] * (more > 0)})


def _listing(look: Look, box: int | None, state: str, find: str, page: int) -> dict[str, object]:
    found = look.picture.find(box, state, find)
    pages = max(1, divide_up(len(found), _NODES_A_PAGE))
    start = (min(page, pages) - 1) * _NODES_A_PAGE
    nodes = [row._asdict() for row in look.rows(found[start : start + _NODES_A_PAGE])]
    return {"total": len(found), "page": min(page, pages), "pages": pages, "nodes": nodes}


def _commands(text: str) -> dict[str, str]:
    commands = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        name, equals, value = line.partition("=")
        if not equals:
            raise InputError(f"`{line}` is not a submit command; write KEY=VALUE, such as request_memory=2GB")
        commands[name.strip()] = value.strip()
    return commands
