"""The optional config file: the built-in pool, sites, and routes to them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from backends import registry
from backends.base import Site
from gateway.store.home import Home
from translators.ad import Value
from translators.classad import classads
from translators.errors import InputError, located
from translators.job import MIB
from translators.text import read_text

LOCAL = "local"

Types: TypeAlias = Mapping[str, type | tuple[type, ...]]

_TOP_KEYS: Types = {
    "pool": dict,
    "sites": dict,
    "broker": dict,
    "routes": list,
    "templates": dict,
    "concurrency_limits": dict,
}
_BROKER_KEYS: Types = {"max_wait": (int, float)}
_ROUTE_KEYS: Types = {"when": (str, bool), "sites": list, "overflow": bool}
_POOL_KEYS: Types = {"cpus": int, "memory": (int, str), "gpus": (int, list), "start": (str, bool), "attributes": dict}
SITE_KEYS: Types = {
    "resource": str,
    "max_jobs": int,
    "max_idle": int,
    "min_poll": (int, float),
    "pack": bool,
    "pack_cpus": int,
    "pack_runtime": int,
    "refresh_command": str,
    "attributes": dict,
}
_DEFAULT_MAX_WAIT = 1800
_AT_LEAST_ONE = ("cpus", "memory", "max_jobs", "max_idle", "pack_cpus", "pack_runtime")
_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
MAX_SIZE = 1 << 20
_MAX_PARTS = 20
_MOST_WARNINGS = 20  # each takes a search of the text
_PART = r"""[^\S\n]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[^\S\n]*+"""
_MANY_PARTS = re.compile(rf"(?:^|[\[{{,])(?:{_PART}\.){{{_MAX_PARTS}}}", re.MULTILINE)
_SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


class RouteRule(NamedTuple):
    when: Value
    sites: tuple[str, ...]
    overflow: bool


@dataclass(frozen=True)
class Config:
    """A table is checked when it is first used, so one that can't be used fails only its own site."""

    file: str = ""
    text: str = ""
    tables: Mapping[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list, compare=False)

    @property
    def site_names(self) -> list[str]:
        return [LOCAL, *(name for name in self.tables.get("sites", {}) if name != LOCAL)]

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
    def routes(self) -> list[RouteRule]:
        return [self._route(table) for table in self.tables.get("routes", [])]

    def site(self, name: str) -> Site:
        if name == LOCAL:
            return registry.site(LOCAL, LOCAL, self._pool_settings())
        table = self.tables.get("sites", {}).get(name)
        if table is None:
            known = ", ".join(self.site_names)
            raise InputError(f"there is no site `{name}` in {self.file}; the sites are: {known}")
        section = f"sites.{name}"
        if not isinstance(table, dict) or not isinstance(table.get("resource"), str):
            raise self._error(f'[{section}] needs a line such as resource = "batch slurm"', section)
        try:
            check_site_name(name)
            kind = registry.parse(table["resource"]).kind
        except InputError as error:
            raise self._error(error.cause, section, "resource") from None
        settings = self._checked(table, {**kind.settings, **SITE_KEYS}, section)
        return registry.site(settings.pop("resource"), name, settings)

    def site_for(self, resource: str, name: str = "") -> Site:
        """The site of a `grid_resource`: the table with that resource (`name`, among several), else a bare one."""
        first, *rest = resource.split() or [""]
        if first.lower() == "site":
            return self.site(" ".join(rest))
        bare = registry.site(resource)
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

    def _named(self, section: str, kind: type | tuple[type, ...]) -> dict[str, Any]:
        """A table whose keys are the user's own names, in lower case. TOML reads `a.b = 1` as a table in a table."""
        flat: dict[str, Any] = {}
        for key, value in self.tables.get(section, {}).items():
            flat |= (
                {f"{key}.{inner}": each for inner, each in value.items()} if isinstance(value, dict) else {key: value}
            )
        return {name.lower(): value for name, value in self._checked(flat, dict.fromkeys(flat, kind), section).items()}

    def _route(self, table: object) -> RouteRule:
        rule = self._checked(table, _ROUTE_KEYS, "routes") if isinstance(table, dict) else {}
        if not rule.get("sites"):
            raise self._error('each [[routes]] table needs a line such as sites = ["hpc"]', "routes")
        if unknown := [name for name in rule["sites"] if name not in self.site_names]:
            cause = f"a route names `{unknown[0]}`, but the sites are: {', '.join(self.site_names)}"
            raise self._error(cause, "routes", "sites")
        when = self._expression(rule.get("when", True), "routes", "when")
        return RouteRule(when, tuple(rule["sites"]), rule.get("overflow", False))

    def _pool_settings(self) -> dict[str, Any]:
        settings = self._checked(self.tables.get("pool", {}), _POOL_KEYS, "pool")
        for name in settings.get("attributes", ()):
            if name.lower() in _POOL_KEYS:
                cause = f"set `{name.lower()}` in [pool] itself, not among its attributes"
                raise self._error(cause, "pool", "attributes")
        if "start" in settings:
            settings["start"] = self._expression(settings["start"], "pool", "start")
        if "memory" in settings:
            size = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([KMGT])i?B?)?\s*", str(settings["memory"]), re.IGNORECASE)
            if not size or not float(size[1]):
                raise self._error('memory must be a size such as "16GB", or a number of MiB', "pool", "memory")
            settings["memory"] = int(float(size[1]) * MIB * 1024 ** ("KMGT".index((size[2] or "M").upper()) - 1))
        return settings

    def _checked(self, table: Mapping[str, Any], types: Types, section: str) -> dict[str, Any]:
        for key, value in table.items():
            if key not in types:
                self._warn_of_unknown(key, types, section)
                continue
            kinds = kind if isinstance(kind := types[key], tuple) else (kind,)
            if type(value) not in kinds and not (type(value) is int and float in kinds):
                wanted = " or ".join(_TYPE_NAMES.get(kind, kind.__name__) for kind in kinds)
                raise self._error(f"{key} must be {wanted}, not {value!r}", section, key)
            least = 1 if key in _AT_LEAST_ONE else 0
            if type(value) in (int, float) and not least <= value < 2**53:
                raise self._error(f"{key} must be a finite number, at least {least}", section, key)
        known = {key: value for key, value in table.items() if key in types}
        if "attributes" in known:
            known["attributes"] = {name: self._attribute(name, table, section) for name in table["attributes"]}
        return known

    def _attribute(self, name: str, table: Mapping[str, Any], section: str) -> Value:
        value = table["attributes"][name]
        items = value if isinstance(value, list) else [value]
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or not all(
            isinstance(x, str | int | float) for x in items
        ):
            cause = f"the attribute `{name}` needs a plain name, and text, a number, true, false or a list of those"
            raise self._error(cause, f"{section}.attributes", name)
        return tuple(items) if isinstance(value, list) else items[0]

    def _expression(self, text: str | bool, section: str, key: str) -> Value:
        try:
            return classads.parse(str(text))
        except InputError as error:
            raise self._error(f"{key}: {error.cause}", section, key) from None

    def _warn_of_unknown(self, key: str, types: Types, section: str) -> None:
        import difflib

        if len(self.warnings) >= _MOST_WARNINGS:
            return
        likely = difflib.get_close_matches(key.lower(), types, n=1)
        hint = f"did you mean `{likely[0]}`?" if likely else f"the settings here are: {', '.join(sorted(types))}"
        warning = located(f"`{key}` is not a setting and is ignored; {hint}", self.file, self._line(section, key))
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _error(self, cause: str, section: str, key: str = "") -> InputError:
        return InputError(cause, self.file, self._line(section, key))

    def _line(self, section: str, key: str) -> int | None:
        """tomllib keeps no positions, so look for the key under its header."""
        current, header_line = "", None
        for number, line in enumerate(self.text.split("\n"), 1):
            if header := re.match(r"\s*+\[++([^\]=]*+)\]", line):
                current = re.sub(r"[\s\"']", "", header[1])
                if not section and current.partition(".")[0] == key:
                    return number
                header_line = header_line or (number if current == section else None)
            elif current == section and key and re.match(rf"\s*{re.escape(key)}\s*=", line):
                return number
        return header_line


