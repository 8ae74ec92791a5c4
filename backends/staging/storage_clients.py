"""The process that makes one transfer with a storage protocol's own client. See storage.py."""

import errno
import json
import os
import re
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from backends.credentials.tokens import read_token
from translators.errors import GridgateError
from translators.job import url_scheme
from translators.runner.urls import AT_GATEWAY, decoded
from translators.text import read_text

_OSDF = "osg-htc.org"
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS)
# XRootD's numbers: for what a server answers, and for the client's own faults.
_XROOTD_ERRNOS = {3010: errno.EACCES, 3030: errno.EACCES, 3011: errno.ENOENT, 3016: errno.EISDIR}
_XROOTD_PASSING = (3007, 3008, 3009, 3012, 3014, 3021, 3024, 3034, 3035)
_XROOTD_TLS, _XROOTD_LOGIN, _XROOTD_ANSWER = 110, (203, 204), 400


class _Request(NamedTuple):
    direction: str
    url: str
    path: str
    proxy: str
    token: str
    key_file: str
    secret_file: str
    region: str
    bundle: str
    ca_folder: str


class _Answer(NamedTuple):
    kind: str  # done, status, disk, untrusted, passing or lasting
    text: str = ""
    number: int = 0  # an HTTP status, or an errno


_DONE = _Answer("done")


def _progress(*_: object) -> None:
    os.write(1, b".")


def _xrootd(request: _Request) -> _Answer:
    os.environ |= {
        "X509_CERT_DIR": request.ca_folder,
        "X509_CERT_FILE": request.bundle,
        "XrdSecPROTOCOL": "ztn" if request.token else "gsi" if request.proxy else "krb5,unix",
        "XrdSecGSICREATEPROXY": "0",
        "XRD_CONNECTIONRETRY": "1",
        "XRD_CONNECTIONWINDOW": "20",
        **({"X509_USER_PROXY": request.proxy} if request.proxy else {}),
        **({"BEARER_TOKEN": read_token(request.token)} if request.token else {}),
    }
    from XRootD import client

    has_begun = threading.Event()

    def note_progress(*_: object) -> None:
        has_begun.set()
        _progress()

    # With one slash the path would be taken as relative, which servers refuse.
    url = re.sub(r"^(\w+://[^/;]*)[^/]*/+", r"\1//", request.url)
    with open(request.path, "wb" if request.direction == "get" else "rb") as file:
        here = f"file://localhost/proc/self/fd/{file.fileno()}"  # the client would read a `?` in a name as a query
        copy, watcher = client.CopyProcess(), client.utils.CopyProgressHandler()
        watcher.update = note_progress
        copy.add_job(*((url, here) if request.direction == "get" else (here, url)), force=True, mkdir=True)
        if (status := copy.prepare()).ok:
            status, results = copy.run(watcher)
            status = results[0]["status"] if results else status
    if status.ok:
        return _DONE
    text = re.sub(r"^\[\w+\] ", "", status.message)
    if status.code == _XROOTD_TLS and not has_begun.is_set():  # its message does not name the cause
        return _Answer("untrusted")
    if status.code in _XROOTD_LOGIN:
        return _Answer("lasting", text, errno.EACCES)
    if status.code == _XROOTD_ANSWER and status.errno not in _XROOTD_PASSING:
        return _Answer("lasting", text, _XROOTD_ERRNOS.get(status.errno, 0))
    return _Answer("passing", text)


def _s3(request: _Request) -> _Answer:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    import boto3
    import botocore.config
    import botocore.exceptions

    endpoint, region, bucket, key = s3_address(request.url)
    keys = [read_text(path).strip() for path in (request.key_file, request.secret_file) if path]
    settings = botocore.config.Config(
        signature_version="s3v4" if keys else botocore.UNSIGNED,
        retries={"total_max_attempts": 1},
        s3={"addressing_style": "path" if endpoint else "auto"},
        request_checksum_calculation="when_required",  # many stores other than Amazon's know none
    )
    login = dict(zip(("aws_access_key_id", "aws_secret_access_key"), keys, strict=False))
    region = request.region or region or "us-east-1"
    store = boto3.client("s3", region, endpoint_url=endpoint, verify=request.bundle, config=settings, **login)
    try:
        with open(request.path, "wb" if request.direction == "get" else "rb") as file:
            if request.direction == "get":
                store.download_fileobj(bucket, key, file, Callback=_progress)
            else:
                store.upload_fileobj(file, bucket, key, Callback=_progress)
    except botocore.exceptions.ClientError as error:
        status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code", "")
        return _status(status, "" if code.isdecimal() else code)
    except botocore.exceptions.ParamValidationError:
        return _Answer("lasting", "it names no bucket and key; write s3://HOST/BUCKET/KEY or s3://BUCKET/KEY")
    return _DONE


