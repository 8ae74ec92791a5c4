"""From a job file to a cluster in the store: every job is checked, and all are queued or none."""

import functools
import time
from collections.abc import Iterable, Iterator

from gateway.lifecycle import machine
from gateway.operations.admission import Admission, Admitted, Warnings
from gateway.operations.control import announce
from gateway.operations.job_file import JobFile
from gateway.operations.records import Submission
from gateway.sites import config
from gateway.sites.router import Candidates, Router
from gateway.store.database import Store, open_store
from gateway.store.home import Home, user_name
from gateway.store.intake import Intake
from translators.ad import Ad
from translators.classad.jobad import is_held
from translators.classad.likeness import Memo, Variant, variants
from translators.job import Description


def submit(
    home: Home, file: JobFile, *, site: str = "", strict: bool = False, checks: bool = True, key: str = ""
) -> Submission:
    """Without `checks`, no file, tool or credential is looked for.

    A submit with the `key` of an earlier one queues nothing, and gives that one's cluster.
    """
    with open_store(home) as store:
        loaded, now, warnings = config.load(home), int(time.time()), Warnings()
        router = Router(loaded, file.environ, site=site, checks=checks)
        intake = store.intake()
        keep = functools.partial(store.spool.keep, intake.cluster)
        admission = Admission(router, warnings, on_disk=checks, strict=strict, keep=keep)
        jobs = new_jobs(file.read(warnings.add, now, intake.cluster, run_commands=True), now)
        cluster, size = _enqueue(store, intake, map(admission.admit, jobs), now, key)
        problems = announce(store)
    return Submission(cluster, size, (*loaded.warnings, *warnings, *problems))


def submitted_before(home: Home, key: str) -> Submission | None:
    """That submit may have been killed before it woke the agent, so this does."""
    with open_store(home) as store:
        earlier = store.jobs.submitted_with(key)
        return Submission(*earlier, tuple(announce(store))) if earlier else None


def dry_run(
    home: Home,
    file: JobFile,
    warnings: Warnings,
    *,
    site: str = "",
    strict: bool = False,
    checks: bool = True,
    cluster: int = 1,
) -> Iterator[Ad]:
    """The ads that `submit` would queue, or its error. With no checks, site or `strict`, the file is only read."""
    now = int(time.time())
    jobs = new_jobs(file.read(warnings.add, now, cluster, run_commands=True), now)
    if not (checks or strict or site):
        return (job.ad for job in jobs)
    router = Router(config.load(home), file.environ, site=site, checks=checks)
    admission = Admission(router, warnings, on_disk=checks, strict=strict)
    return (admission.admit(job).job.ad for job in jobs)


def new_jobs(descriptions: Iterable[Description], now: int) -> Iterator[Variant]:
    """The jobs with what the queue knows of a new one."""
    owner = user_name()
    states = {held: Ad({"Owner": owner, **machine.initial(held, now)}) for held in (False, True)}

    def with_state(job: Description) -> Description:
        job.ad.merge(states[is_held(job.ad)])
        return job

    return variants(map(with_state, descriptions))


def _enqueue(store: Store, intake: Intake, jobs: Iterable[Admitted], now: int, key: str) -> tuple[int, int]:
    """Gives the cluster's number and size."""
    demands: dict[Candidates, Memo[int]] = {}
    earlier = None
    try:
        for job, candidates in jobs:
            if candidates not in demands:
                demands[candidates] = Memo(candidates.reads, functools.partial(_demand, store, candidates))
            intake.add(job, demands[candidates](job))
        if intake.size:
            with store.transaction():
                if not (key and (earlier := store.jobs.submitted_with(key))):
                    intake.publish(now, key)
    finally:
        if not store.jobs.cluster_size(intake.cluster):
            store.spool.discard(intake.cluster)
            intake.abandon()
    return earlier or (intake.cluster, intake.size)


def _demand(store: Store, candidates: Candidates, job: Description) -> int:
    with store.transaction(durable=False):
        return candidates.add_demand(store.endpoints, job.ad)
