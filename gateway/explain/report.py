"""How a campaign has gone: its failures, what it asked for and used, where its time went, and what it cost.

The fields of these records are the keys of `gridgate report --json`.
"""

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from gateway.explain import failures, requests
from gateway.explain.failures import Failure
from gateway.explain.requests import Use
from gateway.lifecycle.costs import Cost
from gateway.lifecycle.nodes import NodeState, NodeStatus
from gateway.lifecycle.states import Status
from gateway.operations import query
from gateway.sites import config
from gateway.store.allowances import HOUR, Allowances
from gateway.store.database import Store
from gateway.store.jobs import Unsuccessful
from gateway.store.selection import Selection, is_id
from translators.errors import InputError

_MOST_PROGRAMS = 20


@dataclass(frozen=True)
class Program:
    program: str
    runs: int
    memory: Use | None
    time: Use | None


@dataclass(frozen=True)
class SiteCost:
    site: str
    runs: int
    core_hours: float
    budget: float | None  # core-hours
    budget_used: float | None  # by all runs that have ended there


@dataclass(frozen=True)
class Campaign:
    name: str
    jobs: dict[str, int]  # how many in all, and in each state
    failures: list[Failure]  # the most frequent first
    programs: list[Program]  # the costliest first
    more_programs: int  # how many are left out
    seconds: dict[str, float]  # waiting, moving and running, summed over all runs
    sites: list[SiteCost]


def of(store: Store, names: Sequence[str]) -> Campaign:
    """Each name is a cluster, a job, a batch name or a DAG's file. It reads no ad but those of failed jobs."""
    with store.overview.snapshot():
        scope = _Scope(store, names)
        selection, unsuccessful = scope.selection, store.jobs.unsuccessful(scope.selection)
        standing = [job for job in unsuccessful if scope.stands(job)]
        blamed = {job.cluster for job in standing}
        nodes = ((name, state) for name, state in scope.failed_nodes if state.cluster not in blamed)
        found = [*failures.of_jobs(store, standing), *failures.of_nodes(nodes)]
        by_program, running = store.runs.costs(selection), store.attempts.running_for(selection, time.time())
        costs = [cost for each in by_program.values() for cost in each]
        ranked = sorted(by_program.items(), key=lambda item: -sum(cost.cores * cost.seconds for cost in item[1]))
        return Campaign(
            name=" ".join(names),
            jobs=_counts(store, selection, standing, len(unsuccessful) - len(standing)),
            failures=sorted(found, key=lambda failure: -failure.count),
            programs=[
                Program(program, len(runs), requests.memory(runs), requests.time(runs))
                for program, runs in ranked[:_MOST_PROGRAMS]
            ],
            more_programs=max(0, len(ranked) - _MOST_PROGRAMS),
            seconds={
                "waiting": sum(cost.waited for cost in costs),
                "moving": sum(cost.moving for cost in costs),
                "running": round(sum(cost.seconds for cost in costs) + sum(each[2] for each in running)),
            },
            sites=_sites(store, costs, running),
        )


def clusters_called(store: Store, name: str) -> list[int]:
    """Those with this batch name, or else the DAGs that have run from this file."""
    of_file = (store.dags.of_file(path) for path in (os.path.abspath(name), os.path.realpath(name)))
    if found := store.jobs.of_batch(name) or next(filter(None, of_file), []):
        return found
    raise InputError(f"no cluster, batch or DAG file is called `{name}`; `gridgate q` and `gridgate history` list them")


class _Scope:
    """The jobs that the names mean. A DAG stands for its nodes' jobs, at any depth, and not for its own."""

    def __init__(self, store: Store, names: Sequence[str]) -> None:
        self._store = store
        self.failed_nodes: list[tuple[str, NodeState]] = []
        ids = [name for name in names if is_id(name)]
        named = query.known(store, ids)
        clusters = [
            *named.clusters,
            *(each for name in names if name not in ids for each in clusters_called(store, name)),
        ]
        dags = store.dags.among([*clusters, *(job.cluster for job in named.jobs)])
        below = store.dags.clusters_below(dags)
        own_jobs = {*dags, *store.dags.among(below)}
        self._of_dags = set(below)
        latest = {store.dags.file(dag): dag for dag in sorted(set(dags) - self._of_dags)}
        for dag in latest.values():
            self._add_failed_nodes(dag, own_jobs)
        self._current = {state.cluster for _, state in self.failed_nodes}
        chosen = tuple({*clusters, *below} - own_jobs)
        self.selection = Selection(chosen or (0,), tuple(job for job in named.jobs if job.cluster not in own_jobs))

    def stands(self, job: Unsuccessful) -> bool:
        """A node's job that has ended badly is no failure, if the node has succeeded or is tried again."""
        return job.cluster not in self._of_dags or job.status == Status.HELD or job.cluster in self._current

    def _add_failed_nodes(self, dag: int, dags: set[int]) -> None:
        for name, state in self._store.dags.nodes(dag, troubled=True).items():
            if state.status is NodeStatus.FAILED:
                before = len(self.failed_nodes)
                if state.cluster in dags:
                    self._add_failed_nodes(state.cluster, dags)
                if len(self.failed_nodes) == before:
                    self.failed_nodes.append((name, state))
        for subdag in self._store.dags.queued_subdags(dag):
            self._add_failed_nodes(subdag, dags)


def _counts(store: Store, selection: Selection, standing: list[Unsuccessful], superseded: int) -> dict[str, int]:
    total, queued = store.jobs.count(selection), store.jobs.counts(selection)
    ended = Counter(job.status for job in standing)
    others = {
        "failed": ended[Status.COMPLETED],
        "held": queued[Status.HELD],
        "removed": ended[Status.REMOVED],
        "superseded": superseded,
        "running": queued[Status.RUNNING],
        "idle": queued[Status.IDLE],
    }
    return {"total": total, "succeeded": total - sum(others.values()), **others}


def _sites(store: Store, costs: list[Cost], running: list[tuple[str, int, float, float]]) -> list[SiteCost]:
    runs, seconds = Counter(cost.site for cost in costs), dict[str, float]()
    for cost in costs:
        seconds[cost.site] = seconds.get(cost.site, 0) + cost.cores * cost.seconds
    for site, count, _, so_far in running:
        runs[site] += count
        seconds[site] = seconds.get(site, 0) + so_far
    ranked = sorted(seconds.items(), key=lambda item: -item[1])
    return [SiteCost(site, runs[site], total / HOUR, *_budget(store, site)) for site, total in ranked]


def _budget(store: Store, name: str) -> tuple[float | None, float | None]:
    with suppress(InputError):  # the site may have left the config
        if "budget" in (site := config.load(store.home).site(name)).settings:
            return site.settings["budget"], Allowances(store).spent(site) / HOUR
    return None, None
