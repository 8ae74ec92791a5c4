"""How many jobs were in each state over time, and how many ended."""

from collections import Counter, defaultdict
from collections.abc import Mapping

WINDOWS = {"10m": 600, "1h": 3600, "1d": 86400, "7d": 7 * 86400}  # seconds
POINTS = 60

QUEUED = ("idle", "running", "held")
ENDED = ("succeeded", "failed", "removed")


class Trend:
    """Keeps the moves between states, summed into POINTS slots for each window."""

    def __init__(self) -> None:
        self._slots: dict[int, defaultdict[int, Counter[tuple[str, str]]]] = {
            seconds // POINTS: defaultdict(Counter) for seconds in WINDOWS.values()
        }

    def add(self, moves: Mapping[tuple[int, str, str], int], now: float) -> None:
        """`moves` counts jobs by time, old state and new state."""
        for step, slots in self._slots.items():
            oldest = int(now) // step - POINTS
            for (when, old, new), count in moves.items():
                if when // step > oldest:
                    slots[min(when, int(now)) // step][old, new] += count
            for slot in [slot for slot in slots if slot <= oldest]:
                del slots[slot]

    def series(self, window: str, counts: Mapping[str, int], now: float) -> dict[str, object]:
        """Worked backwards from the present `counts`: the queue at the end of each slot, and the endings within it."""
        step = WINDOWS[window] // POINTS
        last, level = int(now) // step, Counter(counts)
        points = []
        for slot in range(last, last - POINTS, -1):
            point = {"time": slot * step, **{state: level[state] for state in QUEUED}, **dict.fromkeys(ENDED, 0)}
            for (old, new), count in self._slots[step].get(slot, Counter()).items():
                level[old] += count
                level[new] -= count
                if new in ENDED:
                    point[new] += count
            points.append(point)
        return {"step": step, "points": points[::-1]}
