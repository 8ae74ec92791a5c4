"""The SiteKind that all batch systems start from."""

from backends.base import SiteKind

BATCH = SiteKind(
    settings={"workdir": str, "ssh_config": str, "max_array_size": int},
    max_jobs=1000,
    min_poll=0.25,
    shares_files=lambda site: not site.kind.address(site.resource),  # a host means SSH to another machine
)
