"""Which jobs a command means: `12` is a cluster and `12.3` a job."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gateway.lifecycle.states import JobId
from translators.errors import InputError

_ID = re.compile(r"([0-9]{1,15})(?:\.([0-9]{1,15})?)?")
_MOST_TERMS = 20


class Selection(NamedTuple):
    """With neither clusters nor jobs, it is every job."""

    clusters: tuple[int, ...] = ()
    jobs: tuple[JobId, ...] = ()

    @classmethod
    def of(cls, ids: Iterable[str | int | JobId]) -> "Selection":
        clusters, jobs = [], []
        for text in map(str, ids):
            if not (match := _ID.fullmatch(text)):
                raise InputError(f"`{text}` is not a job id; write CLUSTER or CLUSTER.PROC, such as 12 or 12.0")
            if match[2]:
                jobs.append(JobId(int(match[1]), int(match[2])))
            else:
                clusters.append(int(match[1]))
        return cls(tuple(clusters), tuple(jobs))

    @property
    def sql(self) -> str:
        """A condition on `cluster` and `proc`. Only whole numbers go into it."""
        procs: dict[int, list[int]] = {}
        for job in self.jobs:
            procs.setdefault(job.cluster, []).append(job.proc)
        terms = [f"cluster IN ({_numbers(self.clusters)})"] if self.clusters else []
        if len(procs) > _MOST_TERMS:  # the planner's time grows with the square of their number
            pairs = ",".join(f"({job.cluster:d},{job.proc:d})" for job in self.jobs)
            terms.append(f"(cluster, proc) IN (SELECT * FROM (VALUES {pairs}))")
        else:
            terms += [f"cluster = {cluster:d} AND proc IN ({_numbers(some)})" for cluster, some in procs.items()]
        return f"({' OR '.join(terms)})" if terms else "1"


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def _numbers(numbers: Iterable[int]) -> str:
    return ",".join(f"{number:d}" for number in numbers)
