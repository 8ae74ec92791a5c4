"""X.509 proxies and bearer tokens. Only the modules for proxies load `cryptography`."""

from backends.credentials import tokens
from backends.credentials.files import CredentialInfo, read_credential

__all__ = ["CredentialInfo", "inspect"]


def inspect(path: str) -> CredentialInfo:
    """What a proxy or token file holds, expired or not. CredentialError if it is neither."""
    if b"-----BEGIN " not in read_credential(path, "credential", "Make it again."):
        return tokens.token_info(path)
    from backends.credentials import proxies

    return proxies.proxy_info(path)
