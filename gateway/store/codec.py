"""Ads and commands as the store keeps them: JSON, with an expression as {"expr": text}."""

import json
from collections.abc import Mapping
from typing import Any

from translators.ad import Expr, Value
from translators.job import Command, FateKind


def _expression(value: object) -> dict[str, str]:
    if not isinstance(value, Expr):
        raise TypeError(f"{value!r} can't be stored")
    return {"expr": value.text}


# ASCII output keeps undecodable file names whole, which SQLite's text type would refuse.
dump = json.JSONEncoder(separators=(",", ":"), default=_expression, check_circular=False).encode
_decode = json.JSONDecoder().raw_decode  # twice as fast as `decode`, which looks for white space that we never store


def load(text: str) -> Any:
    return _decode(text)[0]


def load_attributes(text: str) -> dict[str, Value]:
    attributes: dict[str, Any] = load(text)
    if '":{' in text or '":[' in text:
        return {name: _value(value) for name, value in attributes.items()}
    return attributes


def dump_attributes(attributes: Mapping[str, Value]) -> str:
    return dump(attributes if type(attributes) is dict else dict(attributes))


def load_commands(text: str) -> tuple[Command, ...]:
    return tuple(
        Command(name, value, file, line, tuple(means), FateKind(fate) if fate else None, reason)
        for name, value, file, line, means, fate, reason in load(text)
    )


def _value(stored: Any) -> Value:
    if type(stored) is dict:
        return Expr(stored["expr"])
    return tuple(map(_value, stored)) if type(stored) is list else stored
