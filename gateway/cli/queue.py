"""`gridgate q`."""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from gateway import Gateway, Status
from gateway.api.queue_view import JobFilter, QueueView
from gateway.cli import printing, schedd, tables
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.formatting import job_id
from translators.ad import Ad
from translators.classad.own_attributes import PACK, WAIT_REASON
from translators.errors import InputError

_STATUSES = {"-hold": Status.HELD, "-run": Status.RUNNING, "-idle": Status.IDLE}
_TABLES: dict[str, Callable[[Iterable[Ad]], Iterator[str]]] = {
    "-hold": tables.held,
    "-run": tables.running,
    "-idle": tables.idle,
    "-grid": tables.grid,
    "-io": tables.io,
    "-nobatch": tables.jobs,
}
_ANALYSES = ("-analyze", "-better-analyze")
_FILES = ("-jobads", "-userlog")
_REDRAW_EVERY = 1.0


def _q(arguments: Arguments) -> int:
    if sum(flag in arguments for flag in _STATUSES) > 1:
        raise InputError("-hold, -run and -idle are incompatible; give one, or a -constraint on JobStatus")
    if "--watch" in arguments and arguments.all(*printing.FORMS, *_ANALYSES, *_FILES):
        raise InputError("--watch redraws one of the tables; it can't go with -af, -long, -json or an analysis")
    if arguments.all(*_FILES):
        return _from_file(arguments)
    gate = Gateway()
    front, wanted = gate._front, _filter(arguments, schedd.site_named(gate, arguments))
    with front.queue() as queue:
        if "--watch" in arguments:
            _watch(queue, wanted, front.owner, arguments)
        elif arguments.all(*_ANALYSES):
            in_detail = "-better-analyze" in arguments
            lines = queue.analysis(wanted._replace(site=None), in_detail=in_detail, against=wanted.site)
            _print([tables.heading()], map(printing.one_line, lines))
        elif not printing.print_ads(ads := _with_server_time(queue.queued(wanted), arguments), arguments):
            _print([tables.heading()], _report(queue, ads, front.owner, arguments))
    return 0


def _filter(arguments: Arguments, site: str | None) -> JobFilter:
    ids, by_owner = choose([*arguments.words, *(use.values[0] for use in arguments.all("-submitter"))])
    return JobFilter(
        ids,
        printing.constraint_of(arguments, by_owner),
        status=_status(arguments),
        site=site,
        remote_only="-grid" in arguments,
        limit=printing.limit_of(arguments, "-limit"),
    )


def _status(arguments: Arguments) -> Status | None:
    usual = Status.RUNNING if "-io" in arguments else None
    return next((status for flag, status in _STATUSES.items() if flag in arguments), usual)


def _with_server_time(ads: Iterator[Ad], arguments: Arguments) -> Iterator[Ad]:
    if any("servertime" in value.lower() for use in arguments.uses for value in use.values):
        now = {"ServerTime": int(time.time())}
        return (ad | now for ad in ads)
    return ads


def _from_file(arguments: Arguments) -> int:
    """Print the ads of a file. It opens no store, so a job can read its own ad with it."""
    from gateway.cli.adfiles import ads_of

    found, status = ads_of(arguments, "-jobads"), _status(arguments)
    chosen = (ad for ad in found if status is None or ad.value("JobStatus") == status)
    ads = list(itertools.islice(chosen, printing.limit_of(arguments, "-limit")))
    if printing.print_ads(ads, arguments):
        return 0
    if "-userlog" not in arguments:
        raise InputError("-jobads goes with -af, -format, -long or -json")
    table = _table(ads, arguments, lambda cluster: (0, 0))
    counts = Counter(ad.integer("JobStatus") for ad in ads)
    _print([tables.heading(f"Userlog: {arguments.value('-userlog')}")], table, ["", tables.totals("query", counts), ""])
    return 0


