"""sbatch options as slurmrestd's job description, which ignores `#SBATCH` lines. Valid for API v0.0.40 to v0.0.42."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from translators.batch.slurm import values
from translators.batch.slurm.directives import Options
from translators.batch.slurm.options import EXTRA
from translators.errors import InputError
from translators.job import MIB
from translators.ledger import Ledger

_ENVIRONMENT = ["PATH=/usr/local/bin:/usr/bin:/bin"]
_SET_BY_SBATCH = {
    "cpus_per_task": "SLURM_CPUS_PER_TASK",
    "tasks": "SLURM_NTASKS",
    "tasks_per_node": "SLURM_NTASKS_PER_NODE",
}
_MAIL = {
    "ALL": ["BEGIN", "END", "FAIL", "REQUEUE", "STAGE_OUT", "INVALID_DEPENDENCY"],
    "NONE": [],
    "INVALID_DEPEND": ["INVALID_DEPENDENCY"],
    "TIME_LIMIT": ["TIME=100%"],
    **{f"TIME_LIMIT_{percent}": [f"TIME={percent}%"] for percent in (50, 80, 90)},
    **{event: [event] for event in ("BEGIN", "END", "FAIL", "REQUEUE", "STAGE_OUT", "ARRAY_TASKS")},
}


def _minutes(text: str) -> int | dict[str, bool]:
    seconds = values.seconds(text)
    return seconds // 60 if seconds else {"set": False, "infinite": True}


def _mebibytes(text: str) -> int:
    return values.size(text) // MIB


def _resources(prefix: str) -> Callable[[str], str]:
    return lambda text: ",".join(prefix + entry.removeprefix("gres/") for entry in text.split(","))


def _names(text: str) -> list[str]:
    return re.findall(r"(?:\[[^\]]*\]|[^,])+", text)


_FIELDS: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    **{name: (name, str) for name in ("account", "array", "comment", "dependency", "licenses", "nodes", "partition")},
    **{name: (name, str) for name in ("prefer", "qos", "reservation", "wckey")},
    **{name: (name, lambda _: True) for name in ("contiguous", "overcommit")},
    "chdir": ("current_working_directory", str),
    "constraint": ("constraints", str),
    "cpus-per-task": ("cpus_per_task", values.count),
    "exclude": ("excluded_nodes", _names),
    "exclusive": ("shared", lambda scope: [{"": "none", "user": "user", "mcs": "mcs"}[scope]]),
    "export": ("environment", lambda _: _ENVIRONMENT),
    "gpus": ("tres_per_job", _resources("gres/gpu:")),
    "gpus-per-node": ("tres_per_node", _resources("gres/gpu:")),
    "gpus-per-task": ("tres_per_task", _resources("gres/gpu:")),
    "gres": ("tres_per_node", _resources("gres/")),
    "job-name": ("name", str),
    "mail-type": ("mail_type", lambda text: [event for name in text.upper().split(",") for event in _MAIL[name]]),
    "mail-user": ("mail_user", str),
    "mem": ("memory_per_node", _mebibytes),
    "mem-per-cpu": ("memory_per_cpu", _mebibytes),
    "mem-per-gpu": ("memory_per_tres", lambda text: f"gres/gpu:{_mebibytes(text)}"),
    "mincpus": ("minimum_cpus_per_node", values.count),
    "nice": ("nice", lambda text: int(text or 100)),
    "no-requeue": ("requeue", lambda _: False),
    "nodelist": ("required_nodes", _names),
    "ntasks": ("tasks", values.count),
    "ntasks-per-node": ("tasks_per_node", values.count),
    "open-mode": ("open_mode", lambda mode: [mode.upper()]),
    "output": ("standard_output", str),
    "oversubscribe": ("shared", lambda _: ["oversubscribe"]),
    "requeue": ("requeue", lambda _: True),
    "threads-per-core": ("threads_per_core", values.count),
    "time": ("time_limit", _minutes),
    "time-min": ("time_minimum", _minutes),
    "tmp": ("temporary_disk_per_node", _mebibytes),
}


def keep_sayable(options: Mapping[str, str | None], ledger: Ledger) -> Options:
    """Only extra arguments can hold an option that REST can't say, so those take the loss."""
    lost = unsayable(options)
    for name in lost:
        for command in (EXTRA, f"--{name}"):
            ledger.dropped(command, f"--{name} can't be said to slurmrestd as written; use `batch slurm HOST`")
    return {name: value for name, value in options.items() if name not in lost}


def unsayable(options: Mapping[str, str | None]) -> list[str]:
    lost = []
    for name, value in options.items():
        try:
            _FIELDS[name][1](value or "")
        except (KeyError, ValueError, InputError):
            lost.append(name)
    return lost


def job_for(options: Mapping[str, str | None], script: str) -> dict[str, Any]:
    job: dict[str, Any] = {}
    for name, value in options.items():
        field, convert = _FIELDS[name]
        said = convert(value or "")
        job[field] = f"{job[field]},{said}" if field == "tres_per_node" and field in job else said
    variables = [f"{variable}={job[field]}" for field, variable in _SET_BY_SBATCH.items() if field in job]
    return job | {"environment": [*job["environment"], *variables], "script": script}
