"""What is known of a job's sites: from the store, and on request from the sites themselves."""

import contextlib
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from backends import credentials, registry
from backends.base import Context, Site
from gateway.formatting import moment
from gateway.lifecycle.states import Endpoint
from gateway.placement.health import Health
from gateway.placement.local_pool import LocalPool
from gateway.sites import config, refresh
from gateway.sites.connect import advertised
from gateway.store.database import Store
from translators.ad import Ad
from translators.errors import GridgateError

_PATIENCE = 10.0  # seconds, for all sites together
_RECENT = 60.0


@dataclass
class SiteFacts:
    endpoint: Endpoint
    health: Health
    site: Site | None = None  # None if its settings can't be used
    pool: LocalPool | None = None
    described_at: float = 0
    machines: list[Ad] = field(default_factory=list)
    problem: str = ""  # with the settings, the credential, or asking just now
    is_credential: bool = False  # the problem is an expired credential


def look_up(store: Store, endpoints: Sequence[int], *, ask: bool) -> list[SiteFacts]:
    """With `ask`, sites that have not described themselves lately are asked, unless they are known to be down."""
    known = [_stored(store, store.endpoints.get(endpoint)) for endpoint in endpoints]
    usable = [each for each in known if not (each.pool or each.problem)]
    down = {each.endpoint for each in store.attempts.outstanding() if store.endpoints.health(each.endpoint).trouble}
    if ask:
        _ask(
            store,
            [each for each in usable if each.endpoint.id not in down and each.described_at < time.time() - _RECENT],
        )
    return known


def _stored(store: Store, endpoint: Endpoint) -> SiteFacts:
    known = SiteFacts(endpoint, store.endpoints.health(endpoint.id))
    try:
        settings = config.load(store.home)
        site = settings.site_for(endpoint.resource, endpoint.site)
        registry.backend_for(site.resource)
        known.pool = LocalPool.of(store.home, settings) if endpoint.is_local else None
    except GridgateError as error:
        known.problem = f"its settings can't be used: {error}"
        return known
    known.site = site
    known.described_at, described = store.endpoints.advert(endpoint.id)
    known.machines = [known.pool.machine] if known.pool else advertised(site, described)
    known.problem = _credential_problem(endpoint)
    known.is_credential = bool(known.problem)
    return known


def _credential_problem(endpoint: Endpoint) -> str:
    for path in refresh.credential_files(endpoint.login):
        try:
            info = credentials.inspect(path)
        except GridgateError as error:
            return str(error)
        if info.expired and info.expires is not None:
            return f"its {info.kind}, {path}, expired on {moment(info.expires)}; renew that file"
    return ""


def _ask(store: Store, sites: list[SiteFacts]) -> None:
    answers: dict[int, Sequence[Ad] | Exception] = {}

    def describe(endpoint: Endpoint, site: Site, context: Context) -> None:
        try:
            with contextlib.closing(registry.backend_for(site.resource)(site, endpoint.login, context)) as backend:
                answers[endpoint.id] = backend.describe()
        except (GridgateError, OSError) as error:
            answers[endpoint.id] = error

    threads = []
    for known in sites:
        context = Context(store.home.site_folder(known.endpoint.id), store.gateway_id)
        threads.append(threading.Thread(target=describe, args=(known.endpoint, known.site, context), daemon=True))
        threads[-1].start()
    deadline = time.monotonic() + _PATIENCE
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    for known in sites:
        answer = answers.get(known.endpoint.id)
        if answer is None:
            known.problem = f"it did not answer in {_PATIENCE:.0f} s"
        elif isinstance(answer, Exception):
            known.problem = f"it is unreachable or unusable: {answer}"
        elif known.site:
            known.described_at, known.machines = time.time(), advertised(known.site, answer)
            known.health = known.health._replace(trouble="")
            with store.transaction(durable=False):
                store.endpoints.set_advert(known.endpoint.id, known.described_at, answer)
