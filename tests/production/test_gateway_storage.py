"""root://, davs://, s3://, osdf:// and pelican:// through the gateway, against real storage."""

import errno
import os
import secrets
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest

from backends.base import PermanentError, TransientError
from backends.staging import urls
from backends.staging.access import Access
from tests.support import places
from tests.support.director import federation
from tests.support.jobs import send, stdout_of

CASES = [
    *((start, credential) for start in ("root://{xrootd}/", "davs://{xrootd}") for credential in ("proxy", "token")),
    ("https://{xrootd}", "token"),
    ("pelican://{federation}", "token"),
    ("igwn+osdf://", "token"),
    ("s3://{s3}", "keys"),
]


@pytest.fixture
def servers(sites, scratch, monkeypatch):
    """The hosts, with the variables by which this process and a user's agent find and trust them."""
    with federation(scratch / "federation", sites.env["XROOTD_HOST"]) as (host, certificate):
        variables = {
            "REQUESTS_CA_BUNDLE": str(certificate),
            "PELICAN_FEDERATION_DISCOVERYURL": host,
            "X509_CERT_DIR": sites.env["X509_CERT_DIR"],
            "X509_USER_PROXY": "/none",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(urls, "FIRST_PAUSE", 0)
        del variables["X509_USER_PROXY"]
        s3 = sites.env["S3_URL"].partition("//")[2]
        yield {"xrootd": sites.env["XROOTD_HOST"], "federation": host, "s3": s3, "variables": variables}


@pytest.fixture
def access(sites, scratch):
    def private(variable):
        os.chmod(copy := shutil.copy(sites.env[variable], scratch), 0o600)
        return str(copy)

    return {
        "proxy": Access(proxy=private("X509_USER_PROXY")),
        "token": Access(token=private("XROOTD_TOKEN_FILE")),
        "keys": Access(key_file=private("S3_KEY_FILE"), secret_file=private("S3_SECRET_FILE")),
    }


@pytest.mark.parametrize(("start", "credential"), CASES)
def test_private_files_go_there_and_back_and_each_failure_is_named(servers, access, tmp_path, start, credential):
    folder, mine = f"{start.format(**servers)}/data/{secrets.token_hex(6)}/deep", access[credential]
    (source := tmp_path / "what? a name").write_bytes(secrets.token_bytes(9_000_000))
    urls.upload(str(source), f"{folder}/file", access=mine)
    assert Path(urls.fetch(f"{folder}/file", tmp_path / "a", access=mine)).read_bytes() == source.read_bytes()
    with pytest.raises(PermanentError, match="if it is private, name") as refused:
        urls.fetch(f"{folder}/file", tmp_path / "b")
    with pytest.raises(PermanentError) as missing:
        urls.fetch(f"{folder}/none", tmp_path / "b", access=mine)
    assert (refused.value.subcode, missing.value.subcode) == (errno.EACCES, errno.ENOENT)
    assert [path.suffix for path in (tmp_path / "b").iterdir()] == [".lock"] * 2


@pytest.mark.parametrize(
    "start", ["root://localhost:1/", "davs://localhost:1", "s3://localhost:1", "pelican://localhost:1"]
)
def test_storage_that_is_down_is_tried_again(servers, tmp_path, monkeypatch, start):
    monkeypatch.setattr(urls, "TRIES", 1)
    with pytest.raises(TransientError) as raised:
        urls.fetch(f"{start}/data/a", tmp_path)
    assert "tried again" in str(raised.value)


@pytest.mark.parametrize(("start", "credential"), [CASES[1], *CASES[-3::2]])
def test_a_server_that_is_not_trusted_gets_nothing(servers, access, tmp_path, monkeypatch, start, credential):
    monkeypatch.setenv("X509_CERT_DIR", str(tmp_path))
    with pytest.raises(PermanentError, match="not trusted"):
        urls.fetch(f"{start.format(**servers)}/data/secret.txt", tmp_path / "a", access=access[credential])


@pytest.mark.parametrize(("start", "credential"), [CASES[0], CASES[2], CASES[-1]])
def test_a_folder_is_no_file(servers, access, tmp_path, start, credential):
    with pytest.raises(PermanentError) as raised:
        urls.fetch(f"{start.format(**servers)}/data/", tmp_path, access=access[credential])
    assert raised.value.subcode == errno.EISDIR


def test_a_federation_s_folder_comes_whole_and_an_unknown_name_is_lasting(servers, sites, tmp_path):
    folder = Path(sites.env["XROOTD_FILES"], "public", secrets.token_hex(6))
    (folder / "sub").mkdir(parents=True)
    (folder / "sub" / "a").write_text("a")
    (folder / "b").write_text("b")
    copy = Path(urls.fetch(f"osdf:///public/{folder.name}?recursive", tmp_path))
    assert ((copy / "sub/a").read_text(), (copy / "b").read_text()) == ("a", "b")
    with pytest.raises(PermanentError, match="404"):
        urls.fetch("osdf:///nobody/a", tmp_path)


@pytest.mark.parametrize(
    "site", ["ssh", *(pytest.param(name, marks=pytest.mark.long) for name in ("local", "arc", "condor"))]
)
def test_a_job_uses_every_scheme_and_no_secret_is_kept(grid_user, sites, servers, access, site):
    user, name = grid_user, secrets.token_hex(6)
    user.env |= servers["variables"]
    commands = """transfer_input_files = root://{xrootd}//data/secret.txt, osdf:///public/hello.txt
        transfer_output_remaps = "a = davs://{xrootd}/data/{name}/a; b = s3://{s3}/data/{name}; c = pelican://{federation}/data/{name}/c"
        output_destination = root://{xrootd}//data/{name}
        x509userproxy = {proxy.proxy}\nscitokens_file = {token.token}
        aws_access_key_id_file = {keys.key_file}\naws_secret_access_key_file = {keys.secret_file}"""
    commands = commands.format(name=name, **servers, **access)
    if site == "condor":  # its nodes' own plug-in would ask the real federation
        places.change(user, site, gateway_urls=["osdf://", "pelican://"])
    cluster = send(user, site, "cat secret.txt hello.txt | tee a b c 'd e' 'a?x'", commands)
    user.await_job(cluster, 200, JobStatus=4, ExitCode=0)
    files = {unquote(path.name): path.read_text() for path in Path(sites.env["XROOTD_FILES"], "data", name).iterdir()}
    assert files == dict.fromkeys(("a", "a?x", "c", "d e", f"out.{cluster}.0"), "secret\nhello\n")
    keys = commands[commands.index("aws_") :]
    back = send(user, "local", f"cat {name}", f"transfer_input_files = s3://{servers['s3']}/data/{name}\n{keys}")
    assert stdout_of(user, back) == "secret\nhello\n"
    kept = user.run("audit", cluster, "--format", "json").stdout.encode() + user.log.encode()
    kept += b"".join(path.read_bytes() for path in user.home.glob("store.sqlite*"))
    assert not any(
        Path(path).read_bytes().strip() in kept for path in (access["token"].token, access["keys"].secret_file)
    )
