"""A pool's slots as a few machine ads: one for each kind."""

import re
from collections.abc import Iterable

from translators.ad import Ad, Value

# What says how a slot is doing just now, or how to reach it, and not what it can run.
_MOMENTARY = re.compile(
    r"Recent|Monitor|Child|Last|Update|Daemon|Expected|Entered|Total|Detected|Clock|Hibernat|(Is)?Wake|Authenticat|My|"
    r"Slot|Pslot|Num|New|Next|Job|Remote|Claim|Activ|State$|Start|Condor(Load|Scratch)|Current|Address|Hardware|Subnet|"
    r"Public|Global|Client|Accept|Assigned|Available|Target|Requirements|Rank|Partitionable|CpuBusy|CpuIsBusy|"
    r".*(Time|Idle|LoadAvg|Usage|Remaining|VirtualMemory)$",
    re.IGNORECASE,
)
_SIZES = ("Cpus", "Memory", "GPUs")


def fold(slots: Iterable[Ad]) -> list[Ad]:
    kinds: dict[frozenset[tuple[str, Value]], list[Ad]] = {}
    for slot in slots:
        kinds.setdefault(_kind(slot), []).append(slot)
    return sorted(map(_merge, kinds.values()), key=lambda ad: ad.text("Name"))


def _kind(slot: Ad) -> frozenset[tuple[str, Value]]:
    """Slots are alike when their size, system, GPU model and abilities (`HasX`, `IsY`) are."""
    abilities = {(name.lower(), True) for name in slot if slot[name] is True and not _MOMENTARY.match(name)}
    named = ("Arch", "OpSys", "OpSysAndVer", "Microarch", "GPUs_DeviceName", "GLIDEIN_Site", "FileSystemDomain")
    # By default every machine is its own file system domain.
    traits = {(name, slot.value(name)) for name in named if slot.value(name) != slot.value("Machine")}
    return frozenset(abilities | traits | {(name, _size(slot, name)) for name in _SIZES})


def _merge(slots: list[Ad]) -> Ad:
    first = min(slots, key=lambda slot: slot.text("Name"))
    lasting = (name for name in first if not _MOMENTARY.match(name))
    common = Ad({name: first[name] for name in lasting if all(slot.value(name) == first[name] for slot in slots)})
    return common | {
        "Name": first.text("Name"),
        "Machine": first.text("Machine"),
        **{name: _size(first, name) for name in _SIZES},
        "Disk": max(_size(slot, "Disk") for slot in slots),
        "Count": len(slots),
        "Nodes": len({slot.text("Machine") for slot in slots}),
        "TotalCpus": sum(_size(slot, "Cpus") for slot in slots),
        "FreeCpus": sum(slot.integer("Cpus") for slot in slots if slot.text("State") == "Unclaimed"),
    }


def _size(slot: Ad, name: str) -> int:
    """A partitionable slot's own `Cpus` and the like are only what is free."""
    return slot.integer(f"TotalSlot{name}", slot.integer(name))
