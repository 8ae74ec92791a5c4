"""What the gateway knows about a remote HTCondor pool without loading its backend."""

from backends.base import SiteKind
from translators.htcondor.facts import SITE_SCHEMES

REMOTE_POOL = SiteKind(
    spellings=("condor",),
    target="condor",
    settings={"token_file": str, "ca_dir": str, "timeout": (int, float)},
    credentials=("token_file", "bearer_file"),
    max_jobs=2000,
    min_poll=1.0,
    site_schemes=SITE_SCHEMES,
    matches_requirements=True,
    mirrors_streams=False,  # its machines are often out of reach, and each try would hold up the job's fetch
)
