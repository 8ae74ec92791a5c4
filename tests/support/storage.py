"""Web servers on loopback, for jobs' inputs and outputs."""

import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def web_storage():
    """A server's URL, and its files by path."""
    with serving(_Files) as server:
        server.files = {}
        yield f"http://127.0.0.1:{server.server_port}", server.files


def web_certificate(folder):
    """One for localhost that nobody trusts, and its key."""
    (folder / "ca").mkdir(parents=True)
    certificate, key = folder / "ca" / "web.pem", folder / "web.key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-days", "1", "-subj", "/CN=Web"]
    names = ["-addext", "subjectAltName=DNS:localhost", "-out", certificate, "-keyout", key]
    subprocess.run([*request, *names], check=True, capture_output=True)
    return certificate, key


@contextmanager
def https_storage(folder):
    """As `web_storage`, with a certificate that nobody trusts, whose file comes third."""
    certificate, key = web_certificate(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(_Files, tls) as server:
        server.files = {}
        yield f"https://localhost:{server.server_port}", server.files, certificate


class _Files(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        files, status, body = self.server.files, 404, b""
        path = urlsplit(self.path).path  # a CE asks with the whole URL
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "PUT":
            files[path], status = sent, 201
        elif self.command in ("GET", "HEAD") and path in files:
            status, body = 200, files[path]
        self.send_response(405 if self.command == "PROPFIND" else status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_GET = do_HEAD = do_PUT = do_PROPFIND = do_DELETE = do_MKCOL = answer

    def log_message(self, *_):
        pass
