"""`gridgate q`."""

import itertools
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from gateway import api
from gateway.cli import printing, tables
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.home import Home
from gateway.lifecycle import WAIT_REASON
from gateway.notes import notes
from gateway.states import Status
from gateway.store import Store
from gateway.store.selection import Selection
from gateway.user import user_name
from translators.ad import Ad

_VIEWS = {
    "-hold": (Status.HELD, tables.held),
    "-run": (Status.RUNNING, tables.running),
    "-idle": (Status.IDLE, tables.idle),
    "-grid": (None, tables.grid),
    "-nobatch": (None, tables.jobs),
}


def _q(arguments: Arguments) -> int:
    with api.opened(Home.find()) as store:
        ads = chosen_ads(store, arguments)
        if not printing.print_ads(ads, arguments):
            sys.stdout.writelines(f"{line}\n" for line in report(store, ads, arguments))
    return 0


def chosen_ads(store: Store, arguments: Arguments) -> Iterator[Ad]:
    ids, by_owner = choose(arguments.words)
    status = next((status for flag, (status, _) in _VIEWS.items() if flag in arguments), None)
    jobs = api.matching(store.jobs.queued(Selection.of(ids), status), printing.constraint_of(arguments, by_owner))
    anywhere = "-grid" not in arguments
    ads = (job.ad for job in jobs if anywhere or job.ad.text("GridResource"))
    limit = arguments.number("-limit")
    return itertools.islice(ads, None if limit is None else int(limit))


def report(store: Store, ads: Iterable[Ad], arguments: Arguments) -> Iterator[str]:
    counts: Counter[Status] = Counter()
    delays: dict[str, str] = {}

    def counted() -> Iterator[Ad]:
        for ad in ads:
            counts[Status(ad.integer("JobStatus"))] += 1
            if len(delays) < 5 and (reason := ad.text(WAIT_REASON)):
                delays.setdefault(reason, f"{ad['ClusterId']}.{ad['ProcId']}")
            yield ad

    def still_queued(cluster: int) -> tuple[int, int]:
        return store.jobs.counts(Selection((cluster,))).total(), store.jobs.cluster_size(cluster)

    yield f"\n\n-- Schedd: {os.uname().nodename} : <127.0.0.1:0> @ {time.strftime('%m/%d/%y %H:%M:%S')}"
    table = next((table for flag, (_, table) in _VIEWS.items() if flag in arguments), None)
    if "-totals" in arguments:
        for _ in counted():
            pass
    else:
        yield from table(counted()) if table else tables.batches(counted(), still_queued)
        yield ""
    if not arguments.all("-run", "-idle", "-grid") or "-totals" in arguments:
        everything = store.jobs.counts(Selection())
        yield tables.totals("query", counts)
        yield from (tables.totals(label, everything) for label in (user_name(), "all users"))
        yield ""
    general = notes(store)
    yield from map(printing.one_line, general)
    for reason, job in delays.items():
        if not any(reason in note for note in general):
            yield printing.one_line(f"Job {job} waits: {reason}")


Q = Verb(
    "q [CLUSTER | CLUSTER.PROC | OWNER]... [FLAGS]",
    "gridgate q 12 -af ProcId JobStatus HoldReason",
    _q,
    [
        Flag("-nobatch", "a line for each job", shortest=3),
        Flag("-hold", "held jobs, with their reasons", shortest=2, alias="-held"),
        Flag("-run", "running jobs, with their hosts", alias="-running"),
        Flag("-idle", "idle jobs, with their requests"),
        Flag("-grid", "jobs at sites, with their states there", shortest=2),
        Flag("-totals", "only the totals"),
        *printing.FLAGS,
        Flag("-allusers", "accepted, for HTCondor's sake: a gateway has one user", shortest=3),
        Flag("-batch", "accepted: a line for each batch is the default", shortest=2),
        Flag("-wide", "accepted: lines are never cut"),
    ],
)
