"""What the readers of all batch scripts share: the script as a job's program, and the variables that it inherits."""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace

from translators.batch import launch
from translators.batch.script_text import MAX_SCRIPT_SIZE, Body
from translators.classad import own_attributes
from translators.errors import InputError
from translators.htcondor.read.environment import is_credential
from translators.job import Command, Job
from translators.reading import ReadContext

_MAX_ARGUMENT = 128 * 1024 - 1  # the kernel's


def path_of(context: ReadContext) -> str:
    return posixpath.normpath(posixpath.join(context.cwd, context.file))


def as_program(job: Job, plain: launch.Launch, body: Body, file: str) -> Job:
    """A script that only starts one program is that program's job."""
    program, *arguments = plain.words
    commands = [Command("cd", plain.folder, file, body.line, ("initialdir", "should_transfer_files"))]
    line = body.line + plain.folder.count("\n") + 1
    for name, value in plain.variables.items():
        commands.append(Command("export", f"{name}={value}", file, line, ("environment",)))
        line += value.count("\n") + 1
    line = min(line, body.line + body.text.rstrip("\n").count("\n"))
    means = ("executable", *(["arguments"] if arguments else []), *(["input"] if plain.stdin else []))
    commands.append(Command("exec", shlex.join(plain.words), file, line, means))
    return replace(
        job,
        executable=posixpath.join(plain.folder, program.removeprefix("./")) if "/" in program else program,
        transfer_executable="/" in program,
        arguments=tuple(arguments),
        environment={**job.environment, **plain.variables},
        inherited=job.inherited - plain.variables.keys(),
        iwd=plain.folder,
        commands=(*job.commands, *commands),
    )


def as_script(job: Job, text: str, first_line: Command, context: ReadContext) -> Job:
    """`first_line` has the interpreter as its value. If the kernel would not start that one, it is given the text."""
    path = path_of(context)
    first_line = first_line._replace(means=("executable", "should_transfer_files"))
    ad = job.ad | {own_attributes.SCRIPT: path}
    job = replace(job, name=job.name or posixpath.basename(path), commands=(first_line, *job.commands), ad=ad)
    if context.arguments:
        given = Command("arguments", shlex.join(context.arguments), context.file, 0, ("arguments",))
        job = replace(job, arguments=context.arguments, commands=(*job.commands, given))
    interpreter = first_line.value.split(maxsplit=1)
    is_own = interpreter_in(text) == first_line.value
    if is_own and _runs_as_saved(path, context):
        return replace(job, executable=path, ad=job.ad | {own_attributes.INTERPRETER: shlex.join(interpreter)})
    if not re.search(r"sh\b|python", first_line.value) or len(text.encode(errors="replace")) > _MAX_ARGUMENT:
        cure = "save it as UTF-8 with no BOM and Unix line ends" if is_own else f"start it with #!{first_line.value}"
        raise InputError(f"the script can't run as saved; {cure}", context.file)
    if is_own:
        context.warn_at(None, "the script is not a plain Unix text file, so its text is run with -c")
    takes_name = not re.search(r"python|csh\b", first_line.value)
    arguments = (*interpreter[1:], "-c", text, *[path] * takes_name, *context.arguments)
    return replace(job, executable=interpreter[0], transfer_executable=False, arguments=arguments)


def interpreter_in(text: str) -> str:
    """The first line after its `#!`; empty if it names none."""
    match = re.match(r"#!\s*?(/[^\n]*)", text.partition("\n")[0])
    return match[1].strip() if match else ""


def without_credentials(
    variables: Mapping[str, str], cure: Callable[[str], str], context: ReadContext
) -> dict[str, str]:
    """`cure` gives the directive that passes one on."""
    if secret := sorted(name for name, value in variables.items() if is_credential(name, value)):
        advice = f"to pass one on, and have it stored with the job, add `{cure(secret[0])}`"
        context.warn_at(None, f"the job does not get what may be credentials: {', '.join(secret)}; {advice}")
    return {name: value for name, value in variables.items() if name not in secret}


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
