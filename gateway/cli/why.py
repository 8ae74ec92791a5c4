"""`gridgate why`."""

import os

from gateway import Gateway
from gateway.api.ids import is_id
from gateway.cli.flags import Arguments, Flag, Verb
from translators.errors import InputError


def _why(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one job or job file, as in `gridgate why 12.0` or `gridgate why job.sub`")
    subject, site = arguments.words[0], arguments.value("--site")
    if not is_id(subject) or os.path.isfile(subject):
        answers = Gateway()._front.why_file(subject, site)
    elif site:
        raise InputError(f"--site goes with a file; for a queued job, use `gridgate q -analyze {subject} -pool {site}`")
    else:
        answers = [Gateway().why(subject, ask_sites=True).text]
    print("\n\n".join(answers))
    return 0


WHY = Verb(
    "why CLUSTER | CLUSTER.PROC | FILE [--site NAME]",
    "gridgate why 12.0",
    _why,
    [Flag("--site", "with a file: as if it were submitted with this --site", "NAME")],
)
