"""What a job asks of a machine. Jobs that ask the same share one Demand, and are matched once."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from translators.ad import Ad, Expr, Value
from translators.classad import classads, own_attributes

THROTTLE = "jobmaterializelimit"  # how many jobs of the cluster may be under way at once

_MATCHED = (
    "jobuniverse",
    "requestcpus",
    "requestmemory",
    "requestdisk",
    "requestgpus",
    "maxhosts",
    "requirements",
)

# Brokering also reads the translation, so jobs of different clusters are judged apart.
_BROKERED = (
    *("clusterid", "rank", "batchqueue", "batchruntime", "arcrte", "arcrsl", "shouldtransferfiles", "requiregpus"),
    *("containerimage", "dockerimage"),
    *(
        name.lower()
        for name in (own_attributes.SITES, own_attributes.OVERFLOW, own_attributes.REFUSED_BY, own_attributes.SLOW_AT)
    ),
)
_PLACES = ("Cmd", "In", "TransferInput", "TransferOutputRemaps", "OutputDestination")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]{0,20})://")


class Demand(NamedTuple):
    id: int
    endpoints: tuple[int, ...]  # where the job may go
    ad: Ad  # the job's attributes that matching reads; None for one that the job lacks


class Reservation(NamedTuple):
    """A share of the built-in pool."""

    cpus: int = 0
    memory: int = 0  # MiB
    gpus: int = 0

    def plus(self, other: "Reservation") -> "Reservation":
        return Reservation(self.cpus + other.cpus, self.memory + other.memory, self.gpus + other.gpus)

    def minus(self, other: "Reservation") -> "Reservation":
        return Reservation(self.cpus - other.cpus, self.memory - other.memory, self.gpus - other.gpus)

    def fits_in(self, free: "Reservation") -> bool:
        return all(asked == 0 or asked <= left for asked, left in zip(self, free, strict=True))


def shape(ad: Ad, also: Iterable[str] = (), *, matched: bool = True) -> dict[str, Value]:
    """The attributes that decide when and where a job can run, with all that their expressions read.

    A job bound for one remote site is not `matched`: that site judges its requests.
    """
    names = [*(_MATCHED if matched else ()), *also, *((THROTTLE, "clusterid") if ad.value(THROTTLE) else ())]
    if not ad.value(own_attributes.SITES):
        return reachable(ad, names)
    schemes = {scheme.lower() for name in _PLACES for scheme in _SCHEME.findall(ad.text(name))}
    return reachable(ad, [*names, *_MATCHED, *_BROKERED]) | {"urlschemes": tuple(sorted(schemes))}


def reachable(ad: Ad, names: Iterable[str]) -> dict[str, Value]:
    """These attributes, with all that their expressions read."""
    found: dict[str, Value] = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found:
            value = found[name] = ad.value(name)
            if isinstance(value, Expr):
                waiting += sorted(classads.references(value))
    return found
