"""Any Job as a plain submit file, which condor_submit and gridgate both read back to the same job."""

from collections.abc import Sequence

from translators import runner
from translators.ad import Expr
from translators.classad import known, own_attributes
from translators.classad.jobad import input_named, is_held, is_script, script_system, split_list
from translators.classad.words import join_environment, join_words, quoted
from translators.htcondor.lines import Lines, custom_attributes, list_obstacle, obstacle
from translators.job import MASK, Command, FateKind, Job
from translators.translation import Document, Order, Translation

TARGET = "submit"
FILE_NAME = "job.sub"

_AT_GRID_SITES = ("batch_queue", "batch_project", "batch_runtime", "batch_extra_submit_args", "arc_", "remote_")
_GRID_ONLY = "HTCondor itself reads it only in the grid universe"
_RETRIES = ("max_retries", "retry_until", "success_exit_code", "on_exit_remove")
_ONLY_OURS = {own_attributes.CPU_TIME: "cpu_time", own_attributes.TASKS_PER_NODE: "tasks_per_node"}


def write(orders: Sequence[Order]) -> list[Translation]:
    translations = []
    for order in orders:
        lines = Lines(order, TARGET)
        refusal = describe(lines)
        _grid_commands(lines)
        translations.append(finish(lines, TARGET, refusal))
    return translations


def describe(lines: Lines) -> str:
    """Say all but what only a grid site reads. Returns why the job can't be written at all, if so."""
    job = lines.job
    lines.universe()
    if job.grid_resource:
        lines.say("grid_resource", job.grid_resource)
    refusal = _payload(lines)
    _files(lines)
    lines.needs(evaluated=False)
    if job.universe == "parallel" or (job.universe == "grid" and job.nodes > 1):
        lines.expression("machine_count", job.nodes)
    elif job.nodes > 1:
        lines.ledger.dropped("machine_count", "only the parallel universe has several nodes; it starts the job on each")
    lines.mail()
    if is_held(job.ad):
        lines.say("hold", "true")
    lines.ledger.exact("hold", "")
    _retries(lines)
    if image := job.ad.text("ContainerImageFullPath") or job.ad.text("ContainerImage"):
        lines.say("container_image", image)
    if words := job.ad.text("JavaVMArguments"):
        lines.say("java_vm_args", quoted(words))
    lines.plain(name for name in known.COMMANDS if name == "remote_initialdir" or not name.startswith(_AT_GRID_SITES))
    for name, stated in custom_attributes(job):
        if not lines.ledger.is_claimed(stated.means[0]) and not stated.means[0].startswith(_AT_GRID_SITES):
            lines.attribute(name, job.ad[name], stated.means)
    return refusal


def _grid_commands(lines: Lines) -> None:
    job = lines.job
    values = {
        "batch_queue": job.queue,
        "batch_project": job.project,
        "batch_runtime": str(job.wall_time or ""),
        "batch_extra_submit_args": job.extra_sbatch,
        "arc_rte": ",".join(lines.sayable("arc_rte", job.runtime_environments, list_obstacle)),
        "arc_rsl": job.extra_xrsl,
    }
    for command, text in values.items():
        if command == "batch_runtime" and isinstance(job.ad.value("BatchRuntime"), Expr):
            lines.expression(command, job.ad["BatchRuntime"])
        elif text and lines.say(command, text) and job.universe != "grid":
            # It meant no more in a submit file, but in another language it had an effect.
            as_before = any(known.canonical(stated.name) == command for stated in _stated(job, command))
            fate = FateKind.EXACT if as_before else FateKind.APPROXIMATE
            lines.ledger.claim(command, fate, "", _GRID_ONLY)
    lines.plain(name for name in known.COMMANDS if name.startswith(_AT_GRID_SITES) and name not in values)
    for stated in job.commands:
        for meaning in stated.means:
            if meaning.startswith("-") and job.universe != "grid":
                lines.ledger.approximate(meaning, "", f"it is kept in batch_extra_submit_args; {_GRID_ONLY}")
            entry = known.lookup(meaning) if meaning.startswith("remote_") else None
            if entry and entry.attribute in job.ad and not lines.ledger.is_claimed(meaning):
                lines.attribute(entry.attribute, job.ad[entry.attribute], [meaning])
    for name, field in _ONLY_OURS.items():
        if value := getattr(job, field):
            lines.attribute(name, value, [field])
            lines.ledger.approximate(field, "", "only gridgate reads it")