def s3_address(url: str) -> tuple[str | None, str, str, str]:
    """The endpoint, region, bucket and key. As in HTCondor, a first part with no dot is a bucket at Amazon."""
    scheme, (host, _, path) = url_scheme(url), url.partition("://")[2].partition("/")
    path = decoded(scheme, path)
    if amazon := re.fullmatch(r"(?:(.+)\.)?s3(?:[.-]([\w-]+))?\.amazonaws\.com", host):
        bucket, key = (amazon[1], path) if amazon[1] else path.partition("/")[::2]
        return None, amazon[2] or "", bucket, key
    if scheme == "s3" and not re.search("[.:]", host):
        return None, "", host, path
    return f"{scheme.partition('+')[2] or 'https'}://{host}", "", *path.partition("/")[::2]


def _pelican(request: _Request) -> _Answer:
    # With a `pelican` on the PATH, the client would start it to ask for a token on a terminal.
    os.environ |= {"SSL_CERT_FILE": request.bundle, "PATH": ""}
    import aiohttp
    import fsspec
    from pelicanfs import PelicanFileSystem

    parts, outcomes = urlsplit(request.url), list[Any]()
    if url_scheme(request.url).endswith("pelican"):
        federation, path = parts.netloc, parts.path
    else:
        federation = os.environ.get("PELICAN_FEDERATION_DISCOVERYURL", _OSDF).rpartition("://")[2].rstrip("/")
        path = "/" + (parts.netloc + parts.path).lstrip("/")
    options = {option.partition("=")[0] for option in parts.query.split("&") if option}
    if unknown := options - {"recursive", "directread"}:
        return _Answer("lasting", f"the gateway does not know its option `{min(unknown)}`")

    async def note(_session: object, _context: object, event: Any) -> None:
        outcomes.append(event.response.status if hasattr(event, "response") else event.exception)

    # The client says only that no server would do, and not why.
    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(note)
    trace.on_request_exception.append(note)
    headers = {"Authorization": f"Bearer {read_token(request.token)}"} if request.token else {}
    session = {"trace_configs": [trace], "timeout": aiohttp.ClientTimeout(), "trust_env": True}
    store = PelicanFileSystem(
        f"pelican://{federation}", direct_reads="directread" in options, headers=headers, client_kwargs=session
    )
    watcher = fsspec.Callback(hooks={"progress": lambda *_, **__: _progress()})
    try:
        if request.direction == "put":
            size = {"Content-Length": str(os.path.getsize(request.path))}
            store.put_file(request.path, path, callback=watcher, headers=headers | size)
        elif "recursive" in options and store.isdir(path):
            for name in store.find(path):
                _get_within(Path(request.path), name.partition(path.rstrip("/") + "/")[2], name, store, watcher)
        else:
            store.get_file(path, request.path, callback=watcher)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
            raise
        last = outcomes[-1] if outcomes else error
        return (
            _status(last)
            if isinstance(last, int) and last >= 400
            else _failure(error if isinstance(last, int) else last)
        )
    return _DONE


def _get_within(folder: Path, inner: str, name: str, store: Any, watcher: object) -> None:
    """The server chose the name."""
    target = folder / decoded("https", inner)
    if inner and ".." not in target.parts and target.is_relative_to(folder):
        target.parent.mkdir(parents=True, exist_ok=True)
        store.get_file(name, str(target), callback=watcher)


def _status(status: int, text: str = "") -> _Answer:
    return _Answer("status", text or next((each.phrase for each in HTTPStatus if each == status), ""), status)


def _failure(error: Exception) -> _Answer:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return _Answer("untrusted")
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return _Answer("disk", number=error.errno or 0)
    if isinstance(error, GridgateError):
        return _Answer("lasting", str(error))
    # The message of a faulty header or key would quote it.
    if isinstance(error, ValueError | TypeError):
        return _Answer("lasting", f"its client can't use the address or the credential ({type(error).__name__})")
    return _Answer("passing", f"the connection failed ({type(error).__name__})")


_CLIENTS: dict[str, Callable[[_Request], _Answer]] = {"XRootD": _xrootd, "boto3": _s3, "pelicanfs": _pelican}


def _leave_with_the_agent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    request = _Request(**json.loads(sys.stdin.readline()))
    threading.Thread(target=_leave_with_the_agent, daemon=True).start()
    try:
        answer = _CLIENTS[AT_GATEWAY[url_scheme(request.url)]](request)
    except Exception as error:
        answer = _failure(error)
    os.write(1, json.dumps(answer._asdict()).encode() + b"\n")


if __name__ == "__main__":
    main()
