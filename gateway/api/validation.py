"""Checks on what a program passes to the Python API, so that a mistake is an InputError that names the argument."""

import os
import re
from collections.abc import Iterable, Mapping

from gateway.store.selection import Selection
from translators.ad import Expr, Value
from translators.classad import classads
from translators.errors import InputError
from translators.text import read_text


def check_text(**arguments: object) -> None:
    for name, value in arguments.items():
        _text(name, value)


def check_jobs(ids: tuple[str | int, ...], constraint: str = "") -> None:
    for job in ids:
        if isinstance(job, bool) or not isinstance(job, str | int):
            raise _wrong("a job id", 'an int or a str, such as 12 or "12.0" (unpack a list with *)', job)
    Selection.of(ids)
    if _text("constraint", constraint):
        classads.parse(constraint)


def check_job(job: str | int) -> str:
    check_jobs((job,))
    return str(job)


def check_flags(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, bool):
            raise _wrong(name, "True or False", value)


def check_integer(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise _wrong(name, f"a whole number from {least} to {most}", value)


def check_seconds(name: str, value: object) -> None:
    if isinstance(value, bool) or not (isinstance(value, int | float) and 0 <= value < 2**1023):
        raise _wrong(name, "a number of seconds that is not negative", value)


def check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise _wrong("timeout", "None, or a number of seconds that is not negative", timeout)


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _wrong(name, "a path", value)
    return _text(name, os.fsdecode(value))


def job_file(file: object, text: object, commands: object) -> tuple[str, str]:
    """Return the job file's name for messages, and its text, from whichever of the three is given."""
    if sum(given is not None for given in (file, text, commands)) != 1:
        raise InputError("give exactly one of file, text and commands")
    if file is not None:
        return (name := path("file", file)), read_text(name)
    if text is not None:
        return "<text>", re.sub(r"\r\n?", "\n", _text("text", text).removeprefix("\ufeff"))
    lines = []
    for name, value in _macros("commands", commands).items():
        if not re.fullmatch(r"\+?[\w.]+", name) or name.lower() == "queue":
            raise InputError(f"`{name}` is not a command's name; for more than one job, give items")
        if len(f"={value}".splitlines()) > 1 or value.rstrip().endswith("\\"):
            raise InputError(f"the value of `{name}` has a line break or ends in a backslash, which a command can't")
        lines.append(f"{name} = {value}\n")
    return "<commands>", "".join(lines) + "queue\n"


def item_rows(items: object) -> list[dict[str, str]] | None:
    if items is None:
        return None
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise _wrong("items", "an iterable of mappings, one for each job", items)
    return [_macros("an item", row) for row in items]


def ad_values(attributes: object) -> dict[str, Value]:
    if not isinstance(attributes, Mapping) or not attributes:
        raise _wrong("attributes", "a mapping that is not empty", attributes)
    return {_text("an attribute's name", name): _ad_value(name, value) for name, value in attributes.items()}


def _ad_value(name: str, value: object) -> Value:
    match value:
        case None | bool() | float():
            return value
        case int() if abs(value) < 2**63:
            return value
        case str() | os.PathLike():
            return path(name, value)
        case list() | tuple():
            return tuple(_ad_value(name, each) for each in value)
        case Expr(text):
            parsed = classads.parse(_text(name, text))
            return value if isinstance(parsed, Expr | str) else parsed
    raise _wrong(name, "a str, a 64-bit number, a bool, None, an Expr or a list of those", value)


def _macros(what: str, mapping: object) -> dict[str, str]:
    if not isinstance(mapping, Mapping):
        raise _wrong(what, "a mapping", mapping)
    macros = {}
    for name, value in mapping.items():
        if value is None or isinstance(value, bytes | list | tuple | set | Mapping):
            raise _wrong(f"`{name}`", "text, a number or a path, as a submit file would have it", value)
        macros[_text(f"a name in {what}", name)] = _text(f"`{name}`", str(value))
    return macros


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _wrong(name, "a str", value)
    if "\0" in value:
        raise InputError(f"{name} has a NUL character; remove it")
    return value


def _wrong(name: str, wanted: str, value: object) -> InputError:
    return InputError(f"{name} must be {wanted}, not this {type(value).__name__}")
