"""Lists, checks, logs in to and cleans up sites."""

import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from backends import credentials, registry
from backends.base import CheckStep, InteractiveLogin, Site, SiteError
from backends.credentials import CredentialInfo, places, tokens
from backends.credentials.files import absolute
from backends.packs.visit import keeping_packs
from gateway.formatting import moment
from gateway.lifecycle.states import Endpoint, Phase, Status
from gateway.operations.records import SiteInfo
from gateway.placement.health import Health
from gateway.sites import config, connect
from gateway.sites.router import find_login
from gateway.store import agent_lock
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from translators.ad import Ad
from translators.errors import GridgateError, InputError

_REMEMBERED = 30 * 86400


@dataclass(frozen=True)
class SiteState:
    """What is known of a site without asking it."""

    name: str
    resource: str
    problem: str  # with its settings or its credential
    health: Health
    running: int
    idle: int
    credential: CredentialInfo | None

    def condition(self, now: float) -> str:
        if self.problem:
            return "unusable"
        if self.health.trouble:
            return "down"
        if now < self.health.rested_until:
            return "resting"
        return "up" if self.health.heard_at or self.resource == config.LOCAL else "untried"

    def info(self, now: float) -> SiteInfo:
        return SiteInfo(
            name=self.name,
            resource=self.resource,
            state=self.condition(now),
            reason=self.problem or str(self.health.objection(now) or ""),
            running=self.running,
            idle=self.idle,
            failures=self.health.failures,
            last_failure=self.health.last_failure,
            heard_at=self.health.heard_at or None,
            credential_expires=self.credential.expires if self.credential else None,
        )


def named(home: Home, name: str) -> Site:
    """Find the site that `-pool` means: a site's name, a whole `grid_resource`, or a configured site's host."""
    loaded = config.load(home)
    return loaded.site(found) if (found := _configured(loaded, name)) else connect.find_site(home, name)


def of_pool(home: Home, name: str) -> str | None:
    """None if it is the gateway's own COLLECTOR_HOST, and no site's."""
    return None if _is_this_host(name) and not _configured(config.load(home), name) else name


def of_schedd(home: Home, name: str) -> str | None:
    """The configured site that `-name` means. None if it is the gateway's own SCHEDD_NAME."""
    if _is_this_host(name):
        return None
    if found := _configured(config.load(home), name):
        return found
    raise InputError(
        f"the schedd {name} is neither this gateway, {os.uname().nodename}, nor one of its sites. Leave its name out, "
        f"or add it: gridgate sites add NAME {shlex.quote(f'condor {name} COLLECTOR')}"
    )


def _is_this_host(name: str) -> bool:
    host = os.uname().nodename.lower()
    return name.lower() in (host, host.partition(".")[0])


def _configured(loaded: config.Config, name: str) -> str:
    """The site that has this name, or this host or schedd in its resource."""
    if name in loaded.site_names:
        return name
    tables = {site: table for site, table in loaded.tables.get("sites", {}).items() if isinstance(table, dict)}
    words = {site: str(table.get("resource")).split()[1:] for site, table in tables.items()}
    found = [site for site in words if name in (*words[site], *map(_host, words[site]))]
    if len(found) > 1:
        raise InputError(f"several sites are at {name}; name one of them: {', '.join(found)}")
    return next(iter(found), "")


def config_warnings(home: Home, names: Sequence[str] = ()) -> list[str]:
    """Return the warnings on the config file, and on the tables of these sites or of all."""
    loaded = config.load(home)
    for name in names or loaded.site_names:
        with suppress(InputError):  # it is shown as the site's state
            loaded.site(name)
    return loaded.warnings


def names(store: Store) -> list[str]:
    """Return the configured sites, and those that jobs have lately reached by `grid_resource` alone."""
    loaded = config.load(store.home)
    found, since = loaded.site_names, time.time() - _REMEMBERED
    for endpoint in store.endpoints.all():
        health = store.endpoints.health(endpoint.id)
        if endpoint.site == endpoint.resource and max(health.heard_at, health.trouble_since) > since:
            with suppress(InputError):  # it has a table by now, which is listed already
                found.append(loaded.site_for(endpoint.resource).name)
    return list(dict.fromkeys(found))


def states(store: Store) -> list[SiteState]:
    """Return the state of each site of `names`, and of any other that has jobs now."""
    loaded, loads, endpoints = config.load(store.home), store.attempts.loads(), store.endpoints.all()
    jobs = store.overview.jobs_by_endpoint()
    used = {*loads, *(endpoint for endpoint, _ in jobs)}
    busy = {endpoint.site: endpoint.resource for endpoint in endpoints if endpoint.id in used}
    found = []
    for name in dict.fromkeys([*names(store), *busy]):
        own = [endpoint for endpoint in endpoints if endpoint.site == name]
        in_use = [endpoint for endpoint in own if endpoint.id in loads]
        resource, problem, login = (
            busy.get(name, own[0].resource if own else ""),
            "",
            in_use[-1].login if in_use else {},
        )
        try:
            site = loaded.site(name) if name in loaded.site_names else loaded.site_for(resource)
            resource = site.resource
            login = login or dict(_login(site))
        except InputError as error:
            problem = str(error)
        health = _health(store, name, resource, own, in_use)
        running, idle = (sum(jobs[each.id, status] for each in own) for status in (Status.RUNNING, Status.IDLE))
        found.append(SiteState(name, resource, problem, health, running, idle, _first_to_expire(resource, login)))
    return found


