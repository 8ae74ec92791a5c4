import os
import time

import pytest

from backends.arc.backend import ArcBackend
from backends.arc.login import rest_url
from backends.base import Site
from backends.credentials import places
from backends.credentials.signing import make_proxy
from tests.support.credentials import jwt, private, user_credentials
from translators.ad import Ad
from translators.errors import InputError


@pytest.mark.parametrize(
    ("resource", "service"),
    [
        ("arc ce.example.org", "ce.example.org/arex"),
        ("NorduGrid  CE.example.org:8443", "ce.example.org:8443/arex"),
        ("arc [::1]:443", "[::1]:443/arex"),
        *((f"arc https://ce:1{end}", "ce:1/arex") for end in ("", "/", "/arex/", "/arex/rest", "/arex/rest/1.0")),
        ("arc ce/grid/arex/rest/1.1", "ce/grid/arex"),
    ],
)
def test_addresses(resource, service):
    assert rest_url(resource) == f"https://{service}/rest/1.0"


@pytest.mark.parametrize(
    "address", ["", "a b", "http://ce", "gsiftp://ce/jobs", "ce:port", "ce:99999", "me@ce", "ce?x", "[", "a..b", "$(x)"]
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="arc HOST"):
        ArcBackend.login(Site("ce", f"arc {address}"), Ad(), {})


@pytest.fixture
def files(tmp_path):
    return {
        "proxy": make_proxy(user_credentials(tmp_path), pytest.fail).path,
        "token_file": private(tmp_path / "token", jwt(sub="me", exp=time.time() + 600)),
    }


@pytest.mark.parametrize(
    ("settings", "attributes", "variables", "chosen"),
    [
        ("", "", "X509_USER_PROXY BEARER_TOKEN_FILE", "proxy"),
        ("", "", "BEARER_TOKEN_FILE", "token_file"),
        ("token_file", "", "X509_USER_PROXY", "token_file"),
        ("", "ScitokensFile", "X509_USER_PROXY", "token_file"),
        ("", "GridgateUseToken", "X509_USER_PROXY BEARER_TOKEN_FILE", "token_file"),
        ("proxy", "", "BEARER_TOKEN_FILE", "proxy"),
        ("token_file", "x509userproxy", "", "proxy token_file"),
    ],
)
def test_what_is_named_wins_over_what_is_found(files, tmp_path, settings, attributes, variables, chosen):
    def given(names):
        values = {name: files["proxy" if "proxy" in name.lower() else "token_file"] for name in names.split()}
        return values | ({"GridgateUseToken": True} if "GridgateUseToken" in values else {})

    site = Site("ce", "arc ce", given(settings) | {"ca_dir": str(tmp_path)})
    assert ArcBackend.login(site, Ad(given(attributes)), given(variables)) == given(chosen) | {"ca_dir": str(tmp_path)}


def test_a_bad_credential_is_refused_and_no_other_is_tried(files):
    environ = {"X509_USER_PROXY": files["proxy"], "BEARER_TOKEN_FILE": files["token_file"]}
    os.chmod(files["proxy"], 0o644)
    with pytest.raises(InputError, match="open to others"):
        ArcBackend.login(Site("ce", "arc ce"), Ad(), environ)


def test_no_credential(monkeypatch, tmp_path):
    monkeypatch.setattr(places, "default_proxy_file", lambda environ: str(tmp_path / "none"))
    monkeypatch.setattr("backends.credentials.tokens.find_token_file", lambda *_: None)
    with pytest.raises(InputError, match=r"credentials init.*BEARER_TOKEN_FILE"):
        ArcBackend.login(Site("ce", "arc ce"), Ad(), {})
