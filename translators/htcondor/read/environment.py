"""`environment` and `getenv`."""

import fnmatch
import functools
import re
from typing import NamedTuple

from translators.classad import own_attributes
from translators.classad.words import join_environment, to_variables
from translators.errors import InputError
from translators.htcondor.read import values
from translators.htcondor.read.settings import Attributes, Settings
from translators.job import FateKind
from translators.reading import ANY_VALUE, ANY_VARIABLE

_CREDENTIAL_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|(?:^|_)(?:TOKENS?|JWT|KEYS?|PASS|PAT|CREDENTIALS?|AUTH|COOKIE)(?:_|$)"
    r"|TOKEN$|._PWD$",
    re.IGNORECASE,
)
_LOCATION_NAME = re.compile(r"_(?:FILE|DIR|DIRECTORY|PATH|SOCK)$|^X509_", re.IGNORECASE)
_CREDENTIAL_VALUE = re.compile(r"PRIVATE KEY-----|\beyJ[\w-]{8,}+\.[\w-]{8,}+\.|://[^/\s:@]*+:[^/\s@]++@")


class _Inherited(NamedTuple):
    names: tuple[str, ...] = ()
    assignments: str = ""
    withheld: str = ""  # the credentials that are left out
    unset: str = ""  # those that are asked for by name, and that the submitter lacks


def environment(settings: Settings) -> Attributes:
    declared = _declared(settings["environment"])
    names, inherited, withheld, unset = _inherited(settings, settings["getenv"], frozenset(declared))
    if names and not settings.context.read_variables:
        settings.warn("getenv", f"{settings.context.lacking('the values')}; stand-ins take their place")
    if unset:
        settings.judge("getenv", FateKind.EXACT, f"not set in this shell: {unset}")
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
def _inherited(settings: Settings, text: str, declared: frozenset[str]) -> _Inherited:
    """What `getenv = text` takes."""
    everything = (values.FLAGS | {"1": True, "0": False}).get(text.lower())
    if not text or everything is False:
        return _Inherited()
    patterns = ["*"] if everything else re.findall(r"[^\s,;]+", values.unquoted(text))
    unwanted = [pattern[1:].upper() for pattern in patterns if pattern.startswith("!")]
    asked = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    wanted = [pattern.upper() for pattern in asked]
    environ = settings.context.environ
    if not settings.context.read_variables:
        environ = {pattern.replace("*", ANY_VARIABLE): ANY_VALUE for pattern in asked if "=" not in pattern}
    present = {name.upper() for name in (*environ, *declared)}
    unset = [name for name in asked if name.isidentifier() and name.upper() not in present]
    found, withheld = {}, []
    for name, value in environ.items():
        if name in declared or not _matches(name, wanted) or _matches(name, unwanted):
            continue
        if name.upper() not in wanted and is_credential(name, value):
            withheld.append(name)
        else:
            found[name] = value
    return _Inherited(tuple(sorted(found)), join_environment(found), ", ".join(sorted(withheld)), ", ".join(unset))


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name.upper(), pattern) for pattern in patterns)


def is_credential(name: str, value: str) -> bool:
    by_name = _CREDENTIAL_NAME.search(name) and not _LOCATION_NAME.search(name)
    return bool(by_name or _CREDENTIAL_VALUE.search(value))
