"""What a pack tells of its members. It is the pack's stdout, and we keep a copy that grows as we read it.

pack HOST                           it has started; a pool may start it again
start TOKEN TIME                    written before the member runs
use TOKEN MEMORY DISK USER SYSTEM   the member's use so far
end TOKEN SIZE [WHY]                then a tar of that size. WHY is time, memory, stopped, or cut if the pack is ending
skip TOKEN                          the member was stopped before it started, and never will
closed                              no more members start
done                                nothing follows

Packs of earlier releases may still be running, so no entry may change its meaning.
"""

import io
import os
from pathlib import Path
from typing import IO, NamedTuple

from backends.base import Usage

CUT = "cut"

_LONGEST_LINE = 1000


class Result(NamedTuple):
    start: int  # of its tar, in the journal
    size: int
    why: str


class Journal:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.size = 0
        self.host = ""  # empty until the pack has started
        self.started: dict[str, Usage] = {}
        self.results: dict[str, Result] = {}
        self.skipped: set[str] = set()
        self.is_closed = self.is_done = False
        self._understood = 0

    def append(self, data: bytes) -> set[str] | None:
        """Add to our copy, and return what `catch_up` does."""
        with self.file.open("ab") as stream:
            stream.write(data)
        return self.catch_up()

    def catch_up(self) -> set[str] | None:
        """Read the entries that are whole by now. Return the members that changed; None if all may have."""
        if not self.file.exists():
            return set()
        changed, was = set(), (self.host, self.is_closed)
        with self.file.open("rb") as stream:
            self.size = os.fstat(stream.fileno()).st_size
            stream.seek(self._understood)
            while (line := stream.readline(_LONGEST_LINE)).endswith(b"\n"):
                words = line.decode(errors="replace").split()
                try:
                    if not self._take(words, stream):
                        break
                except ValueError:
                    break  # nothing after a damaged entry can be trusted
                changed.update(words[1:2])
                self._understood = stream.tell()
        return changed if was == (self.host, self.is_closed) else None

    def archive(self, result: Result) -> IO[bytes]:
        """Open the journal at the start of a member's tar, whose own end marks how far to read."""
        stream = self.file.open("rb")
        stream.seek(result.start)
        return stream

    def _take(self, words: list[str], stream: IO[bytes]) -> bool:
        match words:
            case ["pack", host]:
                self.results = {token: result for token, result in self.results.items() if result.why != CUT}
                self.started = {token: self.started[token] for token in self.results.keys() & self.started.keys()}
                self.host, self.is_closed, self.is_done = host, False, False
            case ["start", token, time]:
                self.started[token] = Usage(float(time), self.host)
            case ["use", token, memory, disk, user, system] if token in self.started:
                self.started[token] = Usage(
                    self.started[token].started, self.host, float(user), float(system), int(memory), int(disk)
                )
            case ["end", token, size, *why] if size.isdecimal():
                if stream.tell() + int(size) > self.size:
                    return False
                self.results[token] = Result(stream.tell(), int(size), "".join(why))
                stream.seek(int(size), io.SEEK_CUR)
            case ["skip", token]:
                self.skipped.add(token)
            case ["closed"]:
                self.is_closed = True
            case ["done"]:
                self.is_done = True
            case _:
                return False
        return True
