"""Web servers on loopback, for jobs' inputs and outputs."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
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
