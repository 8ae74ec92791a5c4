"""Between a Job and its ClassAd. Attributes are HTCondor's; `Gridgate*` ones hold what HTCondor can't say."""

import math
import posixpath
import re
from collections.abc import Mapping
from typing import Literal

from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes, standard
from translators.classad.words import join_environment, join_words, split_words, to_variables
from translators.errors import InputError
from translators.job import KIB, MIB, Command, Description, Input, Job, Status, UrlWays, divide_up, url_scheme

UNIVERSES = {"vanilla": 5, "scheduler": 7, "grid": 9, "java": 10, "parallel": 11, "local": 12, "vm": 13}
NOTIFICATIONS: tuple[Literal["never", "always", "complete", "error"], ...] = ("never", "always", "complete", "error")
BATCH_SYSTEMS = {"slurm": "Slurm", "sge": "Grid Engine", "pbs": "PBS"}  # by target
NULL_FILE = "/dev/null"
ON_HOLD: dict[str, Value] = {
    "JobStatus": Status.HELD.value,
    "HoldReason": "submitted on hold at user's request",
    "HoldReasonCode": 15,
}

_UNIVERSE_NAMES = {number: name for name, number in UNIVERSES.items()}
_TEXTS = {
    "name": "JobBatchName",
    "grid_resource": "GridResource",
    "executable": "Cmd",
    "executable_copy": own_attributes.EXECUTABLE_COPY,
    "iwd": "Iwd",
    "checkpoint_folder": own_attributes.CHECKPOINT_FOLDER,
    "output_destination": "OutputDestination",
    "queue": "BatchQueue",
    "project": "BatchProject",
    "notify_user": "NotifyUser",
    "extra_xrsl": "ArcRSL",
    "extra_sbatch": "BatchExtraSubmitArgs",
}
_USUAL_WAYS = UrlWays()
_REMAP = re.compile(r"((?:\\.|[^\\=;])*)=((?:\\.|[^\\;])*)", re.DOTALL)


def job_from_ad(ad: Ad, commands: tuple[Command, ...] = ()) -> Job:
    """Derive the Job that an ad describes now. Raises InputError if a request does not evaluate to a number."""
    preserve = _flag(ad, "PreserveRelativePaths", False)
    requirements = ad.value("Requirements")
    texts = {field: _text(ad, attribute) for field, attribute in _TEXTS.items()}
    return Job(
        cluster=ad.integer("ClusterId", 1),
        proc=ad.integer("ProcId"),
        universe=universe_of(ad),
        priority=ad.integer("JobPrio"),
        transfer_executable=_flag(ad, "TransferExecutable", True),
        arguments=arguments_of(ad),
        environment=_environment(ad),
        inherited=frozenset(_strings(ad.value(own_attributes.INHERITED))),
        shared_filesystem=ad.text("ShouldTransferFiles").upper() == "NO",
        stdin=stream_of(ad, "In"),
        stdout=stream_of(ad, "Out"),
        stderr=stream_of(ad, "Err"),
        inputs=_inputs(ad, preserve),
        executable_inputs=frozenset(_strings(ad.value(own_attributes.EXECUTABLE_INPUTS))),
        outputs=_outputs(ad),
        remaps=split_remaps(_text(ad, "TransferOutputRemaps")),
        preserve_relative_paths=preserve,
        cpus=_amount(ad, "RequestCpus") or 1,
        memory=_amount(ad, "RequestMemory", MIB),
        disk=_amount(ad, "RequestDisk", KIB),
        gpus=_amount(ad, "RequestGPUs") or 0,
        nodes=_amount(ad, "MaxHosts") or 1,
        tasks_per_node=_amount(ad, own_attributes.TASKS_PER_NODE),
        wall_time=_amount(ad, "BatchRuntime"),
        cpu_time=_amount(ad, own_attributes.CPU_TIME),
        requirements="" if requirements is None or requirements is True else classads.unparse(requirements),
        notification=NOTIFICATIONS[ad.integer("JobNotification") % len(NOTIFICATIONS)],
        runtime_environments=split_list(_text(ad, "ArcRte")),
        ad=ad,
        commands=commands,
        gateway_urls=frozenset(),
        url_ways=_USUAL_WAYS,
        shared_paths=(),
        sandbox_reason="",
        **texts,
    )


