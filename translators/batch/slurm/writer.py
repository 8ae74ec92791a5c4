"""A job as a plain sbatch script. It runs in the job's own folder, which the nodes must share."""

from collections.abc import Sequence

from translators.batch import launch, standalone
from translators.batch.slurm import directives, patterns
from translators.batch.slurm.directives import Options, spell
from translators.batch.slurm.facts import SlurmFacts
from translators.batch.slurm.options import options_for
from translators.classad.jobad import NULL_FILE, is_held
from translators.job import CLUSTER, Job
from translators.ledger import Ledger
from translators.translation import Document, Order, Translation

TARGET = "slurm"

_SLURM = standalone.System(TARGET, '"$SLURM_JOB_ID"', "the job gets all the variables of the shell that runs sbatch")


def write(orders: Sequence[Order], facts: SlurmFacts) -> list[Translation]:
    return [_translate(order, facts) for order in orders]


def _translate(order: Order, facts: SlurmFacts) -> Translation:
    job = order.job
    ledger = Ledger(order, TARGET)
    options = _name(job, ledger) | options_for(order, facts, ledger)
    streams, redirected = _streams(job, ledger)
    for name, value in streams.items():
        command = "initialdir" if name == "chdir" else name
        if options.setdefault(name, value) != value:
            ledger.dropped(command, f"--{name} in batch_extra_submit_args overrides it; keep one of the two")
    if is_held(job.ad):
        options["hold"] = None
        ledger.exact("hold", "--hold")
    start = standalone.launch_of(job, _SLURM, ledger)
    start = start._replace(stdout=redirected.get("output", ""), stderr=redirected.get("error", ""))
    shebang = launch.LOGIN_SHEBANG if facts.prologue else launch.SHEBANG
    body = launch.render(start, _SLURM.job_id, facts.prologue)
    script = Document("job.sbatch", f"{shebang}\n{directives.render(options)}\n{body}")
    return Translation(TARGET, (script,), ledger.fates(), standalone.refusal(job, script))


def _name(job: Job, ledger: Ledger) -> Options:
    if not job.name:
        return {}
    name = job.name.translate(str.maketrans("\r\n\0", "   "))
    if name == job.name:
        ledger.exact("batch_name", spell("job-name", name))
    else:
        ledger.approximate("batch_name", spell("job-name", name), "line breaks become spaces")
    return {"job-name": name}


def _streams(job: Job, ledger: Ledger) -> tuple[Options, dict[str, str]]:
    """Options, and the files that the shell must open because no directive can name them."""
    # Slurm expands patterns in the folder's name too, once it has put a relative file name under it.
    plain_folder = directives.fits_a_line(job.iwd) and patterns.literal(job.iwd) == job.iwd
    options: Options = {"chdir": job.iwd} if plain_folder else {}
    paths = {}
    for name, stream in standalone.streams_of(job, _SLURM, ledger).items():
        paths[name] = job.path(stream) if stream and (not plain_folder or stream.lower() == "none") else stream
    redirected = {} if all(map(directives.fits_a_line, paths.values())) else paths
    for name, path in paths.items():
        options[name] = _pattern(job, name, path) if path and not redirected else NULL_FILE
        redirection = f"> {launch.quote(path, _SLURM.job_id)}"
        ledger.exact(name, redirection if redirected and path else spell(name, options[name]))
    return options, redirected


def _pattern(job: Job, stream: str, path: str) -> str:
    own = patterns.of_job(job).get("Out" if stream == "output" else "Err") if path in (job.stdout, job.stderr) else ""
    pattern = own or patterns.literal(path)
    return pattern if "\\" in pattern else pattern.replace(CLUSTER, "%j")
