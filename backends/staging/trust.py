"""The CAs that the gateway's transfers trust: the grid's, this system's, and the public ones that `requests` brings."""

import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3 import HTTPSConnectionPool
from urllib3.util import create_urllib3_context

from backends.credentials import places
from translators.errors import InputError

NOT_TRUSTED = "the server's certificate is not trusted (see X509_CERT_DIR and REQUESTS_CA_BUNDLE)"


def grid_folder() -> str | None:
    with suppress(InputError):  # a variable that names no folder adds no CA
        return places.find_ca_folder({}, os.environ)
    return None


def write_bundle(path: Path) -> None:
    """All of them in one file, for clients that take nothing else."""
    files = [os.environ.get("REQUESTS_CA_BUNDLE") or DEFAULT_CA_BUNDLE_PATH, ssl.get_default_verify_paths().cafile]
    grid = Path(folder).glob("*.[0-9]") if (folder := grid_folder()) else ()
    path.write_bytes(
        b"\n".join(file.read_bytes() for file in (*map(Path, filter(None, files)), *grid) if file.is_file())
    )


def trusting_session() -> requests.Session:
    session = requests.Session()
    session.mount("https://", _Adapter())
    return session


class _Adapter(HTTPAdapter):
    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]
        if isinstance(conn, HTTPSConnectionPool):
            conn.conn_kw["ssl_context"] = _context()


def _context() -> ssl.SSLContext:
    context = create_urllib3_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many of the grid's CAs would fail it
    context.load_default_certs()
    if folder := grid_folder():
        context.load_verify_locations(capath=folder)
    return context
