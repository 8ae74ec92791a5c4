"""The optional config: the built-in pool, sites, and the rules and routes that lead to them."""

import datetime
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from backends import registry
from backends.base import Site
from gateway.sites.config_checks import Section, Types, flattened
from gateway.sites.config_files import MAX_SIZE, ConfigFile, KeyPath, merged, parse_file
from gateway.store.home import Home
from translators.ad import Value
from translators.errors import InputError, located
from translators.job import MIB, url_scheme
from translators.text import read_text

if TYPE_CHECKING:
    from translators.rules import Rule

LOCAL = "local"

_TOP_KEYS: Types = {
    "profiles": list,
    "pool": dict,
    "sites": dict,
    "broker": dict,
    "rules": list,
    "routes": list,
    "templates": dict,
    "concurrency_limits": dict,
}
_BROKER_KEYS: Types = {"max_wait": (int, float)}
_ROUTE_KEYS: Types = {"when": (str, bool), "sites": list, "overflow": bool}
_POOL_KEYS: Types = {
    "cpus": int,
    "memory": (int, str),
    "gpus": (int, list),
    "start": (str, bool),
    "attributes": dict,
    "url_paths": dict,
    "dmtcp": str,
}
SITE_KEYS: Types = {
    "resource": str,
    "max_jobs": int,
    "max_idle": int,
    "budget": (int, float),
    "budget_since": (datetime.date, str),
    "min_poll": (int, float),
    "pack": bool,
    "pack_cpus": int,
    "pack_runtime": int,
    "refresh_command": str,
    "attributes": dict,
    "prologue": str,
    "dmtcp": str,
    "url_paths": dict,
    "transfer_commands": dict,
    "gateway_urls": list,
}
_DEFAULT_MAX_WAIT = 1800
_SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


class RouteRule(NamedTuple):
    when: Value
    sites: tuple[str, ...]
    overflow: bool


class Setting(NamedTuple):
    """A value that is in force, with its origin."""

    path: KeyPath
    value: Any
    file: str
    line: int | None


