"""From what a reader yields to a cluster in the store: every job is checked, and all are queued or none."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gateway.lifecycle import machine
from gateway.lifecycle.states import Status
from gateway.operations.admission import Accepted, Inspector
from gateway.operations.control import announce
from gateway.operations.job_file import Source
from gateway.operations.records import Submission
from gateway.sites import config
from gateway.sites.router import Router
from gateway.store.database import Store, open_store
from gateway.store.home import Home, user_name
from gateway.store.spool import Spool
from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes
from translators.job import Description

# What most often tells the jobs of one queue statement apart.
_PER_JOB = frozenset({"ProcId", "Args", "Arguments", "Out", "Err"})


class _Model(NamedTuple):
    """A job that was inspected in full. Its like need only have their own streams looked at."""

    as_read: Ad
    accepted: Accepted

    def variation(self, description: Description) -> dict[str, Value] | None:
        """How a job differs, if that can't change where it goes or whether it may."""
        ad, commands = description
        if commands is not self.accepted.commands or len(ad) != len(self.as_read):
            return None
        own = ad.difference(self.as_read)
        plain = all(name == "ProcId" or (type(value) is str and "\0" not in value) for name, value in own.items())
        return own if plain and own.keys() <= _PER_JOB and all(map(self.as_read.__contains__, own)) else None


def submit_source(
    home: Home, source: Source, *, site: str = "", strict: bool = False, checks: bool = True
) -> Submission:

    settings, now = config.load(home), int(time.time())
    warnings: dict[str, None] = {}
    router = Router(settings, os.environ, site=site, checks=checks)
    inspector = Inspector(router, warnings, checks, strict)
    with open_store(home) as store:
        cluster, size = enqueue(
            store,
            lambda cluster: source.read(cluster, now, lambda each: warnings.setdefault(str(each))),
            inspector,
            now,
        )
        problems = announce(store)
    return Submission(cluster, size, (*settings.warnings, *warnings, *problems))


def with_state(descriptions: Iterable[Description], now: int) -> Iterator[Description]:
    """Add what the queue knows of a new job."""
    owner = user_name()
    states = {held: Ad({"Owner": owner, **machine.initial(held, now)}) for held in (False, True)}
    for ad, commands in descriptions:
        yield Description(ad | states[ad.integer("JobStatus") == Status.HELD], commands)


def enqueue(
    store: Store, read: Callable[[int], Iterable[Description]], inspector: Inspector, now: int
) -> tuple[int, int]:
    """`read` is given the cluster's number. Gives that number and the count of jobs."""
    intake = store.intake()
    spool = Spool(store.home, intake.cluster)
    demands: dict[tuple[object, ...], int] = {}
    model: _Model | None = None
    try:
        for description in with_state(read(intake.cluster), now):
            if model and (own := model.variation(description)) is not None:
                inspector.accept_like(model.accepted, description.ad)
                intake.add_like_last(own)
                continue
            as_read = Ad(description.ad)
            job = inspector.accept(description)
            if job.executable in spool or os.path.isfile(job.executable):
                job.ad[own_attributes.EXECUTABLE_COPY] = spool.keep(job.executable)
            intake.add(job.ad, job.commands, _demand_of(store, job, demands))
            # The first job can't stand for the rest: some files are refused only for having a second.
            stands_for_others = job.job.proc > 0 and not _reads_per_job_attributes(as_read, inspector)
            model = _Model(as_read, job) if stands_for_others else None
        if intake.size:
            with store.transaction():
                intake.publish(now)
    except BaseException:
        if not store.jobs.cluster_size(intake.cluster):
            spool.discard()
            intake.abandon()
        raise
    if not intake.size:
        intake.abandon()
    return intake.cluster, intake.size


def _demand_of(store: Store, job: Accepted, known: dict[tuple[object, ...], int]) -> int:
    key = (id(job.routing), *job.routing.shape(job.ad).items())
    if key not in known:
        with store.transaction(durable=False):
            known[key] = store.endpoints.add_routing(job.routing, job.ad)
    return known[key]


def _reads_per_job_attributes(ad: Ad, inspector: Inspector) -> bool:
    expressions = (*(value for _, value in ad.pairs() if type(value) is Expr), *inspector.router.conditions)
    read = classads.references(expressions)
    return any(name.lower() in read for name in _PER_JOB)
