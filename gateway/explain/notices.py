"""What a user should know about jobs that do not move. `q` prints it, so it reads only what the agent has stored."""

import shlex
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress

from backends import registry
from gateway.errors import StoreError
from gateway.formatting import moment, span
from gateway.lifecycle.states import Status
from gateway.operations import dag_nodes
from gateway.placement.demand import Demand
from gateway.sites import config
from gateway.store import agent_failures, agent_lock, room
from gateway.store.attempts import Outstanding
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.restraints import unfinished_awaited
from gateway.store.selection import Selection
from translators.classad import own_attributes
from translators.errors import InputError
from translators.job import MIB
from translators.reasons import Cause, Reason

_MOST_DEMANDS = 200  # looking at more would make `q` slow
_MOST_SHOWN = 5
_EVERY_JOB = Selection()
_STALE = 600  # seconds; far beyond the longest pause between polls
_DAY = 86400
_SHORT, _MANY = 60, 50  # seconds, and jobs under way, that make a sweep worth packing


def notes(store: Store, selection: Selection = _EVERY_JOB, *, misfits: bool = True) -> list[str]:
    """`misfits` are the jobs that can never start in the built-in pool."""
    of_nodes = []
    if job := dag_nodes.dag_among(store, selection):
        from gateway.explain import dag

        of_nodes, selection = dag.notes(store, job.id.cluster), dag_nodes.with_nodes(store, selection)
    is_all = selection == _EVERY_JOB
    waiting = store.lines.demands(0, _MOST_DEMANDS) if is_all else store.jobs.demands_of_waiting(selection)
    demands = [store.endpoints.demand(demand) for demand in waiting[:_MOST_DEMANDS]]
    endpoints = None
    if not is_all:
        endpoints = store.attempts.endpoints_of(selection).union(*(demand.endpoints for demand in demands))
    of_jobs = [*_stalls(store, demands), *_blocked(store, demands), *(_misfits(store, demands) if misfits else ())]
    return [*site_notes(store, endpoints), *of_jobs[:_MOST_SHOWN], *of_nodes]


def site_notes(store: Store, endpoints: set[int] | None = None) -> list[str]:
    """Of these endpoints, or of all."""
    found = [full.text] if (full := full_disk(store)) else []
    if agent_lock.is_stopped(store.home) and store.has_work():
        found.append("The agent is stopped, so no job moves on. Start it with `gridgate agent start`.")
    elif (trouble := agent_trouble(store.home)) and store.has_work():
        found.append(trouble.text)
    for outstanding in store.attempts.outstanding():
        if endpoints is not None and outstanding.endpoint not in endpoints:
            continue
        site, health = store.endpoints.get(outstanding.endpoint).site, store.endpoints.health(outstanding.endpoint)
        if health.trouble:
            since = moment(health.trouble_since)
            found.append(f"Jobs wait for {site}, which is unreachable or unusable since {since}: {health.trouble}")
        found += stale_status(store, outstanding)
    return list(dict.fromkeys(found))


def hints(store: Store) -> list[str]:
    """That a sweep of short jobs could be packed. Whoever asks first is told, once for a program at a site."""
    if not (sweep := store.run_times.unhinted(_SHORT, _MANY)):
        return []
    with suppress(sqlite3.OperationalError, StoreError), store.transaction(durable=False):  # as on a full disk
        if store.run_times.take_hint(sweep):
            site, each = store.endpoints.get(sweep.endpoint).site, span(max(1, sweep.seconds))
            return [f"Hint: your jobs at {site} take about {each} each. With `submit --pack`, they go far faster."]
    return []


def full_disk(store: Store) -> Reason | None:
    if not room.is_full(store.home):
        return None
    text, (token, size) = f"The disk of {store.home.folder} is full.", room.largest_sandbox(store.home)
    if size < MIB or not (found := store.attempts.get(token)):
        return Reason(Cause.OTHER, f"{text} Free some space on it.")
    cure = f"gridgate rm {found[0]}"
    return Reason(Cause.OTHER, f"{text} Job {found[0]} has {size // MIB} MiB there, which `{cure}` would free.", cure)


