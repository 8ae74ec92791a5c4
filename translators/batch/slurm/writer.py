"""A job as a plain sbatch script. It runs in the job's own folder, which the nodes must share."""

import posixpath
import shlex
from collections.abc import Sequence

from translators.batch.slurm import directives, launch, patterns
from translators.batch.slurm.directives import Options, spell
from translators.batch.slurm.facts import SlurmFacts
from translators.batch.slurm.options import options_for
from translators.batch.slurm.script import MAX_SCRIPT_SIZE
from translators.classad import own_attributes
from translators.classad.jobad import NULL_FILE, is_held
from translators.job import CLUSTER, Job, url_scheme
from translators.ledger import Ledger
from translators.translation import USE_THE_GATEWAY, Document, Order, Translation

TARGET = "slurm"

_IN_PLACE = "the job runs in its own folder, which the nodes must share"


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
    body = _launch(job, ledger)._replace(stdout=redirected.get("output", ""), stderr=redirected.get("error", ""))
    _claim_transfers(job, ledger)
    shebang = launch.LOGIN_SHEBANG if facts.prologue else launch.SHEBANG
    script = Document("job.sbatch", f"{shebang}\n{directives.render(options)}\n{launch.render(body, facts.prologue)}")
    return Translation(TARGET, (script,), ledger.fates(), _refusal(job, script))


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
    for name, stream in (("output", job.stdout), ("error", job.stderr)):
        if url_scheme(stream):
            ledger.dropped(name, f"Slurm can't write to a URL; {USE_THE_GATEWAY}")
            stream = posixpath.basename(stream)
        paths[name] = job.path(stream) if stream and (not plain_folder or stream.lower() == "none") else stream
    redirected = {} if all(map(directives.fits_a_line, paths.values())) else paths
    for name, path in paths.items():
        options[name] = _pattern(job, name, path) if path and not redirected else NULL_FILE
        ledger.exact(name, f"> {launch.quote(path)}" if redirected and path else spell(name, options[name]))
    return options, redirected


def _pattern(job: Job, stream: str, path: str) -> str:
    own = patterns.of_job(job).get("Out" if stream == "output" else "Err") if path in (job.stdout, job.stderr) else ""
    pattern = own or patterns.literal(path)
    return pattern if "\\" in pattern else pattern.replace(CLUSTER, "%j")


def _launch(job: Job, ledger: Ledger) -> launch.Launch:
    program = job.executable
    if job.transfer_executable or "/" in program or program.startswith("-"):
        program = job.path(program)
        if program.startswith(folder := job.iwd.rstrip("/") + "/"):
            program = "./" + program.removeprefix(folder).removeprefix("./")
    # sbatch does not ask that a script be executable, so an imported one may well not be.
    words = (*shlex.split(job.ad.text(own_attributes.INTERPRETER)), program)
    variables = job.declared_environment
    stdin = "" if url_scheme(job.stdin) else job.stdin
    ledger.exact("initialdir", f"cd {launch.quote(job.iwd)}")
    ledger.exact("executable", " ".join(map(launch.quote, ("exec", *words))))
    ledger.exact("arguments", " ".join(map(launch.quote, job.arguments)))
    ledger.exact("environment", " ".join(f"{name}={launch.quote(value)}" for name, value in variables.items()))
    if job.inherited:
        ledger.approximate("getenv", "", "the job gets all the variables of the shell that runs sbatch")
    if stdin == job.stdin:
        ledger.exact("input", stdin and f"< {launch.quote(stdin)}")
    else:
        ledger.dropped("input", f"Slurm can't read from a URL; {USE_THE_GATEWAY}")
    return launch.Launch(job.iwd, variables, (*words, *job.arguments), stdin)


def _claim_transfers(job: Job, ledger: Ledger) -> None:
    """Nothing is copied, so a file is in the right place only if it needs no moving."""
    if job.shared_filesystem:
        ledger.exact("should_transfer_files", "", _IN_PLACE)
    else:
        ledger.approximate("should_transfer_files", "", _IN_PLACE)
    for command in ("transfer_executable", "when_to_transfer_output", "preserve_relative_paths"):
        ledger.exact(command, "", _IN_PLACE)
    misplaced = {
        "transfer_input_files": [item.source for item in job.inputs if not _same(job, item.source, item.name)],
        "transfer_output_files": [
            name for name in job.outputs or () if not _same(job, name, job.destination(name)) and name not in job.remaps
        ],
        "transfer_output_remaps": [name for name, path in job.remaps.items() if not _same(job, name, path)],
        "output_destination": ["the output"] if job.output_destination else [],
    }
    for command, names in misplaced.items():
        if names and not job.shared_filesystem:
            listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
            ledger.dropped(command, f"nothing moves {listed}; copy files in the script, or {USE_THE_GATEWAY}")
        else:
            ledger.approximate(command, "", _IN_PLACE)


def _same(job: Job, one: str, other: str) -> bool:
    return posixpath.normpath(job.path(one)) == posixpath.normpath(job.path(other))


def _refusal(job: Job, script: Document) -> str:
    if not job.executable:
        return "the job has no executable, and a script can't run a container's own; name one"
    if url_scheme(job.executable):
        return f"a plain script can't fetch its executable from a URL; {USE_THE_GATEWAY}"
    if "\0" in script.text:
        return "an argument, variable or file name holds a NUL character; remove it"
    if len(script.content) > MAX_SCRIPT_SIZE:
        return "the script is over Slurm's limit of 4 MiB; move long arguments and variables into a file"
    return ""