def load(home: Home | None = None) -> Config:
    path = (home or Home.find()).config_file
    return parse(read_text(path, MAX_SIZE), str(path)) if path.exists() else Config(str(path))


def parse(text: str, file: str) -> Config:
    import tomllib

    if dotted := _MANY_PARTS.search(text):  # tomllib's time grows with the square of their number
        line = text.count("\n", 0, dotted.start()) + 1
        raise InputError(f"a key has more than the limit of {_MAX_PARTS} parts between dots", file, line)
    # No-break spaces come with text pasted from a web page. Inside quotes they are the user's own.
    text = re.sub(r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|([^\S\n])""", lambda match: " " if match[1] else match[0], text)
    try:
        config = Config(file, text, tomllib.loads(text))
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply", file) from None
    except ValueError as error:
        position = re.search(r"line (\d+)", str(error))
        line = int(position[1]) if position else text.rstrip("\n").count("\n") + 1
        curly = re.search("[\u2018\u2019\u201c\u201d]", text.split("\n")[line - 1])
        cure = 'use a plain " in place of the curly quote' if curly else "text needs quotes, and a key appears once"
        raise InputError(f"not valid TOML: {str(error).partition(' (at')[0]}; {cure}", file, line) from None
    config._checked(config.tables, _TOP_KEYS, "")
    config._checked(config.tables.get("broker", {}), _BROKER_KEYS, "broker")
    _ = config.templates, config.concurrency_limits  # so that a fault in either shows at once
    if LOCAL in config.tables.get("sites", {}):
        cause = "`local` names the built-in pool, so this table is ignored; use [pool], or another name"
        config.warnings.append(located(cause, file, config._line("sites.local", "")))
    return config


def check_site_name(name: str) -> None:
    if not _SITE_NAME.fullmatch(name) or name in (LOCAL, "auto"):
        raise InputError(
            f"{shlex.quote(name)} can't name a site; use letters, digits, `.`, `_` and `-`, but not `local` or `auto`"
        )


def _same_place(one: str, other: str) -> bool:
    try:
        return registry.parse(one).place == registry.parse(other).place
    except InputError:
        return False