def agent_trouble(home: Home) -> Reason | None:
    """Why no agent works, although the user has not stopped it."""
    if foreign := agent_lock.foreign_lock(home):
        return Reason(Cause.OTHER, f"No agent can start here: {foreign}.", "gridgate agent start --take-over")
    if error := agent_failures.repeated(home):
        text = f"The agent keeps failing, so jobs may not move on: {error}. Its log is {home.agent_log}."
        return Reason(Cause.OTHER, text, shlex.join(["tail", str(home.agent_log)]))
    return None


def stale_status(store: Store, outstanding: Outstanding) -> Iterator[str]:
    """These give times and not ages, so that `wait` can say each once."""
    endpoint, health = store.endpoints.get(outstanding.endpoint), store.endpoints.health(outstanding.endpoint)
    now = time.time()
    heard = max(health.heard_at, outstanding.started) if outstanding.started else now
    if now - heard > _STALE and not endpoint.is_local:
        yield f"The last news from {endpoint.site} is from {moment(heard)}; its jobs may have moved on since."
    unfetched = min(heard, outstanding.ended or now)
    if now - unfetched > _DAY and (kept := registry.kind_of(endpoint.resource).keeps_outputs_for):
        yield (
            f"Outputs at {endpoint.site} may be deleted from {moment(unfetched + kept)} on, and have not "
            f"been fetched: such a site keeps them for {kept / _DAY:g} days by default."
        )


def _stalls(store: Store, demands: list[Demand]) -> Iterator[str]:
    for demand in demands:
        stall = store.endpoints.stall(demand.id)
        if stall and stall.code in (Cause.NO_FIT, Cause.BUDGET) and (first := store.jobs.first_waiting(demand.id)):
            why = f"{store.endpoints.get(demand.endpoints[0]).site}: {stall}" if stall.code is Cause.BUDGET else stall
            yield f"No site can take job {first.job}, or any like it, now ({why}). See `gridgate why {first.job}`."


def _blocked(store: Store, demands: list[Demand]) -> Iterator[str]:
    for demand in demands:
        earlier = unfinished_awaited(store, demand.ad)
        if earlier and (block := after_failures(store, earlier)) and (first := store.jobs.first_waiting(demand.id)):
            yield f"Job {first.job} waits for cluster {earlier}. {block.text}"


def after_failures(store: Store, cluster: int) -> Reason | None:
    """What keeps the jobs waiting that were submitted `--after` this cluster, if time alone won't mend it."""
    statuses = [job.status for job in store.jobs.unsuccessful(Selection((cluster,)))]
    if removed := statuses.count(Status.REMOVED):
        text = f"{removed:,} of that cluster's jobs were removed, and can't succeed; submit this one without --after."
        return Reason(Cause.OTHER, text)
    text = (
        f"{len(statuses):,} of that cluster's jobs failed; it starts once `gridgate retry {cluster}` has mended them."
    )
    return Reason(Cause.OTHER, text, f"gridgate report {cluster}") if statuses else None


def _misfits(store: Store, demands: list[Demand]) -> list[str]:
    local = [
        each
        for each in demands
        if not each.ad.value(own_attributes.SITES) and store.endpoints.get(each.endpoints[0]).is_local
    ]
    if not local:
        return []
    from gateway.placement.local_pool import LocalPool  # the matcher is slow to import
    from gateway.sites import connect

    try:
        # A running agent has sized the pool already, which spares `q` from looking for GPUs.
        described = store.endpoints.machine_ads(local[0].endpoints[0])[1] if agent_lock.is_running(store.home) else []
        loaded = config.load(store.home)
        pool = LocalPool(loaded.site(config.LOCAL), described) if described else connect.local_pool(store.home, loaded)
    except InputError as error:
        return [f"The built-in pool can't be used: {error}"]
    return [
        f"Job {first.job}, and any like it, can't start: {obstacle}."
        for demand in local
        if (obstacle := pool.match(demand.ad).obstacle) and (first := store.jobs.first_waiting(demand.id))
    ]