def _health(store: Store, name: str, resource: str, own: list[Endpoint], in_use: list[Endpoint]) -> Health:
    """The latest word on the site at its present address, whether the agent's or a check's."""
    own, in_use = ([each for each in endpoints if each.resource == resource] for endpoints in (own, in_use))
    healths = [store.endpoints.health(endpoint.id) for endpoint in in_use or own]
    health = max(healths, key=lambda each: max(each.heard_at, each.trouble_since), default=Health())
    checked_at, failure = store.endpoints.last_check(name, resource)
    if checked_at <= max(health.heard_at, health.trouble_since):
        return health
    if health.trouble and any(each.endpoint == end.id for each in store.attempts.outstanding() for end in in_use):
        return health  # the agent keeps trying for its jobs, so its word is the fresher
    if failure:
        return health._replace(trouble=f"its check on {moment(checked_at)} failed: {failure}")
    return health._replace(trouble="", heard_at=int(checked_at))


def check(home: Home, name: str) -> Iterator[CheckStep]:
    """Test a site's settings, login and service in turn, and stop at the first step that fails."""
    step, failures = "settings", list[str]()
    try:
        site = connect.find_site(home, name)
        yield CheckStep(step, True, site.resource)
        step = "login"
        with connect.connected(home, site) as backend:
            step = "reach"
            for found in backend.check():
                failures += [] if found.passed else [found.detail]
                yield found
    except InputError as error:
        yield CheckStep(step, False, str(error))
        return  # `states` sees such a fault for itself, and sees when it is mended
    except SiteError as error:
        failures.append(str(error))
        yield CheckStep(step, False, str(error))
    if step != "settings":
        _note_check(home, site, failures)


def clean(home: Home, name: str) -> list[str]:
    """Remove what this gateway left at a site and no longer needs."""

    def is_needed(token: str) -> bool:
        # Asked afresh for each, since the agent may be sending jobs meanwhile.
        with open_store(home) as store:
            found = store.attempts.get(token)
        return found is not None and found[1].phase < Phase.SETTLED

    with connect.connected(home, connect.find_site(home, name)) as backend:
        return list(backend.sweep(keeping_packs(home.site_folders, is_needed)))


def log_in(home: Home, name: str) -> int:
    """Log in to a site on the user's terminal, and leave the connection up for the agent. Return the exit status."""
    with connect.connected(home, connect.find_site(home, name)) as backend:
        if not isinstance(backend, InteractiveLogin):
            raise InputError(f"{name} is not reached over SSH, so there is nothing to log in to; try `sites check`")
        status = int(backend.interactive_login())
    if agent_lock.is_running(home):
        agent_lock.wake(home)
    return status


def credential_files(home: Home) -> dict[str, list[str]]:
    """Return the credential files of this environment and of the configured sites, with the sites that use each."""
    usual = (places.find_proxy_file({}, Ad(), os.environ), tokens.find_token_file({}, Ad(), os.environ))
    files: dict[str, list[str]] = {path: [] for path in usual if path}
    loaded = config.load(home)
    for name in loaded.site_names:
        try:
            site = loaded.site(name)
        except InputError:
            continue  # `sites list` tells of it
        try:
            paths = site.kind.credential_files(_login(site))
        except InputError as error:
            # An expired credential can't log in, but its message names the file.
            configured = [absolute(path, os.environ) for path in site.kind.credential_files(site.settings)]
            paths = configured or [path for path in files if path in str(error)]
        for path in paths:
            files.setdefault(path, []).append(name)
    return files


def _note_check(home: Home, site: Site, failures: Sequence[str]) -> None:
    """Keep the result for `states`. The stored trouble is the agent's to clear, so it is told to try again."""
    with open_store(home) as store, store.transaction(durable=False):
        store.endpoints.set_last_check(site, time.time(), "; ".join(failures))
    if not failures:
        with suppress(InputError):  # its credential has run out this moment
            _note_contact(home, site)
        if agent_lock.is_running(home):
            agent_lock.wake(home)


def _note_contact(home: Home, site: Site) -> None:
    """So that a site which has no table is listed."""
    login = find_login(site, Ad(), os.environ)
    with open_store(home) as store, store.transaction(durable=False):
        endpoint = store.endpoints.add(site, login).id
        if not (health := store.endpoints.health(endpoint)).trouble:
            store.endpoints.set_health(endpoint, health._replace(heard_at=int(time.time())))


def _host(address: str) -> str:
    return re.split("[:/]", address.rpartition("://")[2].rpartition("@")[2])[0]


def _login(site: Site) -> Mapping[str, str]:
    return registry.backend_for(site.resource).login(site, Ad(), os.environ)


def _first_to_expire(resource: str, login: Mapping[str, str]) -> CredentialInfo | None:
    found = []
    for path in registry.kind_of(resource).credential_files(login):
        try:
            found.append(credentials.inspect(path))
        except GridgateError:
            continue  # the agent reports it as the site's trouble
    return min(found, key=lambda info: info.expires or float("inf"), default=None)
