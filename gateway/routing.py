"""Where a job goes, and as whom. Credentials are found at submit, in the submitter's environment."""

from collections.abc import Mapping
from typing import NamedTuple

from backends import registry
from backends.base import Backend, CredentialError, Site
from gateway.config import LOCAL, Config
from translators.ad import Ad
from translators.errors import InputError


class Destination(NamedTuple):
    site: Site
    backend: type[Backend]
    login: Mapping[str, str]


class Router:
    def __init__(self, config: Config, environ: Mapping[str, str], *, site: str = "", checks: bool = True) -> None:
        self._config = config
        self._environ = environ
        self._forced = config.site(site) if site else None
        self._checks = checks
        self._known: dict[tuple[str, ...], Destination] = {}

    def destination(self, ad: Ad) -> Destination:
        resource, proxy, token = ad.text("GridResource"), ad.text("x509userproxy"), ad.text("ScitokensFile")
        key = (resource, proxy, token, ad.text("Iwd") if proxy or token else "")
        if key not in self._known:
            site = self._forced or self._config.site_for(resource or LOCAL)
            try:
                login = find_login(site, ad, self._environ)
            except InputError:
                if self._checks:
                    raise
                login = {}
            self._known[key] = Destination(site, registry.backend_for(site.resource), login)
        return self._known[key]


def find_login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
    backend = registry.backend_for(site.resource)
    try:
        return backend.login(site, ad, environ)
    except InputError as error:
        if "refresh_command" not in site.settings:
            raise
        from gateway import refresh

        try:
            refresh.run(site.settings["refresh_command"], site.name)
        except CredentialError as failure:
            raise InputError(f"{error.cause}; and {failure}") from None
        return backend.login(site, ad, environ)
