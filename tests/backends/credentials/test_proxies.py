import base64
import os
import subprocess
import time
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, NoEncryption, pkcs12
from cryptography.x509.oid import NameOID

from backends.credentials import inspect, places, voms
from backends.credentials.proxies import PROXY_CERT_INFO, check_proxy_file, destroy_proxy, load_proxy
from backends.credentials.signing import make_proxy, sign_request
from tests.support.credentials import IDENTITY, certificate, key, key_pem, private, user_credentials
from translators.ad import Ad
from translators.errors import InputError

never_asked = pytest.fail


@pytest.fixture
def user(tmp_path):
    return user_credentials(tmp_path)


def assert_proxy_of(child, parent):
    child.verify_directly_issued_by(parent)
    *inherited, own = child.subject
    assert (inherited, own.oid, own.value) == (list(parent.subject), NameOID.COMMON_NAME, str(child.serial_number))
    assert child.extensions.get_extension_for_oid(PROXY_CERT_INFO).critical
    assert child.extensions.get_extension_for_class(x509.SubjectKeyIdentifier)


@pytest.mark.parametrize("lifetime", [5, 12 * 3600])
def test_a_proxy_is_private_and_follows_rfc_3820(tmp_path, user, lifetime):
    Path(user["X509_USER_PROXY"]).touch(0o644)
    before = time.time()
    info = make_proxy(user, never_asked, lifetime=lifetime)
    assert info == inspect(user["X509_USER_PROXY"])
    assert (info.kind, info.identity, info.attributes) == ("proxy", IDENTITY, ())
    assert before + lifetime <= info.expires <= time.time() + lifetime + 1
    assert os.stat(info.path).st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["cert.pem", "key.pem", "proxy"]
    proxy = load_proxy(info.path)
    assert_proxy_of(*proxy.chain)
    assert proxy.key.public_key() != key("Some User").public_key()


def test_only_a_proxy_is_replaced(tmp_path, user):
    first = Path(make_proxy(user, never_asked).path).read_bytes()
    assert Path(make_proxy(user, never_asked).path).read_bytes() != first
    own_key, own_certificate = (Path(user[f"X509_USER_{name}"]).read_bytes() for name in ("KEY", "CERT"))
    for content in (b"my thesis", own_key, own_certificate + own_key):
        (other := tmp_path / "other").write_bytes(content)
        with pytest.raises(InputError, match="left alone"):
            make_proxy(user, never_asked, out=str(other))
        assert other.read_bytes() == content


def test_a_proxy_does_not_outlive_its_certificate(user):
    proxy = load_proxy(make_proxy(user, never_asked, lifetime=10**30).path)
    assert proxy.chain[0].not_valid_after_utc == proxy.chain[1].not_valid_after_utc


@pytest.mark.parametrize("form", ["pem", "p12"])
@pytest.mark.parametrize("passphrase", [None, "sésame"])
def test_the_passphrase_is_asked_for_only_when_needed(tmp_path, form, passphrase):
    secret = passphrase and passphrase.encode()
    environ = user_credentials(tmp_path, secret)
    locked = environ["X509_USER_KEY"]
    if form == "p12":
        lock = BestAvailableEncryption(secret) if secret else NoEncryption()
        parts = (b"me", key("Some User"), certificate("Some User"), [certificate("CA")], lock)
        (tmp_path / ".globus").mkdir()
        locked = private(tmp_path / ".globus/usercred.p12", pkcs12.serialize_key_and_certificates(*parts))
        del environ["X509_USER_CERT"]
    asked = []
    info = make_proxy(environ, lambda path: asked.append(path) or passphrase)
    assert (asked, info.identity, len(load_proxy(info.path).chain)) == ([locked] * bool(secret), IDENTITY, 2)
    for wrong in ("wrong", "") if secret else ():
        with pytest.raises(InputError, match="passphrase is wrong"):
            make_proxy(environ, lambda path, wrong=wrong: wrong)
        assert inspect(info.path) == info


