"""What the writers know about an ARC CE."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

SITE_SCHEMES = frozenset(
    {"http", "https", "httpg", "dav", "davs", "ftp", "gsiftp", "root", "srm", "rucio", "s3", "s3+http", "s3+https"}
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ArcFacts:
    queue: str = ""  # for jobs that name none
    runtime_environments: tuple[str, ...] | None = None  # each as NAME-VERSION; None if the CE was not asked
    delegation_id: str = ""
    gpu_queue: str = ""
    gpu_rte: str = ""  # as in `arc_rte`; `{gpus}` stands for the number asked for

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls(
            queue=settings.get("queue", ""),
            runtime_environments=settings.get("runtime_environments"),
            gpu_queue=settings.get("gpu_queue", ""),
            gpu_rte=settings.get("gpu_rte", ""),
        )
