"""From a job file to a cluster in the store: every job is checked, and all are queued or none."""

import functools
import os
import time
from collections.abc import Iterable, Iterator

from gateway.lifecycle import machine, timing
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
from translators.classad import own_attributes, standard
from translators.classad.jobad import is_held
from translators.classad.likeness import Memo, Variant, variants
from translators.job import KIB, Description, divide_up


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
        jobs = new_jobs(
            file.read(warnings.add, now, intake.cluster, templates=loaded.templates, run_commands=True), now
        )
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
    now, loaded = int(time.time()), config.load(home)
    jobs = new_jobs(file.read(warnings.add, now, cluster, templates=loaded.templates, run_commands=True), now)
    if not (checks or strict or site):
        return (job.ad for job in jobs)
    router = Router(loaded, file.environ, site=site, checks=checks)
    admission = Admission(router, warnings, on_disk=checks, strict=strict)
    return (admission.admit(job).job.ad for job in jobs)


def new_jobs(descriptions: Iterable[Description], now: int, *, on_disk: bool = True) -> Iterator[Variant]:
    """The jobs with what the queue knows of a new one. Without `on_disk`, no executable is measured."""
    owner, host = user_name(), os.uname().nodename
    known = Ad({"Owner": owner, "User": f"{owner}@{host}", own_attributes.UMASK: _umask()})
    states = {held: known | machine.initial(held, now) for held in (False, True)}

    @functools.lru_cache(64)
    def defaults(cluster: int, executable: str) -> Ad:
        size = os.path.getsize(executable) if on_disk and os.path.isfile(executable) else 0
        return standard.defaults(divide_up(size, KIB) or 1) | {"GlobalJobId": f"{host}#{cluster}.0#{now}"}

    def with_state(job: Description) -> Description:
        ad = defaults(job.ad.integer("ClusterId"), job.ad.text("Cmd")) | job.ad
        ad.merge(states[is_held(ad)])
        if ad.has_any(timing.READS):
            ad.merge(timing.schedule(ad, now))
        return Description(ad, job.commands)

    return variants(map(with_state, descriptions))


def _umask() -> int:
    """`os.umask` can't read it without changing it under a host program's other threads."""
    with open("/proc/self/status", "rb") as status:
        return next((int(line.split()[1], 8) for line in status if line.startswith(b"Umask:")), 0o022)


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
            with store.transaction(durable=False):
                intake.abandon()
    return earlier or (intake.cluster, intake.size)


def _demand(store: Store, candidates: Candidates, job: Description) -> int:
    with store.transaction(durable=False):
        return candidates.add_demand(store.endpoints, job.ad)
