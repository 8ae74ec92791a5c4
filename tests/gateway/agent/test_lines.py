"""The dispatcher looks only at the front of each line, and still reaches every job that can start."""

import contextlib
import sqlite3

import pytest

from gateway import Gateway
from gateway.agent.dispatch import Dispatcher
from gateway.agent.live_config import LiveConfig
from gateway.agent.polling import Budgets
from gateway.agent.postponed import Postponed
from gateway.agent.site_worker import SiteWorker
from gateway.store import schema
from gateway.store.database import Store
from gateway.store.home import Home
from tests.support import fake_site
from tests.support.jobs import send, settled
from tests.support.user import User

TRUE = "executable = /bin/true\n"
SHAPES = {
    "different requests": lambda count: [f"request_memory = 10 + $(Process)\nqueue {count}"],
    "that fit no gap": lambda count: [f"request_memory = 600 + $(Process)\nqueue {count}"],
    "that fit nowhere": lambda count: [f"request_memory = 9000 + $(Process)\nqueue {count}"],
    "brokered": lambda count: [f"grid_resource = auto local\nrequest_memory = 10 + $(Process)\nqueue {count}"],
    "under one limit": lambda count: [f"concurrency_limits = one\nrequest_memory = 10 + $(Process)\nqueue {count}"],
    "with expressions": lambda count: [f"request_memory = NumJobStarts + 10 + $(Process)\nqueue {count}"],
    "one-job clusters": lambda count: ["grid_resource = auto local\nqueue"] * count,
}


def steps_of_a_round(folder, files):
    """SQLite's own count of its work, once the pool has filled."""
    user = User(folder, "[pool]\ncpus = 2\nmemory = 1000\n[concurrency_limits]\none = 1\n")
    user.run("agent", "stop")
    for text in files:
        Gateway(user.home).submit(text=TRUE + text)
    home, steps = Home.find(user.home), []
    with schema.connect(home.database) as connection:
        store, live, postponed = Store(home, connection), LiveConfig(home), Postponed()
        worker = SiteWorker(store, store.endpoints.get(1), live, Budgets(store), postponed, lambda answer: None)
        dispatcher = Dispatcher(store, live, lambda endpoint: worker, postponed)
        with contextlib.closing(worker), store.transaction():
            for _ in range(6):
                dispatcher.dispatch()
                postponed.catch_up()
            connection.set_progress_handler(lambda: steps.append(1), 1)
            dispatcher.dispatch()
    return len(steps)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_round_does_not_grow_with_the_queue(tmp_path, shape):
    few, many = (steps_of_a_round(tmp_path / str(count), SHAPES[shape](count)) for count in (30, 300))
    assert 0 < many <= 1.2 * few


def test_a_job_starts_behind_any_number_that_cannot(user):
    user.configure("[pool]\ncpus = 2\nmemory = 1000\n")
    user.submit(f"{TRUE}request_memory = 9000 + $(Process)\nqueue 100")
    user.wait(user.submit(f"{TRUE}queue 3"), seconds=60)
    user.configure('[pool]\ncpus = 2\nmemory = 20000\nstart = "ProcId == 70"\n')
    user.wait("1.70", seconds=60)


def test_a_job_that_takes_no_slot_passes_a_full_pool(user):
    user.configure("[pool]\ncpus = 1\n")
    user.submit("executable = /bin/sleep\narguments = 100\nrequest_memory = 100 + $(Process)\nqueue 50")
    user.wait(user.submit(f"{TRUE}universe = scheduler\nqueue"), seconds=60)


def test_different_requests_start_in_order_of_priority_and_age(user):
    user.configure("[pool]\ncpus = 1\n")
    user.run("agent", "stop")
    send(user, "local", "echo $1 >>order", "request_memory = 500 - $(Process)", count=30)
    user.run("prio", "+1", "1.25")
    user.run("qedit", "1.3", "RequestMemory", "470")
    user.run("agent", "start")
    user.wait(1)
    assert list(map(int, user.read("order").split())) == [25, *range(25), *range(26, 30)]


def test_the_stored_loads_are_the_sums_of_the_attempts(user):
    fake_site.install(user, "far")
    clusters = [send(user, site, "sleep 100", "request_memory = 50", count=2) for site in ("far", "local")]
    settled(user, send(user, "far", "true"))
    user.await_job(clusters[1], JobStatus=2)
    user.run("hold", f"{clusters[0]}.0")
    user.run("agent", "stop")
    sums = "SELECT route, COUNT(*), SUM(NOT running), SUM(cpus), SUM(memory), SUM(gpus) FROM attempts WHERE phase < 4"
    with contextlib.closing(sqlite3.connect(user.home / "store.sqlite")) as store:
        expected = store.execute(f"{sums} GROUP BY route").fetchall()
        assert store.execute("SELECT * FROM loads WHERE jobs").fetchall() == expected != []
    user.run("agent", "start")
