"""A batch site's nodes as machine ads."""

from collections.abc import Iterable
from typing import NamedTuple

from translators.ad import Ad
from translators.classad.architectures import condor_arch


class NodeKind(NamedTuple):
    """Like nodes of one queue."""

    queue: str
    is_default: bool | None  # None where the system does not tell
    is_up: bool
    max_seconds: int | None
    cpus: int
    memory: int | None  # MiB
    features: tuple[str, ...]
    gpus: int
    arch: str = ""  # in the system's own spelling
    nodes: int = 1
    free_cpus: int = 0
    is_exclusive: bool = False  # the queue gives every job whole nodes


def machine_ads(kinds: Iterable[NodeKind], machine: str) -> list[Ad]:
    """One ad for each kind of node in each queue that takes jobs."""
    groups: dict[NodeKind, list[NodeKind]] = {}
    for kind in kinds:
        if kind.is_up:
            groups.setdefault(kind._replace(nodes=0, free_cpus=0), []).append(kind)
    ads: list[Ad] = []
    for kind, members in groups.items():
        nodes = sum(member.nodes for member in members)
        number = 1 + sum(ad["Queue"] == kind.queue for ad in ads)
        attributes = {
            "Name": f"{kind.queue}_{number}@{machine}",
            "Machine": machine,
            "Arch": condor_arch(kind.arch) or None,
            "OpSys": "LINUX",
            "Cpus": kind.cpus,
            "Memory": kind.memory,
            "GPUs": kind.gpus,
            "TotalCpus": kind.cpus * nodes,
            "FreeCpus": sum(member.free_cpus for member in members),
            "Queue": kind.queue,
            "IsDefaultQueue": kind.is_default,
            "MaxWallTime": kind.max_seconds,
            "Nodes": nodes,
            "Features": kind.features,
            "WholeNodes": kind.is_exclusive or None,
        }
        ads.append(Ad({name: value for name, value in attributes.items() if value is not None}))
    return ads
