"""The transfers to and from URLs that the gateway makes itself. Both are safe to repeat."""

import errno
import fcntl
import functools
import hashlib
import importlib.util
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from backends.base import HoldCode, PermanentError, TransientError
from backends.staging.access import Access, Credential
from backends.staging.files import IS_FOLDER
from translators.job import url_scheme
from translators.runner.urls import AT_GATEWAY

TRIES = 3
FIRST_PAUSE = 0.5
INSTALL = "install gridgate with its extra `storage`, as in pip install 'gridgate[storage]'"

_NO_ACCESS = Access()


def shown(location: str) -> str:
    """A URL without its password and query, either of which may be a credential."""
    if "://" not in location:
        return location
    return re.sub(r"(?<=://)[^/]*@", "", location, count=1).partition("?")[0]


@functools.lru_cache(64)
def can_move(scheme: str) -> bool:
    """Whether the gateway knows the scheme, and has its client."""
    return scheme in AT_GATEWAY and (not AT_GATEWAY[scheme] or importlib.util.find_spec(AT_GATEWAY[scheme]) is not None)


def fetch(url: str, folder: Path, on_progress: Callable[[], None] = lambda: None, access: Access = _NO_ACCESS) -> str:
    """The path of the URL's copy in `folder`, which is made once, however many ask at a time."""
    path = folder / hashlib.sha256(os.fsencode(url)).hexdigest()
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with open(path.with_suffix(".lock"), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                part = path.with_suffix(".part")
                transfer = functools.partial(_move, "get", url, part, access, on_progress)
                try:
                    _discard(part)
                    _repeat(transfer, f"can't fetch the input {shown(url)}", HoldCode.INPUT_TRANSFER)
                    part.rename(path)
                finally:
                    _discard(part)
    return str(path)


def upload(path: str, url: str, on_progress: Callable[[], None] = lambda: None, access: Access = _NO_ACCESS) -> None:
    transfer = functools.partial(_move, "put", url, Path(path), access, on_progress)
    _repeat(transfer, f"can't send an output to {shown(url)}", HoldCode.OUTPUT_TRANSFER)


def _discard(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


def _move(direction: str, url: str, path: Path, access: Access, on_progress: Callable[[], None]) -> None:
    """Try each credential in turn. If none works and one has expired, the error is transient."""
    scheme, refusals, faults = url_scheme(url), [], []
    if not can_move(scheme):
        raise PermanentError(f"the gateway has no client for it ({INSTALL})")
    if direction == "get" and scheme.startswith("s3") and url.endswith("/"):
        raise PermanentError(IS_FOLDER, subcode=errno.EISDIR)
    for credential in access.to_try(scheme):
        if fault := credential.fault():
            faults.append(fault)
            continue
        try:
            return _move_as(credential, direction, url, path, access, on_progress)
        except PermanentError as error:
            if error.subcode != errno.EACCES:
                raise
            refusals.append(str(error))
    if faults:
        raise TransientError(faults[0].rstrip("."))
    is_s3 = scheme.startswith("s3")
    if access.key_file if is_s3 else access.proxy or access.token:
        advice = f"the job's {'keys are' if is_s3 else 'proxy or token is'} not accepted for it"
    else:
        keys = "aws_access_key_id_file and aws_secret_access_key_file"
        advice = f"if it is private, name {keys if is_s3 else 'x509userproxy or scitokens_file'}"
    raise PermanentError(f"{refusals[0]} ({advice})", subcode=errno.EACCES)


def _move_as(
    credential: Credential, direction: str, url: str, path: Path, access: Access, on_progress: Callable[[], None]
) -> None:
    from backends.staging import storage, web

    if AT_GATEWAY[url_scheme(url)]:
        storage.transfer(direction, url, path, credential, access, on_progress)
    else:
        (web.get if direction == "get" else web.put)(url, path, credential, on_progress)


def _repeat(transfer: Callable[[], None], doing: str, code: int) -> None:
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        stop=tenacity.stop_after_attempt(TRIES),
        wait=tenacity.wait_exponential(multiplier=FIRST_PAUSE),
        reraise=True,
    )
    try:
        retrying(transfer)
    except TransientError as error:
        raise TransientError(f"{doing}: {error}; it will be tried again") from None
    except PermanentError as error:
        raise PermanentError(f"{doing}: {error}; check the URL and release the job", code, error.subcode) from None
