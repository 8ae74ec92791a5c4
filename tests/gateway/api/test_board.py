import random
import time
from collections import Counter

import pytest

from backends.base import HoldCode
from gateway import Gateway
from gateway.api import board as board_module
from gateway.api.board import STATES, Board, state_of
from gateway.api.hold_groups import hold_of
from gateway.api.trend import WINDOWS, Trend
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.selection import Selection
from translators.ad import Ad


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
    held = [job for group in board.holds.by_key.values() for job in group.joined]
    assert sorted(held) == sorted(board.holds.by_job) == [job for job in truth if truth[job] == "held"]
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


def test_holds_are_grouped_by_cause_and_a_persons_words_count_as_they_are():
    def groups(code, *reasons, batches=("sweep", "sweep")):
        ads = (Ad({"HoldReasonCode": code, "HoldReason": reason}) for reason in reasons)
        return len({hold_of(ad, batch).key for ad, batch in zip(ads, batches, strict=True)})

    assert groups(HoldCode.USER, "see ticket 4711", "see ticket 5200") == 2
    assert groups(HoldCode.OUT_OF_RESOURCES, "it used 130 MiB", "it used 97 MiB") == 1
    assert groups(HoldCode.SITE, "job 12 was cancelled", "job 13 was lost") == 2
    assert groups(HoldCode.INPUT_TRANSFER, "no liver.bam", "no lung.bam") == 1
    assert groups(HoldCode.CANNOT_EXECUTE, "no step1.py", "no step2.py", batches=("step1.py", "step2.py")) == 2


def test_the_last_minutes_endings_are_counted_whatever_the_window():
    trend, now = Trend(), 600_005
    burst = {(now - second, "running", "succeeded"): 12 for second in range(25)}
    trend.add(burst | {(now - 61, "running", "failed"): 7, (now - 3, "idle", "removed"): 9}, now)
    assert {trend.series(window, {}, now)["lately"] for window in WINDOWS} == {300}
    assert trend.ended_lately(now + 60) == 0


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
