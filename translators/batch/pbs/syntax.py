"""PBS's qsub options, and what their values amount to."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from translators.batch.qsub.syntax import Request, Syntax, count
from translators.errors import InputError
from translators.job import MIB, divide_up

JOB_WIDE = ("l nodes", "l ncpus", "l mem", "l pmem", "l ngpus")  # the older way, which can't stand beside `select`


class Chunk(NamedTuple):
    """So many like shares of a node."""

    number: int
    resources: dict[str, str]


def seconds(text: str | None) -> int:
    if not re.fullmatch(r"([0-9]{1,9}:){0,3}[0-9]{1,9}", text or ""):
        raise InputError(f"`{text or ''}` is not a time; write SECONDS, MM:SS or H:MM:SS")
    parts = reversed((text or "").split(":"))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def size(text: str | None) -> int:
    """Bytes."""
    if not (match := re.fullmatch(r"([0-9]{1,15})([kmgt]?)([bw]?)", (text or "").lower())):
        raise InputError(f"`{text or ''}` is not a size; write a whole number with kb, mb, gb or tb, such as 1536mb")
    return int(match[1]) * (8 if match[3] == "w" else 1) << 10 * " kmgt".index(match[2] or " ")


def chunks(text: str | None) -> list[Chunk]:
    """Of `select`, or of Torque's `nodes`."""
    found = []
    for chunk in (text or "").split("+"):
        first, *rest = chunk.split(":")
        if not first:
            raise InputError("a chunk is empty; write one such as 1:ncpus=4:mem=8gb")
        parts = rest if first.isdecimal() else [first, *rest]
        found.append(Chunk(count(first) if first.isdecimal() else 1, dict(part.partition("=")[::2] for part in parts)))
    return found


def most(parts: list[Chunk], *names: str, least: int = 1) -> int:
    """The largest count of a resource in any chunk; 0 if none has it."""
    return max(
        (count(part.resources[name], least) for part in parts for name in names if name in part.resources), default=0
    )


def _sizes(options: Mapping[str, str | None]) -> dict[str, Request]:
    found: dict[str, Request] = {}
    for name in (name for name in ("l nodes", "l select") if name in options):
        parts = chunks(options[name])
        amounts = {
            "nodes": sum(part.number for part in parts),
            "cpus": most(parts, "ncpus", "ppn"),
            "gpus": most(parts, "ngpus", "gpus", least=0),
            "memory": max(size(part.resources.get("mem", "0")) for part in parts),
        }
        found |= {field: Request(amount, (name,)) for field, amount in amounts.items() if amount}
    nodes = found["nodes"].amount if found else 1
    for field, name in (("cpus", "l ncpus"), ("gpus", "l ngpus")):
        if name in options:
            found[field] = Request(divide_up(count(options[name], 0), nodes), (name,))
    if "l pmem" in options:
        found["memory"] = Request(
            size(options["l pmem"]) * (found["cpus"].amount if "cpus" in found else 1), ("l pmem",)
        )
    if "l mem" in options:
        found["memory"] = Request(divide_up(size(options["l mem"]), nodes), ("l mem",))
    if "memory" in found:
        found["memory"] = found["memory"]._replace(amount=divide_up(found["memory"].amount, MIB) * MIB)
    return found


SYNTAX = Syntax(
    target="pbs",
    prefix="#PBS",
    flags=frozenset("fGhInVXz"),
    valued=frozenset("aAcCdejJklmMNopPqrRStuvwW"),
    pairs=frozenset("W"),
    times=("l walltime", "l cput"),
    is_getopt=True,
    may_be_indented=True,
    seconds=seconds,
    sizes=_sizes,
)
