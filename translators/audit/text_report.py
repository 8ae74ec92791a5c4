"""An audit for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from translators.audit.records import Audit, FileAudit, JobAudit, Standing, merged_fates
from translators.audit.wording import HEADINGS, counted, details, nodes_of, place, printable, refusals, tally, where_of
from translators.job import FateKind

MOST_LOSSES = 20

_WIDEST_CELL = 28
_NARROWEST_LAST_CELL = 24
_LONGEST_RESULT = 400
_LOSSES = (FateKind.DROPPED, FateKind.APPROXIMATE)


def render(audit: Audit, width: int = 100) -> str:
    parts = [_folder(audit, width)] if audit.folder else [_file(file, width) for file in audit.files]
    return printable("\n\n".join("\n".join(lines) for lines in parts)) + "\n"


def _file(file: FileAudit, width: int) -> Iterator[str]:
    if file.nodes:
        yield from textwrap.wrap(nodes_of(file), width, break_on_hyphens=False)
    if file.error:
        yield file.error
    if not file.jobs:
        yield from [] if file.error else [f"{file.file}: no jobs"]
    elif file.jobs[0].sent:
        for number, job in enumerate(file.jobs):
            yield from [""] if number else []
            yield from _attempt(file, job, width)
    else:
        yield from _one_target(file, width) if len(file.targets) == 1 else _side_by_side(file, width)
        for refusal in refusals(file.jobs):
            yield from ("", *textwrap.wrap(f"The job {refusal}", width))


def _one_target(file: FileAudit, width: int) -> Iterator[str]:
    yield f"{file.file}: {counted(sum(job.count for job in file.jobs), 'job')} for {file.targets[0]}"
    yield from ("", *_fates(file, list(file.jobs), width))


def _fates(file: FileAudit, jobs: list[JobAudit], width: int) -> Iterator[str]:
    fates = merged_fates(jobs).values()
    rows = [
        (place(fate, file.file), fate.command, fate.kind, f"{_shortened(fate.result)}\n{fate.reason}") for fate in fates
    ]
    yield from _table(("LINE", "COMMAND", "FATE", "RESULT AND REASON"), rows, width)
    yield from ("", tally(fates))


def _side_by_side(file: FileAudit, width: int) -> Iterator[str]:
    columns = {target: merged_fates(file.at(target)) for target in file.targets}
    commands = {key: fate for column in columns.values() for key, fate in column.items()}
    # Six full words side by side would not fit 80 columns.
    words = {kind: "approx." if kind is FateKind.APPROXIMATE else kind.value for kind in FateKind}
    rows = [
        (place(fate, file.file), fate.command, *(words[at[key].kind] if key in at else "-" for at in columns.values()))
        for key, fate in commands.items()
    ]
    yield from (f"{file.file}: {counted(file.count, 'job')}", "")
    yield from _table(("LINE", "COMMAND", *map(str.upper, columns)), rows, width, wrap_last=False)
    for kind in _LOSSES:
        notes: dict[tuple[str, str, str], list[str]] = {}
        for key, fate in commands.items():
            for target, column in columns.items():
                if key in column and column[key].kind is kind:
                    notes.setdefault((place(fate, file.file), fate.command, column[key].reason), []).append(target)
        if notes:
            rows = [(line, name, f"{', '.join(where)}: {reason}") for (line, name, reason), where in notes.items()]
            yield from ("", *_table(("LINE", kind.upper(), "WHERE AND WHY"), rows, width))
    yield from ("", "Add --to TARGET to see what each line becomes.")


def _attempt(file: FileAudit, job: JobAudit, width: int) -> Iterator[str]:
    yield f"Job {job.job}, sent as {job.target}"
    yield from (f"  {label + ':':<11}{value}" for label, value in details(job))
    yield from ("", *_fates(file, [job], width))
    for document in job.documents:
        yield from ("", f"--- {document.name}", f"--- SHA-256 {document.sha256}", document.text.rstrip("\n"))


def _folder(audit: Audit, width: int) -> Iterator[str]:
    assert audit.summary is not None
    summary, readable = audit.summary, [file for file in audit.files if not file.error]
    yield from (f"{audit.folder}: {counted(len(audit.files), 'job file')}", "")
    yield from textwrap.wrap(f"{where_of(summary)}:", width)
    yield from (f"{len(summary.of(standing)):7,}  {HEADINGS[standing]}" for standing in reversed(Standing))
    for standing in Standing:
        if verdicts := summary.of(standing):
            yield from ("", HEADINGS[standing].upper())
        for file, _, reasons in verdicts:
            yield file.removeprefix(audit.folder + "/")
            for reason in reasons:
                text = reason.replace(audit.folder + "/", "")
                yield from textwrap.wrap(
                    text, width, initial_indent="    ", subsequent_indent="      ", break_on_hyphens=False
                )
    if warnings := [warning.replace(audit.folder + "/", "") for file in readable for warning in file.warnings]:
        yield from ("", "WARNINGS", *warnings)
    losses = audit.worst_losses()
    shared: dict[tuple[str, str, str], list[str]] = {}
    for loss in losses:
        shared.setdefault((f"{loss.files}{'!' * loss.harmful}", loss.command, loss.reason), []).append(loss.target)
    table = [(files, name, f"{', '.join(where)}: {reason}") for (files, name, reason), where in shared.items()]
    if table:
        yield from (
            "",
            "The losses. Those marked ! can change a result or a limit:",
            *_table(("FILES", "COMMAND", "WHERE AND WHY"), table[:MOST_LOSSES], width),
        )
    if len(table) > MOST_LOSSES:
        yield f"and {len(table) - MOST_LOSSES} more; --format json lists them all"
    if readable and not audit.has_losses:
        yield from ("", "Nothing is dropped.")
    if summary.config:
        yield from ("", "CONFIG TO PASTE", "", summary.config.rstrip("\n"))


def _shortened(result: str) -> str:
    return result if len(result) <= _LONGEST_RESULT else result[:_LONGEST_RESULT] + " ..."


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], width: int, wrap_last: bool = True) -> Iterator[str]:
    """Cells wrap. The last column takes the room that is left, or with `wrap_last` off the second does."""
    cells = [[printable(cell) for cell in row] for row in (heads, *rows)]
    widths = [min(max(len(row[column]) for row in cells), _WIDEST_CELL) for column in range(len(heads))]
    flexible = len(heads) - 1 if wrap_last else 1
    room = width - sum(widths) + widths[flexible] - 2 * (len(heads) - 1)
    widths[flexible] = max(room, _NARROWEST_LAST_CELL) if wrap_last else min(widths[flexible], max(room, 12))
    for row in cells:
        if not wrap_last and len(row[1]) > widths[1]:  # a name reads better whole, on a line of its own
            yield from textwrap.wrap(f"{row[0].ljust(widths[0])}  {row[1]}", width)
            row[:2] = "", ""
        wrapped = [
            [piece for line in cell.split("\n") for piece in textwrap.wrap(line, size, break_on_hyphens=False)]
            for cell, size in zip(row, widths, strict=True)
        ]
        for index in range(max(map(len, wrapped))):
            pieces = ("".join(cell[index : index + 1]).ljust(size) for cell, size in zip(wrapped, widths, strict=True))
            yield "  ".join(pieces).rstrip()
