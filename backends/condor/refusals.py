"""Why a CE refused a bearer token. It tells the client little, so HTCondor's log is read beside the token's claims."""

import re
from typing import NamedTuple

from backends.credentials import tokens

_ANY_AUDIENCE = ("https://wlcg.cern.ch/jwt/v1/any", "ANY")
_SCOPES = ("compute.create", "compute.read", "compute.modify", "compute.cancel")


class Refusal(NamedTuple):
    cause: str
    cure: str
    step: str = "login"  # of `sites check`


def diagnose(log: str, token: str, collector: str, ca_folder: str) -> Refusal | None:
    """`log` is the client's, of one login. None if it does not show the token being tried."""
    claims = tokens.claims(token)
    who = f"the subject {claims.get('sub')} of the issuer {claims.get('iss')}"
    if "certificate verify failed" in log:
        detail = "".join(f" ({words})" for words in re.findall(r"err \d+:(.*)", log)[:1])
        return Refusal(
            f"the CE's certificate can't be verified with the CAs in {ca_folder}{detail}",
            "Put the certificate of the CE's CA in a hashed folder, and name it in X509_CERT_DIR or `ca_dir`.",
            "trust",
        )
    if re.search(r"does not match|Peer certificate:", log) and "matches certificate" not in log:
        return Refusal(
            "the CE's certificate is for another name", "Call the CE by the name in its certificate.", "trust"
        )
    if re.search(r'"DENIED".* SCITOKENS', log):
        scopes = str(claims.get("scope", "")).split()
        if "condor:/WRITE" in scopes or set(_SCOPES) <= set(scopes):
            return Refusal(f"the CE knows {who}, but does not let it submit", "Ask the site to allow it.")
        return Refusal(
            f"the token's scope is `{' '.join(scopes)}`, which does not allow submitting",
            f"Get one with the scopes {' '.join(_SCOPES)}.",
        )
    if "rejected our token" not in log:
        return None
    audiences = list(map(str, claims["aud"] if isinstance(claims.get("aud"), list) else [claims.get("aud", "nobody")]))
    if not any(name in _ANY_AUDIENCE or name.removeprefix("https://") == _with_port(collector) for name in audiences):
        return Refusal(
            f"the token's audience is {', '.join(audiences)}, which is not this CE",
            f"Get one with the audience {_with_port(collector)}.",
        )
    return Refusal(
        f"the CE does not know {who}, or the token is damaged",
        "If a fresh token fares alike, ask the site to trust that issuer and to map you to an account.",
    )


def _with_port(collector: str) -> str:
    first = collector.partition(",")[0].partition("?")[0].strip("<>")
    return first if ":" in first.rpartition("]")[2] else f"{first}:9618"
