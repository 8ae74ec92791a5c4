"""The calls that move attempts on. Each runs in a thread and touches no store."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import NamedTuple, cast

from backends.base import (
    Attempt,
    Backend,
    FullError,
    HoldCode,
    Parcel,
    PermanentError,
    RecordReader,
    RemoteState,
    Report,
    SiteError,
    TransientError,
    UnsureError,
    UrlJudge,
)
from backends.halving import by_halves
from backends.packs.packer import Packer
from backends.staging import abandoning
from backends.staging.inputs import Gatherer, movable_urls
from gateway.agent import watching
from gateway.lifecycle import inputs
from translators.ad import Ad
from translators.errors import InputError
from translators.job import Job
from translators.runner.urls import is_left_to_site
from translators.translation import Order, Translation

_FILES_AT_ONCE = 500_000  # in the manifests of one call; jobs share the entries, so each takes 8 bytes


class Lane(Enum):
    """Calls in different lanes run side by side, so a long transfer delays no poll."""

    DOWNLOAD = "download"
    SEND = "send"
    POLL = "poll"
    FETCH = "fetch"
    CLEAN = "clean"
    PROBE = "probe"

    __hash__ = object.__hash__  # Enum's own is slow, and a turn looks these up for every attempt


class Call(Enum):
    """In each lane, the first that has work goes first."""

    __hash__ = object.__hash__

    START = ("start", Lane.SEND, 1000)
    CREATE = ("create", Lane.SEND, 1000)
    FIND = ("find", Lane.SEND, 1000)
    PREPARE = ("prepare", Lane.SEND, 1000)
    DOWNLOAD = ("download", Lane.DOWNLOAD, 1_000_000)
    CANCEL = ("cancel", Lane.POLL, 1000)
    POLL = ("poll", Lane.POLL, 1_000_000)
    READ_RECORDS = ("read records", Lane.POLL, 1_000_000)
    WATCH = ("watch", Lane.POLL, 1_000_000)
    COLLECT = ("collect", Lane.FETCH, 200)
    CLEAN = ("clean", Lane.CLEAN, 1000)
    DESCRIBE = ("describe", Lane.PROBE, 0)

    def __init__(self, _: str, lane: Lane, batch_size: int) -> None:
        self.lane = lane
        self.batch_size = batch_size

    @property
    def must_last(self) -> bool:
        """Whether its answer must be on disk before the next call, for a power cut to lose or repeat nothing."""
        return self in (Call.PREPARE, Call.CREATE, Call.FIND, Call.COLLECT)


LOOKS = (Call.POLL, Call.READ_RECORDS)  # their answers name only the attempts whose state has changed


class CallContext(NamedTuple):
    """What a call needs besides its attempts."""

    site_schemes: frozenset[str]  # of the URLs that are left to the site
    url_caches: Mapping[int, Path]  # for each cluster that names a URL
    agent_log: Path
    abandoned: set[str]  # the ids of the jobs that have been removed or held since the call began
    watches: Sequence[watching.Watch] = ()  # for WATCH, one for each attempt
    unseen: frozenset[str] = frozenset()  # for a poll, the attempts that may have started long before it
    reported: Mapping[str, Report] = {}  # and what the store has already


@dataclass
class Answer:
    call: Call
    tokens: list[str]
    results: dict[str, inputs.Input | SiteError] = field(default_factory=dict)
    parcels: dict[str, Parcel] = field(default_factory=dict)
    identity: str = ""
    machines: Sequence[Ad] = ()
    trouble: SiteError | None = None  # the site as a whole failed


def perform(
    call: Call,
    backend: Backend | Packer,
    context: CallContext,
    attempts: Sequence[Attempt],
    parcels: Mapping[str, Parcel],
) -> Answer:
    answer = Answer(call, [] if call in LOOKS else [attempt.token for attempt in attempts])
    try:
        with abandoning.of(context.abandoned):
            _perform(answer, backend, context, attempts, parcels)
    except PermanentError as error:
        if call in (Call.DOWNLOAD, Call.PREPARE, Call.CREATE, Call.START, Call.COLLECT):
            answer.results = dict.fromkeys(answer.tokens, error)
        else:
            answer.trouble = error
    except SiteError as error:
        answer.trouble = error
    except Exception as error:
        # Not the site's fault, so its other jobs go on. These are tried again one by one.
        if not isinstance(error, OSError):
            logging.exception("%s failed", call.name.lower())
        reason = str(error) if isinstance(error, OSError | InputError) else f"gridgate failed; see {context.agent_log}"
        if call in (Call.POLL, Call.READ_RECORDS, Call.DESCRIBE):
            answer.trouble = UnsureError(reason)
        else:
            answer.results = dict.fromkeys(answer.tokens, UnsureError(reason))
    return answer


def _perform(
    answer: Answer,
    backend: Backend | Packer,
    context: CallContext,
    attempts: Sequence[Attempt],
    parcels: Mapping[str, Parcel],
) -> None:
    results = answer.results
    match answer.call:
        case Call.DOWNLOAD:
            deque(_gathered(answer, backend, context, attempts), 0)
        case Call.PREPARE:
            _prepare(answer, backend, context, attempts)
        case Call.CREATE:
            created = backend.create([parcels[attempt.token] for attempt in attempts])
            if not created:
                raise TransientError("the site takes no more jobs just now")
            results |= {
                token: inputs.Created(made) if isinstance(made, str) else made for token, made in created.items()
            }
            if not any(isinstance(made, str | PermanentError | FullError) for made in created.values()):
                answer.trouble = next(made for made in created.values() if isinstance(made, SiteError))
        case Call.FIND:
            found = backend.find(attempts)
            for token in answer.tokens:
                results[token] = inputs.Created(found[token]) if token in found else inputs.NotSent(doubtful=True)
        case Call.START:
            _prepare(answer, backend, context, [attempt for attempt in attempts if attempt.token not in parcels])
            known = {**parcels, **answer.parcels}
            ready = [known[item.token]._replace(attempt=item) for item in attempts if item.token in known]
            failures = backend.start(ready) if ready else {}
            results |= {parcel.attempt.token: failures.get(parcel.attempt.token, inputs.Started()) for parcel in ready}
        case Call.CANCEL:
            backend.cancel(attempts)
        case Call.POLL:
            results |= _changed_reports(backend, attempts, backend.poll(attempts), context)
        case Call.READ_RECORDS:
            results |= _changed_reports(backend, attempts, cast(RecordReader, backend).read_records(attempts), context)
        case Call.WATCH:
            results |= watching.look(backend, attempts, context.watches, time.monotonic())
        case Call.COLLECT:
            results |= backend.collect(attempts)
        case Call.CLEAN:
            waiting = backend.release(attempts) if isinstance(backend, Packer) else _cleaned(backend, attempts)
            results |= {token: waiting.get(token, inputs.Cleaned()) for token in answer.tokens}
        case Call.DESCRIBE:
            answer.machines = backend.describe()


def _cleaned(backend: Backend, attempts: Sequence[Attempt]) -> Mapping[str, SiteError]:
    backend.clean(attempts)
    return {}


def _changed_reports(
    backend: Backend | Packer, attempts: Sequence[Attempt], reports: Mapping[str, Report], context: CallContext
) -> Mapping[str, Report]:
    """The reports that have changed, with the jobs' own word on when they started."""
    known = context.reported.get
    reports = {token: report for token, report in reports.items() if report != known(token)}
    running = {token for token in context.unseen & reports.keys() if reports[token].state is RemoteState.RUNNING}
    usages = (
        watching.usage_of(backend, [attempt for attempt in attempts if attempt.token in running]) if running else {}
    )
    return {**reports, **{token: reports[token]._replace(usage=usage) for token, usage in usages.items()}}