@dataclass(frozen=True)
class Config:
    """A table is checked when it is first used, so one that can't be used fails only its own site."""

    file: str = ""  # the user's, which need not exist
    files: Sequence[ConfigFile] = ()  # each is laid over those before it
    warnings: list[str] = field(default_factory=list, compare=False)

    @cached_property
    def tables(self) -> Mapping[str, Any]:
        return merged(file.tables for file in self.files)

    @property
    def site_names(self) -> list[str]:
        return [LOCAL, *(name for name in self.tables.get("sites", {}) if name != LOCAL)]

    @property
    def remote_pools(self) -> list[str]:
        tables = self.tables.get("sites", {}).items()
        kinds = {name: registry.kind_of(str(each.get("resource"))) for name, each in tables if isinstance(each, dict)}
        return [name for name, kind in kinds.items() if registry.is_remote_pool(kind)]

    @property
    def max_wait(self) -> float:
        """Seconds that a brokered job waits at a site before it may move to a free one."""
        return float(self.tables.get("broker", {}).get("max_wait", _DEFAULT_MAX_WAIT))

    @property
    def templates(self) -> dict[str, str]:
        return self._named("templates", str)

    @property
    def concurrency_limits(self) -> dict[str, float]:
        return self._named("concurrency_limits", (int, float))

    @property
    def profiles(self) -> list[str]:
        return list(self.tables.get("profiles", []))

    @cached_property
    def rules(self) -> Sequence["Rule"]:
        """In the order in which they act: those of the profiles, then each file's."""
        if not self.profiles and "rules" not in self.tables:
            return ()
        from gateway.sites import config_rules
        from translators.profiles import NAMES

        if unknown := [name for name in self.profiles if name not in NAMES]:
            cause = f"there is no profile `{unknown[0]}`; the profiles are: {', '.join(NAMES)}"
            raise self._section().error(cause, "profiles")
        shipped = (rule for name in dict.fromkeys(self.profiles) for rule in config_rules.of_profile(name))
        return (*shipped, *(rule for file in self.files for rule in config_rules.rules_in(file)))

    @property
    def routes(self) -> list[RouteRule]:
        """The first that matches is taken, so the user's come first."""
        return [
            self._route(Section([file], ("routes", index), self.warnings), table)
            for file in reversed(self.files)
            for index, table in enumerate(file.tables.get("routes", []))
        ]

    def settings(self) -> Iterator[Setting]:
        """Rules and routes are whole tables here, in the order in which they are tried."""

        def within(path: KeyPath, value: Any) -> Iterator[Setting]:
            if isinstance(value, dict) and value and len(path) < 6:
                for key in value:
                    yield from within((*path, key), value[key])
            else:
                yield Setting(path, value, *self._section().origin(*path))

        in_order = {"rules": self.files, "routes": self.files[::-1]}
        for key in self.tables:
            if key not in in_order:
                yield from within((key,), self.tables[key])
        for key, files in in_order.items():
            tables = ((file, *each) for file in files for each in enumerate(file.tables.get(key, [])))
            for number, (file, index, table) in enumerate(tables, 1):
                yield Setting((key, number), table, file.name, file.line((key, index)))

    def site(self, name: str) -> Site:
        if name == LOCAL:
            return registry.site(LOCAL, LOCAL, self._pool_settings())
        table = self.tables.get("sites", {}).get(name)
        if table is None:
            known = ", ".join(self.site_names)
            raise InputError(f"there is no site `{name}` in {self.file}; the sites are: {known}")
        section = self._section("sites", name)
        if not isinstance(table, dict) or not isinstance(table.get("resource"), str):
            raise section.error(f'[sites.{name}] needs a line such as resource = "batch slurm"')
        try:
            check_site_name(name)
            kind = registry.parse(table["resource"]).kind
        except InputError as error:
            raise section.error(error.cause, "resource") from None
        settings = _site_settings(section, table, SITE_KEYS, kind.settings)
        return registry.site(settings.pop("resource"), name, settings)

    def site_for(self, resource: str, name: str = "") -> Site:
        """The site of a `grid_resource`: the table with that resource (`name`, among several), else a bare one."""
        first, *rest = resource.split() or [""]
        if first.lower() == "site":
            return self.site(" ".join(rest))
        bare = self.bare_site(resource)
        if bare.resource == LOCAL:
            return self.site(LOCAL)
        names = [
            candidate
            for candidate, table in self.tables.get("sites", {}).items()
            if isinstance(table, dict) and _same_place(str(table.get("resource")), resource)
        ]
        if not names:
            return bare
        return self.site(name if name in names else names[0])

    def bare_site(self, resource: str) -> Site:
        """The site of a resource, without the settings of any table."""
        try:
            return registry.site(resource)
        except InputError:
            if (name := resource.strip()) in self.site_names:
                raise InputError(f"`{name}` is a site's name, not a resource; write `site {name}`") from None
            raise

    def _section(self, *path: str) -> Section:
        return Section(self.files, path, self.warnings)

    def _named(self, name: str, kind: type | tuple[type, ...]) -> dict[str, Any]:
        """A table whose keys are the user's own names, in lower case."""
        flat = flattened(self.tables.get(name, {}))
        checked = self._section(name).checked(flat, dict.fromkeys(flat, kind))
        return {key.lower(): value for key, value in checked.items()}

    def _route(self, section: Section, table: object) -> RouteRule:
        rule = section.checked(table, _ROUTE_KEYS) if isinstance(table, dict) else {}
        if not rule.get("sites"):
            raise section.error('each [[routes]] table needs a line such as sites = ["hpc"]')
        if unknown := [name for name in rule["sites"] if name not in self.site_names]:
            cause = f"a route names `{unknown[0]}`, but the sites are: {', '.join(self.site_names)}"
            raise section.error(cause, "sites")
        when = section.expression(rule.get("when", True), "when")
        return RouteRule(when, tuple(rule["sites"]), rule.get("overflow", False))

    def _pool_settings(self) -> dict[str, Any]:
        section = self._section("pool")
        settings = _site_settings(section, self.tables.get("pool", {}), _POOL_KEYS, {})
        for name in settings.get("attributes", ()):
            if name.lower() in _POOL_KEYS:
                raise section.error(f"set `{name.lower()}` in [pool] itself, not among its attributes", "attributes")
        if "start" in settings:
            settings["start"] = section.expression(settings["start"], "start")
        if "memory" in settings:
            size = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([KMGT])i?B?)?\s*", str(settings["memory"]), re.IGNORECASE)
            if not size or not float(size[1]):
                raise section.error('memory must be a size such as "16GB", or a number of MiB', "memory")
            settings["memory"] = int(float(size[1]) * MIB * 1024 ** ("KMGT".index((size[2] or "M").upper()) - 1))
        return settings


