"""A cluster's nodes as machine ads."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from translators.ad import Ad


class NodeKind(NamedTuple):
    """Like nodes of one partition."""

    partition: str
    is_default: bool | None  # None where Slurm does not tell
    is_up: bool
    max_seconds: int | None
    cpus: int
    memory: int  # MiB
    features: tuple[str, ...]
    gres: str
    arch: str = ""
    nodes: int = 1
    free_cpus: int = 0


def machine_ads(kinds: Iterable[NodeKind], machine: str) -> list[Ad]:
    """One ad for each kind of node in each partition that takes jobs."""
    groups: dict[NodeKind, list[NodeKind]] = {}
    for kind in kinds:
        if kind.is_up:
            groups.setdefault(kind._replace(nodes=0, free_cpus=0), []).append(kind)
    ads: list[Ad] = []
    for kind, members in groups.items():
        nodes = sum(member.nodes for member in members)
        number = 1 + sum(ad["Queue"] == kind.partition for ad in ads)
        gpus = re.findall(r"(?:^|,)gpu(?::[^:,]+)*?:(\d+)(?=,|$)", re.sub(r"\(.*?\)", "", kind.gres))
        attributes = {
            "Name": f"{kind.partition}_{number}@{machine}",
            "Machine": machine,
            "Arch": {"x86_64": "X86_64"}.get(kind.arch, kind.arch) or None,
            "OpSys": "LINUX",
            "Cpus": kind.cpus,
            "Memory": kind.memory if kind.memory > 1 else None,  # 1 is Slurm's default where memory is not set up
            "GPUs": sum(map(int, gpus)),
            "TotalCpus": kind.cpus * nodes,
            "FreeCpus": sum(member.free_cpus for member in members),
            "Queue": kind.partition,
            "IsDefaultQueue": kind.is_default,
            "MaxWallTime": kind.max_seconds,
            "Nodes": nodes,
            "Features": kind.features,
        }
        ads.append(Ad({name: value for name, value in attributes.items() if value is not None}))
    return ads