def finish(lines: Lines, target: str, refusal: str) -> Translation:
    """Commands that we have no attribute for are copied, where their text is all there is to them."""
    job, ledger = lines.job, lines.ledger
    for command in filter(_copyable, job.commands):
        if not ledger.is_claimed(command.means[0]) and not command.means[0].startswith(_AT_GRID_SITES):
            lines.say(command.means[0], command.value)
    ledger.exact("queue", "queue", "each job has a file of its own")
    return Translation(target, (Document(FILE_NAME, lines.text() + "queue\n"),), ledger.fates(), refusal)


def _copyable(command: Command) -> bool:
    """A line of a submit file, with no macro in it."""
    return (
        len(command.means) == 1
        and command.fate is None
        and command.means[0].replace("_", "") == command.name.replace("_", "")
        and command.means[0] in known.COMMANDS
        and command.value != MASK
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
    if is_script(job) and not job.transfer_executable and any(map(obstacle, job.arguments)):
        return "a submit file can name only a script that runs as saved; give it a #! line and Unix line ends"
    if job.arguments:
        # A lost argument keeps its place, so that the others keep their meaning.
        kept = set(lines.sayable("arguments", job.arguments))
        words = [word if word in kept else "" for word in job.arguments]
        lines.say("arguments", quoted(join_words(words)))
    # An sbatch script that finds SLURM_JOB_ID would count on srun.
    stand_ins = runner.stand_in_variables(job) if script_system(job.ad) != "slurm" else {}
    own = {f"{name}={value}": (name, value) for name, value in (stand_ins | job.declared_environment).items()}
    if variables := dict(own[word] for word in lines.sayable("environment", own)):
        lines.say("environment", quoted(join_environment(variables)))
    for command in ("arguments", "environment"):
        lines.ledger.exact(command, "")
    stated = _stated(job, "getenv")
    # A note on variables that are not set here does not change what the line asks for.
    if stated and _copyable(stated[-1]._replace(fate=None) if stated[-1].fate is FateKind.EXACT else stated[-1]):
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
    # Spelt out, IF_NEEDED would let gridgate run a job in place that lists its transfers.
    unsaid = mode == "IF_NEEDED" and not job.ad.value(own_attributes.MAY_RUN_IN_PLACE)
    if not unsaid:
        lines.say("should_transfer_files", "NO" if job.shared_filesystem else mode if mode == "IF_NEEDED" else "YES")
    for command in ("transfer_input_files", "transfer_output_files", "transfer_output_remaps"):
        ledger.exact(command, "")
    ledger.exact("when_to_transfer_output", "")
    ledger.exact("preserve_relative_paths", "")
    if job.shared_filesystem:
        return
    if (when := job.ad.text("WhenToTransferOutput").upper() or "ON_EXIT") != "ON_EXIT" or unsaid:
        lines.say("when_to_transfer_output", when)
    for item in job.inputs:
        if (name := input_named(item.source, job.preserve_relative_paths).name) != item.name:
            lines.lose("transfer_input_files", f"{item.source!r} is to be named {item.name!r}, not {name!r}")
    implied = {job.ad.text("ContainerImageFullPath")}
    implied |= set(split_list(job.ad.text("JarFiles")) if job.universe == "java" else ())
    listed = (item.source for item in job.inputs if item.source not in implied)
    for command in ("transfer_common_input", "public_input_files"):
        ledger.approximate(command, "", "the files are listed in transfer_input_files")
    if sources := lines.sayable("transfer_input_files", listed, list_obstacle):
        lines.say("transfer_input_files", ", ".join(sources))
    if job.executable_inputs:
        ledger.approximate("transfer_input_files", "", "an input is executable only if it is so here; use chmod +x")
    if job.outputs is not None:
        outputs = lines.sayable("transfer_output_files", job.outputs, list_obstacle)
        lines.say("transfer_output_files", ", ".join(outputs) or '""')
    lines.remaps(job.remaps)
    if job.output_destination:
        lines.say("output_destination", job.output_destination)
    if job.preserve_relative_paths:
        lines.say("preserve_relative_paths", "true")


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
