import random
import time
from collections import Counter

import pytest

from gateway import Gateway
from gateway.api import board as board_module
from gateway.api.board import STATES, Board, state_of
from gateway.api.trend import Trend
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.selection import Selection


@pytest.fixture
def gate(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    return Gateway(user.home)


@pytest.fixture
def store(user):
    with open_store(Home.find(user.home)) as store:
        yield store


def check(board, store):
    board.catch_up(store)
    truth = {job.id: state_of(job.ad) for job in store.jobs.every(Selection())}
    assert +board.counts == Counter(truth.values())
    assert {job: state for state in STATES for job in board.listing(Selection(), state, None)[1]} == truth
    assert sorted(job for jobs in board.holds.values() for job in jobs) == [j for j in truth if truth[j] == "held"]
    *_, before, latest = board.trend.series("7d", board.counts, time.time())["points"]
    assert latest["held"] == board.counts["held"] and min(before.values()) >= 0


def test_a_board_kept_up_and_a_fresh_one_both_match_the_store(gate, store, user, monkeypatch):
    monkeypatch.setattr(board_module, "_EVENTS_AT_ONCE", 7)
    user.script("job.sh", "exit $(($1 % 3))")
    kept, choose = Board(store.gateway_id), random.Random(1).choice
    for extra in ("", "hold = true", "success_exit_code = 1\nmax_retries = 1", "on_exit_hold = ExitCode == 2"):
        gate.submit(text=f"executable = job.sh\narguments = $(Process)\n{extra}\nqueue 4")
    for _ in range(3):
        for _ in range(8):
            choose((gate.hold, gate.release, gate.retry, gate.remove))(f"{choose('1234')}.{choose('0123')}")
            kept.catch_up(store)
        gate.wait(1, 2, 3, 4, timeout=120)
        check(kept, store)
        check(Board(store.gateway_id), store)
    assert all(kept.counts[state] for state in ("held", "succeeded", "failed", "removed"))


def test_a_refresh_does_no_more_work_with_more_jobs(gate, store):
    board, steps = Board(store.gateway_id), []
    for size in (2, 2000):
        cluster = gate.submit(text=f"executable = /bin/true\nhold = true\nqueue {size}").cluster
        board.catch_up(store)
        gate.remove(f"{cluster}.1")
        steps.append(taken := [])
        store._connection.set_progress_handler(lambda taken=taken: taken.append(1), 1)
        board.catch_up(store)
        store._connection.set_progress_handler(None, 1)
    assert board.counts["removed"] == 2 and len(steps[1]) < 2 * len(steps[0])


def test_reasons_that_differ_only_in_numbers_are_one_cause(gate, store, user):
    user.run("agent", "stop")
    gate.submit(text="executable = /bin/true\nqueue 3")
    for proc, reason in enumerate(("no out.7", "no out.12", "disk full")):
        gate.hold(f"1.{proc}", reason=reason)
    board = Board(store.gateway_id)
    board.catch_up(store)
    assert sorted(map(len, board.holds.values())) == [1, 2]


def test_the_trend_is_worked_back_from_the_present():
    trend, now = Trend(), 6005
    moves = {(100, "", "idle"): 5, (5985, "idle", "running"): 3, (5995, "running", "failed"): 1}
    trend.add(moves | {(6001, "running", "succeeded"): 2}, now)
    points = trend.series("10m", {"idle": 2, "failed": 1, "succeeded": 2}, now)["points"]
    rows = [tuple(point[key] for key in ("time", "idle", "running", "succeeded", "failed")) for point in points[-4:]]
    assert rows == [(5970, 5, 0, 0, 0), (5980, 2, 3, 0, 0), (5990, 2, 2, 0, 1), (6000, 2, 0, 2, 0)]


def test_pruned_clusters_are_forgotten_though_as_many_are_new(gate, store, user):
    board, held = Board(store.gateway_id), "executable = /bin/true\nhold = true\nqueue 2"
    gate.submit(text=held)
    board.catch_up(store)
    gate.remove(1)
    user.run("prune", "--older-than", 0)
    gate.submit(text=held)
    check(board, store)
    assert list(board.batches) == [2]
