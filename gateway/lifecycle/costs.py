"""What a run costs: beforehand as a claim on a site's budget, and afterwards as the figures that `report` sums."""

from typing import NamedTuple

from backends.base import HoldCode
from gateway.lifecycle import usage
from translators.ad import Ad
from translators.classad import own_attributes
from translators.reasons import Cause

_LIMITS = {
    "BatchRuntime": "batch_runtime",
    "AllowedExecuteDuration": "allowed_execute_duration",
    "AllowedJobDuration": "allowed_job_duration",
}
_MOST = 2**31  # keeps the product of cores and seconds within the store's numbers


class Claim(NamedTuple):
    cores: int
    time_limit: int | None  # seconds


class Cost(NamedTuple):
    site: str
    program: str
    cores: int
    time_limit: int | None
    memory_limit: int | None  # MiB
    seconds: float
    memory: int | None  # its peak, in MiB
    waited: int  # seconds, at the gateway and in the site's queue
    moving: int  # seconds, to send it and to fetch its outputs
    limit_hit: str  # the submit command for the limit at which it was stopped, if any


def claim_of(ad: Ad) -> Claim:
    """It evaluates nothing, so an expression counts as no request."""
    limits = [limit for name in _LIMITS if (limit := usage.number(ad, name)) >= 1]
    cores = max(1, usage.number(ad, "RequestCpus")) * max(1, usage.number(ad, "MaxHosts"))
    return Claim(int(min(_MOST, cores)), int(min(_MOST, *limits)) if limits else None)


def of_run(ad: Ad, fetching: int = 0, code: int = 0, cause: str = "") -> Cost:
    """Of the run that has just ended. `code` and `cause` are those of its failure, where that brought no hold."""
    sending = ad.integer(own_attributes.SEND_SECONDS)
    waited = ad.integer("JobCurrentStartDate") - ad.integer(own_attributes.IDLE_SINCE, ad.integer("QDate")) - sending
    code, cause = code or ad.integer("HoldReasonCode"), cause or ad.text(own_attributes.HOLD_CAUSE)
    requests = Ad({name: usage.request(ad, name) for name in ("RequestCpus", "MaxHosts", *_LIMITS)})
    cores, time_limit = claim_of(requests)
    limit_hit = "request_memory" * (code == HoldCode.OUT_OF_RESOURCES and cause != Cause.OUT_OF_DISK)
    if code in (HoldCode.JOB_DURATION, HoldCode.EXECUTE_DURATION):
        commands = (command for name, command in _LIMITS.items() if requests.value(name) == time_limit)
        limit_hit = next(commands, "batch_runtime")
    return Cost(
        site=ad.text(own_attributes.SITE),
        program=ad.text("Cmd"),
        cores=cores,
        time_limit=time_limit,
        memory_limit=ad.integer("MemoryProvisioned") or None,
        seconds=usage.number(ad, "LastRemoteWallClockTime"),
        memory=ad.integer("MemoryUsage") if ad.value("ResidentSetSize") else None,
        waited=max(0, waited),
        moving=sending + fetching,
        limit_hit=limit_hit,
    )
