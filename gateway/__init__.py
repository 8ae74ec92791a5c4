"""gridgate's Python API. The names in `__all__` are public and stable; all else in the distribution is internal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.api.gateway import Gateway
    from gateway.errors import StoreError, WaitTimeout
    from gateway.lifecycle.states import Status
    from gateway.operations.records import Changes, Event, Fate, JobInfo, Progress, Report, Submission, Translation
    from translators.ad import Expr
    from translators.errors import GridgateError, InputError

__all__ = [
    "Changes",
    "Event",
    "Expr",
    "Fate",
    "Gateway",
    "GridgateError",
    "InputError",
    "JobInfo",
    "Progress",
    "Report",
    "Status",
    "StoreError",
    "Submission",
    "Translation",
    "WaitTimeout",
]

_HOMES = (
    "translators.errors",
    "translators.ad",
    "gateway.errors",
    "gateway.lifecycle.states",
    "gateway.operations.records",
    "gateway.api.gateway",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Load on first use, since every command and the agent import this package."""
        for module in map(importlib.import_module, _HOMES if name in __all__ else ()):
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(f"module 'gateway' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
