"""One try at an HTTP or WebDAV transfer."""

import errno
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from backends.base import PermanentError, TransientError
from backends.credentials.tokens import read_token
from backends.staging.access import Credential
from backends.staging.files import CHUNK, IS_FOLDER
from backends.staging.trust import NOT_TRUSTED, trusting_session
from translators.job import url_scheme

_TIMEOUT = (20, 60)  # seconds to connect, and of silence
_PROBE_TIMEOUT = 10
_UNVERIFIED = "CERTIFICATE_VERIFY_FAILED"
_REFUSES_US = re.compile("CERTIFICATE_REQUIRED|ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_)")
_COLLECTION = re.compile(rb"<(\w+:)?collection\b")
_MAX_REDIRECTS = 5
_MOST_FOLDERS = 50
_ERRNO_OF_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
# `davs` is https, a service's name may lead, and ARC's options may follow the port.
_START = re.compile(r"(?:[^:/]*\+)?(?:dav|http)(s?)://([^/;?]*)(?:;[^/?@]*(?=[/?]|$))?", re.IGNORECASE)


def is_trusted_but_not_by(server: str, ca_folder: str) -> bool:
    """Whether the gateway can verify a server's certificate, and the CAs of this folder alone can't."""

    def is_refused(session: requests.Session, verify: str | None) -> bool:
        try:
            with session:
                session.head(server, timeout=_PROBE_TIMEOUT, verify=verify)
        except (OSError, ValueError) as error:
            return _UNVERIFIED in str(error)
        return False

    return is_refused(requests.Session(), ca_folder) and not is_refused(trusting_session(), None)


def get(url: str, path: Path, credential: Credential, on_progress: Callable[[], None]) -> None:
    on_progress()
    headers = {"Accept-Encoding": "identity", **_bearer(credential)}
    with (
        _session(credential) as session,
        session.get(_http(url), stream=True, timeout=_TIMEOUT, headers=headers) as response,
    ):
        _require(response, response.status_code in (200, 203, 204))
        if _is_dav(url) and _is_collection(session, _http(url), _bearer(credential)):
            raise PermanentError(IS_FOLDER, subcode=errno.EISDIR)  # what came is a page that lists it
        with open(path, "wb") as file:
            # Undecoded, since servers label `.gz` files as gzip-encoded.
            while chunk := response.raw.read1(CHUNK, decode_content=False):
                file.write(chunk)
                on_progress()
            size = file.tell()
        promised = response.headers.get("Content-Length", "")
        if promised.isdecimal() and int(promised) != size:
            raise TransientError(f"{size} of {promised} bytes arrived")


def put(url: str, path: Path, credential: Credential, on_progress: Callable[[], None]) -> None:
    with _session(credential) as session:
        response = _put(session, _http(url), path, _bearer(credential), on_progress)
        if response.status_code == 409 or (response.status_code == 404 and _is_dav(url)):
            _make_folders(session, _http(url), _bearer(credential))
            response = _put(session, _http(url), path, _bearer(credential), on_progress)
        _require(response, 200 <= response.status_code < 300)


def error_for(status: int, reason: str) -> TransientError | PermanentError:
    text = f"the server answered {status} {reason}"
    if status in (408, 425, 429) or (status >= 500 and status not in (501, 505)):
        return TransientError(text)
    return PermanentError(text, subcode=_ERRNO_OF_STATUS.get(status, 0))


class _Watched(io.FileIO):
    def __init__(self, path: Path, on_progress: Callable[[], None]) -> None:
        super().__init__(path)
        self._on_progress = on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        self._on_progress()
        return super().read(size)


def _put(
    session: requests.Session, url: str, path: Path, headers: dict[str, str], on_progress: Callable[[], None]
) -> requests.Response:
    # Left to itself, requests follows most redirects without the body, and that would pass for success.
    for _ in range(_MAX_REDIRECTS):
        with _Watched(path, on_progress) as file:
            body = file if os.fstat(file.fileno()).st_size else b""
            try:
                response = session.put(url, body, headers=headers, timeout=_TIMEOUT, allow_redirects=False, stream=True)
            except requests.ConnectionError:
                if (refusal := _early_answer(session, url, path, headers) if file.tell() else None) is None:
                    raise
                response = refusal
            response.close()
        if not response.is_redirect or response.status_code == 303:
            return response
        target = urljoin(url, response.headers["Location"])
        if url.lower().startswith("https:") and not target.lower().startswith("https:"):
            raise PermanentError("the server redirects to an address without TLS")
        url, headers = target, headers if urlsplit(target).netloc == urlsplit(url).netloc else {}
    raise PermanentError("the server redirects without end")


def _early_answer(session: requests.Session, url: str, path: Path, headers: dict[str, str]) -> requests.Response | None:
    """A server that refuses or redirects a large file hangs up before we read why. So ask again with no body."""
    request = session.prepare_request(requests.Request("PUT", url, headers | {"Expect": "100-continue"}))
    request.headers["Content-Length"] = str(path.stat().st_size)
    settings = session.merge_environment_settings(url, {}, True, None, None)
    with suppress(requests.RequestException):
        response = session.send(request, timeout=_PROBE_TIMEOUT, allow_redirects=False, **settings)
        return response if response.status_code >= 300 else None
    return None


def _make_folders(session: requests.Session, url: str, headers: dict[str, str]) -> None:
    """From the top down. Those that exist refuse, and the PUT that follows tells if one is still missing."""
    parts = urlsplit(url)
    names = parts.path.split("/")[:-1][:_MOST_FOLDERS]
    for end in range(2, len(names) + 1):
        folder = parts._replace(path="/".join(names[:end]) + "/").geturl()
        session.request("MKCOL", folder, headers=headers, timeout=_TIMEOUT, allow_redirects=False, stream=True).close()


def _is_collection(session: requests.Session, url: str, headers: dict[str, str]) -> bool:
    with session.request("PROPFIND", url, headers=headers | {"Depth": "0"}, timeout=_TIMEOUT, stream=True) as response:
        return response.status_code == 207 and bool(_COLLECTION.search(response.raw.read(CHUNK, decode_content=True)))


def _is_dav(url: str) -> bool:
    return "dav" in url_scheme(url)


def _http(url: str) -> str:
    return _START.sub(r"http\1://\2", url, count=1)


def _bearer(credential: Credential) -> dict[str, str]:
    return {"Authorization": f"Bearer {read_token(credential.token)}"} if credential.token else {}


def _require(response: requests.Response, good: bool) -> None:
    if not good:
        raise error_for(response.status_code, response.reason)


@contextmanager
def _session(credential: Credential) -> Iterator[requests.Session]:
    """The libraries' own messages quote the whole URL, so none is passed on."""
    try:
        with trusting_session() as session:
            session.cert = credential.proxy or None
            yield session
    except (requests.TooManyRedirects, ValueError):
        raise PermanentError("the address, or one that it redirects to, can't be used") from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        if _UNVERIFIED in str(error):
            raise PermanentError(NOT_TRUSTED) from None
        if _REFUSES_US.search(str(error)):
            raise PermanentError("the server wants a certificate that it accepts", subcode=errno.EACCES) from None
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        raise TransientError(getattr(cause, "strerror", None) or "the connection broke or fell silent") from None
