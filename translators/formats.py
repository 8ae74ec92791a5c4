"""The languages that jobs are read from, and which of them a file is in."""

import importlib
import posixpath
import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from translators.job import Description
from translators.reading import ReadContext

Format: TypeAlias = Literal["submit", "xrsl", "sbatch", "sge", "pbs"]

SCRIPTS = ("sbatch", "sge", "pbs")  # each is its job's program, and takes arguments

EXTENSIONS: dict[str, Format] = {
    **dict.fromkeys((".sub", ".submit", ".condor", ".jdl"), "submit"),
    **dict.fromkeys((".xrsl", ".rsl"), "xrsl"),
    **dict.fromkeys((".sbatch", ".slurm"), "sbatch"),
    ".sge": "sge",
    ".pbs": "pbs",
}

LABELS: dict[Format, str] = {
    "submit": "a submit file",
    "xrsl": "xRSL",
    "sbatch": "an sbatch script",
    "sge": "a Grid Engine script",
    "pbs": "a PBS script",
}

_READERS = {"submit": "htcondor.read", "xrsl": "arc", "sbatch": "batch.slurm", "sge": "batch.sge", "pbs": "batch.pbs"}
_XRSL = re.compile(r"\s*(?:\(\*|[&+|]\s*\(|\(\s*\S[^\n]*=)")
# What still shows xRSL when its start is broken, or follows a comment of another language.
_XRSL_RELATION = re.compile(
    r"""(?<!\\\n)^[ \t&+(]*(?:&|\()[ \t"']*+"""
    r"""(?:executables?|arguments|job_?name|std(?:in|out|err)|(?:in|out)put_?files)["']?[ \t]*+=(?![=?!])""",
    re.MULTILINE | re.IGNORECASE,
)
_XRSL_START = re.compile(r"(?:[ \t]*+(?:#[^\n]*+)?\n)*+[ \t]*+(?:[&(]|[+|]\s*+\()")
_DIRECTIVES: dict[Format, re.Pattern[str]] = {
    "sbatch": re.compile(r"^#SBATCH\b", re.MULTILINE),
    "pbs": re.compile(r"^[ \t]*+#PBS[ \t]*+[-\u2010-\u2015]", re.MULTILINE),
    "sge": re.compile(r"^#\$[ \t\u00a0]*+[-\u2010-\u2015]", re.MULTILINE),
}
_SHEBANG = re.compile(r"#!(?!.*condor_submit)")
_OTHER_BATCH = re.compile(r"^#BSUB +-", re.MULTILINE)
_EXECUTABLE = re.compile(r"^[ \t]*executable[ \t]*=", re.MULTILINE | re.IGNORECASE)
_DAG = re.compile(
    r"(?:[ \t]*+(?:#[^\n]*+)?\n)*+[ \t]*+(?:JOB|SUBDAG|SPLICE|FINAL|SERVICE|PROVISIONER|PARENT|VARS|SCRIPT|RETRY|CONFIG"
    r"|DOT|ENV|MAXJOBS|NODE_STATUS_FILE|JOBSTATE_LOG|SET_JOB_ATTR|SUBMIT-DESCRIPTION)[ \t]++[^\s=:]",
    re.IGNORECASE,
)
_QUEUE = re.compile(r"^[ \t]*queue\b(?![ \t]*=)", re.MULTILINE | re.IGNORECASE)


def format_of(name: str, text: str) -> Format:
    """By content. The name decides only where that does not."""
    by_name = EXTENSIONS.get(posixpath.splitext(name)[1].lower())
    if _XRSL.match(text):
        return "xrsl"
    has_directive, has_queue = _script_by_directives(text, by_name), _QUEUE.search(text)
    script = has_directive or (by_name if by_name in SCRIPTS else None)
    if _SHEBANG.match(text) and (script or not _OTHER_BATCH.search(text)):
        has_commands = has_queue or (by_name == "submit" and _EXECUTABLE.search(text))
        # A script may hold a submit file in a here-document, or have a variable called `executable`.
        is_script = not has_commands or by_name in SCRIPTS or "<<" in text or (has_directive and not has_queue)
        return (script or "sbatch") if is_script else "submit"
    if has_queue:
        return "submit"
    if has_directive:
        return has_directive
    if not text.startswith("#!") and (_XRSL_START.match(text) or _XRSL_RELATION.search(text)):
        return "xrsl"
    return "submit" if _EXECUTABLE.search(text) else by_name or "submit"


def is_dag(name: str, text: str) -> bool:
    """DAGs are named anything, `.submit` too, so the first statement decides."""
    return name.lower().endswith(".dag") or bool(_DAG.match(text))


def is_job_file(name: str, text: str) -> bool:
    """Whether a file met in a folder describes jobs."""
    if posixpath.splitext(name)[1].lower() in EXTENSIONS:
        return True
    if text.startswith("#!") and _script_by_directives(text, None):
        return True
    first_word = re.match(r"(?:[ \t]*(?:#[^\n]*)?\n)*+[ \t]*[+\w.]+[ \t]*=", text)
    return bool(first_word and _QUEUE.search(text) and _EXECUTABLE.search(text))


def read(text: str, context: ReadContext, language: Format | None = None) -> Iterator[Description]:
    reader = importlib.import_module(f"translators.{_READERS[language or format_of(context.file, text)]}.reader")
    descriptions: Iterator[Description] = reader.read(text, context)
    return descriptions


def _script_by_directives(text: str, by_name: Format | None) -> Format | None:
    """Some scripts have the directives of several systems. sbatch's come first, and then the name decides."""
    found = [language for language, directive in _DIRECTIVES.items() if directive.search(text)]
    if found and (found[0] == "sbatch" or by_name == "sbatch"):
        return "sbatch"
    return by_name if by_name in found else next(iter(found), None)
