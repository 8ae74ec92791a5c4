"""One answer, across the gateway's limits, credentials and sites, to why a job is where it is."""

from gateway.why.explanation import Explanation
from gateway.why.files import why_file
from gateway.why.jobs import why

__all__ = ["Explanation", "why", "why_file"]
