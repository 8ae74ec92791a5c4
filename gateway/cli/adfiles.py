"""Ads from a file: one that `-long` or `-json` printed, or a user log."""

import json
import re

from gateway.api.ids import constraint_for
from gateway.cli import printing
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments
from gateway.cli.logfiles import LoggedJobs
from translators.ad import Ad, Value
from translators.classad import classads
from translators.errors import InputError
from translators.text import read_text


def ads_of(arguments: Arguments, flag: str) -> list[Ad]:
    """Return the jobs that a command chooses from the log of its `-userlog`, or else from the file of `flag`."""
    ids, by_owner = choose(arguments.words)
    constraint = printing.constraint_of(arguments, by_owner or constraint_for(ids)) or "true"
    ads = LoggedJobs(arguments.value("-userlog")).read() if "-userlog" in arguments else read_ads(arguments.value(flag))
    return list(filter(classads.matcher(classads.parse(constraint)), ads))


def read_ads(file: str) -> list[Ad]:
    text = read_text("/dev/stdin" if file == "-" else file)
    return _from_json(text, file) if text.lstrip()[:1] in ("[", "{") else _from_lines(text, file)


def _from_lines(text: str, file: str) -> list[Ad]:
    ads = [Ad()]
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("***"):
            ads.append(Ad())
        elif assignment := re.fullmatch(r"([A-Za-z_]\w*)\s*=(.*)", line):
            try:
                ads[-1][assignment[1]] = classads.parse(assignment[2])
            except InputError as error:
                raise InputError(error.cause, file, number) from None
        elif not line.startswith("#"):
            raise InputError("write each attribute as `Name = value`, as -long prints them", file, number)
    return [ad for ad in ads if ad]


def _from_json(text: str, file: str) -> list[Ad]:
    try:
        found = json.loads(text)
        records = found if isinstance(found, list) else [found]
        return [Ad({name: _value(value) for name, value in record.items()}) for record in records]
    except (ValueError, AttributeError, RecursionError, InputError):
        raise InputError("these are not ads as -json or -long prints them", file) from None


def _value(item: object) -> Value:
    if isinstance(item, list):
        return tuple(map(_value, item))
    if isinstance(item, str) and (expression := re.fullmatch(r"/Expr\((.*)\)/", item, re.DOTALL)):
        return classads.parse(expression[1])
    if item is None or isinstance(item, str | int | float):
        return item
    raise ValueError(item)
