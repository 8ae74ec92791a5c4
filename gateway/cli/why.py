"""`gridgate why`."""

import os

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.explain.file import why_file
from gateway.explain.job import why
from gateway.store.home import Home
from gateway.store.selection import is_id
from translators.errors import InputError


def _why(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one job or job file, as in `gridgate why 12.0` or `gridgate why job.sub`")
    subject, site = arguments.words[0], arguments.value("--site")
    if not is_id(subject) or os.path.isfile(subject):
        answers = why_file(Home.find(), subject, site=site)
    elif site:
        raise InputError(f"--site goes with a file; for a queued job, use `gridgate q -analyze {subject} -pool {site}`")
    else:
        answers = [why(Home.find(), subject, ask_sites=True)]
    print("\n\n".join(answer.text for answer in answers))
    return 0


WHY = Verb(
    "why CLUSTER | CLUSTER.PROC | FILE [--site NAME]",
    "gridgate why 12.0",
    _why,
    [Flag("--site", "with a file: as if it were submitted with this --site", "NAME")],
)
