import pytest

from backends.base import HoldCode, Outcome, PermanentError, RemoteState, Report
from benchmarks.broker_simulation import simulate
from gateway.lifecycle import machine
from gateway.lifecycle.states import AttemptState, Endpoint, Phase
from gateway.placement.choice import Offer, Pace, Size, choose
from gateway.placement.health import Health, blame, site_fault
from translators.ad import Ad
from translators.classad import own_attributes

FREE, BUSY = Size(slots=10, free=10), Size(slots=10, waiting=50)


def test_rank_decides_then_the_expected_wait():
    busy, free = Offer("busy", size=BUSY), Offer("free", size=FREE)
    assert choose([busy, free], 1) is free
    assert choose([busy._replace(rank=1), free], 1).site == "busy"
    assert choose([busy._replace(rank=1, running=5, max_jobs=5), free], 1) is free
    assert choose([free._replace(idle=2, max_idle=2)], 1) is None


def test_free_slots_are_not_counted_twice_between_adverts():
    after_filling = Offer("site", running=1000, idle=334, size=Size(1000, 1000).after(started=1000))
    assert after_filling.limit == "max_idle" and not after_filling._replace(idle=300).limit


def test_the_last_jobs_are_kept_for_a_quicker_site():
    quick = Offer("quick", running=10, max_jobs=10, size=BUSY, pace=Pace(10, 5, 10))
    slow = Offer("slow", size=FREE, pace=Pace(0, 0, 1000))
    assert choose([quick, slow], 10_000) is slow and choose([quick, slow], 10) is None
    assert choose([quick, slow._replace(rank=1)], 10).site == "slow"
    assert choose([quick._replace(pace=Pace(10, 5000, 10)), slow], 10) is slow  # the quick one has stalled


def test_rests_double_up_to_half_an_hour_until_a_job_succeeds():
    health, now, rests = Health(), 0, []
    for _ in range(12):
        health = health.after_failure("broken", now)
        rests.append(max(0, health.rested_until - now))
        assert health.after_failure("a job sent before the rest", now).rested_until >= health.rested_until
        now += rests[-1]
    assert rests == [0, 0, 10, 20, 40, 80, 160, 320, 640, 1280, 1800, 1800]
    assert (
        not health.after_success().on_probation and health.after_success().rested("down", now).rested_until == now + 10
    )


@pytest.mark.parametrize(
    ("result", "moves", "counts"),
    [
        (PermanentError("refused"), True, True),
        (Report(RemoteState.STUCK, "held by the site"), True, True),
        (Outcome(failure=PermanentError("lost, and may have run")), False, True),
        (Outcome(failure=PermanentError("no interpreter", HoldCode.CANNOT_EXECUTE), ran=False), True, False),
        (PermanentError("no such input", HoldCode.INPUT_TRANSFER), False, False),
        (Outcome(failure=PermanentError("out of memory", HoldCode.OUT_OF_RESOURCES)), False, False),
        (Outcome(exit_code=1), False, False),
    ],
)
def test_whose_fault_a_failure_is(result, moves, counts):
    assert (bool(site_fault(result)), bool(blame(result))) == (moves, counts)


def test_a_small_simulation_ends_near_the_ideal():
    ideal, round_robin, brokered = simulate(seed=1, sites=8, jobs=15_000)
    assert ideal < brokered < 1.1 * ideal < round_robin


@pytest.mark.parametrize("sites", [None, ("a", "b")])
def test_an_eviction_is_a_move_only_for_a_brokered_job(sites):
    ad = Ad({"JobStatus": 1, own_attributes.SITES: sites})
    attempt = AttemptState("token", Endpoint(1, "a", "batch slurm", {}), 0, Phase.ENDED)
    step = machine.step(ad, attempt, Outcome(failure=PermanentError("NODE_FAIL"), evicted=True, ran=False), 0)
    assert [event.text for event in step.events] == (["Job moves on from a: NODE_FAIL"] if sites else [])
    assert not step.attempt.current and bool(step.attempt.moved) == bool(sites)
