"""The sbatch options that say what a job needs. Names, streams and the folder are each writer's own business."""

from collections.abc import Mapping

from translators.batch.slurm import directives, values
from translators.batch.slurm.constraints import NO_TMP_DISK, Constraints, extend
from translators.batch.slurm.directives import Options, spell
from translators.batch.slurm.facts import SlurmFacts
from translators.batch.slurm.values import GPU_OPTIONS, LAYOUT_OPTIONS, MEMORY_OPTIONS
from translators.classad import own_attributes
from translators.classad.jobad import execute_limit, extra_options_at, is_script
from translators.errors import InputError
from translators.fates.unclaimed import SINGLETON
from translators.job import MIB, Job, divide_up
from translators.ledger import Ledger
from translators.translation import Order

EXTRA = "batch_extra_submit_args"
MAX_NICE = 2_147_483_645

_MAIL_TYPES = {"always": "ALL", "complete": "END", "error": "FAIL"}
_NEVER = dict.fromkeys(("wrap", "help", "usage", "version"), "it would keep the job from running")
# What the gateway sets itself, or relies on, with what to use instead.
_RESERVED = _NEVER | {
    "job-name": "the gateway finds its jobs by name; use batch_name",
    "array": "the gateway makes its own arrays; use queue",
    "output": "use output",
    "error": "use error",
    "input": "use input",
    "open-mode": "the gateway writes output files anew",
    "chdir": "use initialdir",
    "requeue": "the gateway itself runs a job again; use max_retries",
    "hold": "use hold",
    **dict.fromkeys(("export", "export-file", "get-user-env"), "use environment or getenv"),
    **dict.fromkeys(("wait", "test-only", "quiet", "parsable", "uid", "gid"), "the gateway runs sbatch its own way"),
}
_COMMANDS = {
    "partition": "batch_queue",
    "account": "batch_project",
    "time": "batch_runtime",
    "tmp": "request_disk",
    "mail-type": "notification",
    "mail-user": "notify_user",
    "nice": "priority",
    "nodelist": "requirements",
}


def options_for(order: Order, facts: SlurmFacts, ledger: Ledger) -> Options:
    """The site's defaults, under what the job's commands ask for, under the job's own extra arguments."""
    job = order.job
    reserved = _RESERVED if order.managed else _NEVER
    extra = _extra_options(order, reserved, ledger)
    own = _simple_options(order, facts, ledger, extra)
    own |= _layout(order, extra, ledger)
    gpus = _gpus(job, own | extra, ledger)
    own |= _memory(job, own | gpus | extra, ledger) | gpus
    Constraints(own, job, facts, ledger).translate()
    site: Options = {name: value for name, value in facts.extra_args.items() if name not in reserved}
    site |= {name: value for name, value in (("partition", facts.queue), ("account", facts.project)) if value}
    for name in own.keys() & extra.keys() & _COMMANDS.keys():
        if own[name] != extra[name] and not (name == "mail-type" and is_script(job)):
            _overridden(_COMMANDS[name], {name: extra[name]}, ledger)
    return _lay_over(_lay_over(site, own), extra)


def commands_in(extra: str) -> set[str]:
    """The submit commands that these sbatch options stand for."""
    try:
        names = dict(directives.parse(directives.split(extra)))
    except InputError:
        return set()
    table = _COMMANDS | dict.fromkeys(MEMORY_OPTIONS, "request_memory") | {"cpus-per-task": "request_cpus"}
    return {table[name] for name in names if name in table and name != "nodelist"}


def _lay_over(base: Options, top: Options) -> Options:
    merged = dict(base)
    if any(name in top for name in MEMORY_OPTIONS):
        merged = {name: value for name, value in merged.items() if name not in MEMORY_OPTIONS}
    for name, value in top.items():
        adds_gres = name == "gres" and not all("gpu" in (layer.get(name) or "") for layer in (base, top))
        if value and (adds_gres or name in ("constraint", "exclude")):
            extend(merged, name, value)
        else:
            merged[name] = value
    return merged


def _extra_options(order: Order, reserved: Mapping[str, str], ledger: Ledger) -> Options:
    """Claims go to the command, and to each option by itself for an imported script."""
    job = order.job
    try:
        written = dict(directives.parse(directives.split(extra_options_at("slurm", job))))
        directives.render(written)
        values.memory(written)
        values.gpus(written)
    except InputError as error:
        ledger.dropped(EXTRA, f"none of it is sent: {error}")
        return {}
    if not written:
        ledger.exact(EXTRA, "", "asks for nothing")
    if order.managed:
        written = _without_emulated(job, written, ledger)
        reserved = {name: why for name, why in reserved.items() if name != "requeue" or not is_script(job)}
    for name, value in written.items():
        for command in (EXTRA, f"--{name}"):
            if name in reserved:
                ledger.dropped(command, f"--{name} is left out: {reserved[name]}")
            else:
                ledger.exact(command, spell(name, value))
    return {name: value for name, value in written.items() if name not in reserved}


def _without_emulated(job: Job, written: Options, ledger: Ledger) -> Options:
    """The options without those that the gateway carries out."""
    left = dict(written)
    if "open-mode" in left and is_script(job):
        del left["open-mode"]
        ledger.emulated("--open-mode", "the runner opens the files so")
    if (others := values.without_singleton(left.get("dependency") or "")) is not None:
        left["dependency"] = others
        if not job.ad.value(own_attributes.SINGLETON):
            ledger.dropped(
                EXTRA, "`singleton` is left out, since each job has a name of its own; use concurrency_limits"
            )
        ledger.emulated("--dependency", SINGLETON)
    return {name: value for name, value in left.items() if value or name != "dependency"}


