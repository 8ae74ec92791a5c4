"""The agent is killed, loses answers or meets a full disk, and the site counts the runs. See `make test-crashes`."""

import random
import time

import pytest

from tests.support.disks import small_disk
from tests.support.tally import ACTING, EVERYWHERE, LONG, PACKED, REAL, SABOTEUR, Tally, everywhere
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(3600 if LONG else 900)

DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24) if LONG else (3,)
POINTS = [
    "after PREPARE",
    *(f"{when} {call}" for call in ACTING for when in ("before", "after", "lose")),
    *(f"inside {call} {depth}" for call in ACTING for depth in DEPTHS),
    "after POLL",
]


def met_at(place, points):
    """A job in the built-in pool is prepared as it starts, and needs no creating."""
    return [point for point in points if place != "local" or point.split()[1] not in ("PREPARE", "CREATE")]


@pytest.fixture(params=EVERYWHERE)
def tally(request):
    return Tally.at(request.param, request)


@pytest.mark.parametrize("tally", [*everywhere("arc", "ssh", "condor", "sge"), *PACKED], indirect=True)
def test_a_kill_or_a_lost_answer_at_every_step(tally):
    user = tally.user
    for point in met_at(tally.place, POINTS):
        tally.sabotage(point)
        if point.startswith("lose"):
            user.wait(tally.jobs[-1])  # this agent, with all that it remembers, must cope
        else:
            eventually(lambda: not user.agent_pid)
    user.run("agent", "start")
    tally.assert_each_ran_once()


@pytest.mark.parametrize("tally", [*(EVERYWHERE if LONG else ["local"]), *PACKED], indirect=True)
def test_answers_lost_at_random(tally):
    user = tally.user
    user.env["PYTHONPATH"] = str(SABOTEUR)
    order, lost = user.write(user.home / "sabotage", "lose-some 8"), user.write(user.home / "lost")
    while len(lost.read_text().split()) < (20 if LONG else 3):
        user.wait(tally.submit(2), seconds=900)
    order.unlink()
    tally.assert_each_ran_once()


@pytest.mark.sites
@pytest.mark.parametrize("tally", ["local", *(REAL if LONG else ())], indirect=True)
def test_a_disk_that_fills_at_every_step(tally):
    user = tally.user
    config = user.read(user.home / "config.toml")
    with small_disk(user.home) as (_, ballast):
        user.configure(config)
        for point in met_at(tally.place, [f"fill {call}" for call in ACTING]):
            tally.sabotage(point)
            eventually(lambda: ballast.exists() and ballast.stat().st_size > 4 << 20)
            time.sleep(2)
            ballast.unlink()
            user.wait(tally.jobs[-1])
        tally.assert_each_ran_once(disk_filled=True)


@pytest.mark.parametrize("tally", [*EVERYWHERE, *PACKED * LONG], indirect=True)
def test_kills_at_random_times(tally):
    chance = random.Random(8)
    kills, wanted = 0, 60 if LONG else 8
    while kills < wanted and len(tally.jobs) < 4 * wanted:
        tally.submit(2, seconds=chance.choice([0, 0, 1]))
        time.sleep(chance.uniform(0.1, 1.5))
        kills += tally.user.kill_agent()
    assert kills == wanted
    tally.assert_each_ran_once()


def test_removal_racing_with_completion(tally):
    """Either may win, and each does at least once. The ad, the log and the site agree, and nothing runs again."""
    cluster = tally.submit(12)
    certain_loser = tally.submit(1, seconds=600)
    for proc in random.Random(8).sample(range(11), 11):
        if proc % 3:
            eventually(lambda: tally.runs, 240, pause=0.01)
        tally.user.run("rm", f"{cluster}.{proc}", status=None)
    tally.user.run("rm", certain_loser)
    tally.user.wait(cluster, certain_loser)
    tally.user.run("rm", f"{cluster}.11", status=1)  # it has completed
    assert {ad["JobStatus"] for ad in tally.user.jobs().values()} == {3, 4}
    tally.assert_all_is_tidy()
    assert set(tally.runs.values()) == {1}
    for job, ad in tally.user.jobs().items():
        endings = [code for code in tally.logged()[job] if code in (5, 9)]
        assert endings == {3: [9], 4: [5]}[ad["JobStatus"]]
        assert ad["JobStatus"] == 3 or tally.user.read(f"out.{job}") == f"{job}\n"
