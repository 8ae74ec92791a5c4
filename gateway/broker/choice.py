"""Which of the sites that fit gets the next job, or whether the job is better kept back."""

from collections.abc import Sequence
from typing import NamedTuple

from translators.ad import Ad

DEFAULT_MAX_IDLE = 10  # beyond the CPUs that a site says are free
_SLACK = 1.1  # estimates are rough, so a site must be clearly too slow to be left out


class Offer(NamedTuple):
    """A site that fits the job and is in good standing."""

    site: str
    rank: float = 0
    has_room: bool = True
    cpus: int = 1  # all of the site's
    free_cpus: int = 0  # less what our idle jobs there will take
    waiting: int = 0  # jobs ahead in its queue, ours and others'
    under_way: int = 0  # jobs of this cluster
    turnaround: float = 0  # seconds from sending one of them until its end; 0 if unknown

    @property
    def expected_wait(self) -> float:
        """In job lengths."""
        return 0 if self.free_cpus > 0 else (self.waiting + 1) / max(1, self.cpus)


def choose(offers: Sequence[Offer], backlog: int) -> Offer | None:
    """By rank, then by expected wait. `backlog` counts the like jobs that wait at the gateway, this one included."""
    worthwhile = [offer for offer in offers if offer.has_room and not is_too_slow(offer, offers, backlog)]
    return min(worthwhile, key=_preference, default=None)


def is_too_slow(offer: Offer, offers: Sequence[Offer], backlog: int) -> bool:
    """Whether quicker sites would finish the whole backlog before this one finished a job of it."""
    quicker = [
        other
        for other in offers
        if other.under_way and 0 < other.turnaround < offer.turnaround and other.rank >= offer.rank
    ]
    if not quicker:
        return False
    rate = sum(other.under_way / other.turnaround for other in quicker)
    their_turnaround = sum(other.under_way for other in quicker) / rate
    return offer.turnaround > (backlog / rate + their_turnaround) * _SLACK


def _preference(offer: Offer) -> tuple[float, ...]:
    return -offer.rank, offer.expected_wait, offer.turnaround, offer.under_way / max(1, offer.cpus)


def verdict(offer: Offer, chosen: Offer, offers: Sequence[Offer], backlog: int) -> str:
    """Why a site was chosen or passed over, for `why`."""
    if offer is chosen:
        ranks_higher = any(other.has_room and other.rank < offer.rank for other in offers)
        return "chosen: " + ("it ranked highest" if ranks_higher else "it had room and the shortest expected wait")
    if not offer.has_room:
        return "it was full"
    if is_too_slow(offer, offers, backlog):
        return "quicker sites would finish the backlog first"
    return "it ranked lower" if offer.rank < chosen.rank else "its expected wait was no shorter"


class Size(NamedTuple):
    cpus: int
    free_cpus: int
    waiting: int


def size_of(machines: Sequence[Ad], queue: str = "") -> Size:
    """Of one queue, or of the largest: queues often share their nodes, so they can't be added up."""
    queues: dict[str, list[Ad]] = {}
    for machine in machines:
        queues.setdefault(machine.text("Queue"), []).append(machine)
    sizes = {
        name: Size(*(sum(ad.integer(field) for ad in ads) for field in ("TotalCpus", "FreeCpus", "WaitingJobs")))
        for name, ads in queues.items()
    }
    return sizes.get(queue) or max(sizes.values(), default=Size(0, 0, 0))
