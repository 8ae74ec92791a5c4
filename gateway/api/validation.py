"""Checks on what a program passes to the Python API, so that a mistake is an InputError that names the argument."""

import os
import re
from collections.abc import Mapping

from gateway.operations.constraints import narrow
from gateway.store.selection import Selection
from translators.ad import Expr, Value
from translators.classad import classads
from translators.errors import InputError

_HALF_A_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the others stand for bytes of a file's name


def check_text(**arguments: object) -> None:
    for name, value in arguments.items():
        text(name, value)


def check_jobs(ids: tuple[str | int, ...], constraint: str = "") -> None:
    for job in ids:
        if isinstance(job, bool) or not isinstance(job, str | int):
            raise wrong("a job id", 'an int or a str, such as 12 or "12.0" (unpack a list with *)', job)
    Selection.of(ids)
    narrow(text("constraint", constraint))


def check_job(job: str | int) -> str:
    check_jobs((job,))
    return str(job)


def check_clusters(name: str, clusters: object) -> None:
    if not isinstance(clusters, list | tuple):
        raise wrong(name, "a list of clusters' numbers", clusters)
    for cluster in clusters:
        check_integer(f"each of {name}", cluster, 1, 10**15 - 1)


def commands(name: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise wrong(name, "a mapping of submit commands", value)
    for each in value.values():
        if not isinstance(each, str | int | float):
            raise wrong(f"each value of {name}", "a str, a number or a bool", each)
    return {text("a command's name", key): text(key, str(each)) for key, each in value.items()}


def check_flags(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, bool):
            raise wrong(name, "True or False", value)


def check_integer(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise wrong(name, f"a whole number from {least} to {most}", value)


def check_seconds(name: str, value: object) -> None:
    if isinstance(value, bool) or not (isinstance(value, int | float) and 0 <= value < 2**1023):
        raise wrong(name, "a number of seconds that is not negative", value)


def check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise wrong("timeout", "None, or a number of seconds that is not negative", timeout)


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong(name, "a path", value)
    return text(name, os.fsdecode(value))


def ad_values(attributes: object) -> dict[str, Value]:
    if not isinstance(attributes, Mapping) or not attributes:
        raise wrong("attributes", "a mapping that is not empty", attributes)
    return {text("an attribute's name", name): _ad_value(name, value) for name, value in attributes.items()}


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
        case Expr(source):
            parsed = classads.parse(text(name, source))
            return value if isinstance(parsed, Expr | str) else parsed
    raise wrong(name, "a str, a 64-bit number, a bool, None, an Expr or a list of those", value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(name, "a str", value)
    if "\0" in value:
        raise InputError(f"{name} has a NUL character; remove it")
    if half := _HALF_A_CHARACTER.search(value):
        raise InputError(f"{name} has {half[0]!a}, which is half of a surrogate pair; remove it")
    return value


def wrong(name: str, wanted: str, value: object) -> InputError:
    is_short_number = isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**70)
    return InputError(f"{name} must be {wanted}, not {value if is_short_number else f'this {type(value).__name__}'}")