def _watch(queue: QueueView, wanted: JobFilter, owner: str, arguments: Arguments) -> None:
    """Redraw the table until its jobs have left. A file or pipe gets a table only when it has changed."""
    shown: list[str] = []
    drawn_at = -_REDRAW_EVERY
    for elapsed in queue.polling():
        if elapsed - drawn_at < _REDRAW_EVERY:
            continue
        drawn_at, over = elapsed, not any(queue.queued(wanted))
        lines = list(_report(queue, queue.queued(wanted), owner, arguments))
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

    height = max(8, shutil.get_terminal_size().lines - 2)
    return lines if len(lines) <= height else [*lines[: height - 6], f"... {len(lines) - height + 1} more", *lines[-5:]]


def _report(queue: QueueView, ads: Iterable[Ad], owner: str, arguments: Arguments) -> Iterator[str]:
    counts: Counter[int] = Counter()
    delays: dict[str, str] = {}
    packs: Counter[str] = Counter()

    def counted() -> Iterator[Ad]:
        for ad in ads:
            counts[ad.integer("JobStatus")] += 1
            if len(delays) < 5 and (reason := ad.text(WAIT_REASON)):
                delays.setdefault(reason, job_id(ad))
            if ad.value("GridJobStatus") and (pack := ad.text(PACK)):
                packs[pack] += 1
            yield ad

    def still_queued(cluster: int) -> tuple[int, int]:
        return queue.counts(cluster).total(), queue.cluster_size(cluster)

    if "-totals" in arguments:
        for _ in counted():
            pass
    else:
        yield from _table(counted(), arguments, still_queued)
    if not arguments.all("-run", "-idle", "-grid") or "-totals" in arguments:
        everything = queue.tally()
        whose = ["all users"] if arguments.words or "-allusers" in arguments else [owner, "all users"]
        yield from [] if "-totals" in arguments else [""]
        yield tables.totals("query", counts)
        yield from (tables.totals(label, everything) for label in whose)
        yield ""
    general = queue.notes(choose(arguments.words)[0]) if counts[Status.IDLE] else queue.site_notes()
    waits = [f"Job {job} waits: {why}" for why, job in delays.items() if not any(why in note for note in general)]
    yield from map(printing.one_line, [*general, *waits, *queue.hints()])
    if packs and "-grid" not in arguments:
        names = ", ".join(pack[-8:] for pack in itertools.islice(packs, 5)) + ", ..." * (len(packs) > 5)
        yield f"{packs.total()} of these jobs are in {len(packs)} pack(s): {names}. See `gridgate q -grid`."


def _table(ads: Iterable[Ad], arguments: Arguments, still_queued: Callable[[int], tuple[int, int]]) -> Iterator[str]:
    table = next((table for flag, table in _TABLES.items() if flag in arguments), None)
    if table is None:
        return tables.batches(ads, still_queued)
    if "-currentrun" in arguments:
        ads = map(tables.with_current_run, ads)
    if table is tables.jobs and "-dag" in arguments:
        return tables.dags(ads)
    if table is tables.jobs and "-cputime" in arguments:
        return tables.jobs(map(tables.with_cpu_time, ads), "CPU_TIME")
    return table(ads)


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
        Flag("-dag", "with -nobatch, list each DAG's nodes below it, by name", shortest=2),
        Flag("-wide", "accepted: lines are never cut"),
        printing.XML,
        Flag("-userlog", "the jobs that this user log tells of, in place of the queue's", "FILE"),
        schedd.NAME,
        Flag("-currentrun", "with -nobatch or -run, the time of the present run alone", shortest=2),
        Flag("-cputime", "with -nobatch, CPU time in place of run time", shortest=2),
        Flag("-io", "running jobs, with the bytes that they have moved", shortest=2),
        Flag("-stream-results", "accepted: ads are always printed as they are read", shortest=2),
        schedd.DEBUG,
    ],
)
