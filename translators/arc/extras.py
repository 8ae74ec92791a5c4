"""Attributes that no field of a Job holds. They go to the CE as they are, where that has an effect."""

import re

from translators.arc import values
from translators.arc.grammar import Choice, Node, Relation
from translators.arc.periods import read_period, write_period
from translators.arc.request import Request
from translators.errors import InputError

_FOR_THE_CE = {"acl", "cache", "credentialserver", "delegationid", "exclusiveexecution", "ftpthreads", "jobreport"}
_FOR_THE_CE |= {"lifetime", "notify", "rerun", "starttime", "benchmarks"}
_CHOOSES_A_SITE = "only arcsub reads it, to choose a CE; here grid_resource does that"
_FOR_ARCSUB = {
    **dict.fromkeys(("middleware", "opsys", "nodeaccess", "queue", "|"), _CHOOSES_A_SITE),
    "gmlog": "the gateway does not fetch the CE's logs; `gridgate why` tells what the CE said",
}
_SET_BY_CLIENTS = {"action", "clientsoftware", "clientxrsl", "hostname", "jobid", "savestate"}
_SINGLE = {"acl", "cache", "credentialserver", "delegationid", "dryrun", "gmlog", "jobreport", "middleware", "opsys"}
_SINGLE |= {"queue", "starttime", "architecture"}


def checked(node: Node) -> Node:
    """With units on its times. One value that a CE can't parse would fail all jobs of the same request."""
    if isinstance(node, Choice):
        return node._replace(alternatives=tuple(tuple(map(checked, nodes)) for nodes in node.alternatives))
    match node.name:
        case "lifetime":
            # ARC 7.0 stores only the number's low byte, and after a NUL there it never notices the job's end.
            seconds = read_period(values.single(node))
            return node._replace(values=(write_period(seconds + (seconds % 256 == 0)),))
        case "benchmarks":
            rows = values.rows(node, least=3, most=3)
            return node._replace(values=tuple((*row[:2], write_period(read_period(row[2]))) for row in rows))
        case "exclusiveexecution":
            values.flag(node)
        case "ftpthreads":
            values.number(node, 1, 10)
        case "rerun":
            values.number(node)
        case "notify":
            values.mails(node)
        case "runtimeenvironment" | "nodeaccess" if not any(values.strings(node)[:1]):
            raise InputError(f"{node.name} has no value; give one or remove it")
        case name if name in _SINGLE:
            values.single(node)
    return node


def pass_on(request: Request, node: Node, commands: list[str]) -> None:
    managed = request.order.managed
    value = str(node.values[0]) if isinstance(node, Relation) and node.values else ""
    loss = ""
    if isinstance(node, Relation) and node.name == "middleware" and _is_for_arc_0(node.operator, value):
        loss = f"middleware{node.operator}{value} is obsolete: arguments are now passed as written; remove it"
    elif node.name in _SET_BY_CLIENTS or (node.name == "delegationid" and request.facts.delegation_id):
        loss = f"{node.name} is for the sending program to set; remove it"
    elif managed and node.name in _FOR_ARCSUB:
        loss = f"{node.name} is left out: {_FOR_ARCSUB[node.name]}"
    elif managed and node.name == "dryrun" and value.lower() in values.YES:
        loss = request.refusal = "with dryrun=yes the CE would never start the job; remove it, or use -dry-run"
    elif node.name in _FOR_THE_CE or node.name in _FOR_ARCSUB or node.name in ("dryrun", "architecture"):
        unchecked = managed and node.name == "architecture"
        request.add(node, commands, "a CE does not check the architecture" if unchecked else "")
    else:
        request.add(node, [])
        loss = f"ARC ignores {node.name}; check its spelling"
    for command in commands if loss else ():
        request.ledger.dropped(command, loss)


def _is_for_arc_0(operator: str, version: str) -> bool:
    return operator in ("<", "<=", "=") and bool(re.fullmatch(r"(.*-)?0\.[0-9.]+", version))