def _simple_options(order: Order, facts: SlurmFacts, ledger: Ledger, extra: Options) -> Options:
    job = order.job
    options: Options = {}

    def ask(name: str, value: str, difference: str = "", command: str = "") -> None:
        command = command or _COMMANDS[name]
        if not directives.fits_a_line(value):
            ledger.dropped(command, "an #SBATCH line can't hold a line break; remove it")
            return
        options[name] = value
        if name == "mail-type" and name in extra and is_script(job):
            ledger.exact(command, spell(name, extra[name]))
        if extra.get(name, value) != value:
            return
        if difference:
            ledger.approximate(command, spell(name, value), difference)
        else:
            ledger.exact(command, spell(name, value))

    if job.queue:
        ask("partition", job.queue)
    if job.project:
        ask("account", job.project)
    if job.wall_time:
        ask(
            "time", _minutes(job.wall_time), f"{job.wall_time} s is rounded up to minutes" if job.wall_time % 60 else ""
        )
    elif job.cpu_time:
        limit = divide_up(job.cpu_time, job.cpus * job.nodes)
        ask("time", _minutes(limit), "Slurm limits wall time, so the CPU time is divided by the cores", "cpu_time")
    elif not order.managed and (allowed := execute_limit(job.ad)):
        ask("time", _minutes(allowed), "Slurm ends the job and does not hold it", "allowed_execute_duration")
    if job.disk and facts.tmp_disk:
        ask("tmp", _mebibytes(job.disk), "Slurm picks a node with that much temporary disk but reserves none")
    elif job.disk and "tmp" in extra:
        ledger.approximate(
            "request_disk", spell("tmp", extra["tmp"]), "Slurm picks a node that has it but reserves none"
        )
    elif job.disk:
        ledger.dropped("request_disk", NO_TMP_DISK)
    if job.notification != "never":
        ask(
            "mail-type",
            _MAIL_TYPES[job.notification] + (",ARRAY_TASKS" if order.managed and not is_script(job) else ""),
        )
    if job.notify_user:
        ask("mail-user", job.notify_user)
    if job.priority < 0:
        ask("nice", str(min(-job.priority, MAX_NICE)), "it also puts the job behind those of other users")
    return options


def _layout(order: Order, extra: Options, ledger: Ledger) -> Options:
    job = order.job
    tasks = job.tasks_per_node or 1
    written = dict(directives.parse(directives.split(job.ad.text(own_attributes.LAYOUT))))
    if is_script(job) and values.layout(written) == (job.nodes, tasks, job.cpus):
        # Slurm tells a script only of the options that it was given, and some rule others out.
        ledger.exact("request_cpus", directives.join({name: each for name, each in written.items() if name != "nodes"}))
        ledger.exact("machine_count", spell("nodes", written["nodes"]) if "nodes" in written else "")
        return written
    options: Options = {"nodes": str(job.nodes)} if job.nodes > 1 or tasks > 1 else {}
    if options:
        options["ntasks-per-node"] = str(tasks)
    options["cpus-per-task"] = str(divide_up(job.cpus, tasks))
    theirs = {name: extra[name] for name in LAYOUT_OPTIONS if name in extra}
    if "ntasks" in theirs:
        options = {"cpus-per-task": options["cpus-per-task"]}
    merged = options | theirs
    nodes, _, cpus = values.layout(merged)
    for_cpus = {name: value for name, value in merged.items() if name != "nodes"}
    if cpus == job.cpus:
        ledger.exact("request_cpus", directives.join(for_cpus))
    elif not theirs:
        ledger.approximate("request_cpus", directives.join(for_cpus), "rounded up to the same number for each task")
    elif "cpus-per-task" in theirs:
        _overridden("request_cpus", theirs, ledger)
    else:
        ledger.approximate("request_cpus", directives.join(for_cpus), f"{EXTRA} changes the number of tasks")
    result = spell("nodes", merged["nodes"]) if "nodes" in merged else ""
    if nodes != job.nodes:
        _overridden("machine_count", theirs, ledger)
    elif job.universe == "parallel" and nodes > 1 and not order.managed:
        ledger.approximate("machine_count", result, "the executable starts on the first node only; use srun in it")
    else:
        ledger.exact("machine_count", result, "" if result else "one node is Slurm's default")
    return options


def _memory(job: Job, options: Options, ledger: Ledger) -> Options:
    theirs = {name: options[name] for name in MEMORY_OPTIONS if name in options}
    if theirs and values.memory(options) != job.memory:
        _overridden("request_memory", theirs, ledger)
    elif theirs:
        ledger.exact("request_memory", directives.join(theirs))
    elif job.memory:
        # HTCondor rounds a request up to MiB too, so nothing differs.
        ledger.exact("request_memory", spell("mem", _mebibytes(job.memory)))
        return {"mem": _mebibytes(job.memory)}
    return {}


def _gpus(job: Job, options: Options, ledger: Ledger) -> Options:
    theirs = {name: options[name] for name in (*GPU_OPTIONS, "gres") if name in options}
    if (asked := values.gpus(options)) and asked != job.gpus:
        _overridden("request_gpus", theirs, ledger)
    elif asked:
        ledger.exact("request_gpus", directives.join(theirs))
    elif job.gpus:
        ledger.exact("request_gpus", f"--gres=gpu:{job.gpus}")
        return {"gres": f"gpu:{job.gpus}"}
    return {}


def _overridden(command: str, by: Options, ledger: Ledger) -> None:
    ledger.dropped(command, f"{directives.join(by)} in {EXTRA} overrides it; keep one of the two")


def _minutes(seconds: int) -> str:
    return str(divide_up(seconds, 60))


def _mebibytes(size: int) -> str:
    return f"{divide_up(size, MIB)}M"
