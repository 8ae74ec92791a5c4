"""What a job asks of a machine. Jobs that ask the same share one Demand, and are matched once."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from translators.ad import Ad, Value
from translators.classad import own_attributes
from translators.classad.declared import GPU_COMMANDS
from translators.classad.jobad import universe_of
from translators.classad.likeness import reachable
from translators.classad.standard import without_default_requests
from translators.classad.universes import LOCAL_UNIVERSES

THROTTLE = "jobmaterializelimit"  # how many jobs of the cluster may be under way at once
DEMANDS_KEPT = 500  # in each of the agent's caches; a round looks at fewer

_MATCHED = (
    "jobuniverse",
    "requestcpus",
    "requestmemory",
    "requestdisk",
    "requestgpus",
    "maxhosts",
    "requirements",
    *(attribute.lower() for attribute, _ in GPU_COMMANDS.values()),
)

# What the broker reads besides. How a job's translation fares at each site is summed up in UNSUITED.
_BROKERED = (
    *("rank", "batchqueue", "batchruntime", "shouldtransferfiles"),
    own_attributes.SITES,
    own_attributes.ONLY_SITE,
    own_attributes.OVERFLOW,
    own_attributes.UNSUITED,
    own_attributes.RULED_OUT,
    own_attributes.ACCEPTED_LOSSES,
    own_attributes.REFUSED_BY,
    own_attributes.SLOW_AT,
)
# Each restraint's attribute, with what else it reads.
_RESTRAINTS = {
    THROTTLE: ("clusterid",),
    "concurrencylimits": (),
    own_attributes.SINGLETON: ("jobbatchname",),
    own_attributes.AFTER: (),
}
# All that `shape` may read unasked.
READS = (*_MATCHED, *_BROKERED, *_RESTRAINTS, *chain(*_RESTRAINTS.values()), own_attributes.PACKED)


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
    ad, names = without_default_requests(ad), [*(_MATCHED if matched else ()), *also]
    names += (name for own, others in _RESTRAINTS.items() if ad.value(own) for name in (own, *others))
    names += [own_attributes.PACKED] * bool(ad.value(own_attributes.PACKED))
    return reachable(ad, [*names, *_MATCHED, *_BROKERED] if ad.value(own_attributes.SITES) else names)


def line_of(ad: Ad, endpoints: Iterable[int]) -> str:
    """Names what a demand waits for: room at one of these endpoints, and an end to its restraints."""
    restraints = [[own, *map(ad.value, (own, *others))] for own, others in _RESTRAINTS.items() if ad.value(own)]
    return ascii([list(endpoints), takes_slot(ad), *restraints, *["packed"] * bool(ad.value(own_attributes.PACKED))])


def takes_slot(job: Ad) -> bool:
    """Jobs of the local and scheduler universes start at once, on this machine."""
    return universe_of(job) not in LOCAL_UNIVERSES
