"""`gridgate config`."""

import json
import re
import sys

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.cli.printing import one_line, warn


def _config(arguments: Arguments) -> int:
    front = Gateway()._front
    loaded = front.config()
    named = [(".".join(map(_key, setting.path)), setting) for setting in loaded.settings()]
    shown = [(key, each) for key, each in named if any(f"{key}.".startswith(f"{word}.") for word in arguments.words)]
    shown = shown if arguments.words else named
    if "--json" in arguments:
        entries = [{"key": key, "value": each.value, "file": each.file, "line": each.line} for key, each in shown]
        print(json.dumps({"files": [file.name for file in loaded.files], "settings": entries}, indent=2, default=str))
    else:
        for path in () if arguments.words else front.home.config_files:
            print(one_line(f"# {path}{'' if path.exists() else ' (not there)'}"))
        for key, each in shown:
            print(one_line(f"{key} = {_value(each.value)}  # {each.file}:{each.line}"))
    warn(*front.config_warnings())
    for name in loaded.site_names:
        loaded.site(name)
    _ = loaded.rules, loaded.routes  # a fault in any of these is an error
    if arguments.words and not shown:
        print(one_line(f"Not set: {' '.join(arguments.words)}"), file=sys.stderr)
        return 1
    return 0


def _key(part: str | int) -> str:
    return str(part) if re.fullmatch(r"[\w-]+", str(part), re.ASCII) else _value(part)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False, default=str)


CONFIG = Verb(
    "config [KEY]... [--json]",
    "gridgate config sites.hpc",
    _config,
    [Flag("--json", "print JSON")],
)
