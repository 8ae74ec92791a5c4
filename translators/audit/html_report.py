"""An audit as one page that loads nothing and runs no script."""

import html
from collections.abc import Iterable, Iterator

from translators.audit.records import Audit, FileAudit, JobAudit, Standing, Summary, merged_fates
from translators.audit.wording import HEADINGS, counted, details, nodes_of, place, printable, refusals, tally, where_of
from translators.job import FateKind
from translators.translation import Fate

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --rule: #8884; --exact: #1a7f37; --emulated: #0969da; --approximate: #9a6700;
  --dropped: #cf222e; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 90rem; margin: 0 auto; padding: 1rem 1.5rem 4rem; }
h1, h2, td, dd, summary { overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.2rem; margin-top: 2.5rem; }
table { border-collapse: collapse; width: 100%; margin: .6rem 0; }
th, td { text-align: left; vertical-align: top; padding: .25rem .6rem; border-bottom: 1px solid var(--rule); }
.lines { table-layout: fixed; } .lines th:nth-child(1) { width: 3rem; } .lines th:nth-child(3) { width: 7rem; }
code, pre { font: 13px/1.5 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere; }
pre { background: #8881; padding: .7rem; border-radius: 4px; }
summary { cursor: pointer; padding: .3rem 0; } details details { margin-left: 1rem; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; } dd { margin: 0; }
small, dt, .quiet { color: color-mix(in srgb, CanvasText 70%, Canvas); font-size: 14px; } td small { display: block; }
.fate { color: #fff; border-radius: 1rem; padding: .05rem .55rem; font-size: 13px; white-space: nowrap; }
.exact { background: var(--exact); } .emulated { background: var(--emulated); }
.approximate { background: var(--approximate); } .dropped { background: var(--dropped); }
tr:has(.dropped) { background: #cf222e14; }
.problem { border-left: 4px solid var(--dropped); padding: .3rem .7rem; background: #cf222e14; }
</style>"""
_LEGEND = {
    FateKind.EXACT: "the target says the same",
    FateKind.EMULATED: "the gateway does it",
    FateKind.APPROXIMATE: "close, as stated",
    FateKind.DROPPED: "no effect there",
}


def render(audit: Audit) -> str:
    title = _text(f"Audit of {audit.folder or ', '.join(file.file for file in audit.files)}")
    legend = " &nbsp; ".join(f"{_badge(kind)} {meaning}" for kind, meaning in _LEGEND.items())
    parts = [_HEAD, f"<title>{title}</title>", f"<h1>{title}</h1>"]
    parts += _summary(audit, audit.summary) if audit.summary else []
    parts.append(f"<p>{legend}</p>")
    for number, file in enumerate(audit.files):
        parts += [f'<h2 id="file-{number}">{_text(_name(audit, file.file))}</h2>'] if audit.folder or file.nodes else []
        parts += [f"<p>{_text(nodes_of(file))}</p>"] if file.nodes else []
        parts += _file(file, unfolded=not audit.folder)
    return "\n".join((*parts, "</html>\n"))


def _name(audit: Audit, file: str) -> str:
    return file.removeprefix(audit.folder and audit.folder + "/")


def _summary(audit: Audit, summary: Summary) -> Iterator[str]:
    numbers = {file.file: number for number, file in enumerate(audit.files)}
    yield f"<h2>Summary</h2><p>{_text(where_of(summary))}:</p>"
    for standing in Standing:
        verdicts = summary.of(standing)
        rows = (
            (f'<a href="#file-{numbers[file]}">{_text(_name(audit, file))}</a>', "<br>".join(map(_text, reasons)))
            for file, _, reasons in verdicts
        )
        yield "<details open>" if standing is Standing.REFUSED else "<details>"
        yield f"<summary><b>{HEADINGS[standing]}:</b> {counted(len(verdicts), 'file')}</summary>"
        yield (_table(("File", "Why"), rows) if verdicts else "") + "</details>"
    if summary.config:
        yield f"<h2>Config to paste</h2><pre>{_text(summary.config)}</pre>"
    if warnings := [warning.replace(audit.folder + "/", "") for file in audit.files for warning in file.warnings]:
        yield f"<details><summary><b>Warnings:</b> {len(warnings):,}</summary>"
        yield "".join(f"<p>{_text(warning)}</p>" for warning in warnings) + "</details>"
    if losses := audit.worst_losses():
        yield "<h2>The losses</h2>"
        yield _table(
            ("Files", "Command", "Target", "Can change a result or a limit", "Why"),
            (
                (str(files), _code(command), _text(target), "yes" if harmful else "no", _text(reason))
                for target, command, files, reason, harmful in losses
            ),
        )


def _file(file: FileAudit, unfolded: bool) -> Iterator[str]:
    for problem in filter(None, (file.error, *file.warnings, *(f"The job {text}" for text in refusals(file.jobs)))):
        yield f'<p class="problem">{_text(problem)}</p>'
    sent = [[job] for job in file.jobs if job.sent]
    if unfolded and not sent and len(file.targets) > 1:
        yield _overview(file)
    for jobs in sent or [file.at(target) for target in file.targets]:
        first, fates = jobs[0], list(merged_fates(jobs).values())
        about = f"job {first.job}" if sent else counted(sum(job.count for job in jobs), "job")
        yield "<details open>" if unfolded else "<details>"
        yield f"<summary><b>{_text(first.target)}</b> <small>{_text(about)}: {tally(fates)}</small></summary>"
        if sent:
            yield (
                "<dl>" + "".join(f"<dt>{label}</dt><dd>{_text(text)}</dd>" for label, text in details(first)) + "</dl>"
            )
        yield _table(("Line", "Source", "Fate", "Result"), _lines(file, fates), "lines")
        yield from _documents(first)
        yield "</details>"


def _overview(file: FileAudit) -> str:
    columns = [merged_fates(file.at(target)) for target in file.targets]
    commands = {key: fate for column in columns for key, fate in column.items()}
    rows = (
        (
            _text(place(fate, file.file)),
            _code(fate.command),
            *(_badge(at[key].kind) if key in at else "" for at in columns),
        )
        for key, fate in commands.items()
    )
    return _table(("Line", "Command", *file.targets), rows)


def _lines(file: FileAudit, fates: list[Fate]) -> Iterator[tuple[str, str, str, str]]:
    """Every line of the source beside what became of it, and then the commands that came from elsewhere."""
    source = file.source.rstrip("\n").split("\n") if file.source else []
    by_line: dict[int, list[Fate]] = {}
    for fate in fates:
        by_line.setdefault(fate.line if fate.file == file.file and 0 < fate.line <= len(source) else 0, []).append(fate)
    for number, line in enumerate(source, 1):
        here = by_line.get(number, [])
        if not here and line.strip():
            yield str(number), f'<span class="quiet">{_code(line)}</span>', "", ""
        for index, fate in enumerate(here):
            name = f"<small>{_text(fate.command)}</small>" if len(here) > 1 else ""
            yield "" if index else str(number), ("" if index else _code(line)) + name, *_outcome(fate)
    for fate in by_line.get(0, ()):
        yield _text(place(fate, file.file)), _code(fate.command), *_outcome(fate)


def _outcome(fate: Fate) -> tuple[str, str]:
    return _badge(fate.kind), f"{_code(fate.result)}<small>{_text(fate.reason)}</small>"


def _documents(job: JobAudit) -> Iterator[str]:
    for index, document in enumerate(job.documents):
        note = f"SHA-256 {document.sha256}" if job.sent else f"for job {job.job}"
        yield "<details>" if index else "<details open>"
        yield f"<summary>{_code(document.name)} <small>{_text(note)}</small></summary>"
        yield f"<pre>{_text(document.text)}</pre></details>"


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]], style: str = "") -> str:
    """`rows` hold markup, `heads` plain text."""
    head = "".join(f"<th>{_text(text)}</th>" for text in heads)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table class="{style}"><tr>{head}</tr>\n{body}</table>'


def _badge(kind: FateKind) -> str:
    return f'<span class="fate {kind}">{kind}</span>'


def _code(text: str) -> str:
    return f"<code>{_text(text)}</code>"


def _text(text: str) -> str:
    return html.escape(printable(text))
