"""What is known of a job's sites: from the store, and on request from the sites themselves."""

import contextlib
import shlex
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from backends import credentials, registry
from backends.base import Backend, Site
from gateway.formatting import moment
from gateway.lifecycle.states import Endpoint
from gateway.placement.match import advertised
from gateway.placement.offers import SiteState
from gateway.sites import config, connect
from gateway.store.database import Store
from translators.ad import Ad
from translators.errors import GridgateError
from translators.reasons import Cause, Reason

_PATIENCE = 10.0  # seconds, for all sites together
_RECENT = 60.0


@dataclass
class SiteFacts:
    endpoint: Endpoint
    state: SiteState
    machines: list[Ad] = field(default_factory=list)
    expired: str = ""  # what is wrong with its credential
    pools: Sequence[str] = ()  # all remote pools of the config

    @property
    def trouble(self) -> Reason | None:
        """What keeps the gateway from using the site at all."""
        check, health = shlex.join(["gridgate", "sites", "check", self.endpoint.site]), self.state.health
        if self.state.problem:
            return Reason(Cause.BAD_SETTINGS, f"its settings can't be used: {self.state.problem}", check)
        if self.expired:
            # The agent may know more, such as that `refresh_command` fails.
            return Reason(Cause.CREDENTIAL, health.trouble or self.expired, "gridgate credentials info")
        objection = health.objection(time.time()) if health.trouble else None
        return objection and objection._replace(cure=check)


def look_up(store: Store, endpoints: Sequence[int], *, ask: bool) -> list[SiteFacts]:
    """With `ask`, sites that have not described themselves lately are asked, unless they are known to be down."""
    known = [_stored(store, store.endpoints.get(endpoint)) for endpoint in endpoints]
    if ask:
        down = {each.endpoint for each in store.attempts.outstanding() if store.endpoints.health(each.endpoint).trouble}
        usable = [each for each in known if not (each.state.pool or each.state.problem or each.expired)]
        stale = time.time() - _RECENT
        _ask(store, [each for each in usable if each.endpoint.id not in down and each.state.described_at < stale])
    return known


def _stored(store: Store, endpoint: Endpoint) -> SiteFacts:
    health = store.endpoints.health(endpoint.id)
    try:
        loaded = config.load(store.home)
        site = loaded.site_for(endpoint.resource, endpoint.site)
        registry.backend_for(site.resource)
        pool = connect.local_pool(store.home, loaded) if site.kind.gateway_allots_slots else None
    except GridgateError as error:
        return SiteFacts(endpoint, SiteState(endpoint.site, Site(endpoint.site, endpoint.resource), health, str(error)))
    described_at, described = store.endpoints.machine_ads(endpoint.id)
    machines = [pool.machine] if pool else advertised(site, described)
    state = SiteState(endpoint.site, site, health, "", pool, bool(machines), described_at)
    return SiteFacts(endpoint, state, machines, _credential_problem(site, endpoint), loaded.remote_pools)


def _credential_problem(site: Site, endpoint: Endpoint) -> str:
    for path in site.kind.credential_files(endpoint.login):
        try:
            info = credentials.inspect(path)
        except GridgateError as error:
            return str(error)
        if info.expired and info.expires is not None:
            return f"its {info.kind}, {path}, expired on {moment(info.expires)}; renew that file"
    return ""


def _ask(store: Store, sites: list[SiteFacts]) -> None:
    answers: dict[int, Sequence[Ad] | Exception] = {}

    def describe(known: SiteFacts, open_backend: Callable[[Site], Backend]) -> None:
        try:
            with contextlib.closing(open_backend(known.state.site)) as backend:
                answers[known.endpoint.id] = backend.describe()
        except (GridgateError, OSError) as error:
            answers[known.endpoint.id] = error

    threads = [
        threading.Thread(target=describe, args=(known, connect.opener(store, known.endpoint)), daemon=True)
        for known in sites
    ]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _PATIENCE
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    for known in sites:
        answer, state = (
            answers.get(known.endpoint.id, TimeoutError(f"it did not answer in {_PATIENCE:.0f} s")),
            known.state,
        )
        if isinstance(answer, Exception):
            known.state = state._replace(health=state.health._replace(trouble=str(answer)))
            continue
        known.machines, health = advertised(state.site, answer), state.health._replace(trouble="")
        known.state = state._replace(health=health, has_machines=bool(answer), described_at=time.time())
        with store.transaction(durable=False):
            store.endpoints.set_machine_ads(known.endpoint.id, known.state.described_at, answer)
