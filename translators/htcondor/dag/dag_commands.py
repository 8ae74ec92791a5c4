"""The commands that concern a DAG as a whole: its own job, its settings, and the files that it writes."""

import re

from translators.classad import classads
from translators.errors import InputError
from translators.htcondor.dag.graph import Dag, DotFile, StatusFile
from translators.htcondor.dag.node_commands import number
from translators.htcondor.dag.sources import within, words_of
from translators.htcondor.read.lines import Line
from translators.htcondor.read.values import shown

USAGE = {
    "CONFIG": "CONFIG file",
    "ENV": "ENV GET name...` or `ENV SET name=value;...",
    "SET_JOB_ATTR": "SET_JOB_ATTR name = value",
    "DOT": "DOT file [UPDATE|DONT-UPDATE] [OVERWRITE|DONT-OVERWRITE] [INCLUDE file]",
    "NODE_STATUS_FILE": "NODE_STATUS_FILE file [seconds] [ALWAYS-UPDATE]",
    "JOBSTATE_LOG": "JOBSTATE_LOG file",
    "REJECT": "REJECT",
}

_ATTRIBUTE = re.compile(r"([A-Za-z_]\w*+)\s*+=\s*+(.+)", re.ASCII)
_DOT_FLAGS = {"UPDATE", "DONT-UPDATE", "OVERWRITE", "DONT-OVERWRITE"}
_STATUS_INTERVAL = 60


def read(dag: Dag, keyword: str, line: Line, folder: str) -> None:
    """Of two lines that name a file to write, the first counts."""
    words = words_of(line)[1:]
    match keyword, words:
        case "REJECT", _:
            raise InputError("REJECT marks this file as not to be run; remove the line to run it")
        case "CONFIG", [name]:
            if dag.config and dag.config[0] != within(folder, name):
                raise InputError(f"a DAG has one config file, and it is already {dag.config[0]}")
            dag.config = within(folder, name), line
        case "ENV", [action, _, *_] if action.upper() == "GET":
            dag.wanted_variables += re.findall(r"[^\s,]+", " ".join(words[1:]))
        case "ENV", [action, _, *_] if action.upper() == "SET":
            dag.set_variables |= assignments(line.text.split(None, 2)[2])
        case "SET_JOB_ATTR", [_, *_] if attribute := _ATTRIBUTE.fullmatch(line.text.split(None, 1)[1]):
            if "$" not in attribute[2]:
                classads.parse(attribute[2])
            dag.attributes.append(f"{attribute[1]} = {attribute[2]}")
        case "DOT", [name, *options] if dot := _dot_file(name, options, folder):
            dag.dot_file = dag.dot_file or dot
        case "NODE_STATUS_FILE", [name, *options] if len(options) < 3:
            always = bool(options) and options[-1].upper() == "ALWAYS-UPDATE"
            intervals = [number(word, 0) for word in options[: len(options) - always]]
            status = StatusFile(within(folder, name), min(intervals, default=_STATUS_INTERVAL), always)
            dag.status_file = dag.status_file or status
        case "JOBSTATE_LOG", [name]:
            dag.state_log = dag.state_log or within(folder, name)
        case _:
            raise InputError(f"write `{USAGE[keyword]}`")


def assignments(text: str) -> dict[str, str]:
    """Read `A=1;B=2`. A first character such as | takes the semicolon's place."""
    separator = text[0] if text and text[0] in "|!#$%&*+,-/:<>?@^`~" else ";"
    variables = {}
    for entry in filter(str.strip, text.split(separator)):
        name, equals, value = entry.partition("=")
        if not (equals and name.strip()):
            raise InputError(f"{shown(entry)} is not name=value")
        variables[name.strip()] = value
    return variables


def _dot_file(name: str, options: list[str], folder: str) -> DotFile | None:
    flags, header = [word.upper() for word in options], ""
    if "INCLUDE" in flags[:-1]:
        at = flags.index("INCLUDE")
        header = within(folder, options[at + 1])
        del flags[at : at + 2]
    if not _DOT_FLAGS.issuperset(flags):
        return None
    return DotFile(within(folder, name), "UPDATE" in flags, "DONT-OVERWRITE" not in flags, header)
