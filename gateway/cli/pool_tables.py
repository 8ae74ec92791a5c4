"""The tables of `status`, with HTCondor's columns."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from gateway.cli import printing, tables
from translators.ad import Ad

_STATES = ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting", " Drain", "Backfill", "BkIdle")
_COMPACT = "Slots Cpus Gpus  TotalGb FreCpu  FreeGb  CpuLoad ST Jobs/Min MaxSlotGb"
_RECENT = 1200  # seconds over which starts are counted


def machine(slots: Sequence[Ad]) -> Iterator[str]:
    """Yield one row for the partitionable slot and the dynamic slots that follow it."""
    whole, *parts = slots
    width, platform = max(12, len(whole.text("Machine"))), max(12, len(platform_of(whole)))
    yield from (f"{'Machine':<{width}} {'Platform':<{platform}} {_COMPACT}", "")
    gpus, cpus = sum(slot.integer("GPUs") for slot in slots), whole.integer("TotalSlotCpus")
    size = f"{len(parts) or '_':>5} {cpus:>4} {gpus or '':>4} {whole.integer('TotalSlotMemory') / 1024:>8.2f}"
    load = (load if isinstance(load := whole.value("LoadAvg"), float) else 0) / max(1, cpus)
    free = f"{whole.integer('Cpus'):>6} {whole.integer('Memory') / 1024:>8.2f} {load:>7.2f}"
    state = "Ui" if not parts else "**" if whole.integer("Cpus") else "Cb"
    starts = sum(time.time() - part.integer("EnteredCurrentActivity") < _RECENT for part in parts) * 60 / _RECENT
    largest = f"{max(part.integer('Memory') for part in parts) / 1024:.2f}" if parts else "*"
    names = f"{whole.text('Machine'):<{width}} {platform_of(whole):<{platform}}"
    yield f"{names} {size} {free} {state} {starts:>8.2f} {largest:>9}"


def platform_of(slot: Ad) -> str:
    return f"{slot.text('Arch').replace('X86_64', 'x64')}/{slot.text('OpSysAndVer') or slot.text('OpSys')}"


def states(slots: Sequence[Ad]) -> Iterator[str]:
    now, width = int(time.time()), max(len(slot.text("Name")) for slot in slots)
    yield from (f"{'Name':<{width}} Cpu  Mem  LoadAv  KbdIdle    State       StateTime  Activ   ActvtyTime", "")
    for slot in slots:
        size = f"{slot.integer('Cpus'):>3} {slot.integer('Memory'):>5} {slot.value('LoadAvg') or 0:6.3f}"
        since = tables.duration(max(0, now - slot.integer("EnteredCurrentActivity", now)))
        state = f"{slot.text('State'):<9}{since:>13} {slot.text('Activity'):<5}{since:>13}"
        yield f"{slot.text('Name'):<{width}} {size}     [?????] {state}"


def queues(ads: Sequence[Ad]) -> Iterator[str]:
    """Yield the row of the schedd, or of its one submitter."""
    names, prefix = ("RunningJobs", "IdleJobs", "HeldJobs"), "Total" * (ads[0].text("MyType") == "Scheduler")
    rows: list[tuple[str, ...]] = [("Name", "Machine", *names)]
    rows += [(ad.text("Name"), ad.text("Machine"), *(str(ad.integer(prefix + name)) for name in names)) for ad in ads]
    first, second = (max(least, *(len(row[column]) for row in rows)) for column, least in enumerate((15, 12)))
    heading, *lines = (f"{a:<{first}} {b:<{second}} {c:>11} {d:>10} {e:>10}" for a, b, c, d, e in rows)
    yield from (heading, "", *lines)


def types(ads: Sequence[Ad]) -> Iterator[str]:
    yield from (f"{'MyType':<18} {'TargetType':<18} Name", "")
    yield from (f"{ad.text('MyType'):<18} {ad.text('TargetType') or 'None':<18} {ad.text('Name')}" for ad in ads)


def slots(slots: Sequence[Ad]) -> Iterator[str]:
    now, width = int(time.time()), max(len(slot.text("Name")) for slot in slots)
    yield f"{'Name':<{width}} OpSys      Arch   State     Activity LoadAv    Mem   ActvtyTime"
    yield ""
    for slot in slots:
        kind = f"{slot.text('Name'):<{width}} {slot.text('OpSys'):<10} {slot.text('Arch'):<6}"
        state = f"{slot.text('State'):<9} {slot.text('Activity'):<8} {slot.value('LoadAvg') or 0:6.3f}"
        since = tables.duration(max(0, now - slot.integer("EnteredCurrentActivity", now)))
        yield f"{kind} {state} {slot.integer('Memory'):>6} {since}"


def slot_totals(slots: Sequence[Ad], platform: str) -> Iterator[str]:
    counts = Counter(slot.text("State") for slot in slots)
    cells = f"{len(slots):>5} " + " ".join(f"{counts[state.strip()]:>{len(state)}}" for state in _STATES)
    yield from (f"{'':>14} Total {' '.join(_STATES)}", "", f"{platform:>14} {cells}", "", f"{'Total':>14} {cells}")


def sites(machines: Sequence[Ad]) -> Iterator[str]:
    """Yield a row for each queue, or kind of node or slot, with the most that one job can get on one node."""
    names = ("OpSys", "Arch", "Nodes", "Cpus", "Memory", "GPUs", "TotalCpus", "FreeCpus", "WaitingJobs")
    rows = [["Name", "Queue", *names, "MaxWallTime"]]
    for ad in machines:
        queue = ad.text("Queue") + "*" * (ad.value("IsDefaultQueue") is True)
        limit = tables.duration(ad.integer("MaxWallTime")).strip() if "MaxWallTime" in ad else "-"
        rows.append([ad.text("Name"), queue or "-", *(str(ad.get(name, "-")) for name in names), limit])
    heading, *lines = (" ".join(row) for row in printing.aligned(rows))
    yield from (heading, "", *lines)


def site_totals(machines: Sequence[Ad]) -> Iterator[str]:
    """Yield each queue's totals. Queues often share their nodes, so they are not added up."""
    queues: dict[str, list[Ad]] = {}
    for machine in machines:
        queues.setdefault(machine.text("Queue"), []).append(machine)
    for queue, members in queues.items():
        free, total = _sum(members, "FreeCpus"), _sum(members, "TotalCpus")
        yield f"Total{queue and f' for {queue}'}: {_sum(members, 'Nodes')} nodes; {total} CPUs, {free} free"


def _sum(machines: Sequence[Ad], name: str) -> str:
    return str(sum(ad.integer(name) for ad in machines)) if all(name in ad for ad in machines) else "?"
