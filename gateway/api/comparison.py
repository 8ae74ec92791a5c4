"""Pasted text at several targets, side by side, as `gridgate translate` or `gridgate audit` has it for each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.api import job_files
from gateway.operations import translate
from gateway.operations.job_file import JobFile
from translators import formats
from translators.audit.records import FileAudit, KeptDocument, merged_fates
from translators.audit.wording import refusals
from translators.errors import InputError

_NAMES = {"submit": "job.sub", "xrsl": "job.xrsl"}
# Someone is typing, and waits for each answer.
_SKIM_AFTER = 200
_MOST_JOBS = 300


@dataclass(frozen=True)
class Column:
    target: str
    errors: Sequence[str]
    documents: Sequence[KeptDocument] = ()  # of the first job


@dataclass(frozen=True)
class Cell:
    fate: str
    result: str
    reason: str


@dataclass(frozen=True)
class Row:
    line: int
    command: str
    cells: dict[str, Cell]  # by target


@dataclass
class Comparison:
    name: str
    language: formats.Format
    warnings: list[str]
    columns: list[Column]
    rows: list[Row]
    jobs: int = 0  # that were looked at
    runs_itself: bool = False  # the text is the job's program, so the job needs it as a file


def compare(
    text: str, name: str, language: formats.Format | None, targets: Sequence[str], *, audit: bool
) -> Comparison:
    """With no `language`, it is told as the commands tell it. With no `name`, it gets one that suits its language."""
    source = job_files.pasted(name, text, _MOST_JOBS)
    language = language or formats.format_of(name, source.text)
    # No writer calls its document `run`, so a script and what starts it can be saved side by side.
    name = name or _NAMES.get(language, f"run.{language}")
    source = replace(source, name=name, language=language, skim_after=_SKIM_AFTER, as_of=int(time.time()))
    found = Comparison(name, language, _other_reading(source), [], [])
    rows: dict[tuple[str, int, str, int], Row] = {}
    for target in targets:
        try:
            file = _written(source, target, audit=audit)
        except InputError as error:
            found.columns.append(Column(target, [str(error)]))
            continue
        found.warnings += (warning for warning in file.warnings if warning not in found.warnings)
        found.jobs = file.count or len(file.jobs)
        if not file.jobs:
            found.columns.append(Column(target, [f"{name}: it describes no jobs"]))
            continue
        first, refused = file.jobs[0], [f"The job {refusal}" for refusal in refusals(file.jobs)]
        found.columns.append(Column(target, refused, () if first.refusal else first.documents))
        for key, fate in merged_fates(list(file.jobs)).items():
            row = rows.setdefault(key, Row(fate.line, fate.command, {}))
            row.cells[target] = Cell(fate.kind.value, fate.result, fate.reason)
    found.rows = sorted(rows.values(), key=lambda row: row.line)
    found.runs_itself = language in formats.SCRIPTS and any(row.command == "#!" for row in found.rows)
    return found


def _written(source: JobFile, target: str, *, audit: bool) -> FileAudit:
    return (translate.audit_text if audit else translate.translate_text)(source, target).files[0]


def _other_reading(source: JobFile) -> list[str]:
    if (told := formats.format_of(source.name, source.text)) == source.language:
        return []
    return [f"{source.name}: gridgate's commands go by the content, and would read this as {formats.LABELS[told]}"]
