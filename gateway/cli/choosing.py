"""The words that pick jobs and sites on a command line."""

import re
from collections.abc import Sequence

from backends.base import Site
from gateway.sites import config
from gateway.store.home import Home
from gateway.store.selection import Selection, is_id
from translators.classad import classads


def choose(words: list[str]) -> tuple[list[str], str]:
    """The ids, and a constraint. A job is meant if it fits any of the words."""
    ids = [word for word in words if is_id(word) or word[:1].isdigit()]
    return (ids, "") if len(ids) == len(words) else ([], constraint_for(ids, [w for w in words if w not in ids]))


def constraint_for(ids: Sequence[str], owners: Sequence[str] = ()) -> str:
    clusters, jobs = Selection.of(ids)
    by_owner = [f"Owner == {classads.unparse_old(owner)}" for owner in owners]
    by_cluster = [f"ClusterId == {cluster}" for cluster in clusters]
    by_job = [f"ClusterId == {job.cluster} && ProcId == {job.proc}" for job in jobs]
    return " || ".join([*by_owner, *by_cluster, *by_job])


def pool_named(home: Home, name: str) -> Site:
    """`-pool` takes a site's name, a whole `grid_resource`, or, as in HTCondor, a configured site's host."""
    from gateway.sites import connect

    settings = config.load(home)
    if name not in settings.site_names:
        for site, table in settings.tables.get("sites", {}).items():
            places = str(table.get("resource")).split()[1:] if isinstance(table, dict) else []
            if any(name == place or name == _host(place) for place in places):
                return settings.site(site)
    return connect.find_site(home, name)


def _host(place: str) -> str:
    return re.split("[:/]", place.rpartition("://")[2].rpartition("@")[2])[0]
