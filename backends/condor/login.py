"""Finding the token for a pool, and telling HTCondor how to log in with it."""

import base64
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from backends.base import CredentialError
from backends.credentials import tokens
from backends.credentials.files import absolute, require_private
from translators.ad import Ad
from translators.errors import InputError

TOKEN_FOLDER = "~/.condor/tokens.d"
CURE = "Get a token from the pool (`condor_token_fetch` on its access point), and name its file in `token_file`."


def find(settings: Mapping[str, Any], ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
    """`token_file` is a file, or a folder of tokens among which HTCondor picks the pool's own."""
    folder = absolute(TOKEN_FOLDER, environ)
    named = settings.get("token_file") or ad.text("ScitokensFile")
    path = folder if not named and os.path.isdir(folder) and _files(folder) else None
    path = path or tokens.find_token_file(settings, ad, environ)
    if not path:
        raise InputError(f"there is no token for the pool, neither in {TOKEN_FOLDER} nor in BEARER_TOKEN_FILE. {CURE}")
    try:
        read(path)
        for file in _files(path):
            require_private(file, "token")
    except CredentialError as error:
        raise InputError(str(error)) from None
    ca_folder = environ.get("X509_CERT_DIR")
    return {"token_file": path} | ({"ca_folder": absolute(ca_folder, environ)} if ca_folder else {})


def read(path: str) -> tuple[str, ...]:
    """The tokens that are fresh now. CredentialError if there is none."""
    fresh, problem = [], CredentialError(f"the folder {path} holds no token. {CURE}")
    for file in _files(path):
        try:
            fresh.append(tokens.read_token(file))
        except CredentialError as error:
            problem = error
    if not fresh:
        raise problem
    # IDTOKENS can be offered together; SCITOKENS sends just one.
    return tuple(filter(_is_idtoken, fresh)) or (fresh[0],)


def subjects(path: str) -> str:
    found = []
    for file in _files(path):
        with suppress(CredentialError):
            found.append(tokens.token_info(file).identity)
    return ", ".join(dict.fromkeys(filter(None, found)))


def parameters(token: str, link: Path, ca_folder: str) -> dict[str, str]:
    """HTCondor's settings for tokens of this kind, which are in the file `link`, alone in its folder."""
    if _is_idtoken(token):
        return {
            "SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
            "SEC_TOKEN_DIRECTORY": _unexpanded(link.parent),
            "SEC_TOKEN_SYSTEM_DIRECTORY": _unexpanded(link.parent),
        }
    return {
        "SEC_CLIENT_AUTHENTICATION_METHODS": "SCITOKENS",
        "SCITOKENS_FILE": _unexpanded(link),
        "AUTH_SSL_CLIENT_CADIR": _unexpanded(ca_folder or "/etc/grid-security/certificates"),
        "BOOTSTRAP_SSL_SERVER_TRUST": "false",
        "BOOTSTRAP_SSL_SERVER_TRUST_PROMPT_USER": "false",
    }


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    try:
        entries = [entry for entry in os.scandir(path) if entry.is_file()]
    except OSError:
        return []
    return sorted(entry.path for entry in entries if not entry.name.startswith((".", "#")) and entry.name[-1] != "~")


def _is_idtoken(token: str) -> bool:
    """A pool signs its own tokens with a shared secret; an OAuth issuer signs with a private key."""
    try:
        header = json.loads(base64.urlsafe_b64decode(token.partition(".")[0] + "=="))
    except (ValueError, RecursionError):
        return False
    return isinstance(header, dict) and str(header.get("alg")).startswith("HS")


def _unexpanded(path: Path | str) -> str:
    return str(path).replace("$", "$(DOLLAR)")
