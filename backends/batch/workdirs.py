"""The gateway's folders at a site. New jobs go to the site's `workdir`; others stay where they were sent."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from backends.base import PermanentError, TransientError
from backends.batch.upload import Upload
from backends.batch.workdir import Trace, Workdir
from backends.transport.shell import Shell
from translators import runner
from translators.runner.record import Record


class Workdirs:
    """Passes each of Workdir's calls to the folders that hold its tokens."""

    def __init__(self, shell: Shell, folder: str, notes: Path) -> None:
        self.current = Workdir(shell, folder)
        self._shell = shell
        self._notes = notes / "sent-to"  # for each token, a link whose target is its folder at the site
        self._known: dict[str, str] = {}

    @property
    def all(self) -> list[Workdir]:
        """The current folder, and those that still have a job."""
        former = {self._noted(link.name) for link in self._notes.glob("*")} - {"", self.current.folder}
        return [self.current, *(Workdir(self._shell, folder) for folder in sorted(former))]

    def folder_of(self, token: str) -> str:
        return self._noted(token) or self.current.folder

    def note(self, tokens: Iterable[str]) -> None:
        """Record the current folder for each of these tokens that has none on record."""
        try:
            for token in [token for token in tokens if not self._noted(token)]:
                if not self._known:
                    self._notes.mkdir(parents=True, exist_ok=True)
                (self._notes / token).symlink_to(self.current.folder)
                self._known[token] = self.current.folder
        except OSError as error:
            raise TransientError(f"can't write in {self._notes}: {error.strerror}") from None

    def stage(self, upload: Upload, elements: Mapping[str, str]) -> dict[str, Trace]:
        """A token that an earlier send left in a former folder moves, unless it has started there."""
        moving = [token for token in elements if self.folder_of(token) != self.current.folder]
        traces = self.close(moving)
        started = {token: trace for token, trace in traces.items() if trace.is_marked and not trace.is_closed}
        self.remove([token for token in moving if token not in started], {t: traces[t].elements for t in moving})
        fresh = {token: element for token, element in elements.items() if token not in started}
        before = self.current.stage(upload, fresh) if fresh else {}
        self.note(fresh)
        return {**before, **started}

    def inspect(self, tokens: Iterable[str]) -> dict[str, Trace]:
        return defaultdict(Trace, (pair for at, part in self._split(tokens) for pair in at.inspect(part).items()))

    def close(self, tokens: Iterable[str]) -> dict[str, Trace]:
        return defaultdict(Trace, (pair for at, part in self._split(tokens) for pair in at.close(part).items()))

    def renew(self, token: str, name: str, content: bytes) -> None:
        Workdir(self._shell, self.folder_of(token)).renew(token, name, content)

    def records(self, tokens: Iterable[str], name: str = runner.RECORD) -> dict[str, Record | None]:
        return {token: record for at, part in self._split(tokens) for token, record in at.records(part, name).items()}

    def fetch(self, tokens: Iterable[str], folder: Path) -> PermanentError | None:
        return next(filter(None, [at.fetch(part, folder) for at, part in self._split(tokens)]), None)

    def remove(self, tokens: Collection[str], elements: Mapping[str, Iterable[str]]) -> None:
        """`elements` names each token's logs."""
        for at, part in self._split(tokens):
            at.remove(part, [element for token in part for element in elements.get(token, ())])
        for token in tokens:
            self._known.pop(token, None)
            with suppress(OSError):
                (self._notes / token).unlink()

    def _split(self, tokens: Iterable[str]) -> list[tuple[Workdir, list[str]]]:
        parts = defaultdict(list)
        for token in tokens:
            parts[self.folder_of(token)].append(token)
        return [(Workdir(self._shell, folder), part) for folder, part in parts.items()]

    def _noted(self, token: str) -> str:
        if token not in self._known:
            with suppress(OSError):
                self._known[token] = os.readlink(self._notes / token)
        return self._known.get(token, "")
