"""Finding the token for a pool, and telling HTCondor how to log in with it."""

import base64
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from backends.base import CredentialError
from backends.credentials import places, tokens
from backends.credentials.files import BadCredentialError, absolute, require_private
from translators.ad import Ad
from translators.errors import InputError

TOKEN_FOLDER = "~/.condor/tokens.d"
CURE = (
    "Get a token from the pool (`condor_token_fetch` on its access point), or for a CE from your VO's issuer, "
    "and name its file in `token_file`."
)


class Tokens(NamedTuple):
    """What one login offers. The server takes the method that it knows: a pool the first, and a CE the second."""

    pools: tuple[str, ...]  # for IDTOKENS, among which HTCondor picks the server's own
    bearer: str  # for SCITOKENS


def find(settings: Mapping[str, Any], ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
    """`token_file` is a file or a folder. Where it is the usual folder, `bearer_file` may name a bearer token too."""
    folder = absolute(TOKEN_FOLDER, environ)
    named = settings.get("token_file") or ad.text("ScitokensFile")
    login = {"token_file": folder} if not named and os.path.isdir(folder) and _files(folder) else {}
    with suppress(*[InputError] * bool(login)):  # a pool needs no bearer token, so a bad one must not stop it
        if path := tokens.find_token_file(settings, ad, environ):
            _require_private(path)
            login["bearer_file" if login else "token_file"] = path
    if not login:
        raise InputError(f"there is no token for the pool, neither in {TOKEN_FOLDER} nor in BEARER_TOKEN_FILE. {CURE}")
    try:
        read(login["token_file"], login.get("bearer_file", ""))
    except CredentialError as error:
        raise InputError(str(error)) from None
    _require_private(login["token_file"])
    ca_folder = places.find_ca_folder(settings, environ)
    return login | ({"ca_folder": ca_folder} if ca_folder else {})


def read(path: str, bearer_file: str = "") -> Tokens:
    """The tokens that are fresh now. CredentialError if there is none."""
    fresh = []
    problem: CredentialError = BadCredentialError(f"the folder {path} holds no token", CURE)
    for file in (*[bearer_file] * bool(bearer_file), *_files(path)):
        try:
            fresh += tokens.read_tokens(file)
        except CredentialError as error:
            problem = error
    if not fresh:
        raise problem
    return Tokens(tuple(filter(_is_idtoken, fresh)), next((token for token in fresh if not _is_idtoken(token)), ""))


def subjects(path: str) -> str:
    found = []
    for file in _files(path):
        with suppress(CredentialError):
            found.append(tokens.token_info(file).identity)
    return ", ".join(dict.fromkeys(filter(None, found)))


def parameters(offered: Tokens, link: Path, ca_folder: str) -> dict[str, str]:
    """HTCondor's settings. The pools' tokens are in the file `link`, alone in its folder."""
    methods = ["IDTOKENS"] * bool(offered.pools) + ["SCITOKENS"] * bool(offered.bearer)
    return {
        "SEC_CLIENT_AUTHENTICATION_METHODS": ", ".join(methods),
        "SEC_TOKEN_DIRECTORY": _unexpanded(link.parent),
        "SEC_TOKEN_SYSTEM_DIRECTORY": _unexpanded(link.parent),
        "AUTH_SSL_CLIENT_CADIR": _unexpanded(ca_folder),
        "BOOTSTRAP_SSL_SERVER_TRUST": "false",
        "BOOTSTRAP_SSL_SERVER_TRUST_PROMPT_USER": "false",
    }


def _require_private(path: str) -> None:
    try:
        for file in filter(os.path.exists, _files(path)):
            require_private(file, "token")
    except CredentialError as error:
        raise InputError(str(error)) from None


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
