"""The kinds of value that commands take."""

import re
import signal

from translators.ad import Value
from translators.classad import classads
from translators.classad.words import split_words
from translators.errors import InputError
from translators.job import KIB, divide_up

_WORD = re.compile(r"[^ \t\r\n]+")
_SIZE = re.compile(r"(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})\s*(?:([KMGTP])(?:i?B)?|(B))?", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_DOUBLE_QUOTED = re.compile(r'"((?:[^"]|"")*+)"', re.DOTALL)
FLAGS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}


def shown(text: str) -> str:
    return f"`{text if len(text) <= 80 else text[:80] + '...'}`"


def constant(text: str) -> Value:
    """The value of an expression that stands alone; None if it has none."""
    return int(text) if _INTEGER.fullmatch(text) else classads.constant(text)


def number(text: str) -> int | float:
    value = constant(text)
    if not isinstance(value, int | float) or not abs(value) < 2**63:
        raise InputError(f"{shown(text)} is not a number, nor an expression that gives one")
    return value


def integer(text: str) -> int:
    return int(number(text))


def flag(text: str) -> bool:
    value = FLAGS[text.lower()] if text.lower() in FLAGS else constant(text)
    if not isinstance(value, int | float):
        raise InputError(f"{shown(text)} is neither true nor false")
    return bool(value)


def size(text: str, unit: int) -> int | None:
    """A size in whole `unit`s, rounded up; None if the text is no size. A bare number is in `unit` already."""
    match = _SIZE.fullmatch(text)
    if not match:
        return None
    scale = KIB ** ("KMGTP".index(match[2].upper()) + 1) if match[2] else 1 if match[3] else unit
    whole, _, decimals = match[1].partition(".")
    return divide_up(int(whole + decimals) * scale, unit * 10 ** len(decimals))


def signal_name(text: str) -> str:
    for known in signal.Signals:
        if text.upper() in (known.name, known.name.removeprefix("SIG"), str(known.value)):
            return known.name
    raise InputError(f"{shown(text)} is not a signal; use a name such as SIGTERM, or its number")


def choice(text: str, choices: tuple[str, ...]) -> str:
    for option in choices:
        if text.lower() == option.lower():
            return option
    raise InputError(f"{shown(text)} is not one of {', '.join(choices)}")


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def quoted_words(text: str) -> list[str]:
    """The new syntax of `arguments` and `environment`, in which double quotes enclose the whole value."""
    match = _DOUBLE_QUOTED.fullmatch(text)
    if not match:
        raise InputError(
            'a value that starts with " must end with the matching one; '
            "inside, write \"\" for a double quote and group words with 'single quotes'"
        )
    return split_words(match[1].replace('""', '"'))


def plain_arguments(text: str) -> str:
    """The old syntax of `arguments`, with one space between words."""
    if '"' in text and re.search(r'(?<!\\)"', text):
        raise InputError(
            'a double quote inside plain arguments must be written \\"; '
            "to group words, quote the whole value: \"one 'two words'\""
        )
    return " ".join(_WORD.findall(text.replace('\\"', '"')))
