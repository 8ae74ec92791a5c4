"""The values of xRSL's attributes, checked for their shape. Errors get their place from the caller."""

import posixpath
import re
from typing import NamedTuple

from translators.arc.grammar import Relation
from translators.errors import InputError
from translators.job import url_scheme

YES = ("yes", "true")

_FILE_URL = re.compile(r"\Afile:(?://[^/]*)?", re.IGNORECASE)
_URL_OPTIONS = re.compile(r"\A([^/]*//[^/;]*);[^/]*")
_MAIL = re.compile(r"\s*(?:([bqfedc]+)\s+)?([^\s@]+@\S+)(?:\s+[^\s@]+@\S+)*\s*")


class Transfer(NamedTuple):
    """An entry of `inputfiles` or `outputfiles`."""

    name: str  # its path in the sandbox, with no slash at either end
    location: str  # a path here, a URL without ARC's options, or empty
    is_folder: bool
    entry: tuple[str, ...]  # as written

    @property
    def has_options(self) -> bool:
        return bool(url_scheme(self.location)) and self.entry[1:] != (self.location,)


def strings(relation: Relation) -> tuple[str, ...]:
    texts = tuple(value for value in relation.values if isinstance(value, str))
    if texts != relation.values:
        raise InputError(f"{relation.name} takes plain values; leave out the inner parentheses")
    return texts


def single(relation: Relation) -> str:
    texts = strings(relation)
    if len(texts) != 1:
        raise InputError(f"{relation.name} takes one value and has {len(texts)}; put text with spaces in quotes")
    return texts[0]


def number(relation: Relation, least: int = 0, most: int = 2**31 - 1) -> int:
    text = single(relation).strip()
    if not re.fullmatch("[0-9]{1,10}", text) or not least <= int(text) <= most:
        unit = " of MB, with no unit," if relation.name in ("memory", "disk") else ""
        raise InputError(f'{relation.name} is "{text[:40]}"; it must be a whole number{unit} from {least} to {most}')
    return int(text)


def flag(relation: Relation) -> bool:
    text = single(relation).lower()
    if text not in (*YES, "no", "false"):
        raise InputError(f'{relation.name} is "{text[:40]}"; it must be yes or no')
    return text in YES


def rows(relation: Relation, least: int = 2, most: int | None = None) -> list[tuple[str, ...]]:
    found = [strings(relation._replace(values=row)) if isinstance(row, tuple) else () for row in relation.values]
    if not all(least <= len(row) <= (most or len(row)) and row[0] for row in found):
        example = '("name"' + ' "value"' * (least - 1) + ")"
        raise InputError(f"each item of {relation.name} must have the form {example}")
    return found


def transfers(relation: Relation) -> list[Transfer]:
    return [
        Transfer(sandbox_path(row[0]), _URL_OPTIONS.sub(r"\1", local_path(row[1])), row[0].endswith("/"), row)
        for row in rows(relation)
    ]


def sandbox_path(name: str) -> str:
    """`.` for the sandbox itself."""
    path = posixpath.normpath(name.lstrip("/"))
    if path.split("/")[0] == "..":
        raise InputError(f"{name} is outside the job's folder; use a name without `..`")
    return path


def local_path(location: str) -> str:
    """A `file:` URL as a path; anything else as it is."""
    return _FILE_URL.sub("", location)


def mails(relation: Relation) -> list[tuple[str, str]]:
    """The state flags and the first address of each value of `notify`."""
    found = [mail for text in strings(relation) if (mail := _MAIL.fullmatch(text))]
    if not found or len(found) != len(relation.values):
        raise InputError('notify takes flags from bqfedc and then addresses, as in "be me@example.org"')
    return [(mail[1] or "be", mail[2]) for mail in found]
