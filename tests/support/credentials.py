"""Made-up tokens and certificates."""

import base64
import functools
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

IDENTITY = "/DC=org/DC=example/CN=Some User"


def jwt(**claims):
    parts = (json.dumps({"alg": "RS256"}), json.dumps(claims), "signature")
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def token(lifetime):
    return jwt(sub="tester", exp=int(datetime.now(UTC).timestamp()) + lifetime)


def private(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(0o600)
    return str(path)


@functools.cache
def key(owner):
    return rsa.generate_private_key(65537, 2048)


def key_pem(owner, passphrase=None):
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    return key(owner).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, lock)


def certificate(owner, days=30, extension=None):
    """Issued by the owner named CA."""
    now = datetime.now(UTC)
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={name},DC=example,DC=org") for name in (owner, "CA"))
    builder = x509.CertificateBuilder(
        issuer, subject, key(owner).public_key(), 1, now - timedelta(days=9), now + timedelta(days=days)
    ).add_extension(x509.BasicConstraints(owner == "CA", None), critical=True)
    if extension:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(key("CA"), hashes.SHA256())


def user_credentials(folder, passphrase=None, days=30):
    """The environment of a user with a certificate and key in `folder`."""
    return {
        "HOME": str(folder),
        "X509_USER_CERT": private(folder / "cert.pem", certificate("Some User", days).public_bytes(Encoding.PEM)),
        "X509_USER_KEY": private(folder / "key.pem", key_pem("Some User", passphrase)),
        "X509_USER_PROXY": str(folder / "proxy"),
    }
