"""`gridgate config-val`: our own settings, and those that scripts ask HTCondor for."""

import os
import sys

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Verb
from translators.ad import Expr
from translators.classad import classads
from translators.errors import InputError


def _config_val(arguments: Arguments) -> int:
    settings = Gateway()._front.settings()
    if "-dump" in arguments:
        for name in sorted(settings, key=str.lower):
            wanted = not arguments.words or any(word.lower() in name.lower() for word in arguments.words)
            if wanted and (value := settings[name]()) is not None:
                print(f"{name} = {_shown(value)}")
        return 0
    if not arguments.words:
        raise InputError("name a setting, as in `gridgate config-val NUM_CPUS`; -dump lists them")
    names, status = {name.lower(): name for name in settings}, 0
    for word in arguments.words:
        name = names.get(word.lower(), word.upper())
        value = settings[name]() if name in settings else os.environ.get(f"_CONDOR_{name}")
        if value is None:
            print(f"Not defined: {name}", file=sys.stderr)
            status = 1
        else:
            print(f"{name} = " * ("-verbose" in arguments) + _shown(value))
    return status


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    return classads.unparse_old(value) if isinstance(value, bool | Expr) else str(value)


CONFIG_VAL = Verb(
    "config-val NAME... [FLAGS]",
    "gridgate config-val NUM_CPUS sites.hpc.workdir",
    _config_val,
    [
        Flag("-dump", "every setting, or those whose names hold one of the words"),
        Flag("-verbose", "put each name before its value"),
    ],
)
