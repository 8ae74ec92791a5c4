"""`gridgate config-val`: our own settings, and those that scripts ask HTCondor for."""

import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.placement.local_pool import LocalPool
from gateway.sites import config
from gateway.store.home import Home, user_name
from translators.ad import Ad, Expr
from translators.classad import classads
from translators.errors import InputError

_OF_MACHINE = {
    "NUM_CPUS": "Cpus",
    "MEMORY": "Memory",
    "ARCH": "Arch",
    "OPSYS": "OpSys",
    "START": "Start",
    "UID_DOMAIN": "UidDomain",
    "FILESYSTEM_DOMAIN": "FileSystemDomain",
    "pool.cpus": "Cpus",
    "pool.memory": "Memory",
    "pool.gpus": "GPUs",
}
_PROGRAMS = {"JAVA": "java", "CONDOR_SSHD": "sshd", "CONDOR_SSH_KEYGEN": "ssh-keygen"}


def _config_val(arguments: Arguments) -> int:
    settings = _settings(Home.find())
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


def _settings(home: Home) -> dict[str, Callable[[], object]]:
    """Each is found only when it is asked for. None is a setting with no value."""
    file, host = config.load(home), os.uname().nodename

    @functools.cache
    def machine() -> Ad:
        return Ad({"Start": True}) | LocalPool.of(home, file).machine

    fixed: dict[str, object] = {
        **dict(_flattened(file.tables)),
        **dict.fromkeys(("FULL_HOSTNAME", "CONDOR_HOST", "COLLECTOR_HOST", "SCHEDD_NAME"), host),
        **dict.fromkeys(("GRIDGATE_HOME", "LOCAL_DIR", "LOG"), home.folder),
        **dict.fromkeys(("DETECTED_CPUS", "DETECTED_CORES"), os.cpu_count()),
        "DETECTED_MEMORY": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        "HOSTNAME": host.partition(".")[0],
        "USERNAME": user_name(),
        "SPOOL": home.spool,
        "GRIDGATE_CONFIG": home.config_file,
    }
    search = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"
    return {
        **{name: functools.partial(fixed.get, name) for name in fixed},
        **{name: functools.partial(lambda name: machine().value(name), own) for name, own in _OF_MACHINE.items()},
        **{name: functools.partial(shutil.which, program, path=search) for name, program in _PROGRAMS.items()},
        "LIBEXEC": _libexec,
        "CONDOR_VERSION": lambda: _version("htcondor"),
        "CondorVersion": lambda: f"$CondorVersion: {_version('htcondor')} gridgate {_version('gridgate')} $",
        "CondorPlatform": lambda: f"$CondorPlatform: {os.uname().machine.upper()}-Linux $",
    }


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _libexec() -> object:
    from backends.local import libexec_folder

    return libexec_folder()


def _version(distribution: str) -> str:
    from importlib.metadata import version

    return version(distribution)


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
