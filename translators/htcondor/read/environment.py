"""`environment` and `getenv`."""

import fnmatch
import functools
import re

from translators.classad import own_attributes
from translators.classad.words import join_environment, to_variables
from translators.errors import InputError
from translators.htcondor.read import values
from translators.htcondor.read.settings import Attributes, Settings
from translators.job import FateKind

_CREDENTIAL_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|(?:^|_)(?:TOKENS?|JWT|KEYS?|PASS|PAT|CREDENTIALS?|AUTH|COOKIE)(?:_|$)"
    r"|TOKEN$|._PWD$",
    re.IGNORECASE,
)
_LOCATION_NAME = re.compile(r"_(?:FILE|DIR|DIRECTORY|PATH|SOCK)$|^X509_", re.IGNORECASE)
_CREDENTIAL_VALUE = re.compile(r"PRIVATE KEY-----|\beyJ[\w-]{8,}+\.[\w-]{8,}+\.|://[^/\s:@]*+:[^/\s@]++@")


def environment(settings: Settings) -> Attributes:
    declared = _declared(settings["environment"])
    names, inherited, withheld = _inherited(settings, settings["getenv"], frozenset(declared))
    if withheld:
        reason = f"left out as credentials: {withheld}; name one in getenv to pass it on"
        settings.judge("getenv", FateKind.APPROXIMATE, reason)
    text = " ".join(filter(None, (inherited, join_environment(declared))))
    return {"Environment": text, own_attributes.INHERITED: names} if names else {"Environment": text}


def _declared(text: str) -> dict[str, str]:
    if text.startswith('"'):
        entries = values.quoted_words(text)
    else:
        entries = [entry.lstrip() for entry in re.split(r"[;\n]", text) if entry.strip()]
    for position, entry in enumerate(entries, 1):
        if entry.find("=") < 1:
            raise InputError(f"entry {position} is not NAME=value; to keep spaces, write \"A='two words' B=1\"")
    return to_variables(entries)


@functools.lru_cache(maxsize=1)
def _inherited(settings: Settings, text: str, declared: frozenset[str]) -> tuple[tuple[str, ...], str, str]:
    """The names that `getenv = text` takes, their assignments, and the credentials that it leaves out."""
    everything = (values.FLAGS | {"1": True, "0": False}).get(text.lower())
    if not text or everything is False:
        return (), "", ""
    patterns = ["*"] if everything else re.findall(r"[^\s,;]+", values.unquoted(text).upper())
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    found, withheld = {}, []
    for name, value in settings.context.environ.items():
        if name in declared or not _matches(name, wanted) or _matches(name, unwanted):
            continue
        if name.upper() not in wanted and is_credential(name, value):
            withheld.append(name)
        else:
            found[name] = value
    return tuple(sorted(found)), join_environment(found), ", ".join(sorted(withheld))


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name.upper(), pattern) for pattern in patterns)


def is_credential(name: str, value: str) -> bool:
    by_name = _CREDENTIAL_NAME.search(name) and not _LOCATION_NAME.search(name)
    return bool(by_name or _CREDENTIAL_VALUE.search(value))
