"""The gateway's own exceptions."""

from translators.errors import GridgateError


class StoreError(GridgateError):
    """The store can't be used: it is damaged, newer than this gridgate, full, or in use on another host."""


class WaitTimeout(GridgateError, TimeoutError):
    """Jobs were still unfinished when the time ran out. They go on."""
