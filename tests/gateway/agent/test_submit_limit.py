from hypothesis import given
from hypothesis import strategies as st

from gateway.agent.submit_limit import SubmitLimit


@given(st.integers(0, 300), st.integers(1, 700))
def test_any_limit_is_found_and_filled_in_few_calls(most, excess):
    limit, there, calls = SubmitLimit(), 0, 0
    limit.refused(0, most + excess, "full", now=0)
    while room := limit.room(there, now=0):
        calls += 1
        if there + room > most:
            limit.refused(there, room, "full", now=0)
        else:
            limit.accepted(there := there + room)
    assert there == most and calls <= (most + excess).bit_length() + 1


def test_room_is_saved_up_until_the_next_probe():
    limit = SubmitLimit()
    limit.refused(20, 1, "full", now=0)
    assert [limit.room(there, now=1) for there in (20, 17, 15)] == [0, 0, 5]
    assert [limit.room(there, now=60) for there in (20, 17)] == [1, 3]


def test_offers_double_once_the_limit_has_moved():
    limit, there, offers = SubmitLimit(), 20, []
    limit.refused(there, 1, "full", now=0)
    while there < 80:
        offers.append(limit.room(there, now=60))
        limit.accepted(there := there + offers[-1])
    assert offers == [1, 1, 2, 4, 8, 16, 32]
