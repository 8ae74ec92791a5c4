"""Reading, checking and destroying X.509 proxies."""

import os
from contextlib import suppress
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import NameOID

from backends.base import CredentialError
from backends.credentials import voms
from backends.credentials.files import PROXY_CURE, BadCredentialError, CredentialInfo, read_credential, require_private
from translators.errors import InputError

PROXY_CERT_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)

_SHORT_NAMES = {NameOID.EMAIL_ADDRESS: "emailAddress", NameOID.SERIAL_NUMBER: "serialNumber"}


class Signer(NamedTuple):
    """A key, with its certificate first in the chain."""

    chain: list[x509.Certificate]
    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

    @classmethod
    def pair(cls, chain: list[x509.Certificate], key: object) -> "Signer":
        if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
            raise ValueError("the key is neither RSA nor ECDSA")
        if key.public_key() != chain[0].public_key():
            raise ValueError("the key does not belong to the certificate")
        return cls(chain, key)

    @property
    def expires(self) -> float:
        return min(certificate.not_valid_after_utc for certificate in self.chain).timestamp()

    @property
    def identity(self) -> str:
        """The DN of the person behind the proxies, written the grid's way."""
        name = self.chain[0].subject
        for certificate in self.chain:
            if not is_proxy(certificate):
                break
            name = certificate.issuer
        return "".join(f"/{_SHORT_NAMES.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}" for part in name)


def is_proxy(certificate: x509.Certificate) -> bool:
    return any(extension.oid == PROXY_CERT_INFO for extension in certificate.extensions)


def load_proxy(path: str) -> Signer:
    content = read_credential(path, "proxy", PROXY_CURE)
    try:
        chain = x509.load_pem_x509_certificates(content)
        is_proxy(chain[0])  # extensions are parsed on first use
        # The key is the user's own, and validating it costs more than all the rest of a submit.
        return Signer.pair(chain, load_pem_private_key(content, None, unsafe_skip_rsa_key_validation=True))
    except UNREADABLE:
        raise BadCredentialError(
            f"{path} is not a proxy: it must hold a certificate and its unencrypted key", PROXY_CURE
        ) from None


def proxy_info(path: str) -> CredentialInfo:
    """A proxy expires with the first of its certificates or VO memberships."""
    proxy = load_proxy(path)
    memberships = voms.memberships(proxy.chain)
    attributes = tuple(name for membership in memberships for name in membership.attributes)
    expires = min([proxy.expires, *(membership.expires for membership in memberships)])
    return CredentialInfo("proxy", path, proxy.identity, attributes, expires)


def check_proxy_file(path: str) -> None:
    """At submit: InputError for a proxy that is missing, expired or open to others."""
    try:
        proxy_info(path).require_fresh(PROXY_CURE)
        require_private(path, "proxy")
    except CredentialError as error:
        raise InputError(str(error)) from None


def holds_proxy(path: str) -> bool:
    try:
        return is_proxy(load_proxy(path).chain[0])
    except CredentialError:
        return False


def destroy_proxy(path: str) -> None:
    """Overwrite and remove a proxy. Any other file is refused, above all a long-lived certificate and key."""
    if not os.path.exists(path):
        raise InputError(f"there is no proxy at {path}")
    if not holds_proxy(path):
        raise InputError(f"{path} is not a proxy that you can read, so it was left alone")
    try:
        with suppress(PermissionError), open(path, "r+b") as file:  # some tools write proxies with mode 0400
            file.write(bytes(os.path.getsize(path)))
            file.flush()
            os.fsync(file.fileno())
        os.unlink(os.path.realpath(path))
    except OSError as error:
        raise InputError(f"can't remove the proxy {path}: {error.strerror}") from None
