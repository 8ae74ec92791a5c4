"""What a command may do with packs while the agent has them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from backends.base import Attempt, Excerpt, PermanentError, Visitable
from backends.packs.pack import FOLDER, PLAN
from translators import runner
from translators.runner import packs


def keeping_packs(site_folders: Path, keep: Callable[[str], bool]) -> Callable[[str], bool]:
    """For a sweep. The agent keeps a pack's plan for as long as one of its members is open."""
    return lambda token: (
        keep(token) or any((folder / FOLDER / token / PLAN).exists() for folder in site_folders.iterdir())
    )


class MemberVisit:
    """A look at a member's sandbox inside its pack's."""

    def __init__(self, backend: Visitable, pack: str, member: Attempt) -> None:
        self._visit = backend.visit(Attempt(pack, packs.bare_carrier("/"), member.remote_id))
        self._sandbox = packs.sandbox_of(member.token)
        self._in_place = backend.visit(member) if member.job.shared_filesystem else None

    def read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        if self._in_place and not name.startswith(f"{runner.FOLDER}/"):
            return self._in_place.read(name, start, most)
        return self._visit.read(f"{self._sandbox}/{name}", start, most)

    def enter(self, command: Sequence[str], terminal: bool) -> int:
        raise PermanentError("a job in a pack gets no shell. `gridgate tail` shows its files as it runs")
