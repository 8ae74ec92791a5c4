"""Adds, changes and removes the sites of the user's config file, leaving all else in it as it is."""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import tomlkit

from backends import registry
from backends.base import SiteKind
from gateway.sites import config, connect
from gateway.sites.config import Config
from gateway.sites.config_checks import Section
from gateway.sites.config_files import parse_file
from gateway.store.database import open_store
from gateway.store.home import Home
from translators.errors import InputError

_EXAMPLES = {int: "10", float: "0.5", bool: "true", list: '["a", "b"]', dict: '{ Name = "text" }'}


def add(home: Home, name: str, resource: str, settings: Mapping[str, str]) -> None:
    config.check_site_name(name)
    before = config.load(home)
    if name in before.site_names:
        cause = f"there is a site `{name}` already; change it with `gridgate sites set`, or choose another name"
        raise InputError(cause, _origin(before, name)[0])
    _require_utf8(resource, *settings.values())
    kind, table = registry.parse(resource).kind, {"resource": resource}
    if "resource" in settings:
        raise InputError("give the resource after the site's name, and not as a setting")
    try:
        for key, text in settings.items():
            _put(table, key, _value(kind, key, text))
        text = "\n\n".join([_text(before).rstrip("\n"), tomlkit.dumps({"sites": {name: table}})]).lstrip("\n")
        _try_site(_with_text(before, text), name)
    except InputError as error:
        raise InputError(f"the site is not added: {error.cause}") from None
    _save(home, text)


def change(home: Home, name: str, settings: Mapping[str, str]) -> None:
    """An empty value takes a key out, so that the system's or the default counts again."""
    before = _with_site(home, name)
    _require_utf8(*settings.values())
    document = tomlkit.parse(_text(before))
    table = document.setdefault("sites", tomlkit.table(is_super_table=True)).setdefault(name, tomlkit.table())
    try:
        kind = registry.parse(settings.get("resource") or str(before.tables["sites"][name].get("resource"))).kind
        for key, text in settings.items():
            if text:
                _put(table, key, _value(kind, key, text))
            else:
                _take_out(table, key, before, name)
        _try_site(_with_text(before, tomlkit.dumps(document)), name)
    except InputError as error:
        raise InputError(f"the site is not changed: {error.cause}") from None
    _save(home, tomlkit.dumps(document))


def remove(home: Home, name: str) -> str:
    """Gives the system's file, if that has the site too and so only the user's own keys are gone."""
    before = _with_site(home, name)
    document = tomlkit.parse(_text(before))
    if document.get("sites", {}).pop(name, None) is None:
        raise InputError(f"the site `{name}` is the system's, so only its admin can remove it", *_origin(before, name))
    text = _with_comments(_text(before), tomlkit.dumps(document))
    after = _with_text(before, text)
    if name not in after.site_names:
        for route in (each for each in after.settings() if each.path[0] == "routes" and isinstance(each.value, dict)):
            if isinstance(sites := route.value.get("sites"), list) and name in sites:
                raise InputError(f"a route sends jobs to `{name}`; change that first", route.file, route.line)
    with open_store(home) as store:
        loads = store.attempts.loads()
        if jobs := sum(loads[each.id].jobs for each in store.endpoints.all() if each.site == name and each.id in loads):
            raise InputError(f"{jobs} job(s) are at `{name}` and need its settings; wait for them, or remove them")
    _save(home, text)
    return _origin(after, name)[0] if name in after.site_names else ""


def _with_comments(before: str, after: str) -> str:
    """tomlkit takes the comments above a table for the end of the one before."""
    for comments, header in re.findall(r"(?m)^((?:#.*\n)+)(\[.*)$", before):
        if comments not in after:
            after = re.sub(rf"(?m)^(?={re.escape(header)}$)", comments.replace("\\", r"\\"), after, count=1)
    return after


def _with_site(home: Home, name: str) -> Config:
    loaded = config.load(home)
    if name == config.LOCAL:
        raise InputError(f"`local` is the built-in pool; its settings are under [pool] in {loaded.file}")
    if not isinstance(loaded.tables.get("sites", {}).get(name), dict):
        loaded.site(name)  # which says what is wrong
    return loaded


def _origin(loaded: Config, *keys: str) -> tuple[str, int | None]:
    return Section(loaded.files, ("sites",), []).origin(*keys)


def _text(loaded: Config) -> str:
    return next((file.text for file in loaded.files if file.name == loaded.file), "")


def _with_text(loaded: Config, text: str) -> Config:
    systems = [file for file in loaded.files if file.name != loaded.file]
    return config.of_files(loaded.file, [*systems, parse_file(text, loaded.file)])


def _require_utf8(*texts: str) -> None:
    if any(re.search("[\ud800-\udfff]", text) for text in texts):
        raise InputError("a setting must be valid UTF-8")


def _put(table: Any, key: str, value: Any) -> None:
    """`attributes.Name` is one key of a table."""
    outer, dot, inner = key.partition(".")
    if dot and outer == "features" and "." in inner:
        _put(table.setdefault(outer, tomlkit.inline_table()), inner, value)
    elif dot:
        table.setdefault(outer, tomlkit.inline_table())[inner] = value
    elif isinstance(value, dict):
        table[key] = tomlkit.inline_table()
        table[key].update(value)
    else:
        table[key] = value


def _take_out(table: Any, key: str, loaded: Config, site: str) -> None:
    outer, dot, inner = key.partition(".")
    holder = table.get(outer) if dot else table
    if not isinstance(holder, dict) or holder.pop(inner or outer, None) is None:
        raise InputError(
            f"{loaded.file} does not set `{key}` for {site}; `gridgate config sites.{site}` shows what does"
        )


def _value(kind: SiteKind, key: str, text: str) -> Any:
    """Read a setting from the command line: as TOML, or else as text if it takes text."""
    known, (outer, dot, _) = {**config.SITE_KEYS, **kind.settings}, key.partition(".")
    if outer not in known or (dot and known[outer] is not dict):
        raise InputError(f"`{key}` is not a setting of this kind of site; it has: {', '.join(sorted(known))}")
    if "\n" in text and key != "prologue":
        raise InputError(f"the value of `{key}` has a line break; remove it")
    if key in kind.paths and text and not text.startswith("~"):
        return os.path.abspath(text)
    types = (str, object) if dot else own if isinstance(own := known[key], tuple) else (own,)
    if types != (str,):
        with suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {text}")["value"]
    if str in types:
        return text
    raise InputError(f"`{text}` is no value for {key}; write one such as {_EXAMPLES.get(types[0], '1')}")


def _try_site(loaded: Config, name: str) -> None:
    """It needs no credential, which may come later."""
    with connect.offline(loaded.site(name), {}):
        pass


def _save(home: Home, text: str) -> None:
    target = home.config_file.resolve()
    home.create()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    draft.write_text(text, encoding="utf-8")
    draft.chmod(target.stat().st_mode if target.exists() else 0o600)
    draft.replace(target)
