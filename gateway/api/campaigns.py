"""A campaign's report for the page: the figures of `gridgate report`, each with the words that it prints for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gateway.explain import report, report_text
from gateway.explain.failures import Failure
from gateway.explain.requests import Use
from gateway.formatting import span
from gateway.lifecycle import policy
from gateway.lifecycle.states import JobId
from gateway.operations import dag_nodes, query, sites
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.selection import Selection, is_id


@dataclass(frozen=True)
class DagFacts:
    cluster: int
    file: str
    is_alive: bool
    has_failed: bool


def last_change(home: Home) -> int:
    with query.opened(home) as store:
        return store.dags.last_event()


def is_alive(home: Home, dag: int) -> bool:
    with query.opened(home) as store:
        return dag_nodes.is_alive(store, dag)


def describe(home: Home, name: str, *, with_members: bool) -> dict[str, Any]:
    """A cause can have a great many jobs, so they are all listed only `with_members`."""
    with query.opened(home) as store:
        version = store.dags.last_event()
        campaign = report.of(store, [name])
        dag, site_names = _dag(store, name), sites.names(store)
    shown = campaign.failures if with_members else campaign.failures[: report_text.MOST_FAILURES]
    is_moving = campaign.jobs["running"] or (dag and dag.is_alive)
    return {
        "version": None if is_moving else version,  # the report stays as it is until there is a later event
        "name": campaign.name,
        "headline": report_text.headline(campaign),
        "jobs": campaign.jobs,
        "dag": dag,
        "site_names": site_names,
        "failures": [_failure(each, with_members) for each in shown],
        "cause_count": len(campaign.failures),
        "programs": [
            {
                "program": each.program,
                "name": report_text.name(campaign, each),
                "runs": each.runs,
                "memory": _use(each.memory, report_text.memory(each), report_text.megabytes),
                "time": _use(each.time, report_text.time(each), span),
            }
            for each in campaign.programs
        ],
        "more_programs": campaign.more_programs,
        "times": [{"name": what, "value": value, "text": span(value)} for what, value in campaign.seconds.items()],
        "sites": [
            {"name": each.site, "value": each.core_hours, "text": report_text.site_cost(each).strip()}
            for each in campaign.sites
        ],
    }


def _dag(store: Store, name: str) -> DagFacts | None:
    """Of the DAGs that the name means, the latest that is no part of another of them."""
    if is_id(name):
        job = dag_nodes.dag_among(store, Selection.of([name]))
    else:
        dags = store.dags.among(report.clusters_called(store, name))
        jobs = filter(None, (store.jobs.get(JobId(dag, 0)) for dag in sorted(dags, reverse=True)))
        job = next((each for each in jobs if each.ad.integer("DAGManJobId") not in dags), None)
    if not job:
        return None
    dag = job.id.cluster
    file = store.dags.file(dag) if store.dags.state(dag) else ""
    return DagFacts(dag, file, dag_nodes.is_alive(store, dag), policy.failed(job.ad))


def _failure(failure: Failure, with_members: bool) -> dict[str, Any]:
    most = None if with_members else 1
    words = {"cause": report_text.cause(failure), "members": report_text.members(failure, more=" ...")}
    return vars(failure) | words | {"jobs": failure.jobs[:most], "nodes": failure.nodes[:most]}


def _use(use: Use | None, text: str, amount: Callable[[float], str]) -> dict[str, Any]:
    if not use:
        return {"text": text}
    amounts = {"asked for": use.requested, "used at most": use.peak, "next time": use.suggested}
    return {
        "text": text,
        "bars": use.bars,
        "edges": [amount(use.bar_width * bar) for bar in range(len(use.bars) + 1)],
        "amounts": [
            {"name": name, "value": value, "text": amount(value)}
            for name, value in amounts.items()
            if value is not None
        ],
    }
