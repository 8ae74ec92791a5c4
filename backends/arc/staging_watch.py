"""Stops jobs whose inputs a CE can't fetch for want of trust. Left alone, it would try again for most of an hour."""

import math
import time
from collections.abc import Mapping, Sequence

from backends.arc.rest import Rest
from backends.arc.web_urls import WebUrls
from backends.base import Attempt, Report
from backends.staging.inputs import movable_urls

_FIRST_LOOK = 5.0  # seconds of staging after which a job's log is read; each later look waits four times as long
_PAUSE = 60.0  # after a look that found nothing


class StagingWatch:
    def __init__(self, rest: Rest, urls: WebUrls) -> None:
        self._rest = rest
        self._urls = urls
        self._staging: dict[str, tuple[float, float]] = {}  # by id: since when, and after how long to look
        self._paused_until = -math.inf

    def look(self, attempts: Sequence[Attempt], reports: Mapping[str, Report]) -> None:
        now = time.monotonic()
        ids = [each.remote_id for each in attempts if reports[each.token].detail == "PREPARING" and _has_https(each)]
        self._staging = {id: self._staging.get(id, (now, _FIRST_LOOK)) for id in ids}
        refused = []
        for id, (since, wait) in sorted(self._staging.items(), key=lambda item: sum(item[1])):
            if now < max(since + wait, self._paused_until):
                break
            self._staging[id] = since, 4 * (now - since)
            # The report may be a minute old, and the refusal one of an output.
            if self._urls.note_refusals(self._rest.diagnose(id, "errors") or "") and "PREPARING" in (
                self._rest.diagnose(id, "status") or ""
            ):
                refused.append(id)
            else:
                self._paused_until = now + _PAUSE
        self._rest.control("kill", refused)


def _has_https(attempt: Attempt) -> bool:
    return any(url.lower().startswith("https:") for url in movable_urls(attempt.job))
