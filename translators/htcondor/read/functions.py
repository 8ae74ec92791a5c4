"""The functions that macros can call."""

import posixpath
import random
import re
from typing import Protocol

from translators.classad import classads
from translators.errors import InputError
from translators.htcondor.read import values

NAMES = "ENV|INT|REAL|STRING|EVAL|CHOICE|SUBSTR|RANDOM_CHOICE|RANDOM_INTEGER|BASENAME|DIRNAME|F[abdfnpquwxABDFNPQUWX]*"
RANDOM = "$random"  # counts as read by whatever differs each time

_FORMAT = re.compile(r"((?:[^%]|%%)*+%[-+ #0]*+\d{0,3}(?:\.\d{0,3})?)(?:ll|l|h)?([a-zA-Z])((?:[^%]|%%)*+)")


class _CallError(InputError):
    """It names the innermost call that failed, so the calls around that one add nothing."""


class Scope(Protocol):
    cwd: str
    touched: set[str]

    @property
    def chance(self) -> random.Random: ...

    def lookup(self, name: str) -> str | None: ...

    def variable(self, name: str, default: str | None) -> str: ...


def call(function: str, body: str, scope: Scope) -> str:
    try:
        return _call(function, body, scope)
    except _CallError:
        raise
    except InputError as error:
        raise _CallError(f"${function}({body[:80]}): {error.cause}") from None


def _call(function: str, body: str, scope: Scope) -> str:
    def argument(text: str) -> str:
        """The macro of that name if there is one, or else the text itself."""
        value = scope.lookup(text.strip())
        return (text if value is None else value).strip()

    def options(names: list[str]) -> list[str]:
        return _split(argument(names[0])) if len(names) == 1 else names

    arguments = _split(body)
    first, _, form = body.partition(",")
    match function, len(arguments):
        case "ENV", _:
            name, colon, default = body.partition(":")
            return scope.variable(name, default if colon else None)
        case "INT", _:
            return _formatted(form or "%d", values.integer(argument(first)), "diuxXo")
        case "REAL", _:
            text = _formatted(form or "%.16G", values.number(argument(first)), "eEfFgG")
            return text + ".0" if form and "." not in text else text
        case "STRING", _:
            value = values.constant(text := argument(first))
            return _formatted(form or "%s", value if isinstance(value, str) else text, "s")
        case "EVAL", _:
            if not classads.is_expression(text := argument(body)):
                return text
            value = values.constant(text)
            return value if isinstance(value, str) else classads.unparse(value)
        case "CHOICE", count if count > 1:
            index, choices = values.integer(argument(first)), options(arguments[1:])
            if not 0 <= index < len(choices):
                raise InputError(f"there is no choice number {index}; the {len(choices)} choices count from 0")
            return choices[index]
        case "SUBSTR", 2 | 3:
            start, *length = (values.integer(argument(number)) for number in arguments[1:])
            return (scope.lookup(arguments[0]) or "")[start:][: length[0] if length else None]
        case "RANDOM_CHOICE", _ if body.strip():
            scope.touched.add(RANDOM)
            return scope.chance.choice(options(arguments))
        case "RANDOM_INTEGER", 2 | 3:
            low, high, step = map(values.integer, [*arguments, "1"][:3])
            if low > high or step < 1:
                raise InputError("it needs a minimum, a maximum that is no smaller, and a step of at least 1")
            scope.touched.add(RANDOM)
            return str(scope.chance.randrange(low, high + 1, step))
        case "BASENAME", 1 | 2:
            return posixpath.basename(argument(first)).removesuffix(form.strip())
        case "DIRNAME", 1:
            return _file_parts("p", argument(body), scope.cwd)
        case _ if function.startswith("F"):
            return _file_parts(function[1:].lower(), argument(body), scope.cwd)
    raise InputError("the number of arguments is wrong")


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _formatted(form: str, value: int | float | str, conversions: str) -> str:
    match = _FORMAT.fullmatch(form)
    if not match or match[2] not in conversions:
        raise InputError(f"{values.shown(form)} is not a printf format with one %{conversions[0]}")
    return "".join(match.groups()) % value


def _file_parts(letters: str, path: str, cwd: str) -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in letters:
        path = posixpath.join(cwd, path.removeprefix("./"))
    if "u" in letters:
        path = path.replace("\\", "/")
    name = posixpath.basename(path)
    folder = path.removesuffix(name)
    stem, extension = posixpath.splitext(name)
    if "d" in letters:
        folder = "".join(re.findall(r"[^/]*/", folder)[-letters.count("d") :])
    if wanted := set(letters) & set("pdnx"):
        path = folder * bool(wanted & set("pd")) + stem * ("n" in wanted) + extension * ("x" in wanted)
        if "b" in letters and "n" not in wanted:
            path = path.removeprefix(".") if wanted == {"x"} else path.removesuffix("/")
    if "w" in letters:
        path = path.replace("/", "\\")
    quote = ("'" if "a" in letters else '"') * ("q" in letters)
    return quote + path + quote
