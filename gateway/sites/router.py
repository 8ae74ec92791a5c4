"""Where a job may go, and as whom. Credentials are found at submit, in the submitter's environment."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from backends import registry
from backends.base import Backend, CredentialError, Site
from gateway.placement import demand
from gateway.sites.config import LOCAL, Config, RouteRule
from translators.ad import Ad, Value
from translators.classad import classads, own_attributes
from translators.classad.jobad import UNIVERSES, universe_of
from translators.errors import InputError


class Destination(NamedTuple):
    site: Site
    backend: type[Backend]
    login: Mapping[str, str]


class Candidates(NamedTuple):
    options: tuple[Destination, ...]
    brokered: Mapping[str, Value]  # what to note in the ad of a job whose site the broker chooses; else empty
    passed_over: tuple[tuple[str, str], ...] = ()

    def shape(self, ad: Ad) -> dict[str, Value]:
        return demand.shape(ad, matched=self.options[0].site.resource == LOCAL)

    def address(self, ad: Ad) -> Ad:
        """Make the ad say where the job really goes, whether its file, a flag or a route decided."""
        if not self.brokered:
            return addressed(ad, self.options[0].site.resource)
        ad.merge(self.brokered)
        return ad


class Router:
    def __init__(self, config: Config, environ: Mapping[str, str], *, site: str = "", checks: bool = True) -> None:
        self._config = config
        self._environ = environ
        self._forced = "auto" if site == "auto" else site and f"site {config.site(site).name}"
        self._checks = checks
        self._known: dict[tuple[object, ...], Candidates] = {}

    def route(self, ad: Ad) -> Candidates:
        resource = self._forced or ad.text("GridResource")
        names, overflow = self.choices(ad)
        proxy, token = ad.text("x509userproxy"), ad.text("ScitokensFile")
        key = (resource, names, overflow, proxy, token, ad.text("Iwd") if proxy or token else "")
        if key not in self._known:
            if names:
                self._known[key] = self._among(names, ad, overflow=overflow)
            else:
                self._known[key] = Candidates((self._destination(self._config.site_for(resource or LOCAL), ad),), {})
        return self._known[key]

    def choices(self, ad: Ad) -> tuple[tuple[str, ...], bool]:
        """The sites that the broker chooses among, none for a fixed job; and whether the built-in pool comes first."""
        kind, *names = (self._forced or ad.text("GridResource")).split() or [""]
        if kind.lower() not in ("", "auto"):
            return (), False
        if not names and self._rules and universe_of(ad) not in ("local", "scheduler"):
            for matches, rule in self._rules:
                if matches(ad):
                    return (LOCAL,) * rule.overflow + rule.sites, rule.overflow
        return tuple(names or self._config.site_names) if kind else (), False

    @cached_property
    def _rules(self) -> list[tuple[Callable[[Ad], bool], RouteRule]]:
        """A broken route fails only the jobs that it might have taken."""
        return [(classads.matcher(rule.when), rule) for rule in self._config.routes]

    @cached_property
    def conditions(self) -> tuple[Value, ...]:
        """The expressions by which routes tell jobs apart."""
        try:
            return tuple(rule.when for _, rule in self._rules)
        except InputError:
            return ()  # a job that a broken route could concern is refused

    def _among(self, names: Sequence[str], ad: Ad, *, overflow: bool) -> Candidates:
        options, passed_over = [], []
        for name in dict.fromkeys(names):
            try:
                options.append(self._destination(self._config.site(name), ad))
            except InputError as error:
                if name not in self._config.site_names:
                    raise
                passed_over.append((name, str(error)))
        if not options:
            raise InputError("none of the job's sites can be used" + "".join(f"\n  {a}: {b}" for a, b in passed_over))
        noted: dict[str, Value] = {
            own_attributes.SITES: tuple(option.site.name for option in options),
            own_attributes.PASSED_OVER: tuple(passed_over) or None,
            own_attributes.OVERFLOW: overflow or None,
        }
        return Candidates(tuple(options), noted, tuple(passed_over))

    def _destination(self, site: Site, ad: Ad) -> Destination:
        backend = registry.backend_for(site.resource)
        try:
            return Destination(site, backend, find_login(site, ad, self._environ))
        except InputError:
            if self._checks:
                raise
            return Destination(site, backend, {})


def addressed(ad: Ad, resource: str) -> Ad:
    if resource == LOCAL:
        ad.pop("GridResource", None)
    else:
        ad["GridResource"] = resource
    if ad.integer("JobUniverse") in (UNIVERSES["vanilla"], UNIVERSES["grid"]):
        ad["JobUniverse"] = UNIVERSES["vanilla" if resource == LOCAL else "grid"]
    return ad


def find_login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
    backend = registry.backend_for(site.resource)
    try:
        return backend.login(site, ad, environ)
    except InputError as error:
        if "refresh_command" not in site.settings:
            raise
        from gateway.sites import refresh

        try:
            refresh.run(site.settings["refresh_command"], site.name)
        except CredentialError as failure:
            raise InputError(f"{error.cause}; and {failure}") from None
        return backend.login(site, ad, environ)
