"""Where a job may go, and as whom. Credentials are found at submit, in the submitter's environment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from backends import registry
from backends.base import CredentialError, Site
from gateway.placement import demand
from gateway.sites.config import LOCAL, Config, RouteRule
from gateway.store.endpoints import Endpoints
from translators.ad import Ad, Value
from translators.classad import classads, own_attributes
from translators.errors import InputError

# What `route` reads of a job, besides what the routes' conditions read.
_READS = ("GridResource", "JobUniverse", "x509userproxy", "ScitokensFile", "Iwd", "DAGNodeName")


class LoginError(InputError):
    """The job is sound, but the credential or the tool for its site is not to be had now."""


class Destination(NamedTuple):
    site: Site
    login: Mapping[str, str]


class Routing(Enum):
    BOUND = "bound"  # its file or `--site` names one site
    ONLY_SITE = "only site"  # a route names one site, and the broker chooses a queue there
    CHOICE = "choice"  # the broker chooses among its sites

    @classmethod
    def of(cls, ad: Mapping[str, Value]) -> "Routing":
        """By what the router has noted in a job's ad."""
        if not ad.get(own_attributes.SITES):
            return cls.BOUND
        return cls.ONLY_SITE if ad.get(own_attributes.ONLY_SITE) else cls.CHOICE


class Choices(NamedTuple):
    """What a job's file or its route leaves to the broker."""

    names: tuple[str, ...] = ()  # none for a job that is bound to one site
    overflow: bool = False  # the built-in pool comes first
    only_site: bool = False  # a route names just one
    read: tuple[str, ...] = ()  # the attributes in the conditions of its route, and of those before it


@dataclass(frozen=True, eq=False)
class Candidates:
    options: tuple[Destination, ...]
    brokered: Mapping[str, Value]  # what to note in the ad of a job whose site the broker chooses; else empty
    passed_over: tuple[tuple[str, str], ...] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        """The attributes that a job's demand may hold."""
        return *demand.READS, *self._special

    def add_demand(self, endpoints: Endpoints, ad: Ad) -> int:
        """Call inside a transaction."""
        shape = demand.shape(ad, self._special, matched=self.options[0].site.kind.gateway_allots_slots)
        return endpoints.add_demand([endpoints.add(*option).id for option in self.options], shape)

    @property
    def _special(self) -> list[str]:
        return [name for site, _ in self.options if self.brokered for name in site.kind.matched_attributes]


class Router:
    def __init__(self, config: Config, environ: Mapping[str, str], *, site: str = "", checks: bool = True) -> None:
        self.config = config
        self._environ = environ
        self._forced = "auto" if site == "auto" else site and f"site {config.site(site).name}"
        self._checks = checks
        self._known: dict[tuple[object, ...], Candidates] = {}

    def route(self, ad: Ad) -> Candidates:
        resource = self._resource(ad)
        choices = self.choices(ad)
        proxy, token = ad.text("x509userproxy"), ad.text("ScitokensFile")
        key = (resource, choices, proxy, token, ad.text("Iwd") if proxy or token else "")
        if key not in self._known:
            if choices.names:
                self._known[key] = self._among(choices, ad)
            else:
                self._known[key] = Candidates((self._destination(self.config.site_for(resource or LOCAL), ad),), {})
        return self._known[key]

    def choices(self, ad: Ad) -> Choices:
        kind, *names = self._resource(ad).split() or [""]
        if kind.lower() not in ("", "auto"):
            return Choices()
        if not names and self._rules and demand.takes_slot(ad):
            read: set[str] = set()
            for matches, rule in self._rules:
                read |= classads.references(rule.when)
                if matches(ad):
                    sites = (LOCAL,) * rule.overflow + rule.sites
                    return Choices(sites, rule.overflow, len(set(sites)) == 1, tuple(sorted(read)))
        return Choices(tuple(names or self.config.site_names) if kind else ())

    def _resource(self, ad: Ad) -> str:
        return ad.text("GridResource") if stays_here(ad) else self._forced or ad.text("GridResource")

    @cached_property
    def _rules(self) -> list[tuple[Callable[[Ad], bool], RouteRule]]:
        """A broken route fails only the jobs that it might have taken."""
        return [(classads.matcher(rule.when), rule) for rule in self.config.routes]

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The attributes by which jobs may go to different places."""
        try:
            return *_READS, *classads.references(tuple(rule.when for _, rule in self._rules))
        except InputError:
            return _READS  # a job that a broken route could concern is refused

    def _among(self, choices: Choices, ad: Ad) -> Candidates:
        options, passed_over = [], []
        for name in dict.fromkeys(choices.names):
            try:
                options.append(self._destination(self.config.site(name), ad))
            except InputError as error:
                if name not in self.config.site_names:
                    raise
                passed_over.append((name, str(error)))
        if not options:
            raise LoginError("none of the job's sites can be used" + "".join(f"\n  {a}: {b}" for a, b in passed_over))
        noted: dict[str, Value] = {
            own_attributes.SITES: tuple(option.site.name for option in options),
            own_attributes.PASSED_OVER: tuple(passed_over) or None,
            own_attributes.ROUTED_BY: choices.read or None,
            own_attributes.OVERFLOW: choices.overflow or None,
            own_attributes.ONLY_SITE: choices.only_site or None,
        }
        return Candidates(tuple(options), noted, tuple(passed_over))

    def _destination(self, site: Site, ad: Ad) -> Destination:
        try:
            return Destination(site, find_login(site, ad, self._environ))
        except InputError as error:
            if self._checks:
                raise LoginError(error.cause, error.file, error.line) from None
            return Destination(site, {})


def stays_here(ad: Ad) -> bool:
    """A DAG's `--site` is not meant for its nodes in the local and scheduler universes."""
    return bool(ad.value("DAGNodeName")) and not demand.takes_slot(ad)


def find_login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
    if site.resource == LOCAL:
        return {}  # which spares a command the loading of that backend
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
