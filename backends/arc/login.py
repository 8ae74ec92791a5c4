"""What is settled at submit: the CE's address, and which credentials to show it."""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from backends.base import Site
from backends.credentials import places, tokens
from translators.ad import Ad
from translators.classad import own_attributes
from translators.errors import InputError

_HOST = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f]*:[0-9a-f:.]+")


def rest_url(resource: str) -> str:
    """The root of the REST interface, version 1.0, which both ARC 6 and 7 speak."""
    words = resource.split()
    usage = InputError(f"can't use the resource `{resource}`. Write `arc HOST[:PORT]` or `arc https://HOST/arex`.")
    if len(words) != 2 or words[0].lower() not in ("arc", "nordugrid"):
        raise usage
    try:
        parts = urlsplit(words[1] if "://" in words[1] else f"https://{words[1]}")
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise usage from None
    if parts.scheme != "https" or not _HOST.fullmatch(host) or port == 0:
        raise usage
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise usage
    service = re.sub(r"/rest(/1\.\d+)?$", "", parts.path.rstrip("/")) or "/arex"
    return f"https://{parts.netloc.lower().rstrip(':')}{service}/rest/1.0"


def find_login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
    """With both a token and a proxy, the token logs in and the proxy is only delegated."""
    rest_url(site.resource)
    wants_proxy = bool(
        ad.text("x509userproxy") or site.settings.get("proxy") or ad.value(own_attributes.USE_PROXY) is True
    )
    wants_token = bool(
        ad.text("ScitokensFile") or site.settings.get("token_file") or ad.value(own_attributes.USE_TOKEN) is True
    )
    if not wants_proxy and not wants_token:
        token_named = environ.get("BEARER_TOKEN") or environ.get("BEARER_TOKEN_FILE")
        wants_proxy = bool(
            environ.get("X509_USER_PROXY") or (not token_named and os.path.exists(places.default_proxy_file(environ)))
        )
        wants_token = not wants_proxy

    login = {}
    if wants_proxy:
        from backends.credentials.proxies import check_proxy_file

        login["proxy"] = places.find_proxy_file(site.settings, ad, environ) or places.default_proxy_file(environ)
        check_proxy_file(login["proxy"])
    if wants_token and (token_file := tokens.find_token_file(site.settings, ad, environ)):
        login["token_file"] = token_file
        tokens.check_token_file(token_file)
    if not login:
        raise InputError(
            f"{site.name} needs an X.509 proxy or a bearer token, and none was found. Make a proxy with "
            "`gridgate credentials init`, or name a token's file in BEARER_TOKEN_FILE."
        )
    if folder := places.find_ca_folder(site.settings, environ):
        login["ca_dir"] = folder
    return login
