"""Where the grid's conventions keep proxies, user certificates and CA certificates."""

import os
from collections.abc import Mapping
from typing import Any

from backends.credentials.files import absolute
from translators.ad import Ad
from translators.errors import InputError

_CA_FOLDERS = (
    "~/.globus/certificates",
    "~/.arc/certificates",
    "/etc/grid-security/certificates",
    "/cvmfs/grid.cern.ch/etc/grid-security/certificates",
)


def default_proxy_file(environ: Mapping[str, str]) -> str:
    """Where a proxy is looked for and written unless someone says otherwise. It need not exist."""
    return absolute(environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.getuid()}", environ)


def find_proxy_file(settings: Mapping[str, Any], ad: Ad, environ: Mapping[str, str]) -> str | None:
    """The job's `x509userproxy`, the site's `proxy`, X509_USER_PROXY, or else the usual file if it exists."""
    if ad.text("x509userproxy"):
        return absolute(ad.text("x509userproxy"), environ, ad.text("Iwd"))
    if settings.get("proxy"):
        return absolute(settings["proxy"], environ)
    path = default_proxy_file(environ)
    return path if environ.get("X509_USER_PROXY") or os.path.exists(path) else None


def find_ca_folder(settings: Mapping[str, Any], environ: Mapping[str, str]) -> str | None:
    """The hashed folder of trusted CA certificates. None means the system's own."""
    for source, named in (("ca_dir", settings.get("ca_dir")), ("X509_CERT_DIR", environ.get("X509_CERT_DIR"))):
        if named:
            folder = absolute(named, environ)
            if not os.path.isdir(folder):
                raise InputError(f"{source} names {folder}, which is not a folder. Point it at your CA certificates.")
            return folder
    return next(filter(os.path.isdir, (absolute(folder, environ) for folder in _CA_FOLDERS)), None)


def find_certificate_file(environ: Mapping[str, str]) -> str:
    if environ.get("X509_USER_CERT"):
        return absolute(environ["X509_USER_CERT"], environ)
    paths = [absolute(name, environ) for name in ("~/.globus/usercert.pem", "~/.globus/usercred.p12")]
    return next(filter(os.path.exists, paths), paths[0])


def find_key_file(environ: Mapping[str, str]) -> str:
    return absolute(environ.get("X509_USER_KEY") or "~/.globus/userkey.pem", environ)
