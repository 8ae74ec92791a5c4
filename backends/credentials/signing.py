"""Making RFC 3820 proxies: for a key of our own, or for the key in a site's delegation request."""

import base64
import os
import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12
from cryptography.x509.oid import NameOID

from backends.base import CredentialError
from backends.credentials import der, places, voms
from backends.credentials.files import CredentialInfo, absolute, moment, read_credential, require_private, write_private
from backends.credentials.proxies import (
    PROXY_CERT_INFO,
    UNREADABLE,
    Signer,
    holds_proxy,
    is_proxy,
    load_proxy,
    proxy_info,
)
from translators.errors import InputError

DEFAULT_LIFETIME = 12 * 3600

_CLOCK_SKEW = 300
_INTEGER, _SEQUENCE = 0x02, 0x30
_INHERIT_ALL = bytes.fromhex("300c300a06082b06010505071501")  # ProxyCertInfo with the policy id-ppl-inheritAll
_REQUEST = re.compile(rb"-----BEGIN (?:NEW )?CERTIFICATE REQUEST-----([^-]+)-----END")
_KEY_USAGE = x509.KeyUsage(
    digital_signature=True,
    key_encipherment=True,
    content_commitment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


def make_proxy(
    environ: Mapping[str, str],
    passphrase: Callable[[str], str],
    *,
    cert: str | None = None,
    key: str | None = None,
    out: str | None = None,
    lifetime: int = DEFAULT_LIFETIME,
    vos: Sequence[str] = (),
) -> CredentialInfo:
    """Write a proxy that lasts `lifetime` seconds, or as long as the certificate does. Raises InputError.

    `passphrase` is called with the key file's path, and only if the key is encrypted.
    """
    if lifetime < 1:
        raise InputError("a proxy must last at least one second")
    if vos:
        voms.find_program()
    cert = absolute(cert, environ) if cert else places.find_certificate_file(environ)
    out = absolute(out, environ) if out else places.default_proxy_file(environ)
    try:
        signer, key = _load_user(cert, key and absolute(key, environ), environ, passphrase)
    except CredentialError as error:
        raise InputError(str(error)) from None
    if signer.expires <= time.time():
        raise InputError(f"the certificate {cert} expired at {moment(signer.expires)}. Ask your CA for a new one.")
    if os.path.realpath(out) in map(os.path.realpath, (cert, key)):
        raise InputError(f"the proxy would replace {out}, which it is made from. Name another file with --out.")
    if os.path.exists(out) and not os.path.isfile(out):
        raise InputError(f"can't write the proxy {out}: it is not a plain file. Name another with --out.")
    if os.path.exists(out) and os.path.getsize(out) and not holds_proxy(out):
        raise InputError(f"{out} is not a proxy, so it was left alone. Remove it, or name another file with --out.")

    own = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = own.private_bytes(
        Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    content = _issue(signer, own.public_key(), lifetime) + private + _pem(signer.chain)
    if vos:
        content = voms.add_attributes(content, vos, lifetime)
    try:
        write_private(out, content)
    except OSError as error:
        raise InputError(f"can't write the proxy {out}: {error.strerror}. Name another file with --out.") from None
    return proxy_info(out)


def sign_request(request: bytes, proxy_file: str) -> bytes:
    """Answer a delegation request with a proxy for its key, and the chain. ValueError if it is no PEM request."""
    signer = load_proxy(proxy_file)
    match = _REQUEST.search(request)
    # Up to 6.17, ARC writes a version number that `cryptography` refuses, so the key is cut out of the DER.
    try:
        body = der.elements(base64.b64decode(match[1] if match else b""))[0].children[0]
        public = serialization.load_der_public_key(body.children[2].encoded)
    except (IndexError, *UNREADABLE):
        raise ValueError("it is not a certificate request") from None
    if not isinstance(public, rsa.RSAPublicKey | ec.EllipticCurvePublicKey):
        raise ValueError("its key is neither RSA nor ECDSA")
    return _issue(signer, public, signer.expires - time.time()) + _pem(signer.chain)


def _pem(chain: Sequence[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in chain)


def _issue(signer: Signer, public: rsa.RSAPublicKey | ec.EllipticCurvePublicKey, lifetime: float) -> bytes:
    parent, now = signer.chain[0], time.time()
    serial = secrets.randbelow(2**31 - 1) + 1
    own_name = x509.RelativeDistinguishedName([x509.NameAttribute(NameOID.COMMON_NAME, str(serial))])
    end = min(int(now) + min(lifetime, signer.expires) + 1, signer.expires)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name([*parent.subject.rdns, own_name]))
        .issuer_name(parent.subject)
        .public_key(public)
        .serial_number(serial)
        .not_valid_before(datetime.fromtimestamp(min(now, end) - _CLOCK_SKEW, UTC))
        .not_valid_after(datetime.fromtimestamp(end, UTC))
        .add_extension(_KEY_USAGE, critical=True)
        # Without this, voms-proxy-init 2.1 can't verify the proxy that it makes from ours.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(x509.UnrecognizedExtension(PROXY_CERT_INFO, _policy(parent)), critical=True)
        .sign(signer.key, hashes.SHA256())
    )
    return _pem([certificate])


def _policy(parent: x509.Certificate) -> bytes:
    """A limited proxy may only sign limited ones, so its policy is handed on. A limit on depth goes down by one."""
    if not is_proxy(parent):
        return _INHERIT_ALL
    info = parent.extensions.get_extension_for_oid(PROXY_CERT_INFO).value.public_bytes()
    depth = der.elements(info)[0].children[0]
    if depth.tag != _INTEGER:
        return info
    if not (left := int.from_bytes(depth.content)):
        raise ValueError("the proxy may not be delegated, as its path length is 0; make one without that limit")
    lower = (left - 1).to_bytes((left - 1).bit_length() // 8 + 1)
    policy = der.elements(info)[0].content[len(depth.encoded) :]
    return der.encode(_SEQUENCE, der.encode(_INTEGER, lower) + policy)


def _load_user(
    cert: str, key: str | None, environ: Mapping[str, str], passphrase: Callable[[str], str]
) -> tuple[Signer, str]:
    """The user's certificate and key, and the file that held the key."""
    content = read_credential(cert, "certificate", "Name yours with --cert.")
    is_pem = b"-----BEGIN " in content
    key = cert if not is_pem else key or (cert if b"PRIVATE KEY-----" in content else places.find_key_file(environ))
    secret = read_credential(key, "key", "Name yours with --key.")
    require_private(key, "key")
    try:
        chain = x509.load_pem_x509_certificates(content) if is_pem else []
    except UNREADABLE:
        raise InputError(f"{cert} holds no certificate. Name yours with --cert.") from None
    if not (b"PRIVATE KEY-----" in secret if is_pem else secret.startswith(b"\x30")):
        raise InputError(f"{key} is neither a PEM key nor a PKCS#12 file. Name yours with --cert and --key.")

    def unlock(password: bytes | None) -> tuple[list[x509.Certificate], object]:
        if is_pem:
            return chain, serialization.load_pem_private_key(secret, password)
        private, certificate, others = pkcs12.load_key_and_certificates(secret, password)
        if not certificate:
            raise InputError(f"{cert} holds no certificate for its key. Export both into it.")
        return [certificate, *others], private

    try:
        certificates, private = unlock(None)
    except UNREADABLE:
        password = passphrase(key).encode(errors="surrogateescape")
        try:
            certificates, private = unlock(password)
        except UNREADABLE:
            raise InputError(f"can't unlock {key}: the passphrase is wrong, or the file is damaged") from None
    first, *rest = certificates
    try:
        # A root CA's own certificate has no place in a proxy.
        return Signer.pair([first, *(each for each in rest if each.subject != each.issuer)], private), key
    except ValueError as error:
        raise InputError(f"can't use {key} with {cert}: {error}. Name a matching pair with --cert and --key.") from None