def test_what_cannot_make_a_proxy_is_refused(tmp_path, user):
    (tmp_path / "open").write_bytes(key_pem("Some User"))
    (tmp_path / "open").chmod(0o644)
    for words, options in {
        "does not exist": {"cert": str(tmp_path / "none")},
        "chmod 600": {"key": str(tmp_path / "open")},
        "does not belong": {"key": private(tmp_path / "other", key_pem("CA"))},
        "neither a PEM key": {"cert": private(tmp_path / "text", "hello")},
        "holds no certificate": {"cert": user["X509_USER_KEY"]},
        "expired at": {"cert": private(tmp_path / "old", certificate("Some User", -1).public_bytes(Encoding.PEM))},
        "would replace": {"out": user["X509_USER_KEY"]},
        "No such file": {"out": str(tmp_path / "none/proxy")},
        "not a plain file": {"out": str(tmp_path)},
        "at least one second": {"lifetime": 0},
    }.items():
        with pytest.raises(InputError, match=words):
            make_proxy(user, never_asked, **options)
    assert not os.path.exists(user["X509_USER_PROXY"])


def test_an_unusable_proxy_is_refused_with_its_cure(tmp_path, user):
    path = make_proxy(user, never_asked).path
    check_proxy_file(path)
    old = certificate("Some User", -1).public_bytes(Encoding.PEM)
    for words, bad in [
        ("does not exist", str(tmp_path / "none")),
        ("expired at", private(tmp_path / "old", old + key_pem("Some User"))),
        ("not a proxy", user["X509_USER_CERT"]),
        ("not a proxy", private(tmp_path / "locked", old + key_pem("Some User", b"x"))),
        ("not a proxy", private(tmp_path / "mixed", old + key_pem("CA"))),
        ("not a proxy", private(tmp_path / "cut", Path(path).read_bytes()[:1500])),
    ]:
        with pytest.raises(InputError, match=f"{words}.*credentials init"):
            check_proxy_file(bad)
    os.chmod(path, 0o644)
    with pytest.raises(InputError, match=r"mode 0644.*chmod 600"):
        check_proxy_file(path)


def test_destroy_wipes_proxies_and_nothing_else(tmp_path, user):
    path = make_proxy(user, never_asked).path
    os.link(path, tmp_path / "link")
    destroy_proxy(path)
    assert set((tmp_path / "link").read_bytes()) == {0}
    with pytest.raises(InputError, match="no proxy at"):
        destroy_proxy(path)
    pair = private(tmp_path / "pair", certificate("Some User").public_bytes(Encoding.PEM) + key_pem("Some User"))
    for other in (pair, user["X509_USER_KEY"]):
        with pytest.raises(InputError, match="left alone"):
            destroy_proxy(other)
        assert b"PRIVATE KEY" in Path(other).read_bytes()


@pytest.mark.parametrize("version", [0, 2], ids=["sound", "as from ARC 6.17"])
def test_a_delegation_request_is_signed(user, version):
    path = make_proxy(user, never_asked).path
    request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key("CE"), hashes.SHA256())
    encoded = request.public_bytes(Encoding.DER).replace(b"\x02\x01\x00", bytes([2, 1, version]), 1)
    pem = b"-----BEGIN CERTIFICATE REQUEST-----\n%s-----END CERTIFICATE REQUEST-----\n" % base64.encodebytes(encoded)

    answer = sign_request(pem, path)

    delegated, *chain = x509.load_pem_x509_certificates(answer)
    assert_proxy_of(delegated, chain[0])
    assert chain == load_proxy(path).chain
    assert delegated.public_key() == key("CE").public_key()
    assert delegated.not_valid_after_utc == chain[0].not_valid_after_utc
    assert b"PRIVATE" not in answer
    for bad in (b"", b"<html>", pem[:100] + pem[-40:]):
        with pytest.raises(ValueError, match="not a certificate request"):
            sign_request(bad, path)


def der(tag, *parts):
    content = b"".join(parts)
    return bytes([tag, 0x82]) + len(content).to_bytes(2) + content


