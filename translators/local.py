"""The writer for the built-in pool, which needs no job description: its document tells a reader what will be run."""

from collections.abc import Mapping, Sequence
from shlex import join, quote

from translators import runner
from translators.classad.jobad import warning_signal
from translators.classad.universes import LOCAL_UNIVERSES
from translators.job import MASK, MIB, NODE, Job, divide_up
from translators.ledger import Ledger
from translators.runner import checkpoints, credentials, parallel, sharing, standard, surroundings
from translators.translation import Document, Fate, Order, Translation

TARGET = "local"

_UNIVERSES = ("vanilla", "grid", "local", "scheduler", "parallel")
# What the pool does for an sbatch script.
_OPTIONS = {
    "--open-mode": "the pool opens the files so",
    "--requeue": "`scontrol requeue` in the script runs it again",
    "--no-requeue": "`scontrol requeue` in the script is refused",
    "--propagate": "the pool sets the limits on core files, stack and open files",
}


def write(orders: Sequence[Order]) -> list[Translation]:
    # A cluster's jobs share their commands, and their fates turn on only a few of their values.
    known: dict[tuple[object, ...], tuple[Fate, ...]] = {}
    translations = []
    for order in orders:
        job = order.job
        kind = (
            id(job.commands),
            job.universe,
            job.shared_filesystem,
            job.sandbox_reason,
            len(sharing.streamed(job)),
            job.notification,
            job.nodes,
            job.gpus,
            order.managed,
            parallel.is_parallel(job),
            checkpoints.rules_of(job),
            standard.is_asked_for(job.ad) and standard.why_not(job),
        )
        if kind not in known:
            known[kind] = _fates(order)
        translations.append(Translation(TARGET, (_document(order),), known[kind], refusal(job)))
    return translations


def runs_in_place(job: Job) -> bool:
    return job.shared_filesystem or job.universe in LOCAL_UNIVERSES


def refusal(job: Job) -> str:
    if job.universe in _UNIVERSES:
        return ""
    return f"the built-in pool does not run the {job.universe} universe; use a vanilla job, or a remote HTCondor pool"


def _fates(order: Order) -> tuple[Fate, ...]:
    ledger = Ledger(order, TARGET)
    if order.job.universe in LOCAL_UNIVERSES:
        for command in ("transfer_input_files", "transfer_output_files", "transfer_output_remaps"):
            ledger.dropped(command, "the job runs in its initialdir, so nothing is copied")
        ledger.approximate("remove_kill_sig", "", "the pool sends it to stop the job, for a hold too")
    else:
        sharing.claim(ledger, order.job)
        ledger.exact("remove_kill_sig", "", "as in HTCondor, it counts only in the local and scheduler universes")
        for command in runner.TRANSFER_COMMANDS:
            ledger.exact(command, "", "the pool copies files to and from the job's sandbox")
    for command in ("executable", "transfer_executable", "arguments", "environment", "getenv", "should_transfer_files"):
        ledger.exact(command, "", "the pool starts the job as written")
    for command in ("input", "output", "error"):
        ledger.exact(command, "", "the pool connects the stream to the file")
    ledger.exact("request_cpus", "", "the pool reserves the CPUs")
    ledger.exact("request_gpus", "CUDA_VISIBLE_DEVICES", "the pool gives the job GPUs of its own")
    ledger.exact("request_memory", "", "the pool reserves it, and holds a job that uses more")
    ledger.approximate("request_disk", "", "the pool does not stop a job that uses more")
    ledger.exact("requirements", "", "it is matched against the pool's machine ad")
    ledger.exact("batch_runtime", "", "the pool holds a job that runs longer")
    ledger.exact("kill_sig", "", "the pool sends it to stop the job")
    ledger.exact("job_max_vacate_time", "", "the pool waits that long before SIGKILL")
    ledger.exact("rank", "", "the pool has only one machine to choose")
    for command, stream in (("stream_output", order.job.stdout), ("stream_error", order.job.stderr)):
        if not stream or stream in sharing.streamed(order.job):
            ledger.exact(command, "", "the job writes straight to the file")
    for option, reason in _OPTIONS.items():
        ledger.emulated(option, reason)
    if warning_signal(order.job):
        ledger.emulated("--signal", "the pool sends it before the time limit")
    credentials.claim(ledger, order.job)
    surroundings.claim(ledger, order.job)
    checkpoints.claim(ledger, order.job)
    if parallel.is_parallel(order.job):
        parallel.claim(ledger, "the pool starts the executable for each node, all on this machine")
        ledger.exact("machine_count", "", "the pool reserves the requests for each node")
    return ledger.fates()


def _document(order: Order) -> Document:
    job = order.job
    in_place = runs_in_place(job)
    program = runner.executable_name(job) if job.transfer_executable and not in_place else job.executable
    lines = [
        f"run       {join((program, *job.arguments))}",
        f"in        {quote(sharing.directory_of(job)) if in_place else 'a sandbox'}",
        f"cpus      {job.cpus}",
    ]
    if parallel.is_parallel(job):
        lines.append(f"nodes     {job.nodes}")
    if job.memory:
        lines.append(f"memory    {divide_up(job.memory, MIB)} MiB")
    if job.gpus:
        lines.append(f"gpus      {job.gpus}")
    if job.wall_time:
        lines.append(f"time      {job.wall_time} s")
    streams = (("stdin", job.stdin), ("stdout", job.stdout), ("stderr", job.stderr))
    lines += (f"{stream:<9} {quote(name)}" for stream, name in streams if name)
    if not in_place:
        lines += (f"copy in   {quote(item.name or item.source)}" for item in job.inputs)
        outputs = ["new and changed top-level files"] if job.outputs is None else map(quote, job.outputs)
        lines += (f"copy out  {output}" for output in outputs)

    def text(variables: Mapping[str, str]) -> str:
        settings = (f"set       {quote(f'{name}={value}')}" for name, value in variables.items())
        return "\n".join([*lines, *settings, ""]).replace(NODE, "$(Node)")

    masked = text({**job.environment, **dict.fromkeys(job.inherited, MASK)}) if job.inherited else None
    return Document("job.txt", text(job.environment), masked)
