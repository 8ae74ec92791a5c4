"""Checks a table of the config, and says in which file and line a fault is."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from gateway.sites.config_files import ConfigFile, KeyPath
from translators.ad import Value
from translators.classad import classads
from translators.errors import InputError, located

Types: TypeAlias = Mapping[str, type | tuple[type, ...]]

_AT_LEAST_ONE = ("cpus", "memory", "max_jobs", "max_idle", "pack_cpus", "pack_runtime")
_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    bool: "true or false",
    list: "a list",
    dict: "a table",
    datetime.date: "a date",
}
_MOST_WARNINGS = 20


class Section(NamedTuple):
    """A table's place in the files that may give it keys. The last of them lies on top."""

    files: Sequence[ConfigFile]
    path: KeyPath
    warnings: list[str]

    def inner(self, *keys: str | int) -> "Section":
        return self._replace(path=(*self.path, *keys))

    def origin(self, *keys: str | int) -> tuple[str, int | None]:
        path = (*self.path, *keys)
        for end in range(len(path), -1, -1):
            if file := next((file for file in reversed(self.files) if file.has(path[:end])), None):
                return file.name, file.line(path)
        return "", None

    def error(self, cause: str, *keys: str | int) -> InputError:
        return InputError(cause, *self.origin(*keys))

    def checked(self, table: Mapping[str, Any], types: Types, *, strict: bool = False) -> dict[str, Any]:
        """The known keys. An unknown one is a warning, or with `strict` an error."""
        for key, value in table.items():
            if key not in types:
                if strict:
                    raise self.error(f"`{key}` is not a setting here; {_hint(key, types)}", key)
                self._warn_of(key, types)
                continue
            kinds = kind if isinstance(kind := types[key], tuple) else (kind,)
            if type(value) not in kinds and not (type(value) is int and float in kinds):
                wanted = " or ".join(_TYPE_NAMES.get(kind, kind.__name__) for kind in kinds)
                raise self.error(f"{key} must be {wanted}, not {value!r}", key)
            least = 1 if key in _AT_LEAST_ONE else 0
            if type(value) in (int, float) and not least <= value < 2**53:
                raise self.error(f"{key} must be a finite number, at least {least}", key)
        return {key: value for key, value in table.items() if key in types}

    def expression(self, text: str | bool, key: str) -> Value:
        try:
            return classads.parse(str(text))
        except InputError as error:
            raise self.error(f"{key}: {error.cause}", key) from None

    def _warn_of(self, key: str, types: Types) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            warning = located(f"`{key}` is not a setting and is ignored; {_hint(key, types)}", *self.origin(key))
            if warning not in self.warnings:
                self.warnings.append(warning)


def _hint(key: str, types: Types) -> str:
    import difflib

    if key == "profiles":
        return "move it above the file's first [table]"
    likely = difflib.get_close_matches(key.lower(), types, n=1)
    return f"did you mean `{likely[0]}`?" if likely else f"the settings here are: {', '.join(sorted(types))}"


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """For a table whose keys are the user's own names. TOML reads `a.b = 1` as a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= {f"{key}.{inner}": each for inner, each in value.items()} if isinstance(value, dict) else {key: value}
    return flat
