"""What the remote pool's writer knows about a pool."""

from dataclasses import dataclass

# Not s3 or gs: a pool signs those with key files, which would have to be on its access point.
_PLUG_INS = ("osdf", "pelican", "stash", "dav", "davs", "box", "gdrive", "onedrive")
# `SERVICE+https://` is fetched with that service's token, which only the pool has.
SITE_SCHEMES = frozenset((*_PLUG_INS, "ftp", *(f"+{scheme}" for scheme in (*_PLUG_INS, "http", "https"))))


@dataclass(frozen=True, kw_only=True)
class PoolFacts:
    site_schemes: frozenset[str] = SITE_SCHEMES
