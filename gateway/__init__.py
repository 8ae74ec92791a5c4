"""gridgate's Python API. The names in `__all__` are public and stable; all else in the distribution is internal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.api.gateway import Gateway
    from gateway.errors import StoreError, WaitTimeout
    from gateway.lifecycle.states import Status
    from gateway.operations.records import (
        AgentInfo,
        Changes,
        Diagnosis,
        DryRun,
        Event,
        Fate,
        JobInfo,
        NodeInfo,
        Progress,
        Report,
        SiteInfo,
        Submission,
        Translation,
    )
    from translators.ad import Expr
    from translators.errors import GridgateError, InputError

__all__ = [
    "AgentInfo",
    "Changes",
    "Diagnosis",
    "DryRun",
    "Event",
    "Expr",
    "Fate",
    "Gateway",
    "GridgateError",
    "InputError",
    "JobInfo",
    "NodeInfo",
    "Progress",
    "Report",
    "SiteInfo",
    "Status",
    "StoreError",
    "Submission",
    "Translation",
    "WaitTimeout",
]

_MODULES = (
    "translators.errors",
    "translators.ad",
    "gateway.errors",
    "gateway.lifecycle.states",
    "gateway.operations.records",
    "gateway.api.gateway",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a public name on first use, since every command and the agent import this package."""
        for module in map(importlib.import_module, _MODULES if name in __all__ else ()):
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(f"module 'gateway' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