def load(home: Home | None = None) -> Config:
    home = home or Home.find()
    present = (path for path in home.config_files if path.exists())
    return of_files(str(home.config_file), [parse_file(read_text(path, MAX_SIZE), str(path)) for path in present])


def parse(text: str, file: str) -> Config:
    return of_files(file, [parse_file(text, file)])


def of_files(users: str, files: Sequence[ConfigFile]) -> Config:
    config = Config(users, files)
    for file in files:
        top = Section([file], (), config.warnings)
        top.checked(file.tables, _TOP_KEYS)
        top.inner("broker").checked(file.tables.get("broker", {}), _BROKER_KEYS)
        if LOCAL in file.tables.get("sites", {}):
            cause = "`local` names the built-in pool, so this table is ignored; use [pool], or another name"
            config.warnings.append(located(cause, *top.origin("sites", LOCAL)))
    _ = config.templates, config.concurrency_limits  # so that a fault in either shows at once
    return config


def check_site_name(name: str) -> None:
    if not _SITE_NAME.fullmatch(name) or name in (LOCAL, "auto"):
        raise InputError(
            f"{shlex.quote(name)} can't name a site; use letters, digits, `.`, `_` and `-`, but not `local` or `auto`"
        )


def _site_settings(section: Section, table: Mapping[str, Any], types: Types, own: Types) -> dict[str, Any]:
    """`own` has the keys of this kind of site, which its backend judges."""
    settings = section.checked(table, {**types, **own})
    if "attributes" in settings:
        settings["attributes"] = _attributes(section.inner("attributes"), settings["attributes"])
    for key, fits, example in (
        ("url_paths", _is_url_path, '{ "root://eos.example.org//eos/" = "/eos/" }'),
        ("transfer_commands", _is_transfer_command, '{ root = "xrdcp" }'),
    ):
        for name, value in settings.get(key, {}).items() if key not in own else ():
            if not isinstance(value, str) or "\0" in value or not fits(name, value):
                raise section.error(f"`{name}` can't be used; write {key} as in {example}", key, name)
    if "dmtcp" in settings and "dmtcp" not in own and not re.fullmatch(r"/[^:\0]*", settings["dmtcp"]):
        raise section.error('dmtcp must be the full path of a folder, such as "/opt/dmtcp/bin"', "dmtcp")
    if "budget_since" in settings:
        try:
            settings["budget_since"] = datetime.date.fromisoformat(str(settings["budget_since"])).isoformat()
        except ValueError:
            raise section.error("budget_since must be a date, such as 2027-01-31", "budget_since") from None
    prefixes = settings.get("gateway_urls", ()) if "gateway_urls" not in own else ()
    if not all(isinstance(prefix, str) and url_scheme(prefix) for prefix in prefixes):
        raise section.error('gateway_urls takes the starts of URLs, as in ["https://"]', "gateway_urls")
    return settings


def _is_url_path(prefix: str, path: str) -> bool:
    return bool(url_scheme(prefix)) and path.startswith("/")


def _is_transfer_command(scheme: str, command: str) -> bool:
    return url_scheme(f"{scheme}://") == scheme != "file" and bool(command.strip())


def _attributes(section: Section, table: Mapping[str, Any]) -> dict[str, Value]:
    for name, value in table.items():
        items = value if isinstance(value, list) else [value]
        if not (name.isascii() and name.isidentifier() and all(isinstance(x, str | int | float) for x in items)):
            cause = f"the attribute `{name}` needs a plain name, and text, a number, true, false or a list of those"
            raise section.error(cause, name)
    return {name: tuple(value) if isinstance(value, list) else value for name, value in table.items()}


def _same_place(one: str, other: str) -> bool:
    try:
        return registry.parse(one).place == registry.parse(other).place
    except InputError:
        return False
