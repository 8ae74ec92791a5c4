import time


def eventually(condition, timeout=60, pause=0.05):
    """The first true result of `condition()`. The time-out only keeps a failure from hanging."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(pause)
    return result
