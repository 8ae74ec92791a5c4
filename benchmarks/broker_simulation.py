"""How long one large cluster takes under the broker, beside round-robin and the ideal.

    python benchmarks/broker_simulation.py [--sites 50] [--jobs 100000] [--seeds 5] [--long-tail]

The choices are gateway.broker.choice's own. It is told only what the agent would know: each site's advert, up to a
minute old, and our jobs' states as of the last poll. It never learns a site's speed or a job's length.
"""

import argparse
import heapq
import math
import random
from collections import deque
from typing import NamedTuple

from gateway.placement.choice import LAST_RESORT, PACE_SAMPLE, Offer, Pace, Size, choose

POLL = 15  # seconds
ADVERT_EVERY = 60
MAX_JOBS = 1000
MAX_WAIT = 1800
MEAN_LENGTH = 1200  # seconds at speed 1


class Cluster(NamedTuple):
    slots: int  # those that our jobs can get
    speed: float
    delay: float  # from sending a job until it may start
    crowded: bool  # others keep it full, so it shows no free slot, and four times the size that we can get


class Result(NamedTuple):
    ideal: float
    round_robin: float
    broker: float


class Site:
    """A first-come, first-served queue, and the gateway's record of it."""

    def __init__(self, name: str, cluster: Cluster) -> None:
        self.name, self.cluster = name, cluster
        self._free_at = [0.0] * cluster.slots
        self.queue: deque[tuple[float, int]] = deque()  # (sent, job)
        self._running: list[tuple[float, float]] = []  # (end, sent)
        self._sum_of_sent = 0.0
        self._turnarounds: deque[float] = deque(maxlen=PACE_SAMPLE)
        self._advert, self._running_then = Size(), 0
        self.last_end = 0.0

    @property
    def under_way(self) -> int:
        return len(self.queue) + len(self._running)

    def send(self, job: int, now: float) -> None:
        self.queue.append((now, job))
        self._sum_of_sent += now

    def take_back(self, entry: tuple[float, int]) -> None:
        self.queue.remove(entry)
        self._sum_of_sent -= entry[0]

    def poll(self, now: float, lengths: list[float]) -> None:
        while self.queue and (start := max(self._free_at[0], self.queue[0][0] + self.cluster.delay)) <= now:
            sent, job = self.queue.popleft()
            end = start + lengths[job] / self.cluster.speed
            heapq.heapreplace(self._free_at, end)
            heapq.heappush(self._running, (end, sent))
        while self._running and self._running[0][0] <= now:
            self.last_end, sent = heapq.heappop(self._running)
            self._sum_of_sent -= sent
            self._turnarounds.append(now - sent)
        if now % ADVERT_EVERY == 0:
            slots, self._running_then = self.cluster.slots, len(self._running)
            free = Size(slots, slots - self._running_then, len(self.queue))
            self._advert = Size(4 * slots, 0, slots + len(self.queue)) if self.cluster.crowded else free

    def offer(self, now: float) -> Offer:
        age = now - self._sum_of_sent / self.under_way if self.under_way else 0
        pace = Pace(self.under_way, age, sum(self._turnarounds) / max(1, len(self._turnarounds)))
        size = self._advert.after(len(self._running) - self._running_then)
        return Offer(self.name, len(self._running), len(self.queue), MAX_JOBS, size=size, pace=pace)


def brokered(clusters: list[Cluster], lengths: list[float]) -> float:
    sites = {str(number): Site(str(number), cluster) for number, cluster in enumerate(clusters)}
    backlog = list(range(len(lengths)))  # a heap: a job that comes back goes first
    slow_at: dict[int, list[str]] = {}
    now = 0
    while backlog or any(site.under_way for site in sites.values()):
        for site in sites.values():
            site.poll(now, lengths)
        offers = {name: site.offer(now) for name, site in sites.items()}
        while backlog:
            ranked = offers | {name: offers[name]._replace(rank=LAST_RESORT) for name in slow_at.get(backlog[0], ())}
            if not (best := choose(list(ranked.values()), len(backlog))):
                break
            sites[best.site].send(heapq.heappop(backlog), now)
            offers[best.site] = sites[best.site].offer(now)
        leaving, vacancies = 0, {name: offer.vacancies for name, offer in offers.items() if offer.vacancies}
        for name, site in sites.items() if vacancies else ():
            for sent, job in [entry for entry in reversed(site.queue) if now - entry[0] > MAX_WAIT]:
                tried = [name, *slow_at.get(job, ())]
                if sum(count for other, count in vacancies.items() if other not in tried) > leaving:
                    leaving, slow_at[job] = leaving + 1, tried
                    site.take_back((sent, job))
                    heapq.heappush(backlog, job)
        now += POLL
    return max(site.last_end for site in sites.values())


def round_robin(clusters: list[Cluster], lengths: list[float]) -> float:
    """Each site is sent an equal share at the start."""
    ends = []
    for number, cluster in enumerate(clusters):
        free_at = [cluster.delay] * cluster.slots
        for length in lengths[number :: len(clusters)]:
            heapq.heapreplace(free_at, free_at[0] + length / cluster.speed)
        ends += free_at
    return max(ends)


def ideal(clusters: list[Cluster], lengths: list[float]) -> float:
    """Every slot busy from the first second to the last. No schedule of whole jobs reaches it."""
    return sum(lengths) / sum(cluster.slots * cluster.speed for cluster in clusters)


def simulate(seed: int, sites: int, jobs: int, *, long_tail: bool = False) -> Result:
    rng = random.Random(seed)

    def spread(least: float, most: float) -> float:
        return math.exp(rng.uniform(math.log(least), math.log(most)))

    clusters = [
        Cluster(round(spread(8, 256)), spread(0.25, 4), rng.uniform(5, 120), rng.random() < 0.3) for _ in range(sites)
    ]
    lengths = [
        MEAN_LENGTH * (rng.lognormvariate(-0.125, 0.5) if long_tail else rng.uniform(0.5, 1.5)) for _ in range(jobs)
    ]
    return Result(*(policy(clusters, lengths) for policy in (ideal, round_robin, brokered)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in (("--sites", 50), ("--jobs", 100_000), ("--seeds", 5)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--long-tail", action="store_true", help="log-normal job lengths instead of uniform ones")
    options = parser.parse_args()
    print("seed    ideal  round-robin           broker")
    for seed in range(1, options.seeds + 1):
        best, even, ours = simulate(seed, options.sites, options.jobs, long_tail=options.long_tail)
        print(f"{seed:>4} {best:>7.0f}s {even:>8.0f}s {even / best:>4.1f}x {ours:>7.0f}s {ours / best - 1:>+7.1%}")


if __name__ == "__main__":
    main()
