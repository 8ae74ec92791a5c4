"""What a script's options ask for, as fields of a Job, and what each option means to a writer."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from translators.ad import Value
from translators.batch.slurm import directives, values
from translators.batch.slurm.directives import Options
from translators.batch.slurm.script import Directive
from translators.batch.slurm.values import GPU_OPTIONS, LAYOUT_OPTIONS, MEMORY_OPTIONS
from translators.classad import own_attributes
from translators.errors import InputError
from translators.htcondor.read.values import signal_name
from translators.job import MIB, Command, FateKind

_MEANS = {
    "job-name": "batch_name",
    "partition": "batch_queue",
    "account": "batch_project",
    "time": "batch_runtime",
    "tmp": "request_disk",
    "nodes": "machine_count",
    "mail-type": "notification",
    "mail-user": "notify_user",
    "nice": "priority",
    "chdir": "initialdir",
    **{name: name for name in ("output", "error", "input", "hold")},
    **dict.fromkeys(("ntasks", "ntasks-per-node", "cpus-per-task"), "request_cpus"),
    **dict.fromkeys(MEMORY_OPTIONS, "request_memory"),
    **dict.fromkeys(GPU_OPTIONS, "request_gpus"),
}
_CLIENT_ONLY = ("parsable", "quiet", "verbose", "ignore-pbs", "wrap")  # sbatch ignores --wrap in a script
_MAIL_EVENTS = re.compile(r"NONE|BEGIN|END|FAIL|REQUEUE|ALL|INVALID_DEPEND|STAGE_OUT|TIME_LIMIT(_[589]0)?|ARRAY_TASKS")
_SIGNAL = re.compile(r"R?:?BR?:(\w+)(?:@([0-9]{1,5}))?", re.IGNORECASE)


def check(directive: Directive) -> None:
    """Raises InputError for a value that sbatch would refuse."""
    checks: dict[str, Callable[[str], object]] = {
        **dict.fromkeys(("time", "time-min"), values.seconds),
        **dict.fromkeys((*MEMORY_OPTIONS, "tmp"), values.size),
        **dict.fromkeys(LAYOUT_OPTIONS, values.count),
        **dict.fromkeys(GPU_OPTIONS, values.gpu_count),
        "nodes": values.least_nodes,
        "gres": values.gres_gpus,
        "nice": _priority,
        "mail-type": _mail_events,
        "open-mode": _open_mode,
    }
    if directive.name in checks and directive.value is not None:
        checks[directive.name](directive.value)


def requests(options: Options) -> dict[str, Any]:
    """Job fields. What they can't say in full goes in `extra_sbatch`, so that it reaches Slurm as written."""
    nodes, tasks, cpus = values.layout(options)
    text = {name: value or "" for name, value in options.items()}
    disk = values.size(text.get("tmp", "0"))
    wall_time = values.seconds(text.get("time", "0"))
    extra = {name: value for name, value in options.items() if _is_extra(name, options)}
    if disk:
        extra["tmp"] = f"{disk // MIB}M"
    return {
        "queue": text.get("partition", ""),
        "project": text.get("account", ""),
        "wall_time": wall_time,
        "nodes": nodes,
        "tasks_per_node": tasks if tasks > 1 else None,
        "cpus": cpus,
        "memory": values.memory(options),
        "disk": disk or None,
        "gpus": values.gpus(options),
        "priority": _priority(text["nice"] or "100") if "nice" in text else 0,
        "notification": _notification(_mail_events(text.get("mail-type", "NONE"))),
        "notify_user": text.get("mail-user", ""),
        "extra_sbatch": directives.join(extra),
    }


