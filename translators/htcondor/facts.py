"""What the remote pool's writer knows about a pool."""

from dataclasses import dataclass

# Not s3 or gs: a pool signs those with key files, which would have to be on its access point.
SITE_SCHEMES = frozenset(("osdf", "pelican", "stash", "ftp", "dav", "davs", "box", "gdrive", "onedrive"))


@dataclass(frozen=True, kw_only=True)
class PoolFacts:
    site_schemes: frozenset[str] = SITE_SCHEMES
