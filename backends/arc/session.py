"""Files in a job's session folder at the CE, moved in constant memory and taken up again where a transfer broke."""

import io
import os
import re
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING
from urllib.parse import quote

import requests

from backends.arc.connection import NETWORK_ERRORS, Broken
from backends.arc.rest import Rest, repeatable
from backends.base import HoldCode, PermanentError, TransientError
from backends.staging import abandoning
from backends.staging.files import unreadable_input

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

DELEGATED_PROXY = "user.proxy"  # ENV/PROXY's, with its private key
BLOCK = 1 << 18
PIECE = 64 << 20  # a broken upload repeats at most this much
_FRUITLESS_TRIES = 3


class JobGone(TransientError):
    """The CE no longer knows the job."""


class Session:
    def __init__(self, rest: Rest, id: str) -> None:
        self.rest = rest
        self.id = id

    def path(self, name: str) -> str:
        return f"jobs/{self.id}/session/{quote(os.fsencode(name))}"

    @repeatable
    def size(self, name: str) -> int | None:
        response = self.rest.connection.request("HEAD", self.path(name))
        return None if response.status_code == 404 else _length(self.rest.checked(response))

    def upload(self, name: str, file: IO[bytes], size: int) -> None:
        for start in range(0, size or 1, PIECE):
            self._put(name, _Piece(name, file, start, min(PIECE, size - start)), size)

    def open(self, name: str) -> IO[bytes] | None:
        """None if there is no such file. Reading raises TransientError rather than end early."""
        response = self.get(name)
        return None if response is None else io.BufferedReader(_Download(self, name, response), BLOCK)

    @repeatable
    def get(self, name: str, start: int = 0) -> requests.Response | None:
        headers = {"Range": f"bytes={start}-"} if start else {}
        response = self.rest.connection.request("GET", self.path(name), headers=headers, stream=True)
        if response.status_code == 404:
            response.raw.drain_conn()
            return None
        return self.rest.checked(response)

    @repeatable
    def _put(self, name: str, piece: "_Piece", size: int) -> None:
        headers = {"Content-Type": "application/octet-stream"}
        if len(piece) < size:
            headers["Content-Range"] = f"bytes {piece.start}-{piece.start + len(piece) - 1}/{size}"
        response = self.rest.connection.request("PUT", self.path(name), piece if size else b"", headers)
        if response.status_code == 404:
            raise JobGone(f"{self.rest.host} no longer knows job {self.id}")
        if response.status_code >= 300:
            raise Broken(f"{self.rest.host} would not take the input {name}: {response.status_code} {response.reason}")


class _Piece:
    """A request body of known length, which can be sent again."""

    def __init__(self, name: str, file: IO[bytes], start: int, length: int) -> None:
        self.start = start
        self._name = name
        self._file = file
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[bytes]:
        left = self._length
        self._file.seek(self.start)
        while left:
            abandoning.check()
            try:
                block = self._file.read(min(BLOCK, left))
            except OSError as error:  # must not pass for a network error
                raise unreadable_input(self._name, error) from None
            if not block:
                raise changed(self._name)
            left -= len(block)
            yield block


class _Download(io.RawIOBase):
    def __init__(self, session: Session, name: str, response: requests.Response) -> None:
        self._session = session
        self._name = name
        self._response = response
        self._size = _length(response)
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        abandoning.check()
        view = memoryview(buffer)
        for _ in range(_FRUITLESS_TRIES):
            if self._position == self._size:
                return 0
            try:
                block = self._response.raw.read(len(view))
                if block or self._size is None:
                    view[: len(block)] = block
                    self._position += len(block)
                    return len(block)
            except NETWORK_ERRORS:
                pass
            self._resume()
        raise self._broken()

    def close(self) -> None:
        self._response.close()
        super().close()

    def _resume(self) -> None:
        self._response.close()
        response = self._session.get(self._name, self._position)
        if response is None:
            raise self._broken()
        self._response = response
        span = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        start = int(span[1]) if span else 0
        if start != self._position or (self._size is not None and _length(response) != self._size - start):
            raise self._broken()

    def _broken(self) -> Broken:
        return Broken(f"the download of {self._name} from {self._session.rest.host} broke at byte {self._position}")


def changed(name: str) -> PermanentError:
    reason = f"the input {name} changed while it was being sent. Release the job to send it again."
    return PermanentError(reason, HoldCode.INPUT_TRANSFER)


def _length(response: requests.Response) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None