def attributes(options: Options, limits: Mapping[str, int]) -> dict[str, Value]:
    """What the gateway must know to do its part of the options. `limits` are the submitter's."""
    propagated = (options.get("propagate") or "ALL").upper().split(",")
    found: dict[str, Value] = {
        own_attributes.SOFT_LIMITS: tuple(pair for pair in limits.items() if {"ALL", pair[0]} & set(propagated)),
        own_attributes.LAYOUT: directives.join({name: options[name] for name in LAYOUT_OPTIONS if name in options}),
        own_attributes.SINGLETON: values.without_singleton(options.get("dependency") or "") is not None,
        own_attributes.APPENDS: (options.get("open-mode") or "").lower().startswith("a"),
        own_attributes.NO_REQUEUE: [name for name in options if name.endswith("requeue")][-1:] == ["no-requeue"],
    }
    if warning := _SIGNAL.fullmatch(options.get("signal") or ""):
        with suppress(InputError):
            found[own_attributes.WARNING] = signal_name(warning[1]).removeprefix("SIG"), int(warning[2] or 60)
    return {name: value for name, value in found.items() if value}


def commands_of(directive: Directive, file: str) -> list[Command]:
    """An option that only Slurm can honour means `--NAME`. One that is partly so is listed twice."""
    name, value = directive.name, directive.value or ""
    command = Command(name, value, directive.variable or file, directive.line)
    if directive.ignored:
        return [command._replace(fate=FateKind.DROPPED, reason=directive.ignored)]
    if name in _CLIENT_ONLY or directive.is_void:
        return [command._replace(fate=FateKind.EXACT, reason="it has no effect on the job")]
    if name == "array":
        tasks = command._replace(fate=FateKind.EMULATED, reason="each index is a job, with SLURM_ARRAY_TASK_ID set")
        return [tasks._replace(means=("max_materialize",)) if "%" in value else tasks]
    if name == "export":
        meant = ("environment" if "=" in entry else "getenv" for entry in value.split(","))
        return [command._replace(means=tuple(dict.fromkeys(meant)))]
    for_slurm = command._replace(means=(f"--{name}",))
    if name == "gres" or name in GPU_OPTIONS:
        counted = [command._replace(means=("request_gpus",))] if name != "gres" or values.gres_gpus(value) else []
        return counted if re.fullmatch(r"(gpu:?)?[0-9]*", value) and counted else [*counted, for_slurm]
    if name not in _MEANS or _asks_for_all(name, value):
        return [for_slurm]
    command = command._replace(means=(_MEANS[name],))
    return [command, for_slurm] if name == "mail-type" and not _is_notification(value) else [command]


def _is_extra(name: str, options: Mapping[str, str | None]) -> bool:
    value = options[name] or ""
    if name in LAYOUT_OPTIONS:
        nodes, tasks, _ = values.layout(options)
        total = values.count(options.get("ntasks") or str(nodes * tasks))
        spread_freely = total > 1 and "ntasks" in options and not {"nodes", "ntasks-per-node"} & options.keys()
        return spread_freely or total != nodes * tasks or not (options.get("nodes") or "1").isdigit()
    if name == "gres":
        return not re.fullmatch(r"gpu(:[0-9]+)?", value) or any(other in options for other in GPU_OPTIONS)
    if name == "mail-type":
        return not _is_notification(value)
    if name in (*GPU_OPTIONS, "mem-per-cpu", "mem-per-gpu") or _asks_for_all(name, value):
        return True
    return name not in (*_MEANS, *_CLIENT_ONLY, "array", "export")


def _asks_for_all(name: str, value: str) -> bool:
    return (name == "time" and not values.seconds(value)) or (name in MEMORY_OPTIONS and not values.size(value))


def _is_notification(mail_type: str) -> bool:
    """Whether `notification` has a value for just these events."""
    return _mail_events(mail_type) in ({"NONE"}, {"ALL"}, {"END"}, {"FAIL"})


def _mail_events(text: str) -> set[str]:
    events = set(text.upper().split(","))
    if not any(map(_MAIL_EVENTS.fullmatch, events)):
        raise InputError(f"`{text}` is not a mail type; write BEGIN, END, FAIL, ALL or NONE, joined by commas")
    return events


def _notification(events: set[str]) -> str:
    if "NONE" in events:
        return "never"
    return "always" if events & {"ALL", "BEGIN"} else "complete" if "END" in events else "error"


def _priority(nice: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,10}", nice):
        raise InputError(f"`{nice}` is not a nice value; write a whole number")
    return -int(nice)


def _open_mode(text: str) -> None:
    if text[:1].lower() not in ("a", "t"):
        raise InputError(f"`{text}` is not an open mode; write append or truncate")
