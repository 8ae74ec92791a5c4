"""Who moves each of a job's URLs: the node, by a path or a command; else the site; else the gateway."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from translators.classad import own_attributes
from translators.job import Input, Job, UrlWays, url_scheme
from translators.ledger import Ledger

WEB = frozenset({"http", "https"})
# The schemes that the gateway can move, with the module that each needs besides requests.
AT_GATEWAY = {
    **dict.fromkeys((*WEB, "dav", "davs", "+https", "+davs"), ""),
    **dict.fromkeys(("root", "roots", "xroot"), "XRootD"),
    **dict.fromkeys(("s3", "s3+http", "s3+https"), "boto3"),
    **dict.fromkeys(("osdf", "pelican", "stash", "+osdf", "+pelican", "+stash"), "pelicanfs"),
}

_SETTINGS = ("url_paths", "transfer_commands", "gateway_urls")
_NOT_ENCODED = ("root", "roots", "xroot")  # their paths are taken as they are written, up to a `?`


class AtNode(NamedTuple):
    """How the node reaches a URL."""

    kind: str  # `path`; or, for a command, `url` if names in it are percent-encoded and `raw` if not
    location: str
    command: str = ""


def at_site(job: Job, settings: Mapping[str, Any], *, is_pool: bool) -> Job:
    """The job with the site's settings. A pool's own transfers get none of the job's credentials."""
    is_private = is_pool and any(map(job.ad.text, (own_attributes.PROXY_FILE, own_attributes.TOKEN_FILE)))
    if not is_private and settings.keys().isdisjoint(_SETTINGS):
        return job
    prefixes = (*settings.get("gateway_urls", ()), *("dav://", "davs://") * is_private)
    image = job.ad.text("ContainerImageFullPath") if is_pool else ""
    ways = UrlWays(settings.get("url_paths", {}), settings.get("transfer_commands", {}), prefixes, image)
    return replace(job, url_ways=ways)


def with_paths(job: Job) -> Job:
    """For the built-in pool, whose node is this machine."""

    def here(name: str) -> str:
        return (way.location if (way := at_node(job, name)) else name) if job.url_ways.paths else name

    if not job.url_ways.paths:
        return job
    return replace(
        job,
        **{
            name: here(getattr(job, name)) for name in ("executable", "stdin", "stdout", "stderr", "output_destination")
        },  # type: ignore[arg-type]
        inputs=tuple(Input(here(source), name) for source, name in job.inputs),
        remaps={name: here(destination) for name, destination in job.remaps.items()},
        url_ways=UrlWays(),
    )


def at_node(job: Job, url: str) -> AtNode | None:
    ways = job.url_ways
    if not (ways.paths or ways.commands) or not (scheme := url_scheme(url)) or url == ways.needed_first:
        return None
    plain = _plain(url)
    for prefix in sorted(ways.paths, key=len, reverse=True):
        if f"{plain}/".startswith(start := _plain(prefix).removesuffix("/") + "/"):
            rest = decoded(scheme, plain[len(start) - 1 :])
            return AtNode("path", (ways.paths[prefix].rstrip("/") + rest) or "/")
    command = "" if _needs_keys(job, scheme) else ways.commands.get(scheme.lstrip("+"), "")
    if not command:
        return None
    return AtNode("raw" if scheme in _NOT_ENCODED else "url", url, command)


def is_left_to_site(job: Job, url: str, site_schemes: frozenset[str]) -> bool:
    scheme = url_scheme(url)
    if scheme not in site_schemes or url in job.gateway_urls or url.startswith(job.url_ways.gateway_prefixes):
        return False
    return not _needs_keys(job, scheme) and not at_node(job, url)


def encoded(url: str, name: str) -> str:
    """A file's name as a part of this URL."""
    return name.replace("?", "%3F") if url_scheme(url) in _NOT_ENCODED else quote(name, errors="surrogateescape")


def decoded(scheme: str, path: str) -> str:
    return path.replace("%3F", "?") if scheme in _NOT_ENCODED else unquote(path, errors="surrogateescape")


def sources_of(job: Job) -> tuple[str, ...]:
    """The paths and URLs of all that is brought to the job."""
    return job.executable, job.stdin, *(item.source for item in job.inputs)


def claim(ledger: Ledger, job: Job, site_schemes: frozenset[str]) -> None:
    """Say who moves each kind of URL, where that is not the site."""
    for command, url in _by_command(job):
        kind = f"{url_scheme(url).lstrip('+')} URLs"
        if way := at_node(job, url):
            how = f"with `{way.command}`" if way.command else "through the site's url_paths"
            ledger.emulated(command, f"the node itself moves {kind} such as this, {how}")
        elif url_scheme(url) in AT_GATEWAY and not is_left_to_site(job, url, site_schemes):
            ledger.emulated(command, f"{kind} go through the gateway")


def _by_command(job: Job) -> Iterator[tuple[str, str]]:
    named = [("executable", job.executable), ("input", job.stdin), ("output", job.stdout), ("error", job.stderr)]
    named += [
        ("output_destination", job.output_destination),
        *(("transfer_output_remaps", url) for url in job.remaps.values()),
    ]
    named += [("transfer_input_files", item.source) for item in job.inputs]
    return ((command, name) for command, name in named if "://" in name and url_scheme(name))


def _needs_keys(job: Job, scheme: str) -> bool:
    """A job's S3 keys stay on this machine."""
    return scheme.startswith("s3") and bool(job.ad.text("EC2AccessKeyId"))


def _plain(url: str) -> str:
    """People write `root://host//a` and `root://host/a`, `osdf:///a` and `osdf://a`."""
    scheme, rest = url_scheme(url).lstrip("+"), url.partition("://")[2].partition("?")[0]
    return f"{scheme}://{re.sub('//+', '/', rest).lstrip('/')}"
