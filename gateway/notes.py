"""What a user should know about jobs that do not move: a stopped agent, a silent site, a job that fits nowhere."""

import time

from gateway import config
from gateway.agent import control
from gateway.store import Store
from translators.errors import InputError

_MOST_DEMANDS = 200  # looking at more would make `q` slow


def notes(store: Store) -> list[str]:
    found = []
    if control.is_stopped(store.home) and store.has_work():
        found.append("The agent is stopped, so no job moves on. Start it with `gridgate agent start`.")
    for route in map(store.routes.get, store.attempts.open_routes()):
        health = store.routes.health(route.id)
        if health.trouble:
            since = time.strftime("%m/%d %H:%M", time.localtime(health.trouble_since))
            found.append(
                f"Jobs wait for {route.site}, which is unreachable or unusable since {since}: {health.trouble}"
            )
    return [*dict.fromkeys(found), *_misfits(store)]


def _misfits(store: Store) -> list[str]:
    demands = [
        demand
        for demand in map(store.routes.demand, store.jobs.waiting_demands()[:_MOST_DEMANDS])
        if all(store.routes.get(route).is_local for route in demand.routes)
    ]
    if not demands:
        return []
    from gateway.pool import Pool

    try:
        pool = Pool.of(store.home, config.load(store.home))
    except InputError as error:
        return [f"The built-in pool can't be used: {error}"]
    return [
        f"Job {turn.cluster}.{turn.proc}, and any like it, can't start: {obstacle}."
        for demand in demands
        if (obstacle := pool.match(demand.ad).obstacle) and (turn := store.jobs.first_waiting(demand.id))
    ][:5]
