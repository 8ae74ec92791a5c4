"""Reads the `[[rules]]` of a config file or a profile."""

import functools
from collections.abc import Iterator

from gateway.sites.config_checks import Section, Types, flattened
from gateway.sites.config_files import ConfigFile, parse_file
from translators import profiles
from translators.ad import Expr, Value
from translators.errors import InputError
from translators.rules import Rule, RuleCommand, check_command

_KEYS: Types = {"name": str, "when": (str, bool), "default": dict, "set": dict, "warning": str}


@functools.cache
def of_profile(name: str) -> tuple[Rule, ...]:
    return tuple(rules_in(parse_file(profiles.text_of(name), f"profile {name}"), is_profile=True))


def rules_in(file: ConfigFile, *, is_profile: bool = False) -> Iterator[Rule]:
    """A profile's expressions are not parsed, so that a job which they don't concern needs no ClassAd library."""
    for index, table in enumerate(file.tables.get("rules", [])):
        section = Section([file], ("rules", index), [])
        keys = section.checked(table, _KEYS, strict=True) if isinstance(table, dict) else {}
        commands = tuple(command for key in ("default", "set") for command in _commands(section, keys, key))
        if not commands and not keys.get("warning"):
            raise section.error('each [[rules]] table needs a line such as default = { batch_project = "proj1" }')
        when: Value = Expr(keys["when"]) if is_profile else section.expression(keys.get("when", True), "when")
        if not isinstance(when, Expr | bool):
            raise section.error("when: it must be a condition, such as 'ProjectName =!= undefined'", "when")
        for command in () if is_profile else commands:
            try:
                check_command(command)
            except InputError as error:
                raise InputError(f"{command.name}: {error.cause}", file.name, command.line) from None
        line = section.origin()[1]
        label = f"the rule `{keys['name']}` of {file.name}" if "name" in keys else f"the rule at {file.name}:{line}"
        yield Rule(label, file.name, line, when, commands, keys.get("warning", ""), is_profile)


def _commands(section: Section, keys: dict[str, dict[str, object]], key: str) -> Iterator[RuleCommand]:
    for name, value in flattened(keys.get(key, {})).items():
        if not isinstance(value, str | int | float):
            raise section.error(f"{name} must be text in quotes, a number, true or false", key, name)
        text = str(value).lower() if isinstance(value, bool) else str(value)
        yield RuleCommand(name, text.strip(), section.origin(key, name)[1] or 0, overrides=key == "set")
