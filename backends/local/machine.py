"""How big the pool is: as configured, or else as much of this machine as we may use."""

import math
import os
import resource
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from backends.local.processes import count_own, read
from translators.ad import Ad, Value
from translators.classad.architectures import condor_arch
from translators.errors import InputError
from translators.job import KIB, MIB

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
LOGIN_NODE_CPUS = 2

_OWN_PROCESSES = 8  # the agent's threads, the fork server and a command
_PROCESSES_PER_JOB = 3  # a starter, a script and the program that it runs
_CGROUPS = Path("/sys/fs/cgroup")


class Machine:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        for key, least in (("cpus", 1), ("memory", MIB)):
            value = settings.get(key, least)
            if type(value) is not int or value < least:
                example = "a whole number from 1" if key == "cpus" else 'a size such as "16GB"'
                raise InputError(f"the pool's {key} is {value!r}; make it {example}")
        gpus = settings.get("gpus", 0)
        if not (_are_gpu_ids(gpus) if isinstance(gpus, list | tuple) else type(gpus) is int and 0 <= gpus <= 1024):
            raise InputError(f"the pool's gpus is {gpus!r}; make it a count, or a list of distinct ids such as [0, 2]")
        self.attributes: Mapping[str, Value] = settings.get("attributes", {})
        self.host = os.uname().nodename
        self.boot = read("/proc/sys/kernel/random/boot_id").decode().strip()

    @cached_property
    def cpus(self) -> int:
        if "cpus" in self._settings:
            return int(self._settings["cpus"])
        limits = [len(os.sched_getaffinity(0)), *_cpu_quotas()]
        if shutil.which("sbatch") and "SLURM_JOB_ID" not in os.environ:
            limits.append(LOGIN_NODE_CPUS)
        return min(limits)

    @cached_property
    def memory(self) -> int:
        if "memory" in self._settings:
            return int(self._settings["memory"])
        files = (folder / name for folder in _cgroups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
        limits = [int(text) for file in files if (text := read(str(file)).strip()).isdigit()]
        return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])

    @cached_property
    def gpus(self) -> tuple[str, ...]:
        wanted = self._settings.get("gpus")
        if isinstance(wanted, list | tuple):
            return tuple(map(str, wanted))
        found = _visible_gpus() if wanted != 0 else ()
        if wanted is None:
            return found
        return found[:wanted] if len(found) >= wanted else tuple(map(str, range(wanted)))

    @cached_property
    def max_jobs(self) -> int | None:
        """How many fit under the user's limit on processes, if that is fewer than the CPUs allow."""
        limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        if limit == resource.RLIM_INFINITY or not os.getuid():
            return None
        jobs = max(1, (limit - count_own() - _OWN_PROCESSES) // _PROCESSES_PER_JOB)
        return jobs if jobs < self.cpus else None

    @cached_property
    def ad(self) -> Ad:
        return Ad(
            {
                "MyType": "Machine",
                "Name": f"slot1@{self.host}",
                "Machine": self.host,
                "Arch": condor_arch(os.uname().machine),
                "OpSys": "LINUX",
                "Cpus": self.cpus,
                "Memory": self.memory // MIB,
                "GPUs": len(self.gpus),
                "TotalCpus": self.cpus,
                "TotalMemory": self.memory // MIB,
                "TotalGPUs": len(self.gpus),
                "FileSystemDomain": self.host,
                "UidDomain": self.host,
                "HasFileTransfer": True,
                "HasFileTransferPluginMethods": "file,http,https",
                "HasJava": bool(shutil.which("java")),
            }
        )


def free_disk(folder: Path) -> int:
    """KiB, where the folder is or will be."""
    return shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free // KIB


def _are_gpu_ids(ids: Any) -> bool:
    texts = [str(item) for item in ids if type(item) in (int, str)]
    return len(set(texts)) == len(ids) and all(text.isprintable() and text and "," not in text for text in texts)


def _visible_gpus() -> tuple[str, ...]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None:
        ids = (item.strip() for item in listed.split(","))
        return tuple(dict.fromkeys(item for item in ids if item.isdecimal() or item.startswith(("GPU-", "MIG-"))))
    try:
        command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return ()
    return tuple(word.decode() for word in answer.stdout.split() if word.isdigit())


def _cgroups(controller: str) -> Iterator[Path]:
    """Our control group and those above it, in both versions of the hierarchy."""
    for line in os.fsdecode(read("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            relative = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / folder for folder in (relative, *relative.parents))


def _cpu_quotas() -> Iterator[int]:
    for folder in _cgroups("cpu"):
        words = b" ".join(read(str(folder / name)) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        quota, period, *_ = (*words.split(), b"", b"")
        if quota.isdigit() and period.isdigit():
            yield max(1, math.ceil(int(quota) / int(period)))
