"""Forgets old history."""

from gateway.store.database import open_store
from gateway.store.home import Home


def prune(home: Home, before: float) -> dict[int, int]:
    """Delete the clusters that finished before this time, with their spool. Return the size of each."""
    with open_store(home) as store:
        return store.prune(before)
