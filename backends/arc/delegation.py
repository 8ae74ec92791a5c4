"""The one delegated proxy that all jobs of a login share at a CE."""

import json
import threading
from contextlib import suppress
from pathlib import Path

from backends.arc.connection import file_stamp
from backends.arc.rest import Rest
from backends.base import TransientError
from backends.credentials.files import PROXY_CURE, write_private


class Delegation:
    def __init__(self, rest: Rest, proxy_file: str, folder: Path) -> None:
        self._rest = rest
        self._proxy_file = proxy_file
        self._file = folder / "delegation.json"
        self._lock = threading.Lock()

    def current(self) -> str:
        """An id that is good now. The CE takes jobs with a stale id without a word, so it is renewed to prove it."""
        with self._lock:
            id, _ = self._load()
            if fresh := (id and self._delegate(id)) or self._delegate(""):
                return fresh
        raise TransientError(f"{self._rest.host} lost a delegation that it had just made")

    def follow_proxy(self) -> None:
        """Pass a renewed proxy on to the jobs at the CE. A failure is tried again next time."""
        with self._lock, suppress(TransientError):
            id, stamp = self._load()
            if id and stamp != file_stamp(self._proxy_file) and not self._delegate(id):
                self._file.unlink(missing_ok=True)

    def _delegate(self, id: str) -> str | None:
        from backends.credentials import proxies, signing

        stamp = file_stamp(self._proxy_file)
        proxies.proxy_info(self._proxy_file).require_fresh(PROXY_CURE)
        if not (info := self._rest.delegation_request(id)):
            return None
        id, request = info
        try:
            chain = signing.sign_request(request, self._proxy_file)
        except ValueError as error:
            raise TransientError(f"can't sign the delegation request of {self._rest.host}: {error}") from None
        if not self._rest.delegate(id, chain):
            return None
        try:
            write_private(str(self._file), json.dumps([id, stamp]).encode())
        except OSError as error:
            raise TransientError(f"can't write {self._file}: {error.strerror}") from None
        return id

    def _load(self) -> tuple[str, object]:
        """The id, and which version of the proxy file it holds."""
        try:
            id, stamp = json.loads(self._file.read_bytes())
        except (OSError, ValueError, TypeError):
            return "", None
        return str(id), stamp
