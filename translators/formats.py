"""The languages that jobs are read from, and which of them a file is in."""

import importlib
import posixpath
import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from translators.job import Description
from translators.reading import ReadContext

Format: TypeAlias = Literal["submit", "xrsl", "sbatch"]

EXTENSIONS: dict[str, Format] = {
    **dict.fromkeys((".sub", ".submit", ".condor", ".jdl"), "submit"),
    **dict.fromkeys((".xrsl", ".rsl"), "xrsl"),
    **dict.fromkeys((".sbatch", ".slurm"), "sbatch"),
}

_READERS = {"submit": "htcondor.read", "xrsl": "arc", "sbatch": "batch.slurm"}
_XRSL = re.compile(r"\s*(?:\(\*|[&+|]\s*\(|\(\s*\S[^\n]*=)")
_DIRECTIVE = re.compile(r"^#SBATCH\b", re.MULTILINE)
_QUEUE = re.compile(r"^[ \t]*queue\b(?![ \t]*=)", re.MULTILINE | re.IGNORECASE)


def format_of(name: str, text: str) -> Format:
    """By extension, else by content. Slurm's users also call their scripts `.sub`, so there the content decides."""
    by_name = EXTENSIONS.get(posixpath.splitext(name)[1].lower())
    if by_name in ("xrsl", "sbatch"):
        return by_name
    if not by_name and _XRSL.match(text):
        return "xrsl"
    return "sbatch" if _DIRECTIVE.search(text) and not _QUEUE.search(text) else "submit"


def is_job_file(name: str, text: str) -> bool:
    """Whether a file met in a folder describes jobs."""
    if posixpath.splitext(name)[1].lower() in EXTENSIONS:
        return True
    if text.startswith("#!") and _DIRECTIVE.search(text):
        return True
    first_word = re.match(r"(?:[ \t]*(?:#[^\n]*)?\n)*+[ \t]*[+\w.]+[ \t]*=", text)
    return bool(first_word and _QUEUE.search(text) and re.search(r"(?im)^[ \t]*executable[ \t]*=", text))


def read(text: str, context: ReadContext) -> Iterator[Description]:
    reader = importlib.import_module(f"translators.{_READERS[format_of(context.file, text)]}.reader")
    descriptions: Iterator[Description] = reader.read(text, context)
    return descriptions
