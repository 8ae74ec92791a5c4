"""Asking a site directly, from a command rather than from the agent."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from backends import registry
from backends.base import Backend, Context, Site
from gateway.sites import config
from gateway.sites.router import find_login
from gateway.store.database import open_store
from gateway.store.home import Home
from translators.ad import Ad, Value
from translators.errors import InputError


@contextmanager
def connected(home: Home, site: Site) -> Iterator[Backend]:
    """The site's backend, under the login that a submit from here would use."""
    login = find_login(site, Ad(), os.environ)
    with open_store(home) as store:
        with store.transaction(durable=False):
            endpoint = store.endpoints.add(site, login)
        context = Context(home.site_folder(endpoint.id), store.gateway_id)
    backend = registry.backend_for(site.resource)(site, login, context)
    try:
        yield backend
    finally:
        backend.close()


def find_site(home: Home, name: str) -> Site:
    """By its name in the config, or by a whole `grid_resource`."""
    settings = config.load(home)
    if name in settings.site_names:
        return settings.site(name)
    if " " in name.strip() or name == "slurm":  # the only resource of one word
        return settings.site_for(name)
    raise InputError(
        f"there is no site `{name}` in {settings.file}; the sites are: {', '.join(settings.site_names)}. "
        "A whole grid_resource works too, in quotes: 'batch slurm me@login.example.org'"
    )


def machines(home: Home, site_name: str) -> list[Ad]:
    site = find_site(home, site_name)
    with connected(home, site) as backend:
        return advertised(site, backend.describe())


def advertised(site: Site, described: Iterable[Ad]) -> list[Ad]:
    """What the site reports, with its name and the config's attributes laid over it."""
    added: dict[str, Value] = {"SiteName": site.name, "HasFileTransfer": True, **site.settings.get("attributes", {})}
    if "start" in site.settings:
        added["Start"] = site.settings["start"]
    return [ad | _named_features(site, ad) | added for ad in described]


def _named_features(site: Site, machine: Ad) -> dict[str, Value]:
    """A Slurm site's `features` table says which machine attribute each feature stands for."""
    present = machine.value("Features")
    named = site.settings.get("features", {})
    return {name: feature in present for name, feature in named.items()} if isinstance(present, tuple) else {}
