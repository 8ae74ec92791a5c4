"""A Pelican federation on loopback: its discovery and its director, in front of the real XRootD."""

import json
import ssl
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from tests.support.storage import serving, web_certificate

_AS_ORIGIN = "/api/v1.0/director/origin"


@contextmanager
def federation(folder, storage):
    """Its `HOST:PORT`, and its certificate's file. It knows /public and /data, and lists a dead cache first."""
    certificate, key = web_certificate(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(_Director, tls) as server:
        server.storage = f"https://{storage}"
        yield f"localhost:{server.server_port}", certificate


class _Director(BaseHTTPRequestHandler):
    def answer(self):
        path, storage = self.path.removeprefix(_AS_ORIGIN), self.server.storage
        space, status, headers, body = "/" + path.split("/")[1], 404, {}, b""
        if path == "/.well-known/pelican-configuration":
            status, body = 200, json.dumps({"director_endpoint": f"https://{self.headers['Host']}"}).encode()
        elif space in ("/public", "/data"):
            servers = ("https://localhost:1", storage)
            needs_token = str(space == "/data").lower()
            status, headers = 307, {"Location": storage + path}
            headers["Link"] = ", ".join(
                f'<{each}{path}>; rel="duplicate"; pri={n}' for n, each in enumerate(servers, 1)
            )
            headers["X-Pelican-Namespace"] = (
                f"namespace={space}, require-token={needs_token}, collections-url={storage}"
            )
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_PROPFIND = answer

    def log_message(self, *_):
        pass
