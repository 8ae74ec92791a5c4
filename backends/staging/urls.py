"""The http(s) transfers that the gateway makes itself. Both are safe to repeat."""

import errno
import fcntl
import hashlib
import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from backends.base import HoldCode, PermanentError, TransientError
from backends.staging.files import CHUNK

if TYPE_CHECKING:
    import requests

SCHEMES = frozenset({"http", "https"})
TRIES = 3
FIRST_PAUSE = 0.5

_TIMEOUT = (20, 60)  # seconds to connect, and of silence
_PROBE_TIMEOUT = 10
_UNVERIFIED = "CERTIFICATE_VERIFY_FAILED"
_MAX_REDIRECTS = 5
_ERRNO_OF_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


def shown(location: str) -> str:
    """A URL without its password and query, either of which may be a credential."""
    if "://" not in location:
        return location
    return re.sub(r"(?<=://)[^/]*@", "", location, count=1).partition("?")[0]


def fetch(url: str, folder: Path, on_progress: Callable[[], None] = lambda: None) -> str:
    """The path of the URL's copy in `folder`, which is made once, however many ask at a time."""
    path = folder / hashlib.sha256(os.fsencode(url)).hexdigest()
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with open(path.with_suffix(".lock"), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                part = path.with_suffix(".part")
                try:
                    _repeat(
                        lambda: _get(url, part, on_progress),
                        f"can't fetch the input {shown(url)}",
                        HoldCode.INPUT_TRANSFER,
                    )
                    part.rename(path)
                finally:
                    part.unlink(missing_ok=True)
    return str(path)


def upload(path: str, url: str, on_progress: Callable[[], None] = lambda: None) -> None:
    _repeat(lambda: _put(path, url, on_progress), f"can't send an output to {shown(url)}", HoldCode.OUTPUT_TRANSFER)


def is_trusted_but_not_by(server: str, ca_folder: str) -> bool:
    """Whether the gateway can verify a server's certificate, and the CAs of this folder alone can't."""
    import requests

    def is_refused(session: requests.Session, verify: str | None) -> bool:
        try:
            with session:
                session.head(server, timeout=_PROBE_TIMEOUT, verify=verify)
        except (OSError, ValueError) as error:
            return _UNVERIFIED in str(error)
        return False

    return is_refused(requests.Session(), ca_folder) and not is_refused(_session(), None)


def _session() -> "requests.Session":
    from backends.staging.trust import trusting_session

    return trusting_session()


def _get(url: str, path: Path, on_progress: Callable[[], None]) -> None:
    on_progress()
    headers = {"Accept-Encoding": "identity"}
    with _session() as session, session.get(url, stream=True, timeout=_TIMEOUT, headers=headers) as response:
        _require(response, response.status_code in (200, 203, 204))
        with open(path, "wb") as file:
            # Undecoded, since servers label `.gz` files as gzip-encoded.
            while chunk := response.raw.read1(CHUNK, decode_content=False):
                file.write(chunk)
                on_progress()
            size = file.tell()
        promised = response.headers.get("Content-Length", "")
        if promised.isdecimal() and int(promised) != size:
            raise TransientError(f"{size} of {promised} bytes arrived")


class _Watched(io.FileIO):
    def __init__(self, path: str, on_progress: Callable[[], None]) -> None:
        super().__init__(path)
        self._on_progress = on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        self._on_progress()
        return super().read(size)


def _put(path: str, url: str, on_progress: Callable[[], None]) -> None:
    # Left to itself, requests follows most redirects without the body, and that would pass for success.
    for _ in range(_MAX_REDIRECTS):
        with _Watched(path, on_progress) as file, _session() as session:
            body = file if os.fstat(file.fileno()).st_size else b""
            with session.put(url, data=body, timeout=_TIMEOUT, allow_redirects=False, stream=True) as response:
                if not response.is_redirect or response.status_code == 303:
                    _require(response, 200 <= response.status_code < 300)
                    return
                target = urljoin(url, response.headers["Location"])
        if url.lower().startswith("https:") and not target.lower().startswith("https:"):
            raise PermanentError("the server redirects to an address without TLS")
        url = target
    raise PermanentError("the server redirects without end")


def _require(response: "requests.Response", good: bool) -> None:
    status = response.status_code
    if good:
        return
    text = f"the server answered {status} {response.reason}"
    if status in (408, 425, 429) or (status >= 500 and status not in (501, 505)):
        raise TransientError(text)
    raise PermanentError(text, subcode=_ERRNO_OF_STATUS.get(status, 0))


def _repeat(transfer: Callable[[], None], doing: str, code: int) -> None:
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        stop=tenacity.stop_after_attempt(TRIES),
        wait=tenacity.wait_exponential(multiplier=FIRST_PAUSE),
        reraise=True,
    )
    try:
        retrying(_classified, transfer)
    except TransientError as error:
        raise TransientError(f"{doing}: {error}; it will be tried again") from None
    except PermanentError as error:
        raise PermanentError(f"{doing}: {error}; check the URL and release the job", code, error.subcode) from None


def _classified(transfer: Callable[[], None]) -> None:
    """The libraries' own messages quote the whole URL, so none is passed on."""
    import requests
    import urllib3

    try:
        transfer()
    except (requests.TooManyRedirects, ValueError):
        raise PermanentError("the address, or one that it redirects to, can't be used") from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        if _UNVERIFIED in str(error):
            raise PermanentError(
                "the server's certificate is not trusted (see X509_CERT_DIR and REQUESTS_CA_BUNDLE)"
            ) from None
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        raise TransientError(getattr(cause, "strerror", None) or "the connection broke or fell silent") from None
