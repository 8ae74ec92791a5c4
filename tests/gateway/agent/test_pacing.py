import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.agent.pacing import Backoff, PollClock, status_budget


def poll_times(min_poll, *, busy, budget=None, count=300, answer_seconds=0):
    clock, times = PollClock(0, min_poll, budget), [0.0]
    for _ in range(count):
        clock.polled(times[-1])
        clock.answered(times[-1] + answer_seconds)
        if busy:
            clock.prompt(times[-1])
        times.append(clock.due)
    return times


def pauses(*arguments, **options):
    return [later - earlier for earlier, later in itertools.pairwise(poll_times(*arguments, **options))]


def test_polls_start_quick_and_slow_to_one_a_minute_while_nothing_changes():
    quiet = pauses(0.25, busy=False, budget=status_budget())
    assert (quiet[0], quiet[-1], max(quiet)) == pytest.approx((0.25, 60, 60))


@given(st.lists(st.tuples(st.floats(0, 900), st.integers(1, 60)), max_size=6))
def test_no_span_of_time_has_more_than_the_burst_and_two_polls_a_minute(bouts):
    clock, now, times = PollClock(0, 0.25, status_budget()), 0, []
    for rest, polls in bouts:
        now += rest
        for _ in range(polls):
            clock.prompt(now)
            times.append(now := max(now, clock.due))
            clock.polled(now)
    spans = itertools.combinations(enumerate(times), 2)
    assert all(last - first + 1 <= 17 + (end - start) / 30 for (first, start), (last, end) in spans)


def test_cancels_count_but_never_stop_the_polls():
    budget = status_budget()
    for _ in range(1000):
        budget.charge_unavoidable(0)
    assert 30 < pauses(0.25, busy=True, budget=budget)[0] < 60


def test_a_slow_answer_slows_the_polls():
    assert set(pauses(0.25, busy=True, budget=status_budget(), answer_seconds=20)) == {120}


@pytest.mark.parametrize("min_poll", [0.25, 120])
def test_the_user_s_min_poll_replaces_the_budget(min_poll):
    assert set(pauses(min_poll, busy=True, answer_seconds=0.2)) == {min_poll}
    assert min(pauses(min_poll, busy=False)) == min_poll


def test_back_off_doubles_up_to_a_minute():
    backoff, waits = Backoff(), []
    for _ in range(9):
        backoff.fail(0)
        waits.append(backoff.until)
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60, 60]
    backoff.shorten()
    assert backoff.until == 5
