"""The settings that `gridgate config-val` prints: our own, and those that scripts ask HTCondor for."""

import functools
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from backends import registry
from gateway.sites import config, connect
from gateway.store.home import Home, user_name
from translators.ad import Ad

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


def getters(home: Home) -> dict[str, Callable[[], object]]:
    """Return a function for each setting, since some are slow to find. It gives None if the setting has no value."""
    file, host = config.load(home), os.uname().nodename

    @functools.cache
    def machine() -> Ad:
        return Ad({"Start": True}) | connect.local_pool(home, file).machine

    fixed: dict[str, object] = {
        **dict(_flattened(file.tables)),
        **dict.fromkeys(("FULL_HOSTNAME", "CONDOR_HOST", "COLLECTOR_HOST", "SCHEDD_NAME"), host),
        **dict.fromkeys(("GRIDGATE_HOME", "LOCAL_DIR", "LOG"), home.folder),
        **dict.fromkeys(("DETECTED_CPUS", "DETECTED_CORES"), os.cpu_count()),
        "DETECTED_MEMORY": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        "HOSTNAME": host.partition(".")[0],
        "USERNAME": user_name(),
        "LIBEXEC": registry.kind_of(config.LOCAL).libexec,
        "SPOOL": home.spool,
        "GRIDGATE_CONFIG": home.config_file,
    }
    search = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"
    return {
        **{name: functools.partial(fixed.get, name) for name in fixed},
        **{name: functools.partial(lambda name: machine().value(name), own) for name, own in _OF_MACHINE.items()},
        **{name: functools.partial(shutil.which, program, path=search) for name, program in _PROGRAMS.items()},
        "CONDOR_VERSION": lambda: _version("htcondor"),
        "CondorVersion": condor_version,
        "CondorPlatform": condor_platform,
    }


@functools.cache
def condor_version() -> str:
    return f"$CondorVersion: {_version('htcondor')} gridgate {_version('gridgate')} $"


def condor_platform() -> str:
    return f"$CondorPlatform: {os.uname().machine.upper()}-Linux $"


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _version(distribution: str) -> str:
    from importlib.metadata import version

    return version(distribution)
