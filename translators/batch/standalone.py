"""What every plain batch script has below its header. It runs in the job's own folder, which the nodes must share."""

import posixpath
import shlex
from typing import NamedTuple

from translators import runner
from translators.batch import launch
from translators.batch.script_text import MAX_SCRIPT_SIZE
from translators.classad import own_attributes
from translators.classad.jobad import BATCH_SYSTEMS, script_system
from translators.job import Job, url_scheme
from translators.ledger import Ledger
from translators.translation import USE_THE_GATEWAY, Document

_IN_PLACE = "the job runs in its own folder, which the nodes must share"


class System(NamedTuple):
    target: str
    job_id: str  # the shell's word for the job's number
    inheritance: str  # which of the submitter's variables a job gets


def launch_of(job: Job, system: System, ledger: Ledger) -> launch.Launch:
    """It redirects neither stdout nor stderr."""

    def quote(word: str) -> str:
        return launch.quote(word, system.job_id)

    program = job.executable
    if job.transfer_executable or "/" in program or program.startswith("-"):
        program = job.path(program)
        if program.startswith(folder := job.iwd.rstrip("/") + "/"):
            program = "./" + program.removeprefix(folder).removeprefix("./")
    # No batch system asks that a script be executable, so an imported one may well not be.
    words = (*shlex.split(job.ad.text(own_attributes.INTERPRETER)), program)
    variables = job.declared_environment
    stdin = "" if url_scheme(job.stdin) else job.stdin
    ledger.exact("initialdir", f"cd {quote(job.iwd)}")
    ledger.exact("executable", " ".join(map(quote, ("exec", *words))))
    ledger.exact("arguments", " ".join(map(quote, job.arguments)))
    ledger.exact("environment", " ".join(f"{name}={quote(value)}" for name, value in variables.items()))
    if job.inherited:
        ledger.approximate("getenv", "", system.inheritance)
    if stdin == job.stdin:
        ledger.exact("input", stdin and f"< {quote(stdin)}")
    else:
        ledger.dropped("input", f"{BATCH_SYSTEMS[system.target]} can't read from a URL; {USE_THE_GATEWAY}")
    _claim_transfers(job, ledger)
    stand_ins = {} if script_system(job.ad) == system.target else runner.stand_in_variables(job)
    return launch.Launch(job.iwd, stand_ins | variables, (*words, *job.arguments), stdin)


def streams_of(job: Job, system: System, ledger: Ledger) -> dict[str, str]:
    """The names of `output` and `error`. A URL gives way to its last name."""
    streams = {"output": job.stdout, "error": job.stderr}
    for name in [name for name, stream in streams.items() if url_scheme(stream)]:
        ledger.dropped(name, f"{BATCH_SYSTEMS[system.target]} can't write to a URL; {USE_THE_GATEWAY}")
        streams[name] = posixpath.basename(streams[name])
    return streams


def refusal(job: Job, script: Document) -> str:
    if not job.executable:
        return "the job has no executable, and a script can't run a container's own; name one"
    if url_scheme(job.executable):
        return f"a plain script can't fetch its executable from a URL; {USE_THE_GATEWAY}"
    if "\0" in script.text:
        return "an argument, variable or file name holds a NUL character; remove it"
    if len(script.content) > MAX_SCRIPT_SIZE:
        return "the script is over the limit of 4 MiB; move long arguments and variables into a file"
    return ""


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
