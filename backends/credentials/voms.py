"""VOMS attributes: reading them from a proxy, and adding them with `voms-proxy-init`."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

from backends.credentials import der
from backends.credentials.files import write_private
from translators.errors import InputError

EXTENSION = x509.ObjectIdentifier("1.3.6.1.4.1.8005.100.100.5")
_FQANS = bytes.fromhex("2b06010401be45646404")  # 1.3.6.1.4.1.8005.100.100.4
_PATIENCE = 120


class Membership(NamedTuple):
    attributes: tuple[str, ...]
    expires: float


def memberships(chain: Sequence[x509.Certificate]) -> list[Membership]:
    """What the newest certificate with VOMS attributes claims. The site verifies it; we only show it."""
    for certificate in chain:
        try:
            extension = certificate.extensions.get_extension_for_oid(EXTENSION).value
            return [_membership(each) for each in der.elements(extension.public_bytes())[0].children[0].children]
        except (x509.ExtensionNotFound, ValueError, IndexError):
            continue
    return []


def _membership(attribute_certificate: der.Element) -> Membership:
    """The layout is RFC 5755's."""
    validity, attributes = attribute_certificate.children[0].children[5:7]
    end = datetime.strptime(validity.children[1].content.decode(), "%Y%m%d%H%M%SZ").replace(tzinfo=UTC)
    names = [
        value.content.decode(errors="replace")
        for kind, values in (attribute.children for attribute in attributes.children)
        if kind.content == _FQANS
        for value in values.children[0].children[-1].children
    ]
    return Membership(tuple(names), end.timestamp())


def find_program() -> str:
    program = shutil.which("voms-proxy-init")
    if not program:
        raise InputError("VO attributes need voms-proxy-init, which is not installed. Install the VOMS clients.")
    return program


def add_attributes(proxy: bytes, vos: Sequence[str], lifetime: int) -> bytes:
    """A proxy of `proxy` with attributes. Starting from a proxy keeps the passphrase away from the other program."""
    hours, minutes = divmod(max(1, lifetime // 60), 60)
    with tempfile.TemporaryDirectory(prefix="gridgate-") as folder:
        plain, extended = f"{folder}/plain", f"{folder}/extended"
        write_private(plain, proxy)
        command = [find_program(), "-noregen", "-rfc", "-valid", f"{hours}:{minutes:02}", "-out", extended]
        for vo in vos:
            command += ["-voms", vo]
        try:
            done = subprocess.run(
                command,
                env=os.environ | {"X509_USER_PROXY": plain},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_PATIENCE,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InputError(f"voms-proxy-init did not finish: {error}") from None
        # The C client exits with 1 after a mere warning, so the file decides.
        content = Path(extended).read_bytes() if os.path.exists(extended) else b""
    if b"-----BEGIN CERTIFICATE" not in content or not memberships(x509.load_pem_x509_certificates(content)):
        words = " ".join(done.stdout.decode(errors="replace").split())[-500:]
        raise InputError(f"voms-proxy-init gave no attributes for {', '.join(vos)}: {words}")
    return content
