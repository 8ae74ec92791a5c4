"""The reads that the command line's tables and the web page need, on one open store."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gateway.explain import notices
from gateway.lifecycle import policy
from gateway.lifecycle.states import Status
from gateway.operations import dag_nodes, query, waiting
from gateway.operations.constraints import narrow
from gateway.operations.records import Progress
from gateway.sites.config import LOCAL
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from gateway.store.overview import Member
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.classad import classads, own_attributes
from translators.errors import InputError

if TYPE_CHECKING:
    from backends.base import Site
    from gateway.api.board import Board
    from gateway.operations.sites import SiteState


class JobFilter(NamedTuple):
    """Which of the queue's jobs to read. A job must meet every field that is set."""

    ids: Sequence[str] = ()
    constraint: str = ""
    status: Status | None = None
    site: str | None = None  # it is there, or may go there; named as for `-pool`
    remote_only: bool = False  # it is at, or may go to, a site other than the built-in pool
    limit: int | None = None


class Pack(NamedTuple):
    """A pack that is at a site."""

    token: str
    site: str
    remote_id: str
    members: dict[str, Status]  # the jobs that have not left it, by id


class QueueView:
    """Reads the queue through one open store. Its iterators are lazy, so use them before the view is closed."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def queued(self, wanted: JobFilter) -> Iterator[Ad]:
        return (job.ad for job in self._queued(wanted))

    def history(
        self, ids: Sequence[str], constraint: str, *, oldest_first: bool, since: str | None, scan_limit: int | None
    ) -> Iterator[Ad]:
        """Yield jobs that have left. With the expression `since`, only those that left after the last to meet it."""
        read = self._store.jobs.history
        selection, constraint = (Selection.of(ids), constraint) if ids or scan_limit is not None else narrow(constraint)
        jobs = read(selection, oldest_first=oldest_first)
        if since is not None and (mark := next(iter(query.find(read, Selection(), since)), None)):
            later = {job.id for job in itertools.takewhile(lambda job: job.id != mark.id, read(Selection()))}
            jobs = (job for job in jobs if job.id in later)
        return (job.ad for job in query.matching(itertools.islice(jobs, scan_limit), constraint))

    def runs(self, ids: Sequence[str], constraint: str, *, oldest_first: bool, since: str | None) -> Iterator[Ad]:
        """Yield a job's ad for each of its runs, with that run's figures laid over it."""
        runs = self._store.runs.read(Selection.of(ids), oldest_first=oldest_first and since is None)
        jobs: Iterable[StoredJob] = (
            job._replace(ad=job.ad | figures) for name, figures in runs if (job := self._store.jobs.get(name))
        )
        if since is not None:
            is_mark = classads.matcher(classads.parse(since))
            jobs = list(itertools.takewhile(lambda job: not is_mark(job.ad), jobs))[:: -1 if oldest_first else 1]
        return (job.ad for job in query.matching(jobs, constraint))

    def job(self, job_id: str) -> Ad | None:
        """Return a job of the queue or the history. A cluster's number names none."""
        named = Selection.of([job_id]).jobs
        stored = self._store.jobs.get(named[0]) if named else None
        return stored.ad if stored else None

    def counts(self, *ids: int) -> Counter[Status]:
        """Count the queued jobs of these clusters, or of all."""
        return self._store.jobs.counts(Selection(ids))

    def tally(self) -> Counter[int]:
        """Count all queued jobs by their JobStatus. Unlike `counts`, it tells suspended jobs from running ones."""
        return self._store.jobs.tally()

    def cluster_size(self, cluster: int) -> int:
        return self._store.jobs.cluster_size(cluster)

    def notes(self, ids: Sequence[str] = ()) -> list[str]:
        """Say what keeps these jobs, or any, waiting."""
        return notices.notes(self._store, Selection.of(ids))

    def hints(self) -> list[str]:
        """Give the advice that is due. Each is given once, so show it."""
        return notices.hints(self._store)

    def site_notes(self) -> list[str]:
        """Say which sites keep jobs waiting, and whether the agent is stopped."""
        return notices.site_notes(self._store)

    def analysis(self, wanted: JobFilter, *, in_detail: bool, against: str | None) -> Iterator[str]:
        """Yield the lines of `q -analyze`. `against` names a site to match the jobs with, in place of their own."""
        from gateway.explain.analyze import Analyst

        site = None if against is None else self._site(against)
        return Analyst(self._store, in_detail=in_detail, site=site).report(self._queued(wanted))

    def site_names(self) -> list[str]:
        from gateway.operations import sites

        return sites.names(self._store)

    def site_states(self) -> list["SiteState"]:
        from gateway.operations import sites

        return sites.states(self._store)

    def packs(self, most: int) -> tuple[int, list[Pack]]:
        """Return how many packs are at sites, and the oldest of them."""
        by_pack: dict[tuple[int, str], list[Member]] = {}
        packs = []
        with self._store.overview.snapshot():
            for member in self._store.overview.packed():
                by_pack.setdefault((member.endpoint, member.remote_id), []).append(member)
            for (endpoint, remote_id), members in itertools.islice(by_pack.items(), most):
                first = self._store.jobs.get(members[0].job)
                assert first is not None
                site = self._store.endpoints.get(endpoint).site
                statuses = {str(member.job): Status(member.status) for member in members}
                packs.append(Pack(first.ad.text(own_attributes.PACK), site, remote_id, statuses))
        return len(by_pack), packs

    def polling(self) -> Iterator[float]:
        """Yield the seconds passed, for ever, at a pace that suits another read of the queue."""
        return waiting.polling(self._store, None)

    def wait(
        self, ids: Sequence[str], *, until_held: bool, timeout: float | None, progress: Callable[[Progress], None]
    ) -> None:
        """Wait until these jobs, or with no ids all jobs, have left the queue or, if `until_held`, are held."""
        store, selection = self._store, query.known(self._store, ids)

        def notes(store: Store, selection: Selection) -> list[str]:
            return [*notices.notes(store, selection), *self.hints()]

        waiting.wait(store, selection, timeout=timeout, until_held=until_held, progress=progress, notes=notes)

    def cluster(self, cluster: int) -> Iterator[Ad]:
        """Yield the cluster's jobs, in the queue or the history."""
        return (job.ad for job in self._store.jobs.every(Selection((cluster,))))

    def queued_clusters(self) -> tuple[int, ...]:
        return self._store.jobs.queued_clusters()

    def last_cluster(self) -> int:
        return self._store.jobs.last_cluster()

    def unsuccessful(self, ids: Sequence[str]) -> Iterator[Ad]:
        return (job.ad for job in self._store.jobs.every(Selection.of(ids)) if not policy.succeeded(job.ad))

    def follow_log(
        self,
        log: str,
        ids: Sequence[str],
        *,
        timeout: float | None,
        enough: float | None,
        on_notes: Callable[[Sequence[str]], None],
    ) -> Iterator[waiting.LogEntry]:
        """Yield these jobs' entries in a user log until they, or `enough` of them, have ended."""

        def explain(pending: Selection) -> None:
            on_notes([*notices.notes(self._store, pending), *self.hints()])

        selection = Selection.of(ids)
        return waiting.follow_log(self._store, log, selection, timeout=timeout, enough=enough, on_pending=explain)

    def refreshed(self, board: "Board") -> "Board":
        """Bring a board up to date. Return a new one if it was made from another store."""
        if board.gateway_id != self._store.gateway_id:
            board = board.emptied(self._store.gateway_id)
        board.catch_up(self._store)
        return board

    def listing(
        self, board: "Board", ids: Sequence[str], *, state: str | None, after: str, constraint: str
    ) -> tuple[int, Iterator[Ad]]:
        """Return how many jobs have these ids and state, and those that follow `after` and meet the constraint."""
        last = Selection.of([after]).jobs if after else (None,)
        if not last:
            raise InputError("`after` takes the `next` of the page before, such as 12.99")
        total, listed = board.listing(Selection.of(ids), state, last[0])
        jobs = query.matching(filter(None, map(self._store.jobs.get, listed)), constraint)
        return total, (job.ad for job in jobs)

    def _queued(self, wanted: JobFilter) -> Iterator[StoredJob]:
        selection = dag_nodes.with_nodes(self._store, Selection.of(wanted.ids))
        jobs = query.find(lambda some: self._store.jobs.queued(some, wanted.status), selection, wanted.constraint)
        if wanted.remote_only:
            jobs = (job for job in jobs if job.ad.text("GridResource") or self._sites_of(job) != [LOCAL])
        if wanted.site is not None:
            site = self._site(wanted.site).name
            jobs = (job for job in jobs if site in self._sites_of(job))
        return itertools.islice(jobs, wanted.limit)

    def _sites_of(self, job: StoredJob) -> list[str]:
        """Return the site that has the job, or else those that it may go to."""
        if job.token:
            return [job.ad.text(own_attributes.SITE)]
        return [endpoint.site for endpoint in self._store.endpoints.of_demand(job.demand)]

    def _site(self, name: str) -> "Site":
        from gateway.operations import sites

        return sites.named(self._store.home, name)
