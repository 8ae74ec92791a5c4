"""What is known of a job's sites: from the store, and on request from the sites themselves."""

import contextlib
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from backends import credentials, registry
from backends.base import Context, Site
from gateway import config, refresh
from gateway.broker.standing import Health
from gateway.capacity import advertised
from gateway.notes import moment
from gateway.pool import Pool
from gateway.states import Route
from gateway.store import Store
from translators.ad import Ad
from translators.errors import GridgateError

_PATIENCE = 10.0  # seconds, for all sites together
_RECENT = 60.0


@dataclass
class Known:
    route: Route
    health: Health
    site: Site | None = None  # None if its settings can't be used
    pool: Pool | None = None
    described_at: float = 0
    machines: list[Ad] = field(default_factory=list)
    problem: str = ""  # with the settings, the credential, or asking just now
    is_credential: bool = False  # the problem is an expired credential


def look_up(store: Store, routes: Sequence[int], *, ask: bool) -> list[Known]:
    """With `ask`, sites that have not described themselves lately are asked, unless they are known to be down."""
    known = [_stored(store, store.routes.get(route)) for route in routes]
    usable = [each for each in known if not (each.pool or each.problem)]
    down = {each.route for each in store.attempts.outstanding() if store.routes.health(each.route).trouble}
    if ask:
        _ask(
            store, [each for each in usable if each.route.id not in down and each.described_at < time.time() - _RECENT]
        )
    return known


def _stored(store: Store, route: Route) -> Known:
    known = Known(route, store.routes.health(route.id))
    try:
        settings = config.load(store.home)
        site = settings.site_for(route.resource, route.site)
        registry.backend_for(site.resource)
        known.pool = Pool.of(store.home, settings) if route.is_local else None
    except GridgateError as error:
        known.problem = f"its settings can't be used: {error}"
        return known
    known.site = site
    known.described_at, described = store.routes.advert(route.id)
    known.machines = [known.pool.machine] if known.pool else advertised(site, described)
    known.problem = _credential_problem(route)
    known.is_credential = bool(known.problem)
    return known


def _credential_problem(route: Route) -> str:
    for path in refresh.credential_files(route.login):
        try:
            info = credentials.inspect(path)
        except GridgateError as error:
            return str(error)
        if info.expired and info.expires is not None:
            return f"its {info.kind}, {path}, expired on {moment(info.expires)}; renew that file"
    return ""


def _ask(store: Store, sites: list[Known]) -> None:
    answers: dict[int, Sequence[Ad] | Exception] = {}

    def describe(route: Route, site: Site, context: Context) -> None:
        try:
            with contextlib.closing(registry.backend_for(site.resource)(site, route.login, context)) as backend:
                answers[route.id] = backend.describe()
        except (GridgateError, OSError) as error:
            answers[route.id] = error

    threads = []
    for known in sites:
        context = Context(store.home.site_folder(known.route.id), store.gateway_id)
        threads.append(threading.Thread(target=describe, args=(known.route, known.site, context), daemon=True))
        threads[-1].start()
    deadline = time.monotonic() + _PATIENCE
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    for known in sites:
        answer = answers.get(known.route.id)
        if answer is None:
            known.problem = f"it did not answer in {_PATIENCE:.0f} s"
        elif isinstance(answer, Exception):
            known.problem = f"it is unreachable or unusable: {answer}"
        elif known.site:
            known.described_at, known.machines = time.time(), advertised(known.site, answer)
            known.health = known.health._replace(trouble="")
            with store.transaction(durable=False):
                store.routes.set_advert(known.route.id, known.described_at, answer)
