"""The Backend for ARC CEs."""

import io
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from backends.arc import checks, descriptions, inputs, outputs, states
from backends.arc.absences import Absences
from backends.arc.bandwidth import CE_PATIENCE, UploadBudget
from backends.arc.connection import Connection, in_parallel
from backends.arc.delegation import Delegation
from backends.arc.glue import Information
from backends.arc.login import find_login, rest_url
from backends.arc.rest import Rest
from backends.arc.session import JobGone, Session
from backends.arc.staging_watch import StagingWatch
from backends.arc.strays import Strays
from backends.arc.visit import ArcVisit
from backends.arc.web_urls import WebUrls
from backends.base import (
    Attempt,
    CheckStep,
    Context,
    HoldCode,
    Outcome,
    Parcel,
    PermanentError,
    Report,
    Site,
    SiteError,
    UnsureError,
    Usage,
)
from backends.staging import abandoning
from translators.ad import Ad
from translators.arc.facts import ArcFacts
from translators.translation import Order, Translation

_MOST_READ = 20


class ArcBackend:
    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        self._folder = context.folder
        self._facts = ArcFacts.from_settings(site.settings)
        self._connection = Connection(rest_url(site.resource), login)
        self._rest = Rest(self._connection)
        self._information = Information(self._rest)
        self._absences = Absences(self._rest.host)
        self._poller = states.Poller(self._rest, self._information, self._absences)
        prefixes = ["https://"] * ("proxy" not in login)  # without a proxy, a CE opens no TLS connection
        self._web_urls = WebUrls(prefixes, login.get("ca_dir", ""), context.folder)
        self._staging_watch = StagingWatch(self._rest, self._web_urls)
        self._receiver = outputs.Receiver(self._rest, self._absences, self._web_urls, context.folder)
        self._strays = Strays(self._rest, context)
        self._delegation = Delegation(self._rest, login["proxy"], context.folder) if "proxy" in login else None
        self._budget = UploadBudget()
        # These two only save requests; a new instance asks the CE instead.
        self._untouched: set[str] = set()  # ids of jobs that were sent nothing yet
        self._finished: set[str] = set()  # ids of jobs that the CE has no complaint about

    @staticmethod
    def login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
        return find_login(site, ad, environ)

    def identity(self) -> str:
        try:
            return self._connection.credential().identity
        except SiteError:
            return ""

    def leaves_to_gateway(self, url: str) -> bool:
        return self._web_urls.leaves_to_gateway(url)

    def translate(self, orders: Sequence[Order]) -> Sequence[Translation]:
        return descriptions.translate(orders, self._facts, self._information, self._delegation)

    def create(self, parcels: Sequence[Parcel]) -> Mapping[str, str | SiteError]:
        results: dict[str, str | SiteError] = {}
        for parcel in parcels:
            if id := self._strays.known_id(parcel.attempt.token):
                results[parcel.attempt.token] = id
            elif parcel.translation.refusal:
                results[parcel.attempt.token] = PermanentError(parcel.translation.refusal)
        admitted = self._budget.admit([parcel for parcel in parcels if parcel.attempt.token not in results])
        sent = descriptions.send(self._rest, admitted)
        for token in (parcel.attempt.token for parcel in admitted):
            if isinstance(result := sent.get(token), str):
                self._strays.created(token, result)
                self._untouched.add(result)
            else:
                self._budget.release(token)
        with suppress(SiteError):  # `find` notes the doubt too
            self._strays.doubt([token for token, result in sent.items() if isinstance(result, UnsureError)])
        return results | sent

    def find(self, attempts: Sequence[Attempt]) -> Mapping[str, str]:
        return self._strays.find([attempt.token for attempt in attempts])

    def start(self, parcels: Sequence[Parcel]) -> Mapping[str, SiteError]:
        began = time.monotonic()
        results = in_parallel(self._start, parcels)
        seconds, paired = time.monotonic() - began, list(zip(parcels, results, strict=True))
        self._budget.observe([parcel for parcel, result in paired if result is True], seconds)
        for parcel in parcels:
            self._budget.release(parcel.attempt.token)
        if results == [True] and seconds > CE_PATIENCE:  # it had the uplink to itself, so a new try would fare alike
            cause = (
                f"the inputs took {seconds:.0f} s to send, and a CE waits only {CE_PATIENCE} s. "
                "Put the large ones on a server, and name them by URL."
            )
            return {parcels[0].attempt.token: PermanentError(cause, HoldCode.INPUT_TRANSFER)}
        return {parcel.attempt.token: result for parcel, result in paired if isinstance(result, SiteError)}

    def poll(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        reports = self._poller.reports(attempts)
        self._finished.update(each.remote_id for each in attempts if reports[each.token].detail == "FINISHED")
        with suppress(SiteError):  # a later poll looks again
            self._strays.reap(attempts)
            self._staging_watch.look(attempts, reports)
        if self._delegation:
            self._delegation.follow_proxy()
        return reports

    def read_usage(self, attempts: Sequence[Attempt]) -> Mapping[str, Usage]:
        """Each job takes a request of its own, so only some of many are read, and others the next time."""
        some = random.sample(list(attempts), min(len(attempts), _MOST_READ))
        found = in_parallel(lambda attempt: outputs.usage_so_far(Session(self._rest, attempt.remote_id)), some)
        return {attempt.token: usage for attempt, usage in zip(some, found, strict=True) if isinstance(usage, Usage)}

    def renew(self, attempt: Attempt, name: str, content: bytes) -> None:
        session = Session(self._rest, attempt.remote_id)
        if session.size(name) is not None:
            session.upload(name, io.BytesIO(content), len(content))

    def collect(self, attempts: Sequence[Attempt]) -> Mapping[str, Outcome | SiteError]:
        return dict(zip((attempt.token for attempt in attempts), in_parallel(self._collect, attempts), strict=True))

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        self._rest.control("kill", [attempt.remote_id for attempt in attempts if attempt.remote_id])

    def clean(self, attempts: Sequence[Attempt]) -> None:
        self._strays.remove(attempts)
        for attempt in attempts:
            self._budget.release(attempt.token)
            self._poller.forget(attempt.remote_id)
            self._untouched.discard(attempt.remote_id)
            self._finished.discard(attempt.remote_id)

    def sweep(self, keep: Callable[[str], bool]) -> Sequence[str]:
        return [f"job {id}" for id in self._strays.sweep(keep)]

    def describe(self) -> Sequence[Ad]:
        info = self._information.fresh()
        # Jobs that name no queue go to the site's `queue`.
        return [
            ad | {"IsDefaultQueue": queue == self._facts.queue} if self._facts.queue else ad
            for queue, ad in info.queues.items()
            if queue not in info.closed
        ]

    def check(self) -> Iterator[CheckStep]:
        return checks.check(self._rest, self._information, self._facts)

    def visit(self, attempt: Attempt) -> ArcVisit:
        return ArcVisit(Session(self._rest, attempt.remote_id))

    def close(self) -> None:
        self._connection.close()

    def _start(self, parcel: Parcel) -> bool:
        """Upload a job's inputs, unless that was done. Returns whether anything was sent."""
        session = Session(self._rest, parcel.attempt.remote_id)
        try:
            if session.id in self._untouched:
                self._untouched.discard(session.id)
            elif inputs.was_started(session, parcel):
                return False
            with abandoning.moving(parcel.attempt.job):
                inputs.send(session, parcel, self._folder)
        except JobGone:
            self._absences.require_lost(session.id)
            return False  # the next poll reports it
        return True

    def _collect(self, attempt: Attempt) -> Outcome:
        with abandoning.moving(attempt.job):
            return self._receiver.collect(attempt, finished=attempt.remote_id in self._finished)
