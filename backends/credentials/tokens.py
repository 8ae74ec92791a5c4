"""Bearer tokens: finding their file, reading it, and what a JWT says of itself. Sites verify signatures; we don't."""

import base64
import hashlib
import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from backends.base import CredentialError
from backends.credentials.files import (
    TOKEN_CURE,
    BadCredentialError,
    CredentialInfo,
    absolute,
    make_private_folder,
    read_credential,
    require_private,
    write_private,
)
from translators.ad import Ad
from translators.errors import InputError
from translators.text import decode

_TOKEN = re.compile(r"(?:SLURM_JWT=)?([A-Za-z0-9._~+/-]+=*)")  # RFC 6750, or as `scontrol token` prints it
_LAST_DATE = 253402300799  # the end of the year 9999


def find_token_file(settings: Mapping[str, Any], ad: Ad, environ: Mapping[str, str]) -> str | None:
    """The site's `token_file`, the job's `scitokens_file`, or else what WLCG discovery finds."""
    if settings.get("token_file"):
        return absolute(settings["token_file"], environ)
    if ad.text("ScitokensFile"):
        return absolute(ad.text("ScitokensFile"), environ, ad.text("Iwd"))
    if environ.get("BEARER_TOKEN", "").strip():
        return _park(environ["BEARER_TOKEN"].strip(), environ)
    if environ.get("BEARER_TOKEN_FILE"):
        return absolute(environ["BEARER_TOKEN_FILE"], environ)
    paths = [f"{folder}/bt_u{os.getuid()}" for folder in (environ.get("XDG_RUNTIME_DIR"), "/tmp") if folder]
    return next(filter(os.path.exists, paths), None)


def check_token_file(path: str) -> None:
    """At submit: InputError for a token that is missing, expired or open to others."""
    try:
        read_token(path)
        require_private(path, "token")
    except CredentialError as error:
        raise InputError(str(error)) from None


def read_token(path: str) -> str:
    """The token itself. CredentialError if it is missing or expired."""
    token = _best_token(path)
    _describe(token, path).require_fresh(TOKEN_CURE)
    return token


def read_tokens(path: str) -> list[str]:
    """As `read_token`, but all in the file that are fresh."""
    return [token for token in _all_tokens(path) if not _describe(token, path).expired] or [read_token(path)]


def token_info(path: str) -> CredentialInfo:
    """The token's subject (`identity`) and expiry (`expires`), also once it has expired."""
    return _describe(_best_token(path), path)


def _best_token(path: str) -> str:
    """The first that has not expired."""
    found = _all_tokens(path)
    return next((token for token in found if not _describe(token, path).expired), found[0])


def _all_tokens(path: str) -> list[str]:
    """HTCondor's files may hold comments and several tokens."""
    try:
        text = decode(read_credential(path, "token", TOKEN_CURE), path)
    except InputError:
        raise BadCredentialError(f"{path} does not hold a bearer token", TOKEN_CURE) from None
    lines = (line.strip() for line in text.splitlines())
    matches = [_TOKEN.fullmatch(line) for line in lines if line and not line.startswith("#")]
    if not matches or not all(matches):
        raise BadCredentialError(
            f"{path} {'does not hold a bearer token' if matches else 'holds no token'}", TOKEN_CURE
        )
    return [match[1] for match in matches if match]


def claims(token: str) -> dict[str, Any]:
    try:
        _, payload, _ = token.split(".")
        said = json.loads(base64.urlsafe_b64decode(payload + "=="))
    except (ValueError, RecursionError):
        return {}
    return said if isinstance(said, dict) else {}


def _describe(token: str, path: str) -> CredentialInfo:
    said = claims(token)
    groups, expires = said.get("wlcg.groups"), said.get("exp")
    return CredentialInfo(
        "token",
        path,
        str(said.get("sub") or said.get("sun") or ""),  # Slurm names the user in `sun`
        (*map(str, groups if isinstance(groups, list) else ()), *str(said.get("scope", "")).split()),
        expires if isinstance(expires, int | float) and 0 <= expires <= _LAST_DATE else None,
    )


def _park(token: str, environ: Mapping[str, str]) -> str:
    """Give the agent a token from BEARER_TOKEN through a private file.

    The file is named for whom and what the token is for, so a fresh one also renews the jobs submitted earlier.
    """
    if not _TOKEN.fullmatch(token):
        raise InputError("BEARER_TOKEN does not hold a bearer token. Set it to one, or unset it.")
    said = claims(token)
    purpose = repr([said.get(name) for name in ("iss", "sub", "sun", "aud", "scope")]) if said else token
    runtime = environ.get("XDG_RUNTIME_DIR", "")
    folder = os.path.join(runtime if os.path.isdir(runtime) else "/tmp", f"gridgate-tokens-{os.getuid()}")
    path = os.path.abspath(os.path.join(folder, hashlib.sha256(purpose.encode()).hexdigest()[:16]))
    expires = _describe(token, path).expires
    if expires is not None and expires <= time.time():
        raise InputError("the token in BEARER_TOKEN has expired. Set a fresh one, or unset it.")
    try:
        if not make_private_folder(folder):
            raise InputError(f"{folder} is not a private folder of yours. Remove it, or use BEARER_TOKEN_FILE.")
        with suppress(CredentialError):
            if expires is not None and (token_info(path).expires or 0) > expires:
                return path  # an old shell must not undo a renewal
        write_private(path, token.encode() + b"\n")
    except OSError as error:
        raise InputError(f"can't keep BEARER_TOKEN in {folder}: {error.strerror}. Use BEARER_TOKEN_FILE.") from None
    return path
