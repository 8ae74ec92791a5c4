"""What the Slurm writers know of a site."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from translators.batch.slurm import directives
from translators.classad.declared import Declared
from translators.errors import InputError

SETTINGS: Mapping[str, type] = {"queue": str, "project": str, "features": dict, "extra_args": str, "tmp_disk": bool}


@dataclass(frozen=True, kw_only=True)
class SlurmFacts:
    queue: str = ""
    project: str = ""
    declared: Declared = field(default_factory=Declared)
    prologue: str = ""
    extra_args: Mapping[str, str | None] = field(default_factory=dict)  # options that a job's own override
    tmp_disk: bool = False  # the nodes advertise TmpDisk; where they don't, a job with --tmp fits none

    @property
    def partitions(self) -> str:
        """Where a job goes that names none, with commas; empty for Slurm's own default."""
        return self.queue or self.extra_args.get("partition") or ""

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        for key, kind in SETTINGS.items():
            if not isinstance(settings.get(key, kind()), kind):
                expected = {str: "a string", dict: "a table", bool: "true or false"}[kind]
                raise InputError(f"the site setting `{key}` must be {expected}")
        try:
            extra_args = dict(directives.parse(directives.split(settings.get("extra_args", ""))))
            directives.render(extra_args)
        except InputError as error:
            raise InputError(f"in the site setting `extra_args`, {error}") from None
        return cls(
            queue=settings.get("queue", ""),
            project=settings.get("project", ""),
            declared=Declared.from_settings(settings),
            prologue=settings.get("prologue", ""),
            extra_args=extra_args,
            tmp_disk=settings.get("tmp_disk", False),
        )
