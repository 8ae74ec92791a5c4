"""Which sites or languages a job is translated or audited for."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from backends import registry
from backends.base import Site
from gateway.sites import config
from gateway.sites.config import Config
from gateway.sites.router import Router, Routing, stays_here
from gateway.store.home import Home
from translators import targets
from translators.ad import Ad
from translators.errors import InputError


class Chosen(NamedTuple):
    sites: tuple[Site, ...]  # one with no resource stands for any site that takes its language
    routing: Routing = Routing.BOUND  # if so, each site is judged by itself
    fault: str = ""  # why its `grid_resource` can't be used
    read: tuple[str, ...] = ()  # the attributes that its route reads


class Chooser:
    def __init__(
        self, to: str, site: str, home: Home | None = None, sealed: bool = False, *, loaded: Config | None = None
    ) -> None:
        self._home, self._loaded = home, config.parse("", "") if sealed else loaded
        if to and to not in (*targets.TARGETS, targets.LOCAL):
            raise InputError(f"`{to}` is not a target; use one of {', '.join(targets.TARGETS)}")
        self._forced = "auto" if site == "auto" else ""
        self._site = self.config.site(site) if site and not self._forced else None
        if self._site and to and not _serves(self._site, to):
            raise InputError(f"the site `{site}` is `{self._site.resource}`, which does not take {to}")
        self.target = to or (self._site.kind.target if self._site else "")

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return ("JobUniverse", "DAGNodeName", "GridResource") if self._site else self._router.reads

    def choose(self, ad: Ad) -> Chosen:
        """Where `submit` would send the job. A job for the built-in pool gets every language too."""
        if self._site and not stays_here(ad):
            return Chosen((self._in_language(self._site),))
        choices = self._router.choices(ad)
        # Someone else's file may name sites that are not configured here.
        sites = [self.config.site(name) for name in dict.fromkeys(choices.names) if name in self.config.site_names]
        if any(site.name != config.LOCAL for site in sites):
            sites.sort(key=lambda site: site.kind.target)
            if self.target:
                sites = [next((site for site in sites if _serves(site, self.target)), _any_site(self.target))]
            routing = Routing.ONLY_SITE if choices.only_site else Routing.CHOICE
            return Chosen(tuple(map(self._in_language, sites)), routing, read=choices.read)
        own, fault = (None, "") if choices.names else self._own_site(ad.text("GridResource"))
        if own and (_serves(own, self.target) or not self.target):
            return Chosen((self._in_language(own),))
        return Chosen(
            tuple(map(_any_site, [self.target] if self.target else [targets.LOCAL, *targets.SIDE_BY_SIDE])), fault=fault
        )

    @cached_property
    def config(self) -> Config:
        return self._loaded or config.load(self._home)

    @cached_property
    def _router(self) -> Router:
        return Router(self.config, {}, site=self._forced)

    def _own_site(self, resource: str) -> tuple[Site | None, str]:
        """The site that a `grid_resource` names, unless that is the built-in pool; or why there is none."""
        first, *names = resource.split() or [config.LOCAL]
        if first.lower() == "site" and " ".join(names) not in self.config.site_names:
            return None, "" if self.target else f"no site `{' '.join(names)}` is configured here"
        if first.lower() != "site":
            try:
                self.config.bare_site(resource or config.LOCAL)
            except InputError as error:
                return None, error.cause
        site = self.config.site_for(resource) if resource else None
        return (None if site is None or site.name == config.LOCAL else site), ""

    def _in_language(self, site: Site) -> Site:
        return replace(site, kind=replace(site.kind, target=self.target)) if self.target else site


def _any_site(target: str) -> Site:
    kind = registry.kind_for_language(targets.site_target(target))
    return Site(target, "", {}, replace(kind, target=target))


def _serves(site: Site, target: str) -> bool:
    return site.kind.target == targets.site_target(target)
