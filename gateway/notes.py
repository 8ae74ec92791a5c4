"""What a user should know about jobs that do not move. `q` prints it, so it reads only what the agent has stored."""

import time
from collections.abc import Iterator

from gateway import broker, config
from gateway.agent import control
from gateway.demand import Demand
from gateway.store import Store
from gateway.store.attempts import Outstanding
from gateway.store.selection import Selection
from translators.errors import InputError

_MOST_DEMANDS = 200  # looking at more would make `q` slow
_MOST_SHOWN = 5
_EVERY_JOB = Selection()
_OLD_NEWS = 600  # seconds; far beyond the longest pause between polls
_DAY = 86400
_ARC_KEEPS_OUTPUTS = 7 * _DAY  # by default, from the job's end


def notes(store: Store, selection: Selection = _EVERY_JOB) -> list[str]:
    waiting = store.jobs.waiting_demands() if selection == _EVERY_JOB else store.jobs.demands_of_waiting(selection)
    demands = [store.routes.demand(demand) for demand in waiting[:_MOST_DEMANDS]]
    routes = None
    if selection != _EVERY_JOB:
        routes = store.attempts.routes_of(selection).union(*(demand.routes for demand in demands))
    return [*site_notes(store, routes), *[*_stalls(store, demands), *_misfits(store, demands)][:_MOST_SHOWN]]


def site_notes(store: Store, routes: set[int] | None = None) -> list[str]:
    """Of these routes, or of all."""
    found = []
    if control.is_stopped(store.home) and store.has_work():
        found.append("The agent is stopped, so no job moves on. Start it with `gridgate agent start`.")
    for outstanding in store.attempts.outstanding():
        if routes is not None and outstanding.route not in routes:
            continue
        site, health = store.routes.get(outstanding.route).site, store.routes.health(outstanding.route)
        if health.trouble:
            since = moment(health.trouble_since)
            found.append(f"Jobs wait for {site}, which is unreachable or unusable since {since}: {health.trouble}")
        found += old_news(store, outstanding)
    return list(dict.fromkeys(found))


def old_news(store: Store, outstanding: Outstanding) -> Iterator[str]:
    """These give times and not ages, so that `wait` can say each once."""
    route, health, now = store.routes.get(outstanding.route), store.routes.health(outstanding.route), time.time()
    heard = max(health.heard_at, outstanding.started) if outstanding.started else now
    if now - heard > _OLD_NEWS and not route.is_local:
        yield f"The last news from {route.site} is from {moment(heard)}; its jobs may have moved on since."
    unfetched = min(heard, outstanding.ended or now)
    if route.resource.split()[0] in ("arc", "nordugrid") and now - unfetched > _DAY:
        yield (
            f"Outputs at {route.site} may be deleted from {moment(unfetched + _ARC_KEEPS_OUTPUTS)} on, and have not "
            "been fetched: an ARC CE keeps them for 7 days by default."
        )


def moment(when: float) -> str:
    return time.strftime("%m/%d %H:%M", time.localtime(when))


def _stalls(store: Store, demands: list[Demand]) -> Iterator[str]:
    for demand in demands:
        if (reasons := store.routes.stall(demand.id)) and (turn := store.jobs.first_waiting(demand.id)):
            yield f"No site can take job {turn.job}, or any like it, now ({reasons}). See `gridgate why {turn.job}`."


def _misfits(store: Store, demands: list[Demand]) -> list[str]:
    local = [each for each in demands if not each.ad.value(broker.SITES) and store.routes.get(each.routes[0]).is_local]
    if not local:
        return []
    from gateway.pool import Pool

    try:
        # A running agent has sized the pool already, which spares `q` from looking for GPUs.
        described = store.routes.advert(local[0].routes[0])[1] if control.running_pid(store.home) else []
        settings = config.load(store.home)
        pool = Pool(settings.site(config.LOCAL), described) if described else Pool.of(store.home, settings)
    except InputError as error:
        return [f"The built-in pool can't be used: {error}"]
    return [
        f"Job {turn.job}, and any like it, can't start: {obstacle}."
        for demand in local
        if (obstacle := pool.match(demand.ad).obstacle) and (turn := store.jobs.first_waiting(demand.id))
    ]
