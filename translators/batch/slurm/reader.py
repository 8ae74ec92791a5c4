"""An sbatch script as jobs. They run in their own folder, with the script as their executable."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from translators.ad import Ad, Value
from translators.batch.slurm import launch, meanings, patterns, variables
from translators.batch.slurm.arrays import Array, read_array
from translators.batch.slurm.directives import Options
from translators.batch.slurm.script import MAX_SCRIPT_SIZE, Script, take_apart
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
    plain = launch.parse(script.body) if script.interpreter == "/bin/sh" and not array else None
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
    """A script that only starts one program is that program's job."""
    program, *arguments = plain.words
    inherited, declared = variables.exported(options, "", context)
    commands = [Command("cd", plain.folder, context.file, script.body_line, ("initialdir", "should_transfer_files"))]
    line = script.body_line + plain.folder.count("\n") + 1
    for name, value in plain.variables.items():
        commands.append(Command("export", f"{name}={value}", context.file, line, ("environment",)))
        line += value.count("\n") + 1
    line = min(line, script.body_line + script.body.rstrip("\n").count("\n"))
    means = ("executable", *(["arguments"] if arguments else []), *(["input"] if plain.stdin else []))
    commands.append(Command("exec", shlex.join(plain.words), context.file, line, means))
    return replace(
        job,
        executable=posixpath.join(plain.folder, program.removeprefix("./")) if "/" in program else program,
        transfer_executable="/" in program,
        arguments=tuple(arguments),
        environment=inherited | declared | dict(plain.variables),
        inherited=frozenset(inherited.keys() - plain.variables.keys()),
        iwd=plain.folder,
        commands=(*job.commands, *commands),
    )


def _as_script(job: Job, text: str, script: Script, context: ReadContext) -> Job:
    path = posixpath.normpath(posixpath.join(context.cwd, context.file))
    first_line = Command("#!", script.interpreter, context.file, 1, ("executable", "should_transfer_files"))
    if re.search(r"^[^#\n]*\bsrun\b", script.body, re.MULTILINE):
        first_line = first_line._replace(fate=FateKind.EXACT, reason="the script calls srun, which only Slurm has")
    ad = job.ad | {own_attributes.SCRIPT: path} | ({own_attributes.USES_SCONTROL: True} if "scontrol" in text else {})
    job = replace(job, name=job.name or posixpath.basename(path), commands=(first_line, *job.commands), ad=ad)
    if context.arguments:
        given = Command("arguments", shlex.join(context.arguments), context.file, 0, ("arguments",))
        job = replace(job, arguments=context.arguments, commands=(*job.commands, given))
    interpreter = script.interpreter.split(maxsplit=1)
    if _runs_as_saved(path, context):
        return replace(job, executable=path, ad=job.ad | {own_attributes.INTERPRETER: shlex.join(interpreter)})
    if not re.search(r"sh\b|python", script.interpreter):
        raise InputError("the script can't run as saved; save it as UTF-8 with no BOM and Unix line ends", context.file)
    context.warn_at(None, "the script is not a plain Unix text file, so its text is run with -c")
    arguments = (*interpreter[1:], "-c", text, *[path] * ("python" not in script.interpreter), *context.arguments)
    return replace(job, executable=interpreter[0], transfer_executable=False, arguments=arguments)


def _runs_as_saved(path: str, context: ReadContext) -> bool:
    """The kernel takes no BOM, UTF-16 or CRLF, though the text that we were given is clean."""
    if context.file in ("-", "<stdin>"):
        return False
    if not context.read_files or not posixpath.isfile(path):
        return True
    try:
        with open(path, "rb") as file:
            saved = file.read(2 * MAX_SCRIPT_SIZE)
    except OSError:
        return True
    return saved.startswith(b"#!") and b"\r\n" not in saved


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
