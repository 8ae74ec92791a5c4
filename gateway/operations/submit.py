"""From a job file to a cluster in the store: every job is checked, and all are queued or none."""

import functools
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from gateway.lifecycle import machine, timing
from gateway.operations import query
from gateway.operations.admission import Admission, Warnings
from gateway.operations.control import announce
from gateway.operations.job_file import JobFile
from gateway.operations.records import Submission
from gateway.sites import config
from gateway.sites.router import Candidates, Router
from gateway.store.database import Store, open_store
from gateway.store.home import Home, user_name
from gateway.store.intake import Intake
from gateway.store.listeners import Listener
from translators.ad import Ad
from translators.classad import own_attributes, spooled, standard
from translators.classad.jobad import is_held
from translators.classad.likeness import Memo, Variant, variants
from translators.errors import InputError
from translators.job import KIB, Description, divide_up


def submit(
    home: Home,
    file: JobFile,
    *,
    site: str = "",
    strict: bool = False,
    checks: bool = True,
    key: str = "",
    after: Sequence[int] = (),
    listener: Listener | None = None,
    warnings: Warnings | None = None,
) -> Submission:
    """Without `checks`, no file, tool or credential is looked for. The jobs wait for the clusters `after` to succeed.

    A submit with the `key` of an earlier one queues nothing, and gives that one's cluster. `warnings` gathers them
    for a caller that wants them after an error too.
    """
    with open_store(home) as store:
        loaded, warnings = config.load(home), warnings or Warnings()
        with closing(Batch(store, Router(loaded, file.environ, site=site, checks=checks), warnings, after)) as batch:
            query.known(store, after)
            batch.add(file, key, strict=strict, checks=checks)
            with store.transaction():
                query.known(store, after)  # one that was pruned meanwhile would pass for a success
                ((cluster, size),) = batch.publish()
                if listener and size:
                    store.listeners.add(cluster, listener)
        problems = announce(store)
    return Submission(cluster, size, (*loaded.warnings, *warnings, *problems))


class Batch:
    """Job files that are checked one by one, and queued together. Closing it forgets those that were not."""

    def __init__(self, store: Store, router: Router, warnings: Warnings, after: Sequence[int] = ()) -> None:
        self._after = after
        self._store = store
        self._router = router
        self._warnings = warnings
        self._now = int(time.time())
        self._digests: dict[str, str] = {}
        self._added: list[tuple[Intake, str]] = []

    def add(
        self, file: JobFile, key: str = "", *, strict: bool = False, checks: bool = True, needs_jobs: bool = False
    ) -> int:
        """Gives the number of its jobs. After an error, the batch is as it was."""
        intake = self._store.intake()
        try:
            for job, demand in self._admitted(file, intake, strict=strict, checks=checks):
                intake.add(job, demand)
            if needs_jobs and not intake.size:
                raise InputError("it describes no jobs", file.name)
        except BaseException:
            self._abandon(intake)
            raise
        self._added.append((intake, key))
        return intake.size

    def extend(self, file: JobFile) -> int:
        """As `add`, but the jobs join the cluster that was added last."""
        intake = self.last
        admitted = list(self._admitted(replace(file, first_proc=intake.size), intake, strict=False, checks=True))
        for job, demand in admitted:
            intake.add(job, demand)
        return len(admitted)

    @property
    def last(self) -> Intake:
        return self._added[-1][0]

    def _admitted(self, file: JobFile, intake: Intake, *, strict: bool, checks: bool) -> Iterator[tuple[Variant, int]]:
        """Each job with its demand."""
        store, warnings = self._store, self._warnings
        keep = functools.partial(store.spool.keep, intake.cluster, self._digests)
        admission = Admission(self._router, warnings, on_disk=checks, strict=strict, keep=keep)
        demands: dict[Candidates, Memo[int]] = {}
        read = file.read(warnings.add, self._now, intake.cluster, config=self._router.config, run_commands=True)
        for job, candidates in map(admission.admit, new_jobs(read, self._now, after=self._after)):
            if candidates not in demands:
                demands[candidates] = Memo(candidates.reads, functools.partial(_demand, store, candidates))
            yield job, demands[candidates](job)

    def publish(self) -> list[tuple[int, int]]:
        """Call inside a transaction. Gives each file's cluster and size."""
        published = []
        for intake, key in self._added:
            earlier = self._store.jobs.submitted_with(key) if key and intake.size else None
            if intake.size and not earlier:
                intake.publish(self._now, key)
            published.append(earlier or (intake.cluster, intake.size))
        return published

    def close(self) -> None:
        for intake, _ in reversed(self._added):
            if not self._store.jobs.cluster_size(intake.cluster):
                self._abandon(intake)

    def _abandon(self, intake: Intake) -> None:
        self._store.spool.discard(intake.cluster)
        with self._store.transaction(durable=False):
            intake.abandon()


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
    after: Sequence[int] = (),
) -> Iterator[Ad]:
    """The ads that `submit` would queue, or its error. With no checks, site or `strict`, the file is only read."""
    now, loaded = int(time.time()), config.load(home)
    jobs = new_jobs(file.read(warnings.add, now, cluster, config=loaded, run_commands=True), now, after=after)
    if not (checks or strict or site):
        return (job.ad for job in jobs)
    router = Router(loaded, file.environ, site=site, checks=checks)
    admission = Admission(router, warnings, on_disk=checks, strict=strict)
    return (admission.admit(job).job.ad for job in jobs)


def new_jobs(
    descriptions: Iterable[Description], now: int, *, on_disk: bool = True, after: Sequence[int] = ()
) -> Iterator[Variant]:
    """The jobs with what the queue knows of a new one. Without `on_disk`, no executable is measured."""
    owner, host = user_name(), os.uname().nodename
    known = Ad({"Owner": owner, "User": f"{owner}@{host}", own_attributes.UMASK: _umask()})
    if after:
        known[own_attributes.AFTER] = tuple(sorted(set(after)))
    states = {held: known | machine.initial(held, now) for held in (False, True)}

    @functools.lru_cache(64)
    def defaults(cluster: int, executable: str) -> Ad:
        size = os.path.getsize(executable) if on_disk and os.path.isfile(executable) else 0
        return standard.defaults(divide_up(size, KIB) or 1) | {"GlobalJobId": f"{host}#{cluster}.0#{now}"}

    def with_state(job: Description) -> Description:
        ad = defaults(job.ad.integer("ClusterId"), job.ad.text("Cmd")) | job.ad
        ad.merge(states[is_held(ad)])
        if spooled.awaits_inputs(job.ad):
            ad.merge({name: job.ad.value(name) for name in ("HoldReason", "HoldReasonCode")})
        if ad.has_any(timing.READS):
            ad.merge(timing.schedule(ad, now))
        return Description(ad, job.commands)

    return variants(map(with_state, descriptions))


def _umask() -> int:
    """`os.umask` can't read it without changing it under a host program's other threads."""
    with open("/proc/self/status", "rb") as status:
        return next((int(line.split()[1], 8) for line in status if line.startswith(b"Umask:")), 0o022)


def _demand(store: Store, candidates: Candidates, job: Description) -> int:
    with store.transaction(durable=False):
        return candidates.add_demand(store.endpoints, job.ad)
