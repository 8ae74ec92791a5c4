"""What the gateway knows about an ARC CE without loading its backend."""

from backends.base import SiteKind
from translators.arc.facts import SITE_SCHEMES

ARC = SiteKind(
    spellings=("arc", "nordugrid"),
    target="xrsl",
    settings=dict.fromkeys(("queue", "gpu_queue", "gpu_rte", "proxy", "token_file", "ca_dir"), str),
    max_jobs=1000,
    min_poll=0.5,
    site_schemes=SITE_SCHEMES,
    keeps_outputs_for=7 * 86400,  # ARC's default
    matched_attributes=("ArcRte", "ArcRSL"),
    machine_facts={"runtime_environments": "RuntimeEnvironments"},
)
