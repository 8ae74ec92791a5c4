"""The one place that opens a backend, and the questions that commands put to a site directly."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from backends import registry
from backends.base import Attempt, Backend, Context, Site
from gateway.lifecycle.states import AttemptState, Endpoint
from gateway.placement.local_pool import LocalPool
from gateway.placement.match import advertised
from gateway.sites import config
from gateway.sites.router import find_login
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators.ad import Ad
from translators.errors import InputError
from translators.job import Job
from translators.translation import PLACEHOLDER_TOKEN


def opener(store: Store, endpoint: Endpoint, wake: Callable[[], None] = lambda: None) -> Callable[[Site], Backend]:
    """Opens the endpoint's backend, for its site as the config now describes it. Any thread may call it."""
    context = context_of(store, endpoint, wake)
    return lambda site: _open(site, endpoint.login, context)


def context_of(store: Store, endpoint: Endpoint, wake: Callable[[], None] = lambda: None) -> Context:
    return Context(store.home.site_folder(endpoint.id), store.gateway_id, wake)


@contextmanager
def connected(home: Home, site: Site) -> Iterator[Backend]:
    """The site's backend, under the login that a submit from here would use."""
    login = find_login(site, Ad(), os.environ)
    with open_store(home) as store:
        with store.transaction(durable=False):
            endpoint = store.endpoints.add(site, login)
        open_backend = opener(store, endpoint)
    with closing(open_backend(site)) as backend:
        yield backend


@contextmanager
def offline(site: Site, login: Mapping[str, str]) -> Iterator[Backend]:
    """A backend that leaves nothing behind, for calls that contact nobody. Raises InputError for bad settings."""
    with tempfile.TemporaryDirectory() as folder:
        context = Context(Path(folder), PLACEHOLDER_TOKEN[:8])
        with closing(_open(site, login, context)) as backend:
            yield backend


def local_pool(home: Home, loaded: config.Config) -> LocalPool:
    """The built-in pool, measured now."""
    site = loaded.site(config.LOCAL)
    with closing(_open(site, {}, Context(home.folder, ""))) as backend:
        return LocalPool(site, backend.describe())


def find_site(home: Home, name: str) -> Site:
    """By its name in the config, or by a whole `grid_resource`."""
    loaded = config.load(home)
    if name in loaded.site_names:
        return loaded.site(name)
    whole_resources = [word for kind in registry.built_in_kinds() if not kind.needs_address for word in kind.spellings]
    if " " in name.strip() or name in whole_resources:
        return loaded.site_for(name)
    raise InputError(
        f"there is no site `{name}` in {loaded.file}; the sites are: {', '.join(loaded.site_names)}. "
        "A whole grid_resource works too, in quotes: 'batch slurm me@login.example.org'"
    )


def machines(home: Home, site_name: str) -> list[Ad]:
    site = find_site(home, site_name)
    with connected(home, site) as backend:
        return advertised(site, backend.describe())


def bare_attempt(job: StoredJob, state: AttemptState) -> Attempt:
    """Enough for a backend to reach a running job, without reading the job's files or expressions."""
    bare = Job(cluster=job.id.cluster, proc=job.id.proc, executable="", iwd="/", ad=job.ad)
    return Attempt(state.token, bare, state.remote_id)


def _open(site: Site, login: Mapping[str, str], context: Context) -> Backend:
    return registry.backend_for(site.resource)(site, login, context)


class OpenSites:
    """The backends of one command, each opened when it is first needed, and closed with `stack`."""

    def __init__(self, store: Store, stack: ExitStack) -> None:
        self._store = store
        self._stack = stack
        self._config = config.load(store.home)
        self._backends: dict[int, Backend] = {}

    def backend(self, endpoint: Endpoint) -> Backend:
        if endpoint.id not in self._backends:
            opened = opener(self._store, endpoint)(self._config.site_for(endpoint.resource, endpoint.site))
            self._backends[endpoint.id] = self._stack.enter_context(closing(opened))
        return self._backends[endpoint.id]
