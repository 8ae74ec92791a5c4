"""`gridgate status`."""

import itertools
import sys
from collections.abc import Iterator

from gateway import Gateway
from gateway.cli import pool_tables as pools
from gateway.cli import printing, schedd
from gateway.cli.flags import Arguments, Flag, Verb
from translators.ad import Ad
from translators.classad import classads
from translators.errors import InputError

_DAEMONS = {
    "-schedd": ("Scheduler", pools.queues),
    "-submitters": ("Submitter", pools.queues),
    "-any": ("Any", pools.types),
}
_AVAILABLE = 'State == "Unclaimed" && Cpus > 0 && Memory > 0'


def _status(arguments: Arguments) -> int:
    constraint, limit = printing.constraint_of(arguments), printing.limit_of(arguments, "-limit")
    gate = Gateway()
    site, daemons = schedd.site_named(gate, arguments), arguments.all(*_DAEMONS)
    if daemons and site is not None:
        raise InputError(f"{daemons[-1].name} shows the gateway itself, so it can't go with a site's -pool")
    if daemons:
        machines, are_slots = gate._front.collector_ads(_DAEMONS[daemons[-1].name][0]), False
    else:
        machines, are_slots = gate._front.machines(site)
    wanted = [
        " || ".join(f"Name == {name} || Machine == {name}" for name in map(classads.unparse_old, arguments.words)),
        (_AVAILABLE if are_slots else "FreeCpus =!= 0") if "-available" in arguments else "",
        ('State == "Claimed"' if are_slots else "FreeCpus < TotalCpus") if arguments.all("-claimed", "-run") else "",
        "GPUs > 0 || TotalGPUs > 0" if "-gpus" in arguments else "",
        "DynamicSlot =!= true" if "-compact" in arguments else "",
    ]
    conditions = " && ".join(f"({condition})" for condition in (constraint, *wanted) if condition)
    ads = list(itertools.islice(filter(classads.matcher(classads.parse(conditions or "true")), machines), limit))
    if printing.print_ads(ads, arguments) or not ads:
        return 0
    if daemons:
        lines = list(_DAEMONS[daemons[-1].name][1](ads))
    else:
        table, totals = _tables(ads, machines, arguments) if are_slots else (pools.sites(ads), pools.site_totals(ads))
        lines = [*(() if "-total" in arguments else table), "", *totals]
    sys.stdout.writelines(f"{printing.one_line(line)}\n" for line in lines)
    return 0


def _tables(chosen: list[Ad], slots: list[Ad], arguments: Arguments) -> tuple[Iterator[str], Iterator[str]]:
    if "-compact" in arguments:
        return pools.machine(slots), pools.slot_totals(slots, pools.platform_of(slots[0]))
    table = pools.states(chosen) if "-state" in arguments else pools.slots(chosen)
    return table, pools.slot_totals(chosen, f"{chosen[0].text('Arch')}/{chosen[0].text('OpSys')}")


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
        printing.XML,
        Flag("-compact", "one line for the machine, in place of one for each slot", shortest=3),
        Flag("-state", "with the time in each state", shortest=2),
        Flag("-run", "the same as -claimed"),
        Flag("-gpus", "only those with GPUs"),
        Flag("-schedd", "the gateway's queue, in place of slots", shortest=2),
        Flag("-submitters", "its user", shortest=3),
        Flag("-any", "all of these", shortest=2),
        Flag("-startd", "accepted: slots are the default", shortest=4),
        schedd.DEBUG,
    ],
)
