"""Finding our jobs at a CE by their token, and removing those whose id was lost.

ARC has no idempotency key, and goes on creating jobs after the client has hung up. Such a stray never runs, since its
spec is never sent, but it may appear after we have looked for it. So a token whose answer was lost stays *in doubt*
for a while, as a file, and polls and clean-ups look again, about once a minute.
"""

import re
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from backends.arc import states
from backends.arc.connection import in_parallel
from backends.arc.rest import Rest
from backends.base import Attempt, Context, SiteError, TransientError

DOUBT_SECONDS = 900
LOOK_PAUSE = 60.0  # a look lists our jobs, which is hard work for a large CE
_STRAY_STATES = (*states.EARLY, "FAILED", "KILLED", "WIPED")


class Strays:
    def __init__(self, rest: Rest, context: Context) -> None:
        self._rest = rest
        self._ids = context.folder / "ids"  # a file for each token, holding the id that the CE gave it
        self._doubts = context.folder / "doubts"  # an empty file for each token
        self._token = re.compile(rf"(?<![0-9a-f]){re.escape(context.gateway_id)}[0-9a-f]{{16}}(?![0-9a-f])")
        self._tokens: dict[str, str] = {}  # by id; empty for a job that is not ours
        self._unnamed: set[str] = set()  # seen once with no name, which a record that is being rewritten lacks too
        self._looked: tuple[float, set[str]] = 0, set()  # when, and at which doubts

    def created(self, token: str, id: str) -> None:
        self._tokens[id] = token
        with suppress(OSError):  # without the note, the job is still found by its name
            _write(self._ids / token, id + "\n")

    def known_id(self, token: str) -> str:
        with suppress(OSError):
            id, complete, _ = (self._ids / token).read_text().partition("\n")
            return id if complete else ""
        return ""

    def doubt(self, tokens: Collection[str]) -> None:
        try:
            for token in tokens:
                _write(self._doubts / token, "")
        except OSError as error:
            raise TransientError(f"can't write to {self._doubts}: {error.strerror}") from None

    def find(self, tokens: Collection[str]) -> dict[str, str]:
        found = {token: id for token in tokens if (id := self.known_id(token))}
        if lost := set(tokens) - found.keys():
            self.doubt(lost)
            waiting = self._identify(self._rest.states(states.EARLY))
            found |= {token: id for id, token in waiting.items() if token in lost}
        return found

    def remove(self, attempts: Sequence[Attempt]) -> None:
        """Remove these attempts' jobs, and any duplicates."""
        ids = {each.token: each.remote_id or self.known_id(each.token) for each in attempts}
        self.doubt([token for token, id in ids.items() if not id])
        self._remove([id for id in ids.values() if id])
        for token, id in ids.items():
            self._tokens.pop(id, None)
            with suppress(OSError):
                if (self._doubts / token).exists():
                    (self._doubts / token).rename(self._doubts / f"{token}.over")
                (self._ids / token).unlink()
        self.reap()

    def reap(self, attempts: Sequence[Attempt] = ()) -> None:
        """Remove jobs of doubted tokens: all for an attempt that is over, all but the stored one for `attempts`."""
        kept = {each.token: each.remote_id for each in attempts}
        doubts = {file.stem: file for file in self._doubts.glob("*") if file.suffix or file.name in kept}
        looked_at, seen = self._looked
        names = {file.name for file in doubts.values()}
        if not doubts or (names <= seen and time.monotonic() < looked_at + LOOK_PAUSE):
            return
        self._looked = time.monotonic(), seen | names
        began, ours = time.time(), set(kept.values())
        suspects = [id for id in self._rest.states(_STRAY_STATES) if id not in ours]
        self._remove([id for id, token in self._identify(suspects).items() if token in doubts])
        for file in doubts.values():
            with suppress(OSError):
                if began - file.stat().st_mtime > DOUBT_SECONDS:
                    file.unlink()

    def sweep(self, keep: Callable[[str], bool]) -> list[str]:
        # The CE's list can miss a job that is changing state just then.
        noted = {id: file.name for file in self._ids.glob("*") if (id := self.known_id(file.name))}
        ours = noted | self._identify(self._rest.states(states.ALL))
        unwanted = {id: token for id, token in ours.items() if not keep(token)}
        self._remove(list(unwanted))
        for token in unwanted.values():
            with suppress(OSError):
                (self._ids / token).unlink()
        return list(unwanted)

    def _remove(self, ids: list[str]) -> None:
        self._rest.control("kill", ids)  # `clean` alone would let a job run to its end
        self._rest.control("clean", ids)

    def _identify(self, ids: Collection[str]) -> dict[str, str]:
        """The tokens of those jobs that are this gateway's. The bulk call often lacks a new job's name."""
        names = {
            id: item.element.findtext(".//{*}ComputingActivity/{*}Name")
            for id, item in self._rest.act("info", [id for id in ids if id not in self._tokens]).items()
            if item.status != "404"
        }
        unnamed = [id for id, name in names.items() if not name]
        for id, record in zip(unnamed, in_parallel(self._rest.record, unnamed), strict=True):
            if isinstance(record, SiteError):
                raise record
            names[id] = record.get("jobname", "") if record else None
        for id, name in names.items():
            if name == "" and id not in self._unnamed:
                self._unnamed.add(id)
            elif name is not None:
                self._tokens[id] = "".join(self._token.findall(name)[-1:])
        return {id: token for id in ids if (token := self._tokens.get(id))}


def _write(file: Path, content: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content)
