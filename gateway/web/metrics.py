"""/metrics, in Prometheus's text format. Names and labels are public."""

from collections import Counter
from collections.abc import Iterable

from fastapi import APIRouter, Response

from gateway.api.board import STATES
from gateway.api.trend import ENDED
from gateway.web.service import Served
from translators.errors import InputError

router = APIRouter(include_in_schema=False)

_Sample = tuple[dict[str, str], float]


@router.get("/metrics")
def metrics(service: Served) -> Response:
    with service.front.queue() as queue, service.board(queue) as board:
        counts, endings, held = board.counts.copy(), board.endings.copy(), Counter[int]()
        for group in board.holds.by_key.values():
            held[group.code] += len(group.joined)
    try:
        sites = service.gateway.sites()
    except InputError:  # a config file that can't be read does not hide the jobs
        sites = []
    families: dict[tuple[str, str], list[_Sample]] = {
        ("jobs", "Jobs in the queue and the history."): [({"state": state}, counts[state]) for state in STATES],
        ("jobs_ended_total", "Endings since the server began."): [
            ({"state": state}, endings[state]) for state in ENDED
        ],
        ("held_jobs", "Held jobs by HoldReasonCode."): [({"code": str(code)}, held[code]) for code in sorted(held)],
        ("agent_up", "1 if the agent runs. It leaves when idle."): [({}, bool(service.gateway.agent().pid))],
        ("site_up", "0 if the site is down, resting or unusable."): [
            ({"site": site.name}, site.state in ("up", "untried")) for site in sites
        ],
        ("site_jobs", "Jobs at a site."): [
            ({"site": site.name, "state": state}, count)
            for site in sites
            for state, count in (("idle", site.idle), ("running", site.running))
        ],
        ("credential_expiry_timestamp_seconds", "When a site's proxy or token runs out."): [
            ({"site": site.name}, site.credential_expires) for site in sites if site.credential_expires
        ],
    }
    text = "".join(line for (name, about), samples in families.items() for line in _family(name, about, samples))
    return Response(text.encode(errors="replace"), media_type="text/plain; version=0.0.4; charset=utf-8")


def _family(name: str, about: str, samples: list[_Sample]) -> Iterable[str]:
    yield f"# HELP gridgate_{name} {about}\n"
    yield f"# TYPE gridgate_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"gridgate_{name}{pairs and '{' + pairs + '}'} {int(value)}\n"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
