"""Tells the agent when an installer has replaced the files that it runs from."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

_PACKAGES = [Path(__file__).parents[2] / name for name in ("gateway", "backends", "translators")]
_MARKERS = [str(package / "__init__.py") for package in _PACKAGES]  # an installer writes every file anew
_QUIET_SECONDS = 2  # without a change, after which an installer is taken to have finished
_PATIENCE = 120


class ReplacedError(Exception):
    """The agent must not go on, since whatever it imports from here on may be missing or may not fit."""


class Installation:
    """gridgate's files as they were when this was made."""

    def __init__(self) -> None:
        self._stamps = _stamps(_MARKERS)

    def is_replaced(self) -> bool:
        return _stamps(_MARKERS) != self._stamps

    def check(self) -> None:
        if self.is_replaced():
            raise ReplacedError

    def wait_until_complete(self) -> bool:
        """Wait until every package is there and its files have stopped changing. False if that does not happen."""
        before = None
        for _ in range(_PATIENCE // _QUIET_SECONDS):
            stamps = _stamps(
                os.path.join(folder, name)
                for package in _PACKAGES
                for folder, _, names in os.walk(package)
                for name in names
            )
            if stamps == before and stamps.keys() >= set(_MARKERS):
                return True
            before = stamps
            time.sleep(_QUIET_SECONDS)
        return False


def _stamps(files: Iterable[str]) -> dict[str, tuple[int, int]]:
    stamps = {}
    for file in files:
        try:
            status = os.stat(file)
        except OSError:
            continue
        stamps[file] = status.st_ino, status.st_mtime_ns
    return stamps
