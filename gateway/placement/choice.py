"""Which of the sites that fit gets the next job, or whether the job is better kept back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

FIRST_CHOICE, LAST_RESORT = math.inf, -math.inf  # ranks that no job's own can equal
PACE_SAMPLE = 20  # jobs whose turnaround is averaged
_SPARE_JOBS, _SPARE_SHARE = 10, 1 / 3  # kept queued beyond a site's free slots, so that none idles between polls
_CAUTION = 1.4  # the last job to end is a longer one than most


class Size(NamedTuple):
    """A site as jobs of one kind see it. A slot runs one of them."""

    slots: int = 0
    free: int = 0
    waiting: int = 0  # jobs in its queue, anyone's

    def after(self, started: int) -> "Size":
        """A site is seldom asked, so allow for the jobs of ours that have started (or ended) since."""
        return self._replace(free=max(0, min(self.free - started, self.slots)))


class Pace(NamedTuple):
    """How one cluster's jobs fare at one site."""

    under_way: int = 0
    mean_age: float = 0  # of those, in seconds
    lately: float = 0  # seconds from sending a job until its end, for the last few; 0 if none has ended

    def with_one_more(self) -> "Pace":
        return Pace(self.under_way + 1, self.mean_age * self.under_way / (self.under_way + 1), self.lately)


class Offer(NamedTuple):
    """A site that fits the job and is in good standing."""

    site: str
    running: int = 0  # our jobs there, of any cluster
    idle: int = 0
    max_jobs: float = math.inf
    max_idle: float | None = None  # None: follow its free slots
    rank: float = 0
    size: Size = Size()
    pace: Pace = Pace()
    is_packed: bool = False  # the limits are on members of packs

    @property
    def limit(self) -> str:
        """The setting that keeps the site from getting another job now, if any."""
        if self.running + self.idle >= self.max_jobs:
            return "max_jobs"
        spare = max(_SPARE_JOBS, self.running * _SPARE_SHARE)
        return "max_idle" if self.idle >= (self.size.free + spare if self.max_idle is None else self.max_idle) else ""

    @property
    def vacancies(self) -> int:
        """How many more jobs could start there at once."""
        return 0 if self.limit else max(0, self.size.free - self.idle)

    @property
    def expected_wait(self) -> float:
        """In job lengths."""
        return 0 if self.vacancies else (max(self.size.waiting, self.idle) + 1) / max(1, self.size.slots)

    @property
    def turnaround(self) -> float:
        """Seconds until one more job would end there; 0 if unknown. Jobs under way are half done, on average."""
        _, mean_age, lately = self.pace
        return lately if lately and self.vacancies else max(lately, 2 * mean_age)


def choose(offers: Sequence[Offer], backlog: int) -> Offer | None:
    """By rank, then by expected wait. `backlog` counts the like jobs that wait at the gateway, this one included."""
    in_order = sorted((offer for offer in offers if not offer.limit), key=_preference)
    return next((offer for offer in in_order if not is_too_slow(offer, offers, backlog)), None)


def is_too_slow(offer: Offer, offers: Sequence[Offer], backlog: int) -> bool:
    """Whether quicker sites would finish the whole backlog before this one finished a job of it."""
    turnaround = offer.turnaround
    under_way, jobs_a_second = 0, 0.0
    for other in offers:
        count, mean_age, lately = other.pace
        # The age counts too, so a site that has stalled stops looking quick.
        if (
            lately
            and (theirs := max(lately, mean_age)) < turnaround
            and other.rank >= offer.rank
            and other is not offer
        ):
            under_way += count
            jobs_a_second += count / theirs
    return under_way > 0 and turnaround * _CAUTION > (backlog + under_way) / jobs_a_second


def verdict(offer: Offer, chosen: Offer, offers: Sequence[Offer], backlog: int) -> str:
    """Why a site was chosen or passed over."""
    if offer is chosen:
        rivals = [other for other in offers if other is not offer and not other.limit]
        if offer.rank == FIRST_CHOICE:
            return "chosen: it had room, and the job's route puts it first"
        if not rivals:
            return "chosen: no other site could take the job"
        if all(other.rank < offer.rank for other in rivals):
            return "chosen: it ranked highest"
        return "chosen: it had the shortest expected wait"
    if offer.limit:
        return "it was full"
    if offer.rank < chosen.rank:
        return "the job had waited too long there" if offer.rank == LAST_RESORT else "it ranked lower"
    if is_too_slow(offer, offers, backlog):
        return "quicker sites would finish the backlog first"
    return "its expected wait was no shorter"


def _preference(offer: Offer) -> tuple[float, ...]:
    return -offer.rank, offer.expected_wait, offer.pace.lately, offer.pace.under_way / max(1, offer.size.slots)
