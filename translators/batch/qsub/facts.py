"""What the writers for Grid Engine and PBS know of a site."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from translators.batch.qsub.syntax import Options, Syntax, is_sayable
from translators.classad.declared import Declared
from translators.errors import InputError


class QsubFacts(NamedTuple):
    queue: str
    project: str
    declared: Declared
    prologue: str
    extra_args: Options  # a job's own override them

    @property
    def queues(self) -> str:
        """Where a job goes that names none, with commas; empty if that is left to the system."""
        return self.queue or self.extra_args.get("q") or ""

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], syntax: Syntax) -> Self:
        try:
            extra_args = syntax.read(settings.get("extra_args", ""))
        except InputError as error:
            raise InputError(f"in the site setting `extra_args`, {error}") from None
        queue, project = name_in(settings, "queue"), name_in(settings, "project")
        return cls(queue, project, Declared.from_settings(settings), settings.get("prologue", ""), extra_args)


def name_in(settings: Mapping[str, Any], key: str, default: str = "") -> str:
    """A setting that goes into a directive."""
    name: str = settings.get(key) or default
    if not is_sayable(name):
        raise InputError(f"the site setting `{key}` can't hold a quote, a backslash, # or a line break; remove it")
    return name
