"""Ready-made rules for the attributes that well-known sites have made up. Each profile is a TOML file beside this."""

import functools
from pathlib import Path

NAMES = ("cern", "desy", "osg", "igwn")


def text_of(name: str) -> str:
    return Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")


def that_understands(command: str) -> str:
    """The profile for a canonical command or `+attribute`; empty if there is none."""
    return _by_command().get(command, "")


@functools.cache
def _by_command() -> dict[str, str]:
    import tomllib

    return {command.lower(): name for name in NAMES for command in tomllib.loads(text_of(name))["understands"]}
