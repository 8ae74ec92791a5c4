"""`gridgate history`."""

import itertools
import sys

from gateway import api
from gateway.cli import printing, tables
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.home import Home
from gateway.store.selection import Selection


def _history(arguments: Arguments) -> int:
    ids, by_owner = choose(arguments.words)
    limit = arguments.number("-limit") or arguments.number("-match")
    with api.opened(Home.find()) as store:
        jobs = store.jobs.history(Selection.of(ids), oldest_first="-forwards" in arguments)
        chosen = api.matching(jobs, printing.constraint_of(arguments, by_owner))
        ads = (job.ad for job in itertools.islice(chosen, int(limit) if limit else None))
        if not printing.print_ads(ads, arguments):
            sys.stdout.writelines(f"{line}\n" for line in tables.history(ads))
    return 0


HISTORY = Verb(
    "history [CLUSTER | CLUSTER.PROC | OWNER]... [FLAGS]",
    "gridgate history 12 -af ProcId ExitCode",
    _history,
    [
        *printing.FLAGS,
        Flag("-match", "the same as -limit", "N"),
        Flag("-forwards", "the oldest first", shortest=4),
        Flag("-backwards", "accepted: the latest first is the default"),
        Flag("-wide", "accepted: lines are never cut"),
    ],
)
