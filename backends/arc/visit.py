"""A running job's files, read from its session folder."""

import posixpath
from collections.abc import Sequence

from backends.arc.connection import NETWORK_ERRORS, Broken
from backends.arc.session import DELEGATED_PROXY, Session
from backends.base import Excerpt, PermanentError


class ArcVisit:
    def __init__(self, session: Session) -> None:
        self._session = session

    def read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        if posixpath.normpath(name) == DELEGATED_PROXY:
            raise PermanentError(f"{name} holds a private key, so it is not shown")
        # A CE ignores a range that counts from the end, and refuses one that starts there.
        size = self._session.size(name)
        if size is None:
            return None
        start = max(0, size - most) if start is None else min(start, size)
        if start == size:
            return Excerpt(b"", size)
        if (response := self._session.get(name, start)) is None:
            return None
        with response:
            if start and response.status_code != 206:
                raise PermanentError(f"{self._session.rest.host} sends no part of a file; wait for the job to end")
            try:
                data = response.raw.read(min(most, size - start))
            except NETWORK_ERRORS:
                raise Broken(f"the download of {name} from {self._session.rest.host} broke") from None
        return Excerpt(data, start + len(data))

    def enter(self, command: Sequence[str], terminal: bool) -> int:
        raise PermanentError(
            "an ARC CE gives no shell in a job. `gridgate tail` shows its files as it runs, and "
            "`gridgate submit -interactive --site local FILE` gives a shell among the same inputs here"
        )
