"""The gateway's folders at a site. New jobs go to the site's `workdir`; others stay where they were sent."""

import json
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from backends.base import PermanentError, TransientError
from backends.batch.upload import Upload
from backends.batch.workdir import Trace, Workdir
from backends.credentials.files import write_private
from backends.transport.shell import Shell
from translators.runner.record import Record


class Workdirs:
    """Passes each of Workdir's calls to the folders that hold its tokens."""

    def __init__(self, shell: Shell, folder: str, notes: Path) -> None:
        self.current = Workdir(shell, folder)
        self._file = notes / "workdirs.json"  # every folder that jobs were sent to
        self._noted: list[str] = []
        with suppress(OSError, ValueError):
            self._noted = json.loads(self._file.read_bytes())
        self._former = [Workdir(shell, path) for path in self._noted if path != folder]
        self._elsewhere: dict[str, Workdir] | None = None
        self._looking = threading.Lock()

    @property
    def all(self) -> list[Workdir]:
        return [self.current, *self._former]

    def of(self, token: str) -> Workdir:
        return self._tokens_elsewhere().get(token, self.current)

    def note_use(self) -> None:
        """Call before a job can be in the current folder."""
        if self.current.folder not in self._noted:
            try:
                write_private(str(self._file), json.dumps([*self._noted, self.current.folder]).encode())
            except OSError as error:
                raise TransientError(f"can't write {self._file}: {error.strerror}") from None
            self._noted.append(self.current.folder)

    def stage(self, upload: Upload, elements: Mapping[str, str]) -> dict[str, Trace]:
        """A token that an earlier send left in a former folder moves, unless it has started there."""
        moving = self.close(token for token in elements if self.of(token) is not self.current)
        started = {token: trace for token, trace in moving.items() if not trace.is_closed}
        self.remove(moving.keys() - started.keys(), {token: trace.elements for token, trace in moving.items()})
        fresh = {token: element for token, element in elements.items() if token not in started}
        before = self.current.stage(upload, fresh) if fresh else {}
        self.note_use()
        return {**before, **started}

    def inspect(self, tokens: Iterable[str]) -> dict[str, Trace]:
        return defaultdict(Trace, (pair for at, part in self._split(tokens) for pair in at.inspect(part).items()))

    def close(self, tokens: Iterable[str]) -> dict[str, Trace]:
        return defaultdict(Trace, (pair for at, part in self._split(tokens) for pair in at.close(part).items()))

    def records(self, tokens: Iterable[str]) -> dict[str, Record | None]:
        return {token: record for at, part in self._split(tokens) for token, record in at.records(part).items()}

    def fetch(self, tokens: Iterable[str], folder: Path) -> PermanentError | None:
        return next(filter(None, [at.fetch(part, folder) for at, part in self._split(tokens)]), None)

    def remove(self, tokens: Collection[str], elements: Mapping[str, Iterable[str]]) -> None:
        """`elements` names each token's logs."""
        for at, part in self._split(tokens):
            at.remove(part, [element for token in part for element in elements.get(token, ())])
        for token in tokens:
            self._tokens_elsewhere().pop(token, None)

    def _split(self, tokens: Iterable[str]) -> Iterable[tuple[Workdir, list[str]]]:
        parts = defaultdict(list)
        for token in tokens:
            parts[self.of(token)].append(token)
        return parts.items()

    def _tokens_elsewhere(self) -> dict[str, Workdir]:
        """No token is ever added to a former folder, so one look is enough."""
        with self._looking:
            if self._elsewhere is None:
                self._elsewhere = {token: former for former in self._former for token in former.sandboxes()}
            return self._elsewhere
