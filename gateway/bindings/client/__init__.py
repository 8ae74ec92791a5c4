"""Lays gridgate over the client's own htcondor wheel. It uses only the standard library, of Python 3.6 or later.

The modules that `gridgate shims` writes load this folder by its path and call `install`, so neither may change.
"""

import importlib.util
import sys
from importlib.machinery import PathFinder
from typing import List


def install(name: str, command: List[str], shims: str) -> None:
    """Put the wheel's package in place of the module `name`. `command` starts gridgate's Python."""
    found = (PathFinder.find_spec(name, [folder]) for folder in sys.path)
    spec = next((spec for spec in found if spec and spec.submodule_search_locations and spec.origin), None)
    if spec is None or spec.loader is None:
        wheel = "'htcondor<25'" if name == "htcondor" else "'htcondor>=24'"
        cure = f"gridgate serves HTCondor's own package, so this Python needs it: pip install {wheel}"
        raise ModuleNotFoundError(f"No module named {name!r}. {cure}", name=name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec._initializing = True  # type: ignore[attr-defined]  # other threads that import it must wait
    try:
        spec.loader.exec_module(module)
        from .link import HELPER

        HELPER.command = [*command, "-m", "gateway.bindings"]
        if name == "htcondor":
            from .version1 import lay_over
        else:
            from .version2 import lay_over
        lay_over(module, shims)
    finally:
        spec._initializing = False  # type: ignore[attr-defined]
