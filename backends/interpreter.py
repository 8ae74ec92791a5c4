"""How gridgate starts another process of its own Python."""

import sys


def python_command() -> list[str]:
    """A shim starts with -E, since the PYTHONPATH around it may be meant for another Python. That is passed on."""
    return [sys.executable, "-P", *["-E"] * sys.flags.ignore_environment]
