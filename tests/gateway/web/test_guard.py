import http.client
import re
import socket
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gateway.web.guard import MOST_BYTES
from tests.support.web import Server

JOB = {"text": "executable = /bin/true\nqueue"}


def test_without_the_token_every_route_gives_the_same_refusal(idle_server):
    server = idle_server
    documented = server.get("/api/v1/openapi.json")["paths"]
    routes = [(method, path.replace("{job}", "1.0")) for path in documented for method in documented[path]]
    others = ["/", "/static/main.js", "/metrics", "/api/v1/openapi.json", "/page/overview", "/docs", "/absent"]
    routes += [("GET", path) for path in others] + [("OPTIONS", "/api/v1/jobs"), ("POST", "/page/holds/a/remove")]
    replies = {
        (reply.status_code, reply.text)
        for method, path in routes
        for header, query in [
            ({"Authorization": None}, {}),
            ({"Authorization": None}, {"token": "é"}),
            ({"Authorization": f"Bearer {server.token[:-1]}"}, {}),
            ({"Authorization": f"Basic {server.token}", "Cookie": f"token={server.token}"}, {}),
        ]
        for reply in [server.request(method, path, header, params=query, json=JOB)]
    }
    ((status, text),) = replies
    assert status == 401 and "a token is needed" in text


def test_a_person_who_opens_the_address_without_its_token_is_told_in_words(idle_server):
    reply = idle_server.request("GET", "/", {"Authorization": None, "Accept": "text/html,*/*;q=0.8"})
    assert (reply.status_code, reply.headers["Content-Type"]) == (401, "text/html; charset=utf-8")
    assert "A token is needed" in reply.text and "gridgate serve" in reply.text


def test_the_printed_address_loads_all_from_this_server_and_sets_no_cookie(idle_server):
    page = idle_server.request("GET", f"/?token={idle_server.token}", {"Authorization": None})
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "http" not in policy
    files = re.findall(r'"(/static/[^"]+)"', page.text)
    assert len(files) > 5
    for reply in (page, *(idle_server.request("GET", file, {"Authorization": None}) for file in files)):
        assert reply.status_code == 200 and "Set-Cookie" not in reply.headers
        assert (reply.headers["Cache-Control"], reply.headers["X-Content-Type-Options"]) == ("no-store", "nosniff")
        assert set(re.findall(r"https?://[^\s\"']+", reply.text)) <= {"http://www.w3.org/2000/svg"}
    for path in ("/docs", "/redoc", "/static/index.html", "/static/..%2Fguard.py"):
        idle_server.get(path, 404)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8642", "Origin": "http://localhost:8642"}, 200),
        ({"Host": "[::1]:8642"}, 200),
        ({"Host": "example.org"}, 403),
        ({"Host": "127.0.0.1.example.org"}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(idle_server, headers, status):
    assert idle_server.request("POST", "/api/v1/audit", headers, json=JOB).status_code == status


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_its_end(idle_server, chunked):
    with closing(http.client.HTTPConnection("127.0.0.1", idle_server.port, timeout=120)) as connection:
        connection.putrequest("POST", "/api/v1/jobs")
        connection.putheader("Authorization", f"Bearer {idle_server.token}")
        connection.putheader(*(("Transfer-Encoding", "chunked") if chunked else ("Content-Length", MOST_BYTES + 1)))
        connection.endheaders(b"%x\r\n%s\r\n" % (MOST_BYTES + 1, b" " * (MOST_BYTES + 1)) if chunked else None)
        assert connection.getresponse().status == 413


def test_it_listens_on_loopback_only(idle_server):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{idle_server.port:04X}")]
    assert listening == [f"0100007F:{idle_server.port:04X}"]


def test_the_token_is_new_at_each_start_and_its_file_is_private(user):
    first = Server(user)
    file = user.home / f"serve-{first.port}.token"
    try:
        assert (file.read_text().strip(), stat.S_IMODE(file.stat().st_mode)) == (first.token, 0o600)
        first.get("/absent", 404, token=first.token)
    finally:
        first.close()
    assert first.process.returncode == 0 and not file.exists()
    with closing(Server(user, "--port", first.port)) as second:
        assert second.port == first.port and second.token != first.token


def test_a_port_that_cannot_be_used(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in user.run("serve", "--port", taken.getsockname()[1], status=1).stderr
    assert "up to 65535" in user.run("serve", "--port", "70000", status=1).stderr


def test_without_the_extra(user):
    program = "import sys; sys.modules['uvicorn'] = None; from gateway.cli import main; sys.exit(main(['serve']))"
    done = subprocess.run([sys.executable, "-c", program], env=user.env, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("ERROR: `gridgate serve` needs the `web` extra")
