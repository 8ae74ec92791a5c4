"""The Backend for `condor SCHEDD COLLECTOR`."""

import math
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from backends.base import (
    Attempt,
    CheckStep,
    Context,
    Outcome,
    Parcel,
    PermanentError,
    Report,
    Site,
    SiteError,
    Visit,
)
from backends.condor import checks, slots
from backends.condor import login as logins
from backends.condor.client import Address, PoolClient
from backends.condor.queue import Queue
from backends.condor.receiver import Receiver
from backends.condor.sender import Sender
from backends.condor.visit import PoolVisit
from translators.ad import Ad
from translators.classad.jobad import split_list
from translators.errors import InputError
from translators.htcondor import pool
from translators.htcondor.facts import SITE_SCHEMES, PoolFacts
from translators.job import url_scheme
from translators.runner import packs
from translators.translation import Order, Translation

DEFAULT_TIMEOUT = 60

_PLUG_INS_KEPT = 600  # seconds


class CondorBackend:
    site_schemes = SITE_SCHEMES

    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        timeout = site.settings.get("timeout", DEFAULT_TIMEOUT)
        if not timeout > 0:
            raise InputError(f"the `timeout` of site {site.name} must be a number of seconds above 0")
        self._gateway_id = context.gateway_id
        self._client = PoolClient(Address.parse(site.resource), login, context.folder, timeout)
        self._queue = Queue(self._client, context.gateway_id)
        self._sender = Sender(self._client, self._queue)
        self._receiver = Receiver(self._client, self._queue, self.site_schemes)
        self._plug_ins: tuple[float, frozenset[str]] = (-math.inf, frozenset())  # when the slots were asked, and theirs

    @staticmethod
    def login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
        Address.parse(site.resource)
        return logins.find(site.settings, ad, environ)

    def identity(self) -> str:
        return logins.subjects(self._client.token_file) or "unknown"

    def translate(self, orders: Sequence[Order]) -> Sequence[Translation]:
        return pool.write(orders, PoolFacts(site_schemes=self.site_schemes))

    def leaves_to_gateway(self, url: str) -> bool:
        """A job would wait for ever for a slot that has the URL's plug-in. A CE's slots can't be seen."""
        if time.monotonic() - self._plug_ins[0] > _PLUG_INS_KEPT:
            listed = (Ad(slot).text("HasFileTransferPluginMethods") for slot in self._client.call("slots"))
            self._plug_ins = time.monotonic(), frozenset(name for each in listed for name in split_list(each.lower()))
        return bool(self._plug_ins[1]) and url_scheme(url).lstrip("+") not in self._plug_ins[1]

    def create(self, parcels: Sequence[Parcel]) -> Mapping[str, str | SiteError]:
        return self._sender.create(parcels)

    def find(self, attempts: Sequence[Attempt]) -> Mapping[str, str]:
        """Look the tokens up in the pool's queue. An unspooled job is left out, since `create` replaces it."""
        tokens = _tokens(attempts)
        jobs = self._queue.query(tokens)
        return {token: jobs[token].id for token in tokens if token in jobs and jobs[token].spooled}

    def start(self, parcels: Sequence[Parcel]) -> Mapping[str, SiteError]:
        return self._sender.start(parcels)

    def poll(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        return self._queue.poll(_tokens(attempts))

    def collect(self, attempts: Sequence[Attempt]) -> Mapping[str, Outcome | SiteError]:
        return self._receiver.collect(attempts)

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        self._sender.forget(_tokens(attempts))
        self._queue.remove(_tokens(attempts))

    def suspend(self, attempt: Attempt, stopped: bool) -> None:
        self._queue.suspend(attempt.token, stopped)

    def annotate(self, attempt: Attempt, name: str, text: str) -> None:
        self._queue.annotate(attempt.token, name, text)

    def clean(self, attempts: Sequence[Attempt]) -> None:
        self._clean(_tokens(attempts))

    def sweep(self, keep: Callable[[str], bool]) -> Sequence[str]:
        found = {token: f"job {job.id}" for token, job in self._queue.query().items()}
        folders = {folder.name: str(folder) for folder in self._client.jobs.glob(f"{self._gateway_id}*")}
        leftovers = {token: name for token, name in (folders | found).items() if not keep(token)}
        self._clean(list(leftovers))
        return list(leftovers.values())

    def describe(self) -> Sequence[Ad]:
        """The pool's slots as machine ads. An HTCondor-CE lists none, so it gets one ad with only its name."""
        name = self._client.address.schedd
        return slots.fold(map(Ad, self._client.call("slots"))) or [Ad({"Name": name, "Machine": name})]

    def check(self) -> Iterator[CheckStep]:
        return checks.run(self._client)

    def visit(self, attempt: Attempt) -> Visit:
        """Not for a pack, whose journal the agent would ask the node for with each poll."""
        if packs.is_carrier(attempt.job):
            raise PermanentError("a remote pool shows nothing of a job in a pack; its output comes home when that ends")
        return PoolVisit(self._client, self._queue, attempt)

    def close(self) -> None:
        self._client.close()
        self._sender.close()

    def _clean(self, tokens: Sequence[str]) -> None:
        self._sender.forget(tokens)
        self._queue.remove(tokens)
        self._queue.purge(tokens)
        for token in filter(str.isalnum, tokens):  # those of `sweep` come from the pool
            shutil.rmtree(self._client.jobs / token, ignore_errors=True)


def _tokens(attempts: Sequence[Attempt]) -> list[str]:
    return [attempt.token for attempt in attempts]
