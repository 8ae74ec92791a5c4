"""What only the Translate view asks for. These routes change with it, and are not public."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from backends import registry
from gateway.api.comparison import compare
from gateway.web import shapes
from gateway.web.service import answer
from translators import formats, targets

router = APIRouter(prefix="/page", include_in_schema=False)


class Pasted(BaseModel):
    text: str
    name: str = Field("", max_length=255)
    language: formats.Format | None = None
    targets: list[shapes.Target]
    audit: bool = False


@router.get("/languages")
def languages() -> Response:
    """The usual targets in whose language jobs are sent to sites start ticked."""
    ticked = set(filter(registry.kind_for_target, targets.SIDE_BY_SIDE))
    written = [
        {"name": name, "label": label, "ticked": name in ticked, "audit_only": False}
        for name, label in targets.LABELS.items()
    ]
    pool = {"name": targets.LOCAL, "label": "Built-in pool", "ticked": False, "audit_only": True}
    return answer({"read": formats.LABELS, "targets": [*written, pool]})


@router.post("/translate")
def translate(pasted: Pasted) -> Response:
    wanted = list(dict.fromkeys(pasted.targets))
    return answer(compare(pasted.text, pasted.name, pasted.language, wanted, audit=pasted.audit))
