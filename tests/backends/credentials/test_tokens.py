import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from backends.base import CredentialError
from backends.credentials import inspect, tokens
from tests.support.credentials import jwt, private
from translators.ad import Ad
from translators.errors import InputError

SOON = int(time.time()) + 3600
FRESH = jwt(sub="me", exp=SOON, scope="compute.read compute.create", **{"wlcg.groups": ["/vo"]})
EXPIRED = jwt(sub="me", exp=1000)


def test_each_place_gives_way_to_the_one_before(tmp_path):
    discovered = private(tmp_path / f"bt_u{os.getuid()}", FRESH)
    settings, ad = {"token_file": "~/site"}, Ad({"ScitokensFile": "job", "Iwd": "/iwd"})
    environ = {
        "HOME": "/home/me",
        "XDG_RUNTIME_DIR": str(tmp_path),
        "BEARER_TOKEN_FILE": "/named",
        "BEARER_TOKEN": FRESH,
    }
    found = []
    for source, name in [
        (settings, "token_file"),
        (ad, "ScitokensFile"),
        *((environ, name) for name in ("BEARER_TOKEN", "BEARER_TOKEN_FILE", "XDG_RUNTIME_DIR")),
    ]:
        found.append(tokens.find_token_file(settings, ad, environ))
        del source[name]
    assert tokens.read_token(found.pop(2)) == FRESH
    assert found == ["/home/me/site", "/iwd/job", "/named", discovered]


def park(folder, token):
    return tokens.find_token_file({}, Ad(), {"XDG_RUNTIME_DIR": str(folder), "BEARER_TOKEN": token})


def test_a_token_from_the_variable_gets_a_private_file_that_a_newer_one_renews(tmp_path):
    old, new = jwt(sub="me", exp=SOON), jwt(sub="me", exp=SOON + 1)
    path = Path(park(tmp_path, old))
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert park(tmp_path, new) == park(tmp_path, old) == str(path)
    assert park(tmp_path, jwt(sub="other", exp=SOON + 2)) != str(path)
    assert tokens.read_token(str(path)) == new


@pytest.mark.parametrize("token", [EXPIRED, "top secret"])
def test_an_unusable_variable_is_refused_without_showing_it(tmp_path, token):
    with pytest.raises(InputError, match="BEARER_TOKEN") as caught:
        park(tmp_path, token)
    assert token not in str(caught.value)


def test_a_token_is_not_put_in_a_folder_that_others_can_reach(tmp_path):
    Path(park(tmp_path, FRESH)).parent.chmod(0o777)
    with pytest.raises(InputError, match="not a private folder"):
        park(tmp_path, FRESH)


@pytest.mark.parametrize(
    "text", ["{}", "\ufeff {} \r\n", "# from the pool\n\n{}\n", "SLURM_JWT={}\n", EXPIRED + "\n{}"]
)
def test_the_token_is_taken_from_what_surrounds_it(tmp_path, text):
    assert tokens.read_token(private(tmp_path / "token", text.format(FRESH))) == FRESH


@pytest.mark.parametrize(
    ("content", "mode", "words"),
    [
        (None, 0, "does not exist"),
        ("# nothing\n", 0o600, "holds no token"),
        ("top secret", 0o600, "does not hold a bearer token"),
        (b"\xff\x00secret", 0o600, "does not hold a bearer token"),
        pytest.param("secret" * 200_000, 0o600, "at most 1 MiB", id="huge"),
        (EXPIRED, 0o600, "expired at 1970-01-01 00:16:40 UTC"),
        ("secret", 0o640, "chmod 600"),
    ],
)
def test_an_unusable_file_is_refused_at_submit(tmp_path, content, mode, words):
    path = tmp_path / "token"
    if content:
        private(path, content)
        path.chmod(mode)
    with pytest.raises(InputError, match=words) as caught:
        tokens.check_token_file(str(path))
    assert "secret" not in str(caught.value)
    assert EXPIRED not in str(caught.value)


def test_a_pipe_or_a_folder_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path):
        with pytest.raises(CredentialError):
            tokens.read_token(str(path))


@pytest.mark.parametrize(
    ("token", "shown"),
    [
        (FRESH, ("me", ("/vo", "compute.read", "compute.create"), SOON)),
        (EXPIRED, ("me", (), 1000)),
        (jwt(sun="slurm-user"), ("slurm-user", (), None)),
        *((jwt(exp=odd), ("", (), None)) for odd in ("soon", 1e99, float("nan"), [])),
        *((opaque, ("", (), None)) for opaque in ("opaque", "a.b.c", "e30.W10.x")),
    ],
)
def test_inspect(tmp_path, token, shown):
    path = private(tmp_path / "token", token)
    assert inspect(path) == ("token", path, *shown)


def test_inspecting_a_token_does_not_load_cryptography(tmp_path):
    code = "import sys, backends.credentials as c; print(c.inspect(sys.argv[1]).kind, 'cryptography' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, private(tmp_path / "token", FRESH)], text=True)
    assert output == "token False\n"
