from hypothesis import given, settings
from hypothesis import strategies as st

from backends.halving import by_halves


@settings(derandomize=True)
@given(st.lists(st.booleans(), max_size=64))
def test_only_the_bad_items_fail_and_few_calls_find_them(is_bad):
    calls = []

    def call(part):
        calls.append(part)
        if not any(is_bad[n] for n in part):
            return [(n, False) for n in part]
        return None if len(part) > 1 else [(part[0], True)]

    assert [each for result in by_halves(call, range(len(is_bad))) for each in result] == list(enumerate(is_bad))
    assert all(calls) and len(calls) <= 1 + 2 * 6 * sum(is_bad)


def test_no_call_is_made_once_the_caller_stops():
    calls = []
    next(by_halves(lambda part: calls.append(part) or (None if len(part) > 1 else part), "ab"))
    assert calls == ["ab", "a"]