def describe(job: Job) -> Description:
    """The inverse of `job_from_ad`, for readers of other languages. `job.ad` adds attributes that have no field."""
    attributes: dict[str, Value] = {attribute: getattr(job, field) or None for field, attribute in _TEXTS.items()}
    attributes |= {
        "ClusterId": job.cluster,
        "ProcId": job.proc,
        "JobUniverse": UNIVERSES.get(job.universe, UNIVERSES["vanilla"]),
        "JobPrio": job.priority,
        "TransferExecutable": job.transfer_executable,
        "Arguments": join_words(job.arguments),
        "Environment": join_environment(job.environment),
        own_attributes.INHERITED: tuple(sorted(job.inherited)) or None,
        "ShouldTransferFiles": "NO" if job.shared_filesystem else "YES",
        "In": job.stdin or NULL_FILE,
        "Out": job.stdout or NULL_FILE,
        "Err": job.stderr or NULL_FILE,
        "TransferInput": ",".join(item.source for item in job.inputs) or None,
        own_attributes.EXECUTABLE_INPUTS: tuple(sorted(job.executable_inputs)) or None,
        "TransferOutput": None if job.outputs is None else ",".join(job.outputs),
        "TransferOutputRemaps": join_remaps(job.remaps) or None,
        "PreserveRelativePaths": job.preserve_relative_paths or None,
        "RequestCpus": job.cpus,
        "RequestMemory": job.memory and divide_up(job.memory, MIB),
        "RequestDisk": job.disk and divide_up(job.disk, KIB),
        "RequestGPUs": job.gpus or None,
        "MinHosts": job.nodes,
        "MaxHosts": job.nodes,
        own_attributes.TASKS_PER_NODE: job.tasks_per_node,
        "BatchRuntime": job.wall_time,
        own_attributes.CPU_TIME: job.cpu_time,
        "Requirements": Expr(job.requirements) if job.requirements else True,
        "JobNotification": NOTIFICATIONS.index(job.notification),
        "ArcRte": ",".join(job.runtime_environments) or None,
    }
    ad = job.ad | {name: value for name, value in attributes.items() if value is not None}
    if _inputs(ad, job.preserve_relative_paths) != job.inputs:
        ad[own_attributes.INPUTS] = tuple(tuple(item) for item in job.inputs)
    if _outputs(ad) != job.outputs:
        ad[own_attributes.OUTPUTS] = job.outputs
    return Description(ad, job.commands)


def universe_of(ad: Ad) -> str:
    name = _UNIVERSE_NAMES.get(ad.integer("JobUniverse"), "vanilla")
    if name == "vanilla" and ad.text("DockerImage"):
        return "docker"
    return "container" if name == "vanilla" and ad.text("ContainerImage") else name


def is_held(ad: Ad) -> bool:
    return ad.integer("JobStatus") == Status.HELD


def is_dag(ad: Ad) -> bool:
    """Whether it is the job that runs a DAG. Every writer of FILE.condor.sub sets this attribute."""
    return ad.value("JobUniverse") == UNIVERSES["scheduler"] and "DAGManJobId" in ad.text("OtherJobRemoveRequirements")


def is_script(job: Job) -> bool:
    """Whether it was read from a batch script, and so expects what its system gives rather than what HTCondor does."""
    return job.ad.value(own_attributes.SCRIPT) is not None


def script_system(ad: Ad) -> str:
    """The one of BATCH_SYSTEMS that a script was written for. Empty for any other job."""
    return ad.text(own_attributes.SCRIPT_SYSTEM) or "slurm" * (own_attributes.SCRIPT in ad)


def extra_options_at(target: str, job: Job) -> str:
    """A submit file's `batch_extra_submit_args` are for any batch system, and a script's options only for its own."""
    return job.extra_sbatch if script_system(job.ad) in ("", target) else ""


def warning_signal(job: Job) -> tuple[str, int] | None:
    """The signal, by name, that a script wants so many seconds before its time limit."""
    match job.ad.value(own_attributes.WARNING):
        case (str(name), int(seconds)):
            return name, seconds
    return None