def _gathered(
    answer: Answer, backend: Backend | Packer, context: CallContext, attempts: Iterable[Attempt]
) -> Iterator[Order]:
    judge, gatherer = backend if isinstance(backend, UrlJudge) else None, Gatherer(context.site_schemes)
    for token, job, _ in attempts:
        if judge and (declined := frozenset(filter(judge.leaves_to_gateway, _of_site(job, context)))):
            job = replace(job, gateway_urls=declined)
        try:
            yield Order(job, gatherer.gather(job, context.url_caches.get(job.cluster, Path(os.devnull))), token)
        except SiteError as error:
            answer.results[token] = error


def _of_site(job: Job, context: CallContext) -> Iterator[str]:
    return (url for url in movable_urls(job) if is_left_to_site(job, url, context.site_schemes))


def _prepare(answer: Answer, backend: Backend | Packer, context: CallContext, attempts: Iterable[Attempt]) -> None:
    orders, files = [], 0
    for order in _gathered(answer, backend, context, attempts):
        orders.append(order)
        if (files := files + len(order.manifest.files)) > _FILES_AT_ONCE:
            break  # the others get no answer, and so come again
    for order, translation in zip(orders, _translate(backend, orders), strict=True):
        if isinstance(translation, InputError) or translation.refusal:
            refusal = str(translation) if isinstance(translation, InputError) else translation.refusal
            answer.results[order.token] = PermanentError(refusal, HoldCode.SITE)
        else:
            answer.parcels[order.token] = Parcel(Attempt(order.token, order.job), order.manifest, translation)
    answer.identity = backend.identity() if answer.parcels else ""


def _translate(backend: Backend | Packer, orders: Sequence[Order]) -> Sequence[Translation | InputError]:
    """One job that can't be written must not fail those beside it."""

    def translate(part: Sequence[Order]) -> Sequence[Translation | InputError] | None:
        try:
            return backend.translate(part)
        except InputError as error:
            return None if len(part) > 1 else [error]

    return [each for written in by_halves(translate, orders) for each in written]
