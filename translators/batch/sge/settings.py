"""The settings by which a Grid Engine site names what each such site names its own way."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from translators.batch.qsub import facts


class Names(NamedTuple):
    parallel_environment: str
    memory_resource: str
    gpu_resource: str
    memory_per_slot: bool

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls(
            facts.name_in(settings, "parallel_environment", "smp"),
            facts.name_in(settings, "memory_resource", "h_vmem"),
            facts.name_in(settings, "gpu_resource", "gpu"),
            settings.get("memory_per_slot", True),
        )
