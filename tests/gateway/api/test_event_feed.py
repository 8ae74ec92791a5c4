import itertools

import pytest

from gateway import Event, Gateway, InputError, WaitTimeout

HELD = "executable = /bin/true\nhold = true\nqueue 2"


@pytest.fixture
def gate(user):
    return Gateway(user.home)


def test_a_reader_can_resume_after_any_event(gate, user):
    for _ in range(2):
        gate.remove(gate.submit(text=HELD).ids[0])
    gate.release(constraint="true")
    gate.wait(1, 2, timeout=120)
    for ids in ((), (2,), ("1.1", "2.0")):
        events = list(gate.events(*ids, after=""))
        assert {"aborted", "terminated"} < {event.kind for event in events}
        for index, event in enumerate(events):
            assert list(Gateway(user.home).events(*ids, after=event.cursor)) == events[index + 1 :]


def test_the_feed_takes_in_clusters_that_are_submitted_while_it_is_followed(gate, user):
    user.run("agent", "stop")
    gate.submit(text="executable = /bin/true\nqueue")
    feed, fixed = gate.events(after="", follow=True, timeout=120), gate.events(follow=True, timeout=120)
    assert next(feed).job == next(fixed).job == "1.0"
    gate.submit(text=HELD)
    assert [event.job for event in itertools.islice(feed, 2)] == ["2.0", "2.1"]
    with pytest.raises(WaitTimeout):
        list(gate.events(after="", follow=True, timeout=0))
    gate.remove(1)
    assert [(event.job, event.kind) for event in feed] == [("1.0", "aborted")]
    assert [event.job for event in fixed] == ["1.0"]


def test_a_cursor_outlives_the_pruning_of_its_event(gate):
    gate.remove(gate.submit(text=HELD).cluster)
    *_, last = gate.events(1)
    assert gate.prune(older_than=0) == {1: 2}
    gate.submit(text=HELD)
    assert [event.job for event in gate.events(after=last.cursor)] == ["2.0", "2.1"]


def test_a_cursor_of_another_queue_is_refused_at_the_call(gate, tmp_path):
    gate.submit(text=HELD)
    with pytest.raises(InputError, match="from another queue"):
        Gateway(tmp_path / "other").events(after=next(gate.events(1)).cursor)


def test_the_cursor_is_no_part_of_an_event_s_value(gate):
    gate.submit(text=HELD)
    event = next(gate.events(1))
    assert event == Event(job="1.0", time=event.time, kind="submitted", text=event.text)
