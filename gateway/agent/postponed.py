"""Work that evaluates a job's expressions. It is done between turns, so no command waits for the store meanwhile."""

from collections.abc import Callable, Hashable

from translators.ad import Ad
from translators.classad.standard import has_expressions


class NotYetError(Exception):
    """What a job needs next has been postponed. The next turn has it."""


class Postponed:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self._failures: dict[Hashable, Exception] = {}

    def do(self, key: Hashable, ad: Ad, work: Callable[[], None]) -> bool:
        """False if it is left for later. What it raises then is raised by the next call with this key."""
        if failure := self._failures.pop(key, None):
            raise failure
        if has_expressions(ad):
            self._waiting[key] = work
            return False
        work()
        return True

    def catch_up(self) -> None:
        """Call outside a transaction."""
        waiting, self._waiting = self._waiting, {}
        for key, work in waiting.items():
            try:
                work()
            except Exception as error:
                self._failures[key] = error
