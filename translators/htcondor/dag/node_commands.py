"""The commands that say more of a node. Each gives what it sets, or raises InputError."""

import posixpath
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from translators.errors import InputError
from translators.htcondor.dag.graph import Node, Script, Tolerance, Variable
from translators.htcondor.read.lines import Line
from translators.htcondor.read.values import shown

USAGE = {
    "VARS": 'VARS node [PREPEND|APPEND] name="value"...',
    "SCRIPT": "SCRIPT [DEFER code seconds] [DEBUG file STDOUT|STDERR|ALL] PRE|POST|HOLD node program [argument]...",
    "RETRY": "RETRY node count [UNLESS-EXIT code]",
    "PRE_SKIP": "PRE_SKIP node code",
    "ABORT_DAG_ON": "ABORT-DAG-ON node code [RETURN code]",
    "PRIORITY": "PRIORITY node number",
    "CATEGORY": "CATEGORY node name",
    "TOLERANCE": "TOLERANCE node count[%] [FAIL-FAST|WAIT]",
    "SAVE_POINT_FILE": "SAVE_POINT_FILE node [file]",
    "DONE": "DONE node",
}

_VARS_HEAD = re.compile(r"\S++\s++(\S++)\s*+(?:(PREPEND|APPEND)\s++(?!=))?", re.IGNORECASE)
_VARIABLE = re.compile(r'(\+?[\w.]++)\s*+=\s*+"((?:[^"\\]++|\\.)*+)"\s*+')
_ESCAPE = re.compile(r"\\(.)")
_NUMBER = re.compile(r"[-+]?[0-9]{1,10}")


class Setting(NamedTuple):
    node: str  # as written
    apply: Callable[[Node], None]
    cost: int = 1


def read(keyword: str, line: Line, prefix: str) -> Setting:
    """`prefix` is that of the splice which the line is in."""
    if keyword == "VARS":
        return _variables(line)
    words = line.text.split()[1:]
    if keyword == "SCRIPT":
        return _script(words, line)
    match keyword, words[1:]:
        case "RETRY", [count]:
            return _fields(words[0], retries=number(count, 0), unless_exit=None)
        case "RETRY", [count, word, code] if word.upper().replace("_", "-") == "UNLESS-EXIT":
            return _fields(words[0], retries=number(count, 0), unless_exit=number(code))
        case "PRE_SKIP", [code]:
            return _fields(words[0], pre_skip=number(code, 1, 255))
        case "ABORT_DAG_ON", [code]:
            return _fields(words[0], abort_on=number(code), abort_return=None)
        case "ABORT_DAG_ON", [code, word, result] if word.upper() == "RETURN":
            return _fields(words[0], abort_on=number(code), abort_return=number(result, 0, 255))
        case "PRIORITY", [priority]:
            return _fields(words[0], priority=number(priority))
        case "CATEGORY", [name]:
            return _fields(words[0], category=category(name, prefix))
        case "TOLERANCE", [amount, *mode] if [word.upper() for word in mode] in ([], ["FAIL-FAST"], ["WAIT"]):
            is_percent = amount.endswith("%")
            most = number(amount.removesuffix("%"), 0, 100) if is_percent else number(amount, 0)
            return _fields(words[0], tolerance=Tolerance(most, is_percent, mode[0].upper() != "WAIT" if mode else None))
        case "SAVE_POINT_FILE", [file]:
            return _fields(words[0], save_file=file)
        case "SAVE_POINT_FILE", [] if words:
            own = posixpath.basename(line.file)
            return Setting(words[0], lambda node: setattr(node, "save_file", f"{node.name}-{own}.save"))
        case "DONE", [] if words:
            return _fields(words[0], is_done=True)
    hint = "; a category's limit is `MAXJOBS name count`" * (keyword == "CATEGORY")
    raise InputError(f"write `{USAGE[keyword]}`{hint}")


def number(word: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    if not _NUMBER.fullmatch(word):
        raise InputError(f"{shown(word)} is not a whole number")
    if not least <= int(word) <= most:
        raise InputError(f"{word} is out of range; use a number from {least} to {most}")
    return int(word)


def category(name: str, prefix: str) -> str:
    """One that starts with + is shared by all splices."""
    return name if name.startswith("+") else sys.intern(prefix + name)


def _fields(target: str, **values: object) -> Setting:
    def apply(node: Node) -> None:
        for name, value in values.items():
            setattr(node, name, value)

    return Setting(target, apply)


def _variables(line: Line) -> Setting:
    text = line.text
    if not (head := _VARS_HEAD.match(text)) or head.end() == len(text):
        raise InputError(f"write `{USAGE['VARS']}`")
    is_appended, position, found = head[2].upper() == "APPEND" if head[2] else None, head.end(), []
    while position < len(text):
        if not (variable := _VARIABLE.match(text, position)):
            raise InputError(f'{shown(text[position:])} is not name="value"; write \\" for a quote inside the value')
        name, value, position = variable[1], variable[2], variable.end()
        if name[:5].lower() == "queue":
            raise InputError(f"a variable's name can't start with `queue`; rename {name}")
        name = sys.intern(f"My.{name[1:]}" if name[0] == "+" else name)
        found.append(Variable(name, _ESCAPE.sub(_unescaped, value) if "\\" in value else value, is_appended))

    def apply(node: Node) -> None:
        node.variables = node.variables or []
        node.variables += found

    return Setting(head[1], apply, len(found))


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1] not in '"\\':
        raise InputError(f'{escape[0]} is no escape; a value has only \\" for a quote and \\\\ for a backslash')
    return escape[1]


def _script(words: list[str], line: Line) -> Setting:
    defer, file, streams = None, "", ""
    if len(words) > 3 and words[0].upper() == "DEFER":
        defer, words = (number(words[1]), number(words[2], 0)), words[3:]
    if len(words) > 3 and words[0].upper() == "DEBUG" and words[2].upper() in ("STDOUT", "STDERR", "ALL"):
        file, streams, words = words[1], words[2].upper(), words[3:]
    if len(words) < 3 or (kind := words[0].upper()) not in ("PRE", "POST", "HOLD"):
        raise InputError(f"write `{USAGE['SCRIPT']}`")
    script = Script(tuple(map(sys.intern, words[2:])), line._replace(text=""), defer, file, streams)

    def apply(node: Node) -> None:
        node.scripts = {**node.scripts, kind: script}

    return Setting(words[1], apply)
