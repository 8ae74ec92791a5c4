"""The report of `gridgate q -analyze` and `-better-analyze`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from backends.base import Site
from gateway.explain import holds, remedies
from gateway.explain.notices import notes
from gateway.formatting import long_form
from gateway.lifecycle.states import Status
from gateway.placement import demand, match
from gateway.placement.fit import fit
from gateway.placement.match import START, Condition
from gateway.sites import config, connect
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from translators.ad import Ad, Expr
from translators.classad import classads, own_attributes
from translators.classad.own_attributes import WAIT_REASON
from translators.errors import GridgateError

_TELLING = ("jobstatus", "holdreason", "gridjobstatus", "batchqueue", "batchruntime", WAIT_REASON)
_MOST_KINDS = 200


class Analyst:
    def __init__(self, store: Store, *, in_detail: bool, site: Site | None) -> None:
        self._store = store
        self._config = config.load(store.home)
        self._in_detail = in_detail
        self._asked = site
        self._machines: dict[str, list[Ad] | GridgateError] = {}

    def report(self, jobs: Iterable[StoredJob]) -> Iterator[str]:
        """Yield the report's lines. Jobs of a cluster with the same requests and state are explained once."""
        kinds: dict[str, StoredJob] = {}
        sizes: Counter[str] = Counter()
        for job in jobs:
            kind = repr((job.id.cluster, job.demand, demand.shape(job.ad, _TELLING)))
            kinds.setdefault(kind, job)
            sizes[kind] += 1
        for kind, job in list(kinds.items())[:_MOST_KINDS]:
            yield from self._explain(job)
            if sizes[kind] > 1:
                yield ""
                yield f"The same goes for {sizes[kind] - 1} more of cluster {job.id.cluster}."
                yield f"Write {job.id.cluster} in place of {job.id} to mean the whole cluster."
        if len(kinds) > _MOST_KINDS:
            yield ""
            yield f"{sum(list(sizes.values())[_MOST_KINDS:])} more jobs are not shown; name those that you mean."
        if not kinds:
            yield ""
            yield "No such job is in the queue; `gridgate history` lists those that have left."
        for note in notes(self._store, misfits=False):
            yield from ("", note)

    def _explain(self, job: StoredJob) -> Iterator[str]:
        ad, status = job.ad, Status(job.ad.integer("JobStatus"))
        yield from ("", f"{_name(ad)}:  Job is {status.name.lower()}.")
        if status is Status.HELD:
            meaning = holds.explain_hold(ad)
            yield from ("", f"Hold reason: {ad.text('HoldReason')}", "", *meaning.text.split("\n"))
            yield f"To let it run: {meaning.cure}"
        elif ad.text("GridJobStatus"):
            yield f"At {ad.text(own_attributes.SITE)} it is: {ad.text('GridJobStatus')}"
        if ad.text(WAIT_REASON):
            yield f"It waits: {ad.text(WAIT_REASON)}"
        if self._asked:
            yield from self._against(self._asked, job)
        elif status is Status.IDLE or self._in_detail:
            for endpoint in self._store.endpoints.of_demand(job.demand):
                yield from self._against(self._config.site_for(endpoint.resource, endpoint.site), job)

    def _against(self, site: Site, job: StoredJob) -> Iterator[str]:
        machines = self._machines_of(site)
        if isinstance(machines, GridgateError):
            if self._asked:
                raise machines
            yield from ("", f"Can't ask {_called(site)} what it has: {machines}")
            return
        ad = match.as_matched(job.ad, site)
        needs = match.conditions(ad, machines)
        if self._in_detail:
            yield from _requirements(ad, needs, machines)
        yield from _summary(ad, needs, machines, _called(site))
        yield from ("", *self._verdict(site, job, ad, machines))

    def _verdict(self, site: Site, job: StoredJob, ad: Ad, machines: list[Ad]) -> list[str]:
        causes, cure = remedies.advice(ad, machines, [name for name in self._config.remote_pools if name != site.name])
        lines = [*causes, *[f"If the job can run that way: {cure}"] * bool(cure)]
        if ad.value(own_attributes.SITES):
            obstacle = fit(job.ad, self._store.jobs.commands(job), site, machines).obstacle
            if obstacle and not lines:
                return [f"It can't start: {obstacle}."]
            if lines and not obstacle:
                lines.append(f"Its route names only {site.name}, so it is sent there all the same.")
        elif lines and not site.kind.matches_requirements and ad.value("Requirements") is not True:
            lines.insert(0, "A batch system is sent only the simple conditions; `gridgate audit` shows which.")
        waits = ad.integer("JobStatus") == Status.IDLE and not self._asked
        return lines or [f"The job fits {_called(site)}" + (", and waits for its turn." if waits else ".")]

    def _machines_of(self, site: Site) -> list[Ad] | GridgateError:
        if site.name not in self._machines:
            try:
                if site.kind.gateway_allots_slots:
                    self._machines[site.name] = [connect.local_pool(self._store.home, self._config).machine]
                else:
                    with connect.connected(self._store.home, site) as backend:
                        self._machines[site.name] = match.advertised(site, backend.describe())
            except GridgateError as error:
                self._machines[site.name] = error
        return self._machines[site.name]


def _requirements(ad: Ad, needs: list[Condition], machines: Sequence[Ad]) -> Iterator[str]:
    yield from ("", f"The Requirements expression for job {_name(ad)} is", "")
    yield f"    {classads.unparse_old(ad.value('Requirements'))}"
    read = {name for need in needs for name in classads.references(Expr(need.clause.text))} - {"requirements"}
    if defined := long_form(ad, read or ["-"]).splitlines():
        yield from ("", f"Job {_name(ad)} defines the following attributes:", "", *(f"    {line}" for line in defined))
    yield from ("", f"The Requirements expression for job {_name(ad)} reduces to these conditions:", "")
    yield from ("         Slots", "Step    Matched  Condition", "-----  --------  ---------")
    for step, need in enumerate(needs):
        yield f"{f'[{step}]':<5}  {match.slots(machines, need.met):>8}  {need.text}"


def _summary(ad: Ad, needs: list[Condition], machines: Sequence[Ad], site: str) -> Iterator[str]:
    def meeting(chosen: list[Condition]) -> int:
        return match.slots(machines, (all(need.met[index] for need in chosen) for index in range(len(machines))))

    total, wanted, able = meeting([]), meeting([need for need in needs if need.source != START]), meeting(needs)
    yield from ("", f"{_name(ad)}:  Run analysis summary for {site}.  Of {total} machines,")
    yield f"{total - wanted:>7} are rejected by your job's requirements"
    yield f"{wanted - able:>7} reject your job because of their own requirements"
    yield f"{able:>7} are able to run your job"


def _called(site: Site) -> str:
    return "the built-in pool" if site.name == config.LOCAL else site.name


def _name(ad: Ad) -> str:
    return f"{ad.integer('ClusterId')}.{ad.integer('ProcId'):03}"
