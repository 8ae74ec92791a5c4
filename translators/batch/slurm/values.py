"""What the values of sbatch options amount to, in seconds, bytes and counts for each node."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from translators.errors import InputError
from translators.job import KIB, MIB, divide_up

LAYOUT_OPTIONS = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task")
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task")

_NUMBER = r"([0-9]{1,9})"
_GPU = re.compile(r"(?:gres[:/])?gpu(?::(.*))?")


class Layout(NamedTuple):
    nodes: int
    tasks: int  # on the fullest node
    cpus: int  # likewise


def seconds(text: str) -> int | None:
    """A time limit, rounded up to minutes as Slurm does; None is no limit."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return None
    if not (match := re.fullmatch(rf"(?:{_NUMBER}-)?{_NUMBER}(?::{_NUMBER})?(?::{_NUMBER})?", text)):
        raise InputError(f"`{text}` is not a time; write MINUTES, MINUTES:SECONDS, H:MM:SS, DAYS-H or DAYS-H:MM:SS")
    days, *parts = match.groups()
    units = (3600, 60, 1) if days or parts[2] else (60, 1, 0)
    total = int(days or 0) * 86400 + sum(int(part or 0) * unit for part, unit in zip(parts, units, strict=True))
    return divide_up(total, 60) * 60 or None


def size(text: str) -> int:
    """Bytes, rounded up to MiB."""
    if not (match := re.fullmatch(rf"{_NUMBER}(?:([KMGT])B?)?", text.upper())):
        raise InputError(f"`{text}` is not a size; write a whole number with K, M, G or T, such as 1536M for 1.5G")
    return divide_up(int(match[1]) * KIB ** (1 + "KMGT".index(match[2] or "M")), MIB) * MIB


def count(text: str, least: int = 1) -> int:
    match = re.fullmatch(rf"{_NUMBER}([kK]?)", text)
    if not match or int(match[1]) < least:
        raise InputError(f"`{text}` is not a count; write a whole number from {least} up")
    return int(match[1]) * (KIB if match[2] else 1)


def least_nodes(text: str) -> int:
    """Of `2`, `2-4`, `2-8:2` or `2,4`."""
    return min(map(count, re.split(r"[-,]", text.partition(":")[0])))


def gpu_count(text: str) -> int:
    """Of `2`, `a100:2`, `a100` or a list of those."""
    amounts = (entry.rpartition(":")[2] for entry in text.split(","))
    return sum(1 if re.search(r"[A-Za-z]", amount) else count(amount, 0) for amount in amounts)


def gres_gpus(text: str) -> int:
    return sum(gpu_count(gpu[1] or "1") for entry in text.split(",") if (gpu := _GPU.fullmatch(entry)))


def layout(options: Mapping[str, str | None]) -> Layout:
    """With no word on nodes, all tasks are taken to share one."""
    total, each = (count(options.get(name) or "0", 0) for name in ("ntasks", "ntasks-per-node"))
    nodes = least_nodes(options.get("nodes") or "1")
    if total and each and not options.get("nodes"):
        nodes = divide_up(total, each)
    nodes = min(nodes, total or nodes)
    tasks = min(each, total - nodes + 1) if each and total else each or divide_up(total, nodes) or 1
    return Layout(nodes, tasks, tasks * count(options.get("cpus-per-task") or "1"))


def gpus(options: Mapping[str, str | None]) -> int:
    nodes, tasks, _ = layout(options)
    total, per_node, per_task = (gpu_count(options.get(name) or "0") for name in GPU_OPTIONS)
    return max(divide_up(total, nodes), per_node, per_task * tasks, gres_gpus(options.get("gres") or ""))


def memory(options: Mapping[str, str | None]) -> int | None:
    """None also for 0, which asks for all that the node has."""
    per_node, per_cpu, per_gpu = (size(options.get(name) or "0") for name in MEMORY_OPTIONS)
    return per_node or per_cpu * layout(options).cpus or per_gpu * gpus(options) or None


def without_singleton(dependency: str) -> str | None:
    """The conditions of a --dependency that must be met besides `singleton`; None if that is not among them."""
    conditions = dependency.split(",")
    return ",".join(each for each in conditions if each != "singleton") if "singleton" in conditions else None
