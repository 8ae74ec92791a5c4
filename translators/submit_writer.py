"""Any Job as a plain submit file, which condor_submit and gridgate both read back to the same job."""

import re
from collections.abc import Mapping, Sequence

from translators.ad import Expr
from translators.job import Command, Job
from translators.jobad import input_named, join_remaps
from translators.submit_lines import Lines, custom_attributes, list_obstacle, obstacle
from translators.translation import Document, Order, Translation
from translators.words import join_environment, join_words

TARGET = "submit"
FILE_NAME = "job.sub"

_HELD = 5
_TEXTS = {
    "container_image": "ContainerImage",
    "log": "UserLog",
    "remote_initialdir": "RemoteIwd",
    "scitokens_file": "ScitokensFile",
    "submit_event_notes": "SubmitEventNotes",
    "submit_event_user_notes": "SubmitEventUserNotes",
    "transfer_checkpoint_files": "TransferCheckpoint",
    "arc_resources": "ArcResources",
    "arc_application": "ArcApplication",
    "arc_data_staging": "ArcDataStaging",
    "jar_files": "JarFiles",
}
_EXPRESSIONS = {
    "on_exit_hold": "OnExitHold",
    "on_exit_hold_reason": "OnExitHoldReason",
    "on_exit_hold_subcode": "OnExitHoldSubCode",
    "periodic_hold": "PeriodicHold",
    "periodic_hold_reason": "PeriodicHoldReason",
    "periodic_hold_subcode": "PeriodicHoldSubCode",
    "periodic_release": "PeriodicRelease",
    "periodic_remove": "PeriodicRemove",
    "periodic_vacate": "PeriodicVacate",
    "allowed_job_duration": "AllowedJobDuration",
    "allowed_execute_duration": "AllowedExecuteDuration",
    "leave_in_queue": "LeaveJobInQueue",
    "deferral_time": "DeferralTime",
    "deferral_window": "DeferralWindow",
    "checkpoint_exit_code": "SuccessCheckpointExitCode",
    "stream_output": "StreamOut",
    "stream_error": "StreamErr",
}
_RETRIES = ("max_retries", "retry_until", "success_exit_code", "on_exit_remove")
_ONLY_OURS = {"GridgateCpuTime": "cpu_time", "GridgateTasksPerNode": "tasks_per_node"}


def write(orders: Sequence[Order]) -> list[Translation]:
    translations = []
    for order in orders:
        lines = Lines(order, TARGET)
        refusal = describe(lines)
        grid_commands(lines)
        translations.append(finish(lines, TARGET, refusal))
    return translations


def describe(lines: Lines) -> str:
    """Say all but what only a grid site reads. Returns why the job can't be written at all, if so."""
    job = lines.job
    lines.say("universe", job.universe)
    if job.grid_resource:
        lines.say("grid_resource", job.grid_resource)
    refusal = _payload(lines)
    _files(lines)
    lines.needs(evaluated=False)
    if job.universe == "parallel" or (job.universe == "grid" and job.nodes > 1):
        lines.expression("machine_count", job.nodes)
    elif job.nodes > 1:
        lines.ledger.dropped("machine_count", "only the parallel universe has several nodes; it starts the job on each")
    if job.notification != "never":
        lines.say("notification", job.notification)
    lines.ledger.exact("notification", "")
    if job.notify_user:
        lines.say("notify_user", job.notify_user)
    if job.ad.integer("JobStatus") == _HELD:
        lines.say("hold", "true")
    lines.ledger.exact("hold", "")
    lines.simple(_TEXTS, {command: name for command, name in _EXPRESSIONS.items() if job.ad.value(name)})
    for command, name in _EXPRESSIONS.items():
        if name in job.ad:
            lines.ledger.exact(command, "")
    _retries(lines)
    for name, stated in custom_attributes(job):
        lines.attribute(name, job.ad[name], stated.means)
    return refusal


def grid_commands(lines: Lines) -> None:
    job = lines.job
    values = {
        "batch_queue": job.queue,
        "batch_project": job.project,
        "batch_runtime": str(job.wall_time or ""),
        "batch_extra_submit_args": job.extra_sbatch,
        "arc_rte": ",".join(lines.sayable("arc_rte", job.runtime_environments, list_obstacle)),
        "arc_rsl": job.extra_xrsl,
    }
    # A reader leaves what only Slurm or ARC can honour in the extra arguments, under names of its own.
    options = [meaning for command in job.commands for meaning in command.means if meaning.startswith("--")]
    for command, text in values.items():
        means = [command, *options] if command == "batch_extra_submit_args" else [command]
        if text and lines.say(command, text, means) and job.universe != "grid":
            lines.ledger.exact(command, "", "HTCondor itself reads it only in the grid universe")
    for name, field in _ONLY_OURS.items():
        if value := getattr(job, field):
            lines.attribute(name, value, [field])
            lines.ledger.approximate(field, "", "only gridgate reads it")


