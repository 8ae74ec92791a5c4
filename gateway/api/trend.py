"""How many jobs were in each state over time, and how many ended."""

from collections import Counter, defaultdict
from collections.abc import Mapping

WINDOWS = {"10m": 600, "1h": 3600, "1d": 86400, "7d": 7 * 86400}  # seconds
POINTS = 60
_LATELY = 60  # seconds

QUEUED = ("idle", "running", "held")
ENDED = ("succeeded", "failed", "removed")


class Trend:
    """Keeps the moves between states, summed into POINTS intervals for each window."""

    def __init__(self) -> None:
        self._intervals: dict[int, defaultdict[int, Counter[tuple[str, str]]]] = {
            seconds // POINTS: defaultdict(Counter) for seconds in (_LATELY, *WINDOWS.values())
        }

    def add(self, moves: Mapping[tuple[int, str, str], int], now: float) -> None:
        """Record moves, which count jobs by time, old state and new state."""
        for step, intervals in self._intervals.items():
            oldest = int(now) // step - POINTS
            for (when, old, new), count in moves.items():
                if when // step > oldest:
                    intervals[min(when, int(now)) // step][old, new] += count
            for interval in [interval for interval in intervals if interval <= oldest]:
                del intervals[interval]

    def ended_lately(self, now: float) -> int:
        """Return how many jobs have succeeded or failed in the last minute."""
        step = _LATELY // POINTS
        recent = (moves for interval, moves in self._intervals[step].items() if interval * step > now - _LATELY)
        return sum(count for moves in recent for (_, new), count in moves.items() if new in ("succeeded", "failed"))

    def series(self, window: str, counts: Mapping[str, int], now: float) -> dict[str, object]:
        """Return each interval's closing queue and its endings, worked back from the present `counts`."""
        step = WINDOWS[window] // POINTS
        last, level = int(now) // step, Counter(counts)
        points = []
        for interval in range(last, last - POINTS, -1):
            point = {"time": interval * step, **{state: level[state] for state in QUEUED}, **dict.fromkeys(ENDED, 0)}
            for (old, new), count in self._intervals[step].get(interval, Counter()).items():
                level[old] += count
                level[new] -= count
                if new in ENDED:
                    point[new] += count
            points.append(point)
        return {"step": step, "points": points[::-1], "lately": self.ended_lately(now)}