def execute_limit(ad: Ad) -> int | None:
    """`allowed_execute_duration` in seconds; None if it sets no limit, or none that is known yet."""
    value = _evaluated(ad, "AllowedExecuteDuration")
    return math.ceil(value) if isinstance(value, int | float) and 0 < value < 2**62 else None


def arguments_of(ad: Ad) -> tuple[str, ...]:
    quoted = _text(ad, "Arguments")
    return tuple(split_words(quoted) if quoted else re.findall(r"[^ \t\r\n]+", _text(ad, "Args")))


def input_named(source: str, preserve_relative_paths: bool = False) -> Input:
    """An entry of `transfer_input_files`, with the name that HTCondor's rules give it in the sandbox."""
    if url_scheme(source):
        return Input(source, posixpath.basename(source.partition("?")[0].rstrip("/")))
    path = posixpath.normpath(source)
    if preserve_relative_paths and not posixpath.isabs(path) and path.split("/")[0] not in (".", ".."):
        return Input(source, path)
    name = posixpath.basename(path)
    return Input(source, "" if source.endswith("/") or name in (".", "..") else name)


def split_list(text: str) -> tuple[str, ...]:
    return tuple(item for part in text.split(",") if (item := part.strip(" \t\r\n")))


def split_remaps(text: str) -> dict[str, str]:
    """Read `a = b; c = d`, where a backslash protects the next character."""

    def plain(side: str) -> str:
        kept = re.findall(r"\\.|.", side, re.DOTALL)
        solid = [index for index, character in enumerate(kept) if character not in " \t"]
        return "".join(character[-1] for character in kept[solid[0] : solid[-1] + 1]) if solid else ""

    return {plain(name): plain(destination) for name, destination in _REMAP.findall(text)}


def join_remaps(remaps: Mapping[str, str]) -> str:
    def protected(side: str) -> str:
        return re.sub(r"[\\=;]|\A[ \t]|[ \t]\Z", r"\\\g<0>", side)

    return ";".join(f"{protected(name)}={protected(destination)}" for name, destination in remaps.items())


def _evaluated(ad: Ad, name: str) -> Value:
    value = ad.value(name)
    return classads.evaluate(standard.asked(ad, name), ad) if type(value) is Expr else value


def _text(ad: Ad, name: str) -> str:
    value = _evaluated(ad, name)
    return value if isinstance(value, str) else ""


def _flag(ad: Ad, name: str, default: bool) -> bool:
    value = _evaluated(ad, name)
    return bool(value) if isinstance(value, int) else default


def _amount(ad: Ad, name: str, unit: int = 1) -> int | None:
    """A request, rounded up. One that is undefined so far (it may name the machine's attributes) asks nothing."""
    value = _evaluated(ad, name)
    if value is None:
        return None
    if not isinstance(value, int | float) or not 0 <= value < 2**62:
        raise InputError(f"{name} is {classads.unparse(ad[name])}; it must be a number that is not negative")
    return math.ceil(value * unit) or None


def stream_of(ad: Ad, name: str) -> str:
    path = _text(ad, name)
    return "" if path == NULL_FILE else path


def _strings(value: Value) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, tuple) else ()


def _environment(ad: Ad) -> dict[str, str]:
    quoted = _text(ad, "Environment")
    return to_variables(split_words(quoted) if quoted else _text(ad, "Env").split(";"))


def _inputs(ad: Ad, preserve_relative_paths: bool) -> tuple[Input, ...]:
    pairs = ad.value(own_attributes.INPUTS)
    if isinstance(pairs, tuple):
        return tuple(Input(*_strings(pair)) for pair in pairs)
    return tuple(input_named(source, preserve_relative_paths) for source in split_list(_text(ad, "TransferInput")))


def _outputs(ad: Ad) -> tuple[str, ...] | None:
    if ad.value(own_attributes.OUTPUTS) is not None:
        return _strings(ad[own_attributes.OUTPUTS])
    return None if ad.value("TransferOutput") is None else split_list(_text(ad, "TransferOutput"))
