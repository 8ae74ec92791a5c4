"""Choosing a site for a job that names several. All of it is pure; the agent and `why` feed it."""

# What the gateway notes in a brokered job's ad.
SITES = "GridgateSites"  # the sites that it may go to
PASSED_OVER = "GridgatePassedOver"  # (site, reason) for those that could not be logged in to at submit
OVERFLOW = "GridgateOverflow"  # the built-in pool comes first
REFUSED_BY = "GridgateRefusedBy"  # the sites that failed it, through no fault of its own
LAST_REFUSAL = "GridgateLastRefusal"  # (site, reason, hold code, subcode)
SLOW_AT = "GridgateSlowAt"  # where it last waited too long
QUEUE = "GridgateQueue"  # the queue chosen for its present attempt
REQUIREMENTS = "GridgateRequirements"  # the clauses left for that site to enforce
CHOICE = "GridgateChoice"  # (site, verdict) for each site, when that attempt began
