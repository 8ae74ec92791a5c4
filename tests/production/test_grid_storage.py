"""URLs, delegations and VO proxies, at real CEs and real storage."""

import hashlib
import hmac
import secrets
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from tests.support import places
from tests.support.jobs import hold_of, send, stdout_of
from tests.support.storage import https_storage


@pytest.fixture
def user(grid_user, sites):
    for name in ("arc6", "arc-condor", "arc-scratch"):
        places.add(grid_user, sites, name)
    return grid_user


@pytest.mark.parametrize(
    ("site", "server", "language"),
    [
        ("arc", "root://localhost:1094/", ""),
        ("arc", "davs://localhost:1094", "arc_resources = <NodeAccess>outbound</NodeAccess>"),
        pytest.param("arc-condor", "davs://localhost:1094", "", marks=pytest.mark.long),
        ("arc6", "davs://localhost:1094;relativeuri=yes", ""),
    ],
)
def test_private_storage_is_read_and_written_with_the_delegation(user, sites, site, server, language):
    name = secrets.token_hex(6)
    commands = (
        f"transfer_input_files = {server}/data/secret.txt\ntransfer_output_files = deep/made\n"
        f"output_destination = {server}/data/{name}\n{language}"
    )
    cluster = send(user, site, "mkdir deep; cp secret.txt deep/made; echo said", commands)
    user.wait(cluster)
    stored = {path.name: path.read_text() for path in Path(sites.env["XROOTD_FILES"], "data", name).iterdir()}
    assert stored == {"made": "secret\n", f"out.{cluster}.0": "said\n"}


def test_arc_6_s_trouble_with_xrootd_is_named(user):
    code, reason = hold_of(
        user, send(user, "arc6", "true", "transfer_input_files = davs://localhost:1094/data/secret.txt")
    )
    assert code == 13 and ";relativeuri=yes" in reason


def test_storage_that_needs_a_proxy_is_named_under_a_token(user):
    del user.env["X509_USER_PROXY"]
    private, public = (
        send(user, "arc-token", "cat *.txt", f"transfer_input_files = {url}")
        for url in ("davs://localhost:1094/data/secret.txt", "https://localhost:1094/public/hello.txt")
    )
    assert "x509userproxy" in hold_of(user, private)[1]
    assert stdout_of(user, public) == "hello\n"


def test_a_cached_url_is_the_job_s_own_to_run_and_to_change(user, sites):
    program = Path(sites.env["XROOTD_FILES"], "public", f"{secrets.token_hex(6)}.sh")
    program.write_text("#!/bin/sh\necho more >>hello.txt && cat hello.txt\n")
    public = "https://localhost:1094/public"
    commands = f"executable = {public}/{program.name}\ntransfer_input_files = {public}/hello.txt"
    assert [stdout_of(user, send(user, "arc-scratch", "", commands)) for _ in range(2)] == ["hello\nmore\n"] * 2


@pytest.mark.parametrize(
    ("site", "foreseen", "has_input", "sends"),
    [
        ("arc", True, True, 1),
        ("arc", False, True, 2),
        pytest.param("arc-scratch", False, True, 2, marks=pytest.mark.long),
        ("arc-scratch", False, False, 1),
    ],
)
def test_a_server_that_the_ce_does_not_trust_goes_through_the_gateway(
    user, sites, scratch, site, foreseen, has_input, sends
):
    """Where the user's folder of grid CAs has the server's too, only the CE's refusal tells."""
    with https_storage(scratch / "web") as (url, files, ca):
        files["/in"] = b"web\n"
        user.env["REQUESTS_CA_BUNDLE"] = str(ca)
        if not foreseen:
            subprocess.run(["cp", "-r", f"{sites.env['X509_CERT_DIR']}/.", ca.parent], check=True)
            subprocess.run(["openssl", "rehash", ca.parent], capture_output=True)
            user.env["X509_CERT_DIR"] = str(ca.parent)
        commands = f"transfer_input_files = {url}/in\n" * has_input + f'transfer_output_remaps = "made = {url}/made"'
        cluster = send(user, site, "tee made <in" if has_input else "echo web | tee made", commands)
        assert stdout_of(user, cluster) == "web\n"
    assert (files["/made"], user.events(f"log.{cluster}").count(27), user.job(cluster)["NumJobStarts"]) == (
        b"web\n",
        sends,
        1,
    )


def test_the_gateway_trusts_the_grid_s_cas(user):
    assert (
        stdout_of(
            user, send(user, "local", "cat *.txt", "transfer_input_files = https://localhost:1094/public/hello.txt")
        )
        == "hello\n"
    )


def presigned(sites, method, name):
    """AWS Signature Version 4, in a query."""
    env, now = sites.env, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    key, secret = (Path(env[f"S3_{part}_FILE"]).read_text().strip() for part in ("KEY", "SECRET"))
    scope, path = f"{now[:8]}/us-east-1/s3/aws4_request", f"/{env['S3_BUCKET']}/{name}"
    fields = {"Algorithm": "AWS4-HMAC-SHA256", "Credential": f"{key}/{scope}", "Date": now, "Expires": 900}
    query = urlencode({f"X-Amz-{field}": value for field, value in (fields | {"SignedHeaders": "host"}).items()})
    request = f"{method}\n{path}\n{query}\nhost:{urlsplit(env['S3_URL']).netloc}\n\nhost\nUNSIGNED-PAYLOAD"
    signature = f"AWS4{secret}".encode()
    for part in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}",
    ):
        signature = hmac.digest(signature, part.encode(), "sha256")
    return f"{env['S3_URL']}{path}?{query}&X-Amz-Signature={signature.hex()}"


def test_presigned_s3_urls_work_at_a_ce(user, sites):
    name = secrets.token_hex(6)
    upload = presigned(sites, "PUT", name).replace("=", "\\=")
    commands = (
        f'transfer_input_files = {presigned(sites, "GET", "hello.txt")}\ntransfer_output_remaps = "made = {upload}"'
    )
    assert stdout_of(user, send(user, "arc", "tee made <hello.txt", commands)) == "hello\n"
    assert (
        stdout_of(user, send(user, "local", f"cat {name}", f"transfer_input_files = {presigned(sites, 'GET', name)}"))
        == "hello\n"
    )


def test_arc_6_s_unknown_memory_is_not_shown(user):
    assert "999999999" not in user.run("status", "-pool", "arc6").stdout
