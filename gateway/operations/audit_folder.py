"""The audit of a folder: how each job file fares, and the config with which more of them would run as they should."""

import os
from collections.abc import Callable, Iterator

from gateway.operations.audit_sites import Chooser
from gateway.operations.job_file import JobFile
from gateway.operations.site_checks import Finding
from gateway.operations.suggestions import Suggestions
from translators import formats, targets
from translators.audit.records import Audit, FileAudit, Standing, Summary, Verdict
from translators.audit.wording import place
from translators.errors import InputError
from translators.job import MIB
from translators.text import read_text

AuditFile = Callable[[JobFile, Chooser, Callable[[Finding], None]], FileAudit]

_LARGEST_UNNAMED_FILE = MIB  # a larger one with no known extension is taken for data
_ROUNDS = 3  # a profile may add requirements, which then need attributes


def audit_folder(name: str, to: str, site: str, audit_file: AuditFile) -> Audit:
    """A file is said to need config only if it does better when it is audited again with the config that is printed."""
    chooser, folder = Chooser(to, site), os.path.abspath(name)
    _ = chooser.config.rules  # a bad one is the config's fault, and not each file's
    suggestions = Suggestions(chooser.config, chooser.target, site)

    def audited(path: str, chooser: Chooser) -> FileAudit:
        try:
            return audit_file(JobFile(path, read_text(path), os.path.dirname(path)), chooser, suggestions.note)
        except InputError as error:
            return FileAudit(file=path, error=str(error))

    files = tuple(audited(path, chooser) for path in _job_files(folder))
    if not files:
        raise InputError(f"there is no job file here; their names end in {', '.join(formats.EXTENSIONS)}", name)
    now = best = {file.file: _verdict(file, chooser.target) for file in files}
    for _round in range(_ROUNDS):
        if not suggestions.improve():
            break
        helped = Chooser(to, suggestions.site, loaded=suggestions.applied())
        best = {path: _verdict(audited(path, helped), chooser.target) for path in now}
    verdicts = tuple(_with_config(now[path], best[path]) for path in now)
    return Audit(files=files, folder=folder, summary=Summary(site or chooser.target, verdicts, suggestions.text()))


def _verdict(file: FileAudit, target: str) -> Verdict:
    """With no target, a job for the built-in pool is audited for all, but judged where it would run."""
    jobs = file.jobs if target or not set(targets.SIDE_BY_SIDE) <= set(file.targets) else file.at(targets.LOCAL)
    if refusals := tuple(dict.fromkeys(filter(None, (file.error, *(job.refusal for job in jobs))))):
        return Verdict(file.file, Standing.REFUSED, refusals)
    lost = (fate for job in jobs for fate in job.harmful)
    reasons = tuple(
        dict.fromkeys(
            f"{'line ' * (fate.file == file.file)}{place(fate, file.file)}, {fate.command}: {fate.reason}"
            for fate in lost
        )
    )
    return Verdict(file.file, Standing.LOSES if reasons else Standing.RUNS, reasons)


def _with_config(now: Verdict, best: Verdict) -> Verdict:
    if now.standing is Standing.RUNS:
        return now
    return now._replace(standing=Standing.NEEDS_CONFIG) if best.standing is Standing.RUNS else best


def _job_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (os.path.join(parent, name) for name in sorted(names) if not name.startswith(".")):
            if os.path.isfile(path) and formats.is_job_file(path, _text_if_small(path)):
                yield path


def _text_if_small(path: str) -> str:
    try:
        return read_text(path, _LARGEST_UNNAMED_FILE) if os.path.getsize(path) <= _LARGEST_UNNAMED_FILE else ""
    except (InputError, OSError):
        return ""
