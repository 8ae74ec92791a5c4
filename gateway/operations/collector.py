"""The ads that a collector would have of this gateway: its slots, its queue and its one user."""

import os
import time
from collections.abc import Callable

from gateway.lifecycle.events import NO_ADDRESS
from gateway.lifecycle.states import Status
from gateway.operations import query, settings, slots
from gateway.store.home import Home, user_name
from gateway.store.selection import Selection
from translators.ad import Ad


def ads(home: Home, kind: str) -> list[Ad]:
    """Those whose MyType is `kind`; all for "Any"."""
    makers: dict[str, Callable[[Home], list[Ad]]] = {
        "Collector": lambda home: [Ad()],
        "Scheduler": _scheduler,
        "Machine": slots.slot_ads,
        "Submitter": _submitters,
    }
    host, now = os.uname().nodename, int(time.time())
    common = Ad({"Name": host, "Machine": host, "MyAddress": NO_ADDRESS, "MyCurrentTime": now, "LastHeardFrom": now})
    common |= {"CondorVersion": settings.condor_version(), "CondorPlatform": settings.condor_platform()}
    return [common | ad | {"MyType": name} for name in makers if kind in (name, "Any") for ad in makers[name](home)]


def _counts(home: Home) -> tuple[dict[str, int], int]:
    with query.opened(home) as store:
        counts = store.jobs.counts(Selection())
    return {
        status.name.title(): counts[status] for status in (Status.RUNNING, Status.IDLE, Status.HELD)
    }, counts.total()


def _scheduler(home: Home) -> list[Ad]:
    counts, total = _counts(home)
    totals = {f"Total{status}Jobs": count for status, count in counts.items()}
    return [Ad({**totals, "TotalJobAds": total, "NumUsers": int(total > 0), "ScheddIpAddr": NO_ADDRESS})]


def _submitters(home: Home) -> list[Ad]:
    (counts, total), host = _counts(home), os.uname().nodename
    own = {f"{status}Jobs": count for status, count in counts.items()}
    return [Ad({**own, "Name": f"{user_name()}@{host}", "ScheddName": host})] if total else []
