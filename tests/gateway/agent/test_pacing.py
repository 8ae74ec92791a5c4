import itertools

import pytest

from gateway.agent.pacing import Backoff, PollClock


def pauses(min_poll, *, busy, count=300):
    clock, times = PollClock(0), [0.0]
    clock.min_poll = min_poll
    for _ in range(count):
        clock.polled(times[-1])
        if busy:
            clock.prompt(times[-1])
        times.append(clock.due)
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def test_polls_start_quick_and_slow_to_one_a_minute_while_nothing_changes():
    quiet = pauses(0.25, busy=False)
    assert (quiet[0], quiet[-1], max(quiet)) == pytest.approx((0.25, 60, 60))


def test_a_site_that_is_always_busy_is_not_polled_quickly_for_long():
    busy = pauses(0.25, busy=True)
    assert (busy[0], busy[-1]) == pytest.approx((0.25, 5))


def test_min_poll_holds_whatever_happens():
    assert min(pauses(120, busy=True) + pauses(120, busy=False)) == 120


def test_back_off_doubles_up_to_a_minute():
    backoff, waits = Backoff(), []
    for _ in range(9):
        backoff.fail(0)
        waits.append(backoff.until)
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60, 60]
    backoff.shorten()
    assert backoff.until == 5
