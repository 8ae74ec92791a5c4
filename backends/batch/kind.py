"""The SiteKind that all batch systems start from."""

import functools
import os

from backends.base import Site, SiteKind
from translators.errors import InputError


def _shared_paths(site: Site) -> tuple[str, ...]:
    folders = site.settings.get("shared_paths", ["~"] if site.kind.shares_files(site) else [])
    if not all(isinstance(folder, str) and folder.startswith(("/", "~")) for folder in folders):
        raise InputError('the site setting `shared_paths` takes absolute folders, as in ["/home", "/scratch"]')
    return _with_real_names(tuple(map(os.path.expanduser, folders)))


@functools.cache
def _with_real_names(folders: tuple[str, ...]) -> tuple[str, ...]:
    """A job's folder is known by its real name, and a home is often a link."""
    return tuple(dict.fromkeys((*map(os.path.normpath, folders), *map(os.path.realpath, folders))))


BATCH = SiteKind(
    settings={"workdir": str, "ssh_config": str, "max_array_size": int, "shared_paths": list},
    max_jobs=1000,
    min_poll=0.25,
    shares_files=lambda site: not site.kind.address(site.resource),  # a host means SSH to another machine
    shared_paths=_shared_paths,
)
