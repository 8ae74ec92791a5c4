"""A job's lines, as they stand after `qedit`."""

from collections.abc import Iterable

from translators.classad.known import command_for
from translators.job import Command, FateKind


def with_edits(commands: tuple[Command, ...], edited: Iterable[str]) -> tuple[Command, ...]:
    """Add a line for each edited attribute, and mark the lines that those replace."""
    added = dict.fromkeys(map(command_for, edited))
    replaced = {*added, "getenv"} if "environment" in added else set(added)
    kept = (_without(command, replaced) for command in commands)
    return (*kept, *(Command(name, "(edited)", "", 0, (name,)) for name in added))


def _without(command: Command, replaced: set[str]) -> Command:
    if replaced.isdisjoint(command.means):
        return command
    means = tuple(meaning for meaning in command.means if meaning not in replaced)
    reason = "qedit has replaced a part of it" if means else "qedit has replaced it"
    return command._replace(means=means, fate=FateKind.APPROXIMATE, reason=reason)
