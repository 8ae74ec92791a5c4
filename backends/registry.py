"""Parses a `grid_resource`, and finds its kind and backend. Plug-ins come through an entry point."""

import functools
import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from backends.arc.kind import ARC
from backends.base import Backend, Site, SiteKind, Visitable
from backends.batch.pbs.kind import PBS
from backends.batch.sge.kind import GRID_ENGINE
from backends.batch.slurm.kind import SLURM, SLURM_REST
from backends.condor.kind import REMOTE_POOL
from backends.local.kind import LOCAL_POOL
from translators.errors import InputError

ENTRY_POINT = "gridgate.backends"

_BUILT_IN = {
    LOCAL_POOL: "backends.local.backend:LocalBackend",
    ARC: "backends.arc.backend:ArcBackend",
    SLURM: "backends.batch.slurm.backend:SlurmBackend",
    SLURM_REST: "backends.batch.slurm.rest:SlurmRestBackend",
    GRID_ENGINE: "backends.batch.sge.backend:SgeBackend",
    PBS: "backends.batch.pbs.backend:PbsBackend",
    REMOTE_POOL: "backends.condor.backend:CondorBackend",
}
_BY_SPELLING = {spelling: kind for kind in _BUILT_IN for spelling in kind.spellings}
_YIELDING = ("sge", "pbs")  # plug-ins could take these names before they were built in, and keep them

# HTCondor's other grid types. They get advice only when no plug-in has taken the name.
_RETIRED = ("globus", "gt2", "gt3", "gt4", "gt5", "cream", "unicore", "naregi", "deltacloud", "infn")
_CLOUDS = ("ec2", "amazon", "gce", "azure")
_BATCH_SYSTEMS = ("lsf", "nqs", "boinc")
_THROUGH_A_CE = "`grid_resource = arc HOST` for an ARC CE, or `condor HOST HOST:9619` for an HTCondor-CE"


class Resource(NamedTuple):
    kind: SiteKind
    spelling: str  # the kind's words as they were written, in lower case
    address: str  # the rest

    def __str__(self) -> str:
        return f"{self.spelling} {self.address}".rstrip()

    @property
    def place(self) -> tuple[SiteKind, str]:
        """Equal for two spellings of the same site."""
        return self.kind, self.address


@functools.lru_cache(maxsize=256)
def parse(resource: str) -> Resource:
    """Raises InputError, with what to use instead, for a kind of site that is neither built in nor installed."""
    words = resource.split()
    first, second = [*resource.lower().split()[:2], "", ""][:2]
    # HTCondor's `batch lsf` reaches the plug-in `lsf`, which sees its own spelling.
    name, address = (second, words[2:]) if first == "batch" else (first, words[1:])
    spelling = next((each for each in (f"{first} {second}", first) if each in _BY_SPELLING), "")
    if (not spelling or name in _YIELDING) and (plug_in := _plug_in(name)):
        return Resource(plug_in[0], name, " ".join(address))
    if spelling:
        return Resource(_BY_SPELLING[spelling], spelling, " ".join(words[len(spelling.split()) :]))
    raise InputError(_unknown(first, second))


def site(resource: str, name: str = "", settings: Mapping[str, Any] | None = None) -> Site:
    """The Site of a `grid_resource`, with its kind. Without a `name`, the resource names it."""
    parsed = parse(resource)
    return Site(name or str(parsed), str(parsed), settings or {}, parsed.kind)


def kind_of(resource: str) -> SiteKind:
    """For a stored resource, whose plug-in may have been uninstalled since: that one gets the defaults."""
    try:
        return parse(resource).kind
    except InputError:
        return SiteKind()


def is_remote_pool(kind: SiteKind) -> bool:
    return kind.matches_requirements and not kind.gateway_allots_slots


def kind_for_target(target: str) -> SiteKind | None:
    """The built-in kind of site that takes this language."""
    return next((kind for kind in _BUILT_IN if kind.target == target), None)


def kind_for_language(target: str) -> SiteKind:
    """As `kind_for_target`, but a plain submit file counts as a pool's language."""
    return kind_for_target(target) or REMOTE_POOL


def built_in_kinds() -> tuple[SiteKind, ...]:
    return tuple(_BUILT_IN)


@functools.lru_cache(maxsize=256)
def backend_for(resource: str) -> type[Backend]:
    kind, spelling, _ = parse(resource)
    plug_in = None if kind in _BUILT_IN else _plug_in(spelling)
    return plug_in[1] if plug_in else cast("type[Backend]", pkgutil.resolve_name(_BUILT_IN[kind]))


def _installed() -> Any:
    from importlib.metadata import entry_points  # slow to import, and only a plug-in's site needs it

    return entry_points(group=ENTRY_POINT)


@functools.cache
def _loaded(name: str) -> tuple[SiteKind, type[Backend]]:
    entry = _installed()[name]
    try:
        backend = entry.load()
    except Exception as error:
        raise InputError(f"the backend for `{name}` ({entry.value}) does not load: {error}") from error
    kind = getattr(backend, "kind", None)
    if not isinstance(kind, SiteKind):
        attributes = ("settings", "site_schemes", "max_jobs", "min_poll")
        given = {key: getattr(backend, key) for key in attributes if hasattr(backend, key)}
        kind = SiteKind(gives_shell=issubclass(backend, Visitable), **given)
    return replace(kind, spellings=(name,)), backend


def _plug_in(name: str) -> tuple[SiteKind, type[Backend]] | None:
    """An absent name is looked for again each time, so a running agent finds a plug-in that was installed since."""
    try:
        return _loaded(name)
    except KeyError:
        return None


def _unknown(first: str, second: str) -> str:
    if first in _RETIRED:
        return f"the grid type {first} is retired; ask the site what took its place, and use {_THROUGH_A_CE}"
    if first in _CLOUDS:
        return f"gridgate starts no {first} machines; run Slurm or HTCondor on them, and name that in grid_resource"
    if first in _BATCH_SYSTEMS or first == "batch" or (first == "blah" and second not in _BY_SPELLING):
        name = first if first in _BATCH_SYSTEMS else second or "an unnamed batch system"
        return f"gridgate does not submit to {name}; install a plug-in for it, or use the site's CE: {_THROUGH_A_CE}"
    usual = [kind.spellings[0] for kind in _BUILT_IN if kind is not LOCAL_POOL]
    kinds = ", ".join([*usual, "site", *sorted(_installed().names)])
    return f"`{first}` is not a kind of site; a resource starts with one of: {kinds}"
