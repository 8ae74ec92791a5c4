"""`gridgate audit`."""

import os
import re
import shutil
import sys

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Verb
from translators.audit import html_report, json_report, text_report
from translators.audit.records import Audit
from translators.audit.wording import printable
from translators.errors import InputError
from translators.targets import LOCAL, TARGETS

_TARGETS = (*TARGETS, LOCAL)


def _audit(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one job file, folder or job id, as in `gridgate audit job.sub --to slurm`")
    subject = arguments.words[0]
    form = arguments.value("--format", "text")
    to, site = arguments.value("--to"), arguments.value("--site")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", subject) and not os.path.exists(subject):
        if to or site:
            raise InputError("a job's audit shows what was really sent; leave out --to and --site, or name its file")
        audit = _of_job(subject)
    else:
        audit = Gateway()._front.audit(subject, to, site, pack="--pack" in arguments)
    if form == "text":
        for warning in (warning for file in audit.files for warning in file.warnings if not audit.folder):
            print(printable(warning), file=sys.stderr)
        table = text_report.render(audit, shutil.get_terminal_size((120, 24)).columns)
        sys.stdout.buffer.write(table.encode(sys.stdout.encoding, "backslashreplace"))
    else:
        report = (json_report if form == "json" else html_report).render(audit)
        sys.stdout.buffer.write(report.encode(errors="backslashreplace"))
    unread = any(file.error for file in audit.files)
    return int("--strict" in arguments and (audit.has_losses or unread))


def _of_job(job_id: str) -> Audit:
    audit = Gateway()._front.audit_sent(job_id)
    if not audit.files:
        raise InputError(f"nothing has been sent for job {job_id}; `gridgate q` shows its state, or audit its file")
    return audit


AUDIT = Verb(
    "audit FILE|FOLDER|JOB-ID [--to TARGET] [--site NAME] [--format text|json|html] [--strict]",
    "gridgate audit job.sub --to slurm",
    _audit,
    [
        Flag(
            "--to",
            f"{', '.join(_TARGETS)}; by default the job's own, or six side by side for a local job",
            "TARGET",
            choices=_TARGETS,
        ),
        Flag("--site", "use this configured site's settings, and its target unless --to names one", "NAME"),
        Flag("--format", "text, json or html", "FORMAT", choices=("text", "json", "html")),
        Flag("--strict", "exit with 1 if any command is dropped"),
        Flag("--pack", "as for `submit --pack`: also say which jobs can't be packed, and why"),
    ],
)
