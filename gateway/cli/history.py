"""`gridgate history`."""

import itertools
import sys
from collections.abc import Iterator

from gateway.cli import printing, tables
from gateway.cli.choosing import choose, constraint_for
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.operations import query
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection, is_id
from translators.classad import classads


def _history(arguments: Arguments) -> int:
    ids, by_owner = choose(arguments.words)
    limit = printing.limit_of(arguments, "-limit", "-match")
    with query.opened(Home.find()) as store:
        jobs = store.jobs.history(Selection.of(ids), oldest_first="-forwards" in arguments)
        if "-since" in arguments:
            jobs = _since(store, arguments.value("-since"), jobs)
        since = arguments.number("-completedsince")
        recent = "" if since is None else f"CompletionDate >= {since:.0f}"
        scanned = itertools.islice(jobs, printing.limit_of(arguments, "-scanlimit"))
        chosen = query.matching(scanned, printing.constraint_of(arguments, by_owner, recent))
        ads = (job.ad for job in itertools.islice(chosen, limit))
        if not printing.print_ads(ads, arguments):
            sys.stdout.writelines(f"{line}\n" for line in tables.history(ads))
    return 0


def _since(store: Store, mark: str, jobs: Iterator[StoredJob]) -> Iterator[StoredJob]:
    """Those that left after the latest job which the mark, an id or an expression, picks."""
    is_mark = classads.matcher(classads.parse(constraint_for([mark]) if is_id(mark) else mark))
    later = {job.id for job in itertools.takewhile(lambda job: not is_mark(job.ad), store.jobs.history(Selection()))}
    return (job for job in jobs if job.id in later)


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
    ],
)
