"""`gridgate history`."""

import itertools
import sys

from gateway import Gateway
from gateway.api.ids import constraint_for, is_id
from gateway.cli import printing, tables
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb


def _history(arguments: Arguments) -> int:
    ids, by_owner = choose(arguments.words)
    limit = printing.limit_of(arguments, "-limit", "-match")
    completed = arguments.number("-completedsince")
    recent = "" if completed is None else f"CompletionDate >= {completed:.0f}"
    since = arguments.value("-since") if "-since" in arguments else None
    constraint = printing.constraint_of(arguments, by_owner, recent)
    with Gateway()._front.queue() as queue:
        found = queue.history(
            ids,
            constraint,
            oldest_first="-forwards" in arguments,
            since=constraint_for([since]) if since and is_id(since) else since,
            scan_limit=printing.limit_of(arguments, "-scanlimit"),
        )
        if "-epochs" in arguments:
            found = queue.runs(ids, constraint, oldest_first="-forwards" in arguments)
        ads = itertools.islice(found, limit)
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
        Flag("-since", "only jobs that left after this one, or after the latest for which this is true", "ID|EXPR"),
        Flag("-completedsince", "only jobs completed at or after this Unix time", "TIME", 4),
        Flag("-scanlimit", "look at no more than this many jobs", "N", 2),
        Flag("-forwards", "the oldest first", shortest=4),
        Flag("-backwards", "accepted: the latest first is the default"),
        Flag("-wide", "accepted: lines are never cut"),
        Flag("-epochs", "an ad for each run, with that run's own site and figures; also of queued jobs", shortest=2),
    ],
)