def with_attributes(until, *names):
    """A certificate and key with an attribute certificate laid out as VOMS does it."""
    values = der(0x31, der(0x30, der(0xA0), der(0x30, *(der(4, name) for name in names))))
    attributes = der(0x30, der(0x30, der(6, bytes.fromhex("2b06010401be45646404")), values))
    validity = der(0x30, der(0x18, b"20000101000000Z"), der(0x18, until))
    body = der(0x30, der(2, b"\1"), der(0x30), der(0xA0), der(0x30), der(2, b"\1"), validity, attributes)
    extension = x509.UnrecognizedExtension(voms.EXTENSION, der(0x30, der(0x30, der(0x30, body))))
    return certificate("Some User", extension=extension).public_bytes(Encoding.PEM) + key_pem("Some User")


def test_a_proxy_expires_with_its_vo_membership(tmp_path):
    info = inspect(private(tmp_path / "proxy", with_attributes(b"20010909014640Z", b"/vo/Role=admin", b"/vo")))
    assert (info.attributes, info.expires) == (("/vo/Role=admin", "/vo"), 10**9)
    assert inspect(private(tmp_path / "damaged", with_attributes(b"never", b"/vo"))).attributes == ()


def test_attributes_need_voms_proxy_init(tmp_path, user, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="not installed"):
        make_proxy(user, never_asked, vos=["vo"])


def test_where_proxies_and_ca_certificates_are_looked_for(tmp_path):
    environ = {"HOME": str(tmp_path), "X509_USER_PROXY": "/env"}
    ad = Ad({"x509userproxy": "job", "Iwd": "/iwd"})
    assert places.find_proxy_file({"proxy": "/site"}, ad, environ) == "/iwd/job"
    assert places.find_proxy_file({"proxy": "/site"}, Ad(), environ) == "/site"
    assert places.find_proxy_file({}, Ad(), environ) == "/env"
    assert places.default_proxy_file({}) == f"/tmp/x509up_u{os.getuid()}"

    (tmp_path / ".globus/certificates").mkdir(parents=True)
    assert places.find_ca_folder({}, environ) == f"{tmp_path}/.globus/certificates"
    environ["X509_CERT_DIR"] = str(tmp_path)
    assert places.find_ca_folder({}, environ) == str(tmp_path)
    assert places.find_ca_folder({"ca_dir": "~/.globus"}, environ) == f"{tmp_path}/.globus"
    with pytest.raises(InputError, match=r"ca_dir names .* not a folder"):
        places.find_ca_folder({"ca_dir": "~/none"}, environ)


@pytest.mark.parametrize("depth", [0, 1, 5, 128])
def test_a_limit_on_depth_goes_down_with_each_delegation(tmp_path, user, depth):
    cert, own_key = user["X509_USER_CERT"], user["X509_USER_KEY"]
    subject = x509.load_pem_x509_certificate(Path(cert).read_bytes()).subject
    name = "".join(f"/{part.rfc4514_string()}" for part in subject) + "/CN=7"
    request = [
        "openssl",
        "req",
        "-config",
        "/dev/null",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-noenc",
        "-keyout",
        "-",
        "-subj",
        name,
    ]
    limited = ["-addext", f"proxyCertInfo=critical,language:id-ppl-inheritAll,pathlen:{depth}"]
    made = subprocess.run([*request, "-CA", cert, "-CAkey", own_key, *limited], capture_output=True, check=True).stdout
    path = private(tmp_path / "limited", made + Path(cert).read_bytes())
    asked = (
        x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key("CE"), hashes.SHA256()).public_bytes(Encoding.PEM)
    )
    if not depth:
        with pytest.raises(ValueError, match="may not be delegated"):
            sign_request(asked, path)
        return
    shown = subprocess.run(["openssl", "x509", "-noout", "-text"], input=sign_request(asked, path), capture_output=True)
    assert f"Path Length Constraint: {depth - 1:02X}\n" in shown.stdout.decode()
