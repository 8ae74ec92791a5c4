"""Looking after sites: what is configured and how it fares, adding one, testing one, and sweeping one."""

import json
import os
import re
import tempfile
import time
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backends import credentials, registry
from backends.base import CheckStep, Context, Site, SiteError
from backends.credentials import CredentialInfo
from gateway.lifecycle.states import Phase
from gateway.placement.health import Health
from gateway.sites import config, connect, refresh
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from translators.ad import Ad
from translators.errors import GridgateError, InputError

_REMEMBERED = 30 * 86400
_LOCAL_PATHS = ("token_file", "proxy", "ca_dir", "ca_file", "ssh_config")
_EXAMPLES = {int: "10", float: "0.5", bool: "true", list: '["a", "b"]', dict: '{ Name = "text" }'}


@dataclass(frozen=True)
class SiteState:
    """As far as it is known without asking the site."""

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

    def as_json(self, now: float) -> dict[str, Any]:
        return {
            "name": self.name,
            "resource": self.resource,
            "state": self.condition(now),
            "reason": self.problem or self.health.objection(now),
            "running": self.running,
            "idle": self.idle,
            "failures": self.health.failures,
            "last_failure": self.health.last_failure,
            "heard_at": self.health.heard_at or None,
            "credential_expires": self.credential.expires if self.credential else None,
        }


def names(store: Store) -> list[str]:
    """The configured sites, and those that jobs have lately reached by `grid_resource` alone."""
    settings = config.load(store.home)
    found, since = settings.site_names, time.time() - _REMEMBERED
    for endpoint in store.endpoints.all():
        health = store.endpoints.health(endpoint.id)
        if endpoint.site == endpoint.resource and max(health.heard_at, health.trouble_since) > since:
            with suppress(InputError):  # it has a table by now, which is listed already
                found.append(settings.site_for(endpoint.resource).name)
    return list(dict.fromkeys(found))


def states(store: Store) -> list[SiteState]:
    """The sites of `names`, and any other that has jobs now."""
    settings, loads, endpoints = config.load(store.home), store.attempts.loads(), store.endpoints.all()
    busy = {endpoint.site: endpoint.resource for endpoint in endpoints if endpoint.id in loads}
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
            site = settings.site(name) if name in settings.site_names else settings.site_for(resource)
            resource = site.resource
            login = login or dict(_login(site))
        except InputError as error:
            problem = str(error)
        healths = [store.endpoints.health(endpoint.id) for endpoint in in_use or own]
        health = max(healths, key=lambda each: max(each.heard_at, each.trouble_since), default=Health())
        jobs, idle = (
            sum(loads[endpoint.id].jobs for endpoint in in_use),
            sum(loads[endpoint.id].idle for endpoint in in_use),
        )
        found.append(SiteState(name, resource, problem, health, jobs - idle, idle, _first_to_expire(login)))
    return found


def add(home: Home, name: str, resource: str, settings: Mapping[str, str]) -> None:
    """Append a table to the config file, leaving all else in it as it is."""
    config.check_site_name(name)
    before = config.load(home)
    if name in before.site_names:
        raise InputError(f"there is a site `{name}` already; edit it there, or choose another name", before.file)
    lines = [f"[sites.{json.dumps(name) if '.' in name else name}]", f"resource = {_toml(resource)}"]
    types = {**registry.parse(resource).kind.settings, **config.SITE_KEYS}
    for key, value in settings.items():
        if key not in types or key == "resource":
            raise InputError(f"`{key}` is not a setting of this kind of site; it has: {', '.join(sorted(types))}")
        if "\n" in value:
            raise InputError(f"the value of `{key}` has a line break; remove it")
        lines.append(f"{key} = {_setting(key, value, types[key])}")
    text = "\n".join([before.text.rstrip("\n"), "", *lines, ""]).lstrip("\n")
    try:
        site = config.parse(text, before.file).site(name)
        _try_resource(site)
    except InputError as error:
        raise InputError(f"the site is not added: {error.cause}") from None
    target = home.config_file.resolve()
    home.create()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    draft.write_text(text, encoding="utf-8")
    draft.chmod(target.stat().st_mode if target.exists() else 0o600)
    draft.replace(target)


def check(home: Home, name: str) -> Iterator[CheckStep]:
    """Stops at the first step that fails."""
    step = "settings"
    try:
        site = connect.find_site(home, name)
        yield CheckStep(step, True, site.resource)
        step = "login"
        with connect.connected(home, site) as backend:
            step = "reach"
            yield from backend.check()
    except (InputError, SiteError) as error:
        yield CheckStep(step, False, str(error))


def clean(home: Home, name: str) -> list[str]:
    """Remove what this gateway left at a site and no longer needs."""

    def is_needed(token: str) -> bool:
        # Asked afresh for each, since the agent may be sending jobs meanwhile.
        with open_store(home) as store:
            found = store.attempts.get(token)
        return found is not None and found[1].phase < Phase.SETTLED

    with connect.connected(home, connect.find_site(home, name)) as backend:
        return list(backend.sweep(is_needed))


def log_in(home: Home, name: str) -> int:
    with connect.connected(home, connect.find_site(home, name)) as backend:
        interactive = getattr(backend, "interactive_login", None)
        if interactive is None:
            raise InputError(f"{name} is not reached over SSH, so there is nothing to log in to; try `sites check`")
        return int(interactive())


def _try_resource(site: Site) -> None:
    """A malformed resource is refused. A credential may come later."""
    with tempfile.TemporaryDirectory() as folder:
        registry.backend_for(site.resource)(site, {}, Context(Path(folder), "0" * 8)).close()


def _login(site: Site) -> Mapping[str, str]:
    return registry.backend_for(site.resource).login(site, Ad(), os.environ)


def _first_to_expire(login: Mapping[str, str]) -> CredentialInfo | None:
    found = []
    for path in refresh.credential_files(login):
        try:
            found.append(credentials.inspect(path))
        except GridgateError:
            continue  # the agent reports it as the site's trouble
    return min(found, key=lambda info: info.expires or float("inf"), default=None)


def _setting(key: str, value: str, kinds: type | tuple[type, ...]) -> str:
    """A value from the command line, as TOML."""
    if key in _LOCAL_PATHS and value and not value.startswith("~"):
        value = os.path.abspath(value)
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    with suppress(ValueError, RecursionError):
        if kinds != (str,) and tomllib.loads(f"value = {value}"):
            return value
    if str in kinds:
        return _toml(value)
    example = _EXAMPLES.get(kinds[0], "1")
    raise InputError(f"the site is not added: `{value}` is no value for {key}; write one such as {example}")


def _toml(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise InputError("a setting must be valid UTF-8")
    return json.dumps(text, ensure_ascii=False)
