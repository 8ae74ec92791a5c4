"""`gridgate history`."""

import itertools
import sys
from collections.abc import Iterable

from gateway import Gateway
from gateway.api.ids import constraint_for, is_id
from gateway.cli import printing, schedd, tables
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from translators.ad import Ad
from translators.classad import classads
from translators.classad.own_attributes import SITE


def _history(arguments: Arguments) -> int:
    if arguments.all("-userlog", "-file"):
        from gateway.cli.adfiles import ads_of

        ads = ads_of(arguments, "-file")
        _print(ads if arguments.all("-userlog", "-forwards") else ads[::-1], arguments)
        return 0
    gate, (ids, by_owner) = Gateway(), choose(arguments.words)
    completed = arguments.number("-completedsince")
    recent = "" if completed is None else f"CompletionDate >= {completed:.0f}"
    site = schedd.site_named(gate, arguments)
    there = "" if site is None else f"{SITE} is undefined || {SITE} == {classads.unparse_old(site)}"
    constraint = printing.constraint_of(arguments, by_owner, recent, there)
    mark = arguments.value("-since") if "-since" in arguments else None
    since, forwards = constraint_for([mark]) if mark and is_id(mark) else mark, "-forwards" in arguments
    with gate._front.queue() as queue:
        if "-epochs" in arguments:
            _print(queue.runs(ids, constraint, oldest_first=forwards, since=since), arguments)
        else:
            most = printing.limit_of(arguments, "-scanlimit")
            _print(queue.history(ids, constraint, oldest_first=forwards, since=since, scan_limit=most), arguments)
    return 0


def _print(found: Iterable[Ad], arguments: Arguments) -> None:
    ads = itertools.islice(found, printing.limit_of(arguments, "-limit", "-match"))
    if not printing.print_ads(ads, arguments, is_history=True):
        sys.stdout.writelines(f"{line}\n" for line in tables.history(ads))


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
        printing.XML,
        Flag("-userlog", "the jobs that this user log tells of, in place of the history's", "FILE"),
        Flag("-file", "read the ads from a history file, or from one that -long or -json wrote", "FILE", 2),
        schedd.NAME,
        schedd.POOL,
        Flag("-stream-results", "accepted: ads are always printed as they are read", shortest=2),
        schedd.DEBUG,
    ],
)
