"""An sbatch script as jobs. They run in their own folder, with the script as their executable."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from translators.ad import Ad, Value
from translators.batch import imported, launch
from translators.batch.arrays import Array, read_array
from translators.batch.slurm import meanings, patterns, variables
from translators.batch.slurm.directives import Options
from translators.batch.slurm.script import Script, take_apart
from translators.batch.slurm.values import MEMORY_OPTIONS
from translators.classad import own_attributes
from translators.classad.jobad import NULL_FILE, ON_HOLD, describe
from translators.classad.words import join_environment
from translators.errors import InputError
from translators.job import Command, Description, FateKind, Job
from translators.reading import ReadContext

_NOT_AN_ARRAY = 4294967294  # what Slurm puts for %a
_ANY_USER = "user"


def read(text: str, context: ReadContext) -> Iterator[Description]:
    script = _with_submitters_options(take_apart(text, context), context)
    options, array = _checked(script, context)
    iwd = posixpath.normpath(posixpath.join(context.cwd, options.get("chdir") or ""))
    job = Job(
        cluster=context.cluster,
        name=options.get("job-name") or "",
        executable="",
        iwd=iwd,
        shared_filesystem=True,
        ad=Ad(ON_HOLD if "hold" in options else {}) | meanings.attributes(options, context.limits),
        commands=tuple(line for found in script.directives for line in meanings.commands_of(found, context.file)),
        **meanings.requests(options),
    )
    plain = launch.parse(script.body.text) if script.interpreter == "/bin/sh" and not array else None
    if plain:
        job = _as_program(job, plain, script, options, context)
    else:
        job = _with_variables(_as_script(job, text, script, context), options, array, context)
    ad, commands = describe(job)
    if array and (throttle := 1 if own_attributes.SINGLETON in ad else array.throttle):
        ad["JobMaterializeLimit"] = throttle
    files = _file_patterns(options, array, plain, iwd, job.iwd)
    known = {"x": job.name or posixpath.basename(context.file), "u": context.environ.get("USER", _ANY_USER)}
    known |= {"A": context.cluster_text, "N": context.host.partition(".")[0], "n": "0", "t": "0", "s": "batch"}
    for proc, index in enumerate(array.indexes if array else [_NOT_AN_ARRAY]):
        job_id = f"{context.cluster_text}.{proc}" if array else context.cluster_text
        known |= {"j": job_id, "J": job_id, "a": str(index), "b": str(index % 10)}
        own: dict[str, Value] = {name: patterns.expand(pattern, known) for name, pattern in files.items()}
        own["ProcId"] = proc
        for name, pattern in files.items():
            if left := patterns.left_for_the_run(pattern, known, is_array=bool(array)):
                own[own_attributes.PATTERNS[name]] = left
        if array:
            own["Environment"] = f"{ad['Environment']} SLURM_ARRAY_TASK_ID={index}"
        if not plain:
            own[own_attributes.LOCAL_ENVIRONMENT] = (
                f"{ad[own_attributes.LOCAL_ENVIRONMENT]} SLURM_JOB_ID={job_id} SLURM_JOBID={job_id}"
            )
        yield Description(ad | own, commands)


def _with_submitters_options(script: Script, context: ReadContext) -> Script:
    found = script.directives
    for option in variables.as_options(context.environ):
        try:
            meanings.check(option)
            if option.name == "array":
                read_array(option.value or "", context.max_jobs)
        except InputError as error:
            context.warn_at(None, f"{option.variable} is ignored: {error.cause}")
            continue
        rivals = MEMORY_OPTIONS if option.name in MEMORY_OPTIONS else (option.name,)
        outranked = f"{option.variable} is set, and outranks it; unset that"
        found = [each._replace(ignored=each.ignored or outranked) if each.name in rivals else each for each in found]
        found.append(option)
    return script._replace(directives=found)


def _checked(script: Script, context: ReadContext) -> tuple[Options, Array | None]:
    options: Options = {}
    array = None
    for directive in script.directives:
        if directive.ignored or directive.is_void:
            continue
        name, value = directive.name, directive.value
        try:
            meanings.check(directive)
            if name == "array":
                array = read_array(value or "", context.max_jobs)
            if name in MEMORY_OPTIONS and (rivals := options.keys() & set(MEMORY_OPTIONS) - {name}):
                raise InputError(f"sbatch refuses it together with --{rivals.pop()}; keep one of the two")
        except InputError as error:
            raise InputError(f"--{name}: {error.cause}", context.file, directive.line) from None
        options[name] = value
    for name, value, line, *_ in (directive for directive in script.directives if not directive.ignored):
        letters = patterns.letters(value or "") if name in ("input", "output", "error") else []
        if "a" in letters and name != "input" and not array:
            context.warn_at(line, f"%a is {_NOT_AN_ARRAY} in a job that is not an array; add --array, or use %j")
        if "u" in letters and "USER" not in context.environ:
            context.warn_at(line, f"--{name}: {context.lacking('USER')}, so %u is `{_ANY_USER}`")
        for doubt in variables.doubts(value or "", context) if name == "export" else ():
            context.warn_at(line, f"--export: {doubt}")
    return options, array


def _as_program(job: Job, plain: launch.Launch, script: Script, options: Options, context: ReadContext) -> Job:
    inherited, declared = variables.exported(options, "", context)
    job = replace(job, environment=inherited | declared, inherited=frozenset(inherited))
    return imported.as_program(job, plain, script.body, context.file)


def _as_script(job: Job, text: str, script: Script, context: ReadContext) -> Job:
    first_line = Command("#!", script.interpreter, context.file, 1)
    if re.search(r"^[^#\n]*\bsrun\b", script.body.text, re.MULTILINE):
        first_line = first_line._replace(fate=FateKind.EXACT, reason="the script calls srun, which only Slurm has")
    if "scontrol" in text:
        job = replace(job, ad=job.ad | {own_attributes.USES_SCONTROL: True})
    return imported.as_script(job, text, first_line, context)


def _with_variables(job: Job, options: Options, array: Array | None, context: ReadContext) -> Job:
    inherited, declared = variables.exported(options, "ALL", context)
    declared |= variables.of_script(job, options, array, context)
    return replace(
        job,
        environment=inherited | declared,
        inherited=frozenset(inherited.keys() - declared.keys()),
        ad=job.ad | {own_attributes.LOCAL_ENVIRONMENT: join_environment(variables.of_allocation(job))},
    )


def _file_patterns(
    options: Options, array: Array | None, plain: launch.Launch | None, start: str, iwd: str
) -> dict[str, str]:
    """By attribute. Slurm opens its files from the folder where the script starts, which `cd` may leave."""
    output = options.get("output") or ("slurm-%A_%a.out" if array else "slurm-%j.out")
    files = {"In": options.get("input") or NULL_FILE, "Out": output, "Err": options.get("error") or output}
    for name, pattern in files.items():
        if pattern.lower() == "none":
            files[name] = NULL_FILE
        elif start != iwd:
            files[name] = posixpath.join(start.replace("%", "%%"), pattern)
    if plain:
        redirected = {"In": plain.stdin, "Out": plain.stdout, "Err": plain.stderr}
        files |= {name: patterns.literal(path) for name, path in redirected.items() if path}
    return files
