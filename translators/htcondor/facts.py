"""What the remote pool's writer knows about a pool."""

from dataclasses import dataclass

SITE_SCHEMES = frozenset(("osdf", "pelican", "stash", "s3", "gs", "ftp", "dav", "davs", "box", "gdrive", "onedrive"))


@dataclass(frozen=True, kw_only=True)
class PoolFacts:
    site_schemes: frozenset[str] = SITE_SCHEMES
