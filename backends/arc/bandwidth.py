"""How many jobs to create at once. A CE fails a job whose inputs are not all there 600 s after it was created."""

import threading
import time
from collections.abc import Sequence

from backends.base import Parcel

CE_PATIENCE = 600  # seconds
_BUDGET = CE_PATIENCE / 4
_FIRST_GUESS = 256 << 10  # bytes a second
_FILE_WEIGHT = 32 << 10  # a request costs about as much time as this many bytes


def weight(parcel: Parcel) -> int:
    sizes = [file.size for file in parcel.manifest.files] + [len(d.text) for d in parcel.translation.documents]
    return sum(sizes) + _FILE_WEIGHT * len(sizes)


class UploadBudget:
    def __init__(self) -> None:
        self._rate = float(_FIRST_GUESS)
        self._lock = threading.Lock()
        self._owed: dict[str, tuple[float, int]] = {}  # by token: when it was admitted, and its weight

    def admit(self, parcels: Sequence[Parcel]) -> list[Parcel]:
        """Take as many parcels as can be uploaded in time beside those still waiting; always at least one."""
        now, admitted = time.monotonic(), list[Parcel]()
        with self._lock:
            self._owed = {token: debt for token, debt in self._owed.items() if now - debt[0] < CE_PATIENCE}
            room = self._rate * _BUDGET - sum(owed for _, owed in self._owed.values())
            for parcel in parcels:
                room -= (load := weight(parcel))
                if room < 0 and admitted:
                    break
                admitted.append(parcel)
                self._owed[parcel.attempt.token] = (now, load)
        return admitted

    def release(self, token: str) -> None:
        with self._lock:
            self._owed.pop(token, None)

    def observe(self, sent: Sequence[Parcel], seconds: float) -> None:
        """Update the upload rate. It falls at once but rises by steps, as a burst says little of a long upload."""
        if sent:
            with self._lock:
                self._rate = min(sum(map(weight, sent)) / max(seconds, 0.001), self._rate * 4)
