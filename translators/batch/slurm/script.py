"""An sbatch script taken apart into its interpreter, directives and body, with its author's mistakes named."""

import difflib
import re
from typing import NamedTuple

from translators.batch import imported, script_text
from translators.batch.script_text import MAX_DIRECTIVES, MAX_LINE_LENGTH, Body
from translators.batch.slurm import directives
from translators.errors import InputError
from translators.reading import ReadContext

# With no value, sbatch takes these as not given.
MAY_BE_EMPTY = (
    *("account", "acctg-freq", "array", "chdir", "constraint", "dependency", "error", "exclude", "gpus", "gres"),
    "input",
    *("job-name", "licenses", "mail-user", "nice", "nodelist", "output", "prefer", "qos", "reservation", "wckey"),
)

_DIRECTIVE = re.compile(r"#(?:SBATCH|SLURM(?=\s+-))(.*)", re.DOTALL)
_LOOKALIKE = re.compile(r"\s*(#!?|)([A-Za-z]{4,8})\s+-")


class Directive(NamedTuple):
    name: str
    value: str | None
    line: int
    ignored: str = ""  # why it has no effect
    variable: str = ""  # the one of the submitter's that gave it, if it is on no line

    @property
    def is_void(self) -> bool:
        return self.value == "" and self.name in MAY_BE_EMPTY


class Script(NamedTuple):
    interpreter: str  # the first line, after `#!`
    directives: list[Directive]
    body: Body


def take_apart(text: str, context: ReadContext) -> Script:
    lines, body = script_text.lines_of(text, context.file)
    if not (interpreter := imported.interpreter_in(text)):
        raise InputError("the first line must name an interpreter; start with #!/bin/bash", context.file, 1)
    start = body.line - 1
    found: list[Directive] = []
    for number, line in enumerate(lines, 1):
        if directive := _DIRECTIVE.match(line):
            late = f"sbatch ignores directives after the first command; move it above line {start + 1}"
            found += _ignored(directive[1], number, late) if number > start else _read(directive[1], number, context)
        elif number <= start + 1 and (slip := _slip(line)):
            found += _ignored(line[line.index("-") :], number, slip)
        if len(found) > MAX_DIRECTIVES:
            raise InputError(f"the script has more than the limit of {MAX_DIRECTIVES:,} options", context.file, number)
    return Script(interpreter, _last_wins(found), body)


def _read(text: str, line: int, context: ReadContext) -> list[Directive]:
    try:
        options = list(directives.parse(directives.split(script_text.directive_text(text))))
    except InputError as error:
        raise InputError(error.cause, context.file, line) from None
    for name, value in options:
        if not directives.is_known(name):
            # Container plug-ins add options that look much like sbatch's own.
            if not name.startswith("container-") and (likely := directives.likely_name(name)):
                raise InputError(f"--{name} is not an option of sbatch; did you mean --{likely}?", context.file, line)
            context.warn_at(line, f"--{name} is not an option of sbatch, unless the site adds it")
        if value == "=" or (value == "" and name not in (*MAY_BE_EMPTY, "export", "comment")):
            raise InputError(f"--{name} has no value; write --{name}=VALUE with no spaces", context.file, line)
        if re.search(r"\$[{(A-Za-z]|\A~", value or ""):
            cause = f"sbatch does not expand variables or ~ in directives, so --{name} is taken letter for letter"
            context.warn_at(line, cause)
    return [Directive(name, value, line) for name, value in options]


def _ignored(text: str, line: int, reason: str) -> list[Directive]:
    try:
        options = list(directives.parse(directives.split(text[:MAX_LINE_LENGTH])))
    except InputError:
        options = [("sbatch", text.strip())]
    return [Directive(name, value, line, reason) for name, value in options]


def _slip(line: str) -> str:
    """Why a line that was meant as a directive is none. `# SBATCH` and `##SBATCH` turn one off on purpose."""
    lookalike = _LOOKALIKE.match(line)
    if not lookalike or (not lookalike[1] and lookalike[2] != "SBATCH"):
        return ""
    if difflib.SequenceMatcher(None, lookalike[2].upper(), "SBATCH").ratio() < 0.8:
        return ""
    return "sbatch ignores this line; a directive starts in the first column with #SBATCH"


def _last_wins(found: list[Directive]) -> list[Directive]:
    last = {directive.name: directive for directive in found if not directive.ignored}
    return [
        directive
        if directive.ignored or directive.value == (winner := last[directive.name]).value
        else directive._replace(ignored=f"line {winner.line} sets --{directive.name} again; remove one of the two")
        for directive in found
    ]
