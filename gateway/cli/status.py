"""`gridgate status`."""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from gateway import Gateway
from gateway.cli import printing, tables
from gateway.cli.flags import Arguments, Flag, Verb
from translators.ad import Ad
from translators.classad import classads

_STATES = ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting", "Drain", "Backfill", "BkIdle")
_AVAILABLE = 'State == "Unclaimed" && Cpus > 0 && Memory > 0'


def _status(arguments: Arguments) -> int:
    constraint, limit = printing.constraint_of(arguments), printing.limit_of(arguments, "-limit")
    machines, are_slots = Gateway()._front.machines(arguments.value("-pool") if "-pool" in arguments else None)
    wanted = [
        " || ".join(f"Name == {name} || Machine == {name}" for name in map(classads.unparse_old, arguments.words)),
        (_AVAILABLE if are_slots else "FreeCpus =!= 0") if "-available" in arguments else "",
        ('State == "Claimed"' if are_slots else "FreeCpus < TotalCpus") if "-claimed" in arguments else "",
    ]
    conditions = " && ".join(f"({condition})" for condition in (constraint, *wanted) if condition)
    ads = list(itertools.islice(filter(classads.matcher(classads.parse(conditions or "true")), machines), limit))
    if not printing.print_ads(ads, arguments) and ads:
        table, totals = (_slot_table, _slot_totals) if are_slots else (_site_table, _site_totals)
        lines = [*(() if "-total" in arguments else table(ads)), "", *totals(ads)]
        sys.stdout.writelines(f"{printing.one_line(line)}\n" for line in lines)
    return 0


def _slot_table(slots: Sequence[Ad]) -> Iterator[str]:
    now, width = int(time.time()), max(len(slot.text("Name")) for slot in slots)
    yield f"{'Name':<{width}} OpSys      Arch   State     Activity LoadAv    Mem   ActvtyTime"
    yield ""
    for slot in slots:
        kind = f"{slot.text('Name'):<{width}} {slot.text('OpSys'):<10} {slot.text('Arch'):<6}"
        state = f"{slot.text('State'):<9} {slot.text('Activity'):<8} {slot.value('LoadAvg') or 0:6.3f}"
        since = tables.duration(max(0, now - slot.integer("EnteredCurrentActivity", now)))
        yield f"{kind} {state} {slot.integer('Memory'):>6} {since}"


def _slot_totals(slots: Sequence[Ad]) -> Iterator[str]:
    counts = Counter(slot.text("State") for slot in slots)
    cells = f"{len(slots):>5} " + " ".join(f"{counts[state]:>{len(state)}}" for state in _STATES)
    platform = f"{slots[0].text('Arch')}/{slots[0].text('OpSys')}"
    yield from (f"{'':>14} Total {' '.join(_STATES)}", "", f"{platform:>14} {cells}", "", f"{'Total':>14} {cells}")


def _site_table(machines: Sequence[Ad]) -> Iterator[str]:
    """Yield a row for each queue, or kind of node or slot, with the most that one job can get on one node."""
    names = ("OpSys", "Arch", "Nodes", "Cpus", "Memory", "GPUs", "TotalCpus", "FreeCpus", "WaitingJobs")
    rows = [["Name", "Queue", *names, "MaxWallTime"]]
    for ad in machines:
        queue = ad.text("Queue") + "*" * (ad.value("IsDefaultQueue") is True)
        limit = tables.duration(ad.integer("MaxWallTime")).strip() if "MaxWallTime" in ad else "-"
        rows.append([ad.text("Name"), queue or "-", *(str(ad.get(name, "-")) for name in names), limit])
    heading, *lines = (" ".join(row) for row in printing.aligned(rows))
    yield from (heading, "", *lines)


def _site_totals(machines: Sequence[Ad]) -> Iterator[str]:
    """Yield each queue's totals. Queues often share their nodes, so they are not added up."""
    queues: dict[str, list[Ad]] = {}
    for machine in machines:
        queues.setdefault(machine.text("Queue"), []).append(machine)
    for queue, members in queues.items():
        free, total = _sum(members, "FreeCpus"), _sum(members, "TotalCpus")
        yield f"Total{queue and f' for {queue}'}: {_sum(members, 'Nodes')} nodes; {total} CPUs, {free} free"


def _sum(machines: Sequence[Ad], name: str) -> str:
    return str(sum(ad.integer(name) for ad in machines)) if all(name in ad for ad in machines) else "?"


STATUS = Verb(
    "status [NAME]... [FLAGS]",
    "gridgate status -pool hpc -af Queue Memory FreeCpus",
    _status,
    [
        Flag("-pool", "this site's queues, partitions or kinds of slot, in place of the built-in pool", "SITE"),
        Flag("-available", "only those with a free CPU", shortest=2),
        Flag("-claimed", "only those that run a job", shortest=2),
        Flag("-total", "only the totals", alias="-totals"),
        *printing.FLAGS,
        Flag("-wide", "accepted: lines are never cut"),
    ],
)
