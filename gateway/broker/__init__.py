"""Choosing a site for a job that names several. All of it is pure; the agent and `why` feed it."""

from translators.ad import Ad, Value

# What the gateway notes in a brokered job's ad.
SITES = "GridgateSites"  # the sites that it may go to
PASSED_OVER = "GridgatePassedOver"  # (site, reason) for those that could not be logged in to at submit
OVERFLOW = "GridgateOverflow"  # the built-in pool comes first
REFUSED_BY = "GridgateRefusedBy"  # the sites that failed it, through no fault of its own
LAST_REFUSAL = "GridgateLastRefusal"  # (site, reason, hold code, subcode)
SLOW_AT = "GridgateSlowAt"  # the sites where it waited too long
QUEUE = "GridgateQueue"  # the queue chosen for its present attempt
REQUIREMENTS = "GridgateRequirements"  # the clauses left for that site to enforce
CHOICE = "GridgateChoice"  # (site, verdict) for each site, when that attempt began


def listed(ad: Ad, name: str) -> tuple[Value, ...]:
    value = ad.value(name)
    return value if isinstance(value, tuple) else ()


def by_site(ad: Ad, name: str) -> dict[str, str]:
    return {str(pair[0]): str(pair[1]) for pair in listed(ad, name) if isinstance(pair, tuple) and len(pair) == 2}
