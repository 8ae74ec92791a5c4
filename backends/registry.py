"""Which backend serves a `grid_resource`. Other packages add theirs through the `gridgate.backends` entry point."""

import functools
import pkgutil
from typing import cast

from backends.base import Backend
from translators.errors import InputError

ENTRY_POINT = "gridgate.backends"

_ARC = "backends.arc.backend:ArcBackend"
_SLURM = "backends.slurm.backend:SlurmBackend"
_BUILT_IN = {
    "local": "backends.local.backend:LocalBackend",
    "arc": _ARC,
    "nordugrid": _ARC,
    "batch": _SLURM,
    "slurm": _SLURM,
    "slurmrest": _SLURM,
    "condor": "backends.condor.backend:CondorBackend",
}


def backend_for(resource: str) -> type[Backend]:
    """The resource's first word picks the backend."""
    return _load((resource.split() or [""])[0].lower())


@functools.cache
def _load(kind: str) -> type[Backend]:
    if kind in _BUILT_IN:
        return cast("type[Backend]", pkgutil.resolve_name(_BUILT_IN[kind]))
    from importlib.metadata import entry_points

    added = entry_points(group=ENTRY_POINT)
    if kind not in added.names:
        kinds = ", ".join(["arc", "batch slurm", "slurmrest", "condor", "site", *sorted(added.names)])
        raise InputError(f"`{kind}` is not a kind of site; a resource starts with one of: {kinds}")
    try:
        return cast("type[Backend]", added[kind].load())
    except Exception as error:
        raise InputError(f"the backend for `{kind}` ({added[kind].value}) does not load: {error}") from error
