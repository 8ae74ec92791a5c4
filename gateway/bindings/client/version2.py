"""`htcondor2`."""

import re
from types import ModuleType
from typing import Any, List, Optional

from . import daemons, schedd
from .overlay import Wheel, is_local, warn

_OWN_ITEMS: Any = object()


class Schedd(schedd.Schedd):
    def submit(
        self,
        description: Any,
        count: int = 0,
        spool: bool = False,
        itemdata: Any = _OWN_ITEMS,
        queue: Optional[str] = None,
    ) -> Any:
        wheel = self._wheel
        if not isinstance(description, wheel.htcondor.Submit):
            raise TypeError("description must be an htcondor2.Submit object")
        if queue is not None and (count or itemdata is not _OWN_ITEMS):
            raise ValueError("queue and count/itemdata are mutually exclusive")
        if count < 0:
            raise ValueError("invalid Queue statement: count can't be negative")
        if itemdata is _OWN_ITEMS:
            jobs = schedd.own_queue(description, re.sub(r"(?i)^queue\b", "", queue) or "1" if queue is not None else "")
        else:
            jobs = schedd.with_items(description, itemdata)
        added = wheel.call("submit", repeat=count or None, spool=bool(spool), **jobs)
        warn(added["warnings"])
        ad, spooled = wheel.classad.ClassAd(added["ad"]), added["cluster"] if spool else None
        return wheel.htcondor.SubmitResult(added["cluster"], added["first_proc"], added["size"], ad, spooled)

    def spool(self, result: Any) -> None:
        if result._spooledProcAds is None:
            raise ValueError("result must have come from submit() with spool set")
        self._wheel.call("spool", ids=[str(result.cluster())])

    def history(self, constraint: Any = None, projection: Any = (), match: int = -1, since: Any = None) -> List[Any]:
        return self._history(constraint, projection, match, since, runs=False)

    def jobEpochHistory(
        self, constraint: Any = None, projection: Any = (), match: int = -1, since: Any = None, **kinds: Any
    ) -> List[Any]:
        return self._history(constraint, projection, match, since, runs=True)

    def edit(self, job_spec: Any, attr: str, value: Any, flags: int = 0) -> int:
        return self._edit(job_spec, {attr: value})


def lay_over(htcondor: ModuleType, shims: str) -> None:
    import classad2

    wheel = Wheel(htcondor, classad2)
    wheel.take_over(htcondor.Schedd, is_local, Schedd(wheel))
    daemons.lay_over(wheel, shims, locate_raises=False)
