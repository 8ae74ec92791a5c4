"""`gridgate q`."""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from gateway.cli import printing, tables
from gateway.cli.choosing import choose, constraint_for, pool_named
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.explain.notices import notes, site_notes
from gateway.lifecycle.states import Status
from gateway.operations import query, waiting
from gateway.store.database import Store
from gateway.store.home import Home, user_name
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.classad import classads
from translators.classad.own_attributes import WAIT_REASON
from translators.errors import InputError

_STATUSES = {"-hold": Status.HELD, "-run": Status.RUNNING, "-idle": Status.IDLE}
_TABLES = {
    "-hold": tables.held,
    "-run": tables.running,
    "-idle": tables.idle,
    "-grid": tables.grid,
    "-nobatch": tables.jobs,
}
_ANALYSES = ("-analyze", "-better-analyze")
_FORMS = ("-autoformat", "-format", "-long", "-json", "-jsonl")
_REDRAW_EVERY = 1.0


def _q(arguments: Arguments) -> int:
    if sum(flag in arguments for flag in _STATUSES) > 1:
        raise InputError("-hold, -run and -idle are incompatible; give one, or a -constraint on JobStatus")
    if "--watch" in arguments and arguments.all(*_FORMS, *_ANALYSES, "-jobads"):
        raise InputError("--watch redraws one of the tables; it can't go with -af, -long, -json or an analysis")
    if "-jobads" in arguments:
        return _from_file(arguments)
    with query.opened(Home.find()) as store:
        if "--watch" in arguments:
            _watch(store, arguments)
        elif arguments.all(*_ANALYSES):
            from gateway.cli.analyze import Analyst

            _print(Analyst(store, arguments).report(_chosen(store, arguments)))
        elif not printing.print_ads(ads := _ads(_chosen(store, arguments), arguments), arguments):
            _print([tables.heading()], _report(store, ads, arguments))
    return 0


def _chosen(store: Store, arguments: Arguments) -> Iterator[StoredJob]:
    ids, by_owner = choose([*arguments.words, *(use.values[0] for use in arguments.all("-submitter"))])
    status = next((status for flag, status in _STATUSES.items() if flag in arguments), None)
    jobs = query.matching(store.jobs.queued(Selection.of(ids), status), printing.constraint_of(arguments, by_owner))
    if "-grid" in arguments:
        jobs = (job for job in jobs if job.ad.text("GridResource") or _sites(store, job) != ["local"])
    if "-pool" in arguments and not arguments.all(*_ANALYSES):
        site = pool_named(store.home, arguments.value("-pool")).name
        jobs = (job for job in jobs if site in _sites(store, job))
    return itertools.islice(jobs, printing.limit_of(arguments, "-limit"))


def _sites(store: Store, job: StoredJob) -> list[str]:
    """Where the job is, or else where it may go."""
    if job.token:
        return [job.ad.text("GridgateSite")]
    return [store.endpoints.get(endpoint).site for endpoint in store.endpoints.demand(job.demand).endpoints]


def _ads(jobs: Iterable[StoredJob], arguments: Arguments) -> Iterator[Ad]:
    if any("servertime" in value.lower() for use in arguments.uses for value in use.values):
        now = {"ServerTime": int(time.time())}
        return (job.ad | now for job in jobs)
    return (job.ad for job in jobs)


def _from_file(arguments: Arguments) -> int:
    """It opens no store, so a job can read its own ad with it."""
    from gateway.cli.adfiles import read_ads

    ids, by_owner = choose(arguments.words)
    constraint = printing.constraint_of(arguments, by_owner or constraint_for(ids)) or "true"
    ads = filter(classads.matcher(classads.parse(constraint)), read_ads(arguments.value("-jobads")))
    if not printing.print_ads(itertools.islice(ads, printing.limit_of(arguments, "-limit")), arguments):
        raise InputError("-jobads goes with -af, -format, -long or -json")
    return 0


def _watch(store: Store, arguments: Arguments) -> None:
    """Until no chosen job is left. A file or pipe gets a table only when it has changed."""
    shown: list[str] = []
    drawn_at = -_REDRAW_EVERY
    for elapsed in waiting.polling(store, None):
        if elapsed - drawn_at < _REDRAW_EVERY:
            continue
        drawn_at, over = elapsed, not any(_chosen(store, arguments))
        lines = list(_report(store, _ads(_chosen(store, arguments), arguments), arguments))
        if sys.stdout.isatty():
            _print(["\x1b[H\x1b[J" + tables.heading().strip()], _one_screen(lines))
        elif lines != shown:
            _print([tables.heading()], lines)
        sys.stdout.flush()
        shown = lines
        if over:
            return


def _one_screen(lines: list[str]) -> list[str]:
    import shutil

    room = max(8, shutil.get_terminal_size().lines - 2)
    return lines if len(lines) <= room else [*lines[: room - 6], f"... {len(lines) - room + 1} more", *lines[-5:]]


def _report(store: Store, ads: Iterable[Ad], arguments: Arguments) -> Iterator[str]:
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

    table = next((table for flag, table in _TABLES.items() if flag in arguments), None)
    if "-totals" in arguments:
        for _ in counted():
            pass
    else:
        yield from table(counted()) if table else tables.batches(counted(), still_queued)
    if not arguments.all("-run", "-idle", "-grid") or "-totals" in arguments:
        everything = store.jobs.counts(Selection())
        whose = ["all users"] if arguments.words or "-allusers" in arguments else [user_name(), "all users"]
        yield from [] if "-totals" in arguments else [""]
        yield tables.totals("query", counts)
        yield from (tables.totals(label, everything) for label in whose)
        yield ""
    general = notes(store, Selection.of(choose(arguments.words)[0])) if counts[Status.IDLE] else site_notes(store)
    waits = [f"Job {job} waits: {why}" for why, job in delays.items() if not any(why in note for note in general)]
    yield from map(printing.one_line, [*general, *waits])


def _print(*parts: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for part in parts for line in part)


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
        Flag("-analyze", "why each job is held or waits, and what to type next", shortest=2, alias="-analyse"),
        Flag("-better-analyze", "the same, with how many slots meet each condition", "", 2, "-better-analyse"),
        Flag("-pool", "only the jobs at this site; with an analysis, match the jobs against this site", "SITE"),
        Flag("--watch", "redraw the table until its jobs have left"),
        *printing.FLAGS,
        Flag("-jobads", "read the ads from a file that -long or -json wrote, and not from the queue", "FILE", 3),
        Flag("-submitter", "the jobs of this owner", "OWNER", 3),
        Flag("-allusers", "accepted, for HTCondor's sake: a gateway has one user", shortest=3),
        Flag("-global", "accepted: there is one queue"),
        Flag("-batch", "accepted: a line for each batch is the default", shortest=2),
        Flag("-dag", "accepted: there are no DAGs", shortest=2),
        Flag("-wide", "accepted: lines are never cut"),
    ],
)
