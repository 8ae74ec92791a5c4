"""Admission for jobs that are stored already, as `qedit`, `retry` and `move` need it."""

import contextlib
import os

from gateway.operations.admission import Pipeline, Verdict, at_line, pipeline_for
from gateway.sites import config
from gateway.sites.router import Candidates, Destination, Router, Routing
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.likeness import Variant
from translators.errors import InputError
from translators.job import Command


class Readmission:
    """Call outside a transaction: a check may start a container runtime, or wait for a disk."""

    def __init__(self, store: Store, loaded: config.Config, *, site: str = "") -> None:
        self._store = store
        self._config = loaded
        self._router = Router(loaded, os.environ, site=site)
        self._stored: dict[tuple[tuple[int, ...], Routing], Candidates] = {}
        self._pipelines: dict[Candidates, Pipeline] = {}
        self._first: tuple[tuple[Command, ...], Ad] = (), Ad()

    def route(self, job: StoredJob) -> Candidates:
        """Where the job would go if it were submitted now."""
        return self._router.route(job.ad)

    def judge(self, job: StoredJob, candidates: Candidates | None = None) -> Verdict:
        """At the `candidates`, or else at the sites that the job has."""
        candidates, commands = candidates or self._sites_of(job), self._store.jobs.commands(job)
        if candidates not in self._pipelines:
            self._pipelines[candidates] = pipeline_for(candidates, self._config, on_disk=True)
        if commands is not self._first[0]:
            self._first = commands, job.ad
        try:
            return self._pipelines[candidates].judge(Variant.of(job.ad, commands, self._first[1]))
        except InputError as error:
            return Verdict(at_line(error, commands, "queue"))

    def _sites_of(self, job: StoredJob) -> Candidates:
        endpoints = self._store.endpoints.demand(job.demand).endpoints
        key = endpoints, Routing.of(job.ad)
        if key not in self._stored:
            options = []
            for endpoint in map(self._store.endpoints.get, endpoints):
                with contextlib.suppress(InputError):  # the job waits for a broken site's settings, and says so
                    options.append(Destination(self._config.site_for(endpoint.resource, endpoint.site), endpoint.login))
            noted = {name: job.ad.value(name) for name in (own_attributes.SITES, own_attributes.ONLY_SITE)}
            self._stored[key] = Candidates(tuple(options), noted)
        return self._stored[key]