def finish(lines: Lines, target: str, refusal: str) -> Translation:
    """Commands that we have no attribute for are copied, where their text is all there is to them."""
    job, ledger = lines.job, lines.ledger
    for command in [
        command for command in job.commands if _copyable(command) and command.means[0] not in ledger.claimed
    ]:
        lines.say(command.means[0], command.value)
    ledger.exact("queue", "queue", "each job has a file of its own")
    return Translation(target, (Document(FILE_NAME, lines.text() + "queue\n"),), ledger.fates(), refusal)


def _copyable(command: Command) -> bool:
    """A line of a submit file, with no macro in it."""
    return (
        len(command.means) == 1
        and command.fate is None
        and command.means[0].replace("_", "") == command.name.replace("_", "")
        and re.fullmatch(r"[a-z]\w*", command.name) is not None
        and command.name != "queue"
        and "$" not in command.value
    )


def _stated(job: Job, meaning: str) -> list[Command]:
    return [command for command in job.commands if meaning in command.means]


def _payload(lines: Lines) -> str:
    job = lines.job
    # condor_submit looks for the executable in its own working folder, not in initialdir.
    executable = job.path(job.executable) if job.executable and job.transfer_executable else job.executable
    if executable:
        lines.say("executable", executable, ["executable", "shell"])
    if not job.transfer_executable:
        lines.say("transfer_executable", "false")
    lines.ledger.exact("transfer_executable", "")
    if job.arguments:
        # A lost argument keeps its place, so that the others keep their meaning.
        kept = set(lines.sayable("arguments", job.arguments))
        words = [word if word in kept else "" for word in job.arguments]
        lines.say("arguments", _quoted(join_words(words)))
    own = {f"{name}={value}": name for name, value in job.environment.items() if name not in job.inherited}
    if variables := {own[word]: job.environment[own[word]] for word in lines.sayable("environment", own)}:
        lines.say("environment", _quoted(join_environment(variables)))
    for command in ("arguments", "environment"):
        lines.ledger.exact(command, "")
    stated = _stated(job, "getenv")
    if stated and _copyable(stated[-1]):
        lines.say("getenv", stated[-1].value)
    elif job.inherited:
        lines.say("getenv", "true")
        lines.ledger.approximate("getenv", "", "the job gets all the variables of the shell that submits it")
    lines.say("initialdir", job.iwd)
    for name, path in (("executable", executable), ("folder", job.iwd)):
        if problem := obstacle(path):
            return f"the path of the job's {name} has {problem}, which a submit file can't say; rename it"
    return ""


def _files(lines: Lines) -> None:
    job, ledger = lines.job, lines.ledger
    for command, path in (("input", job.stdin), ("output", job.stdout), ("error", job.stderr)):
        if path:
            lines.say(command, path)
        ledger.exact(command, "")
    mode = job.ad.text("ShouldTransferFiles").upper()
    lines.say("should_transfer_files", "NO" if job.shared_filesystem else mode if mode == "IF_NEEDED" else "YES")
    for command in ("transfer_input_files", "transfer_output_files", "transfer_output_remaps"):
        ledger.exact(command, "")
    ledger.exact("when_to_transfer_output", "")
    ledger.exact("preserve_relative_paths", "")
    if job.shared_filesystem:
        return
    if (when := job.ad.text("WhenToTransferOutput").upper()) not in ("", "ON_EXIT"):
        lines.say("when_to_transfer_output", when)
    for item in job.inputs:
        if (name := input_named(item.source, job.preserve_relative_paths).name) != item.name:
            lines.lose("transfer_input_files", f"{item.source!r} is to be named {item.name!r}, not {name!r}")
    if sources := lines.sayable("transfer_input_files", (item.source for item in job.inputs), list_obstacle):
        lines.say("transfer_input_files", ", ".join(sources))
    if job.executable_inputs:
        ledger.approximate("transfer_input_files", "", "an input is executable only if it is so here; use chmod +x")
    if job.outputs is not None:
        outputs = lines.sayable("transfer_output_files", job.outputs, list_obstacle)
        lines.say("transfer_output_files", ", ".join(outputs) or '""')
    remaps(lines, job.remaps)
    if job.output_destination:
        lines.say("output_destination", job.output_destination)
    if job.preserve_relative_paths:
        lines.say("preserve_relative_paths", "true")


def remaps(lines: Lines, destinations: Mapping[str, str]) -> None:
    entries = (join_remaps({name: path}).replace('"', '\\"') for name, path in destinations.items())
    if kept := lines.sayable("transfer_output_remaps", entries):
        lines.say("transfer_output_remaps", '"' + "; ".join(kept) + '"')


def _retries(lines: Lines) -> None:
    """These four add up to one expression, which is written as it is unless the commands themselves can be."""
    job = lines.job
    stated = [command for meaning in _RETRIES for command in _stated(job, meaning)[-1:]]
    if stated and all(map(_copyable, stated)):
        for command in stated:
            lines.say(command.means[0], command.value)
        return
    for name, meaning in (("JobMaxRetries", "max_retries"), ("JobSuccessExitCode", "success_exit_code")):
        if name in job.ad:
            lines.attribute(name, job.ad[name], [meaning])
    removal = job.ad.value("OnExitRemove")
    if isinstance(removal, Expr) or removal is False:
        lines.expression("on_exit_remove", removal, _RETRIES)


def _quoted(words: str) -> str:
    return '"' + words.replace('"', '""') + '"'
