"""The agent is killed with -9, and the site counts the runs. `make test-crashes` runs many more kills."""

import random
import time
from pathlib import Path

import pytest

from tests.support.tally import EVERYWHERE, LONG, Tally
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(3600 if LONG else 900)

ACTING = ("CREATE", "START", "COLLECT", "CLEAN")
DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24) if LONG else (3,)
POINTS = [
    "after PREPARE",
    *(f"{when} {call}" for call in ACTING for when in ("before", "after", "lose")),
    *(f"inside {call} {depth}" for call in ACTING for depth in DEPTHS),
    "after POLL",
]


@pytest.fixture(params=EVERYWHERE)
def tally(request):
    tally = Tally.at(request.param, request)
    tally.user.env["PYTHONPATH"] = str(Path(__file__).with_name("saboteur"))
    return tally


def test_a_kill_or_a_lost_answer_at_every_step(tally):
    user = tally.user
    order = user.home / "sabotage"
    for point in POINTS:
        user.run("agent", "stop")
        tally.submit(2)
        order.write_text(point)
        user.run("agent", "start", status=None)
        eventually(lambda: not order.exists(), 240)
        if point.startswith("lose"):
            user.wait(tally.jobs[-1])  # this agent, with all that it remembers, must cope
        else:
            eventually(lambda: not user.agent_pid)
    user.run("agent", "start")
    tally.assert_each_ran_once()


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
