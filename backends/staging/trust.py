"""An HTTPS client that trusts the grid's CAs and this system's, besides the public ones that `requests` brings."""

import os
import ssl
from contextlib import suppress
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPSConnectionPool
from urllib3.util import create_urllib3_context

from backends.credentials import places
from translators.errors import InputError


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
    with suppress(InputError):  # a variable that names no folder adds no CA
        if folder := places.find_ca_folder({}, os.environ):
            context.load_verify_locations(capath=folder)
    return context
