"""Times and lengths of time, worded for people."""

import time

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def span(seconds: float) -> str:
    """The two largest units: `3 h 20 min`."""
    rest = max(0, int(seconds))
    parts: list[str] = []
    for name, size in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {name}" if count else "")
    return " ".join(filter(None, parts[:2])) or "0 s"


def time_left(expires: float | None, now: float) -> str:
    if expires is None:
        return "no expiry"
    return f"{span(expires - now)} left" if expires > now else "expired"


def moment(when: float) -> str:
    return time.strftime("%m/%d %H:%M", time.localtime(when))
