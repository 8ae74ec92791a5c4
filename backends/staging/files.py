"""What all of staging does with this machine's files."""

import errno
import os
import posixpath
import stat
from urllib.parse import unquote

from backends.base import Excerpt, HoldCode, PermanentError, SiteError, TransientError
from backends.staging import abandoning
from translators.classad import classads
from translators.job import MIB, Job, divide_up, url_scheme
from translators.reasons import Cause

CHUNK = 1 << 20
IS_FOLDER = "it is a folder, and this protocol brings only files"

_SIZE_LIMITS = {"max_transfer_input_mb": "MaxTransferInputMB", "max_transfer_output_mb": "MaxTransferOutputMB"}
_TRANSIENT = frozenset(
    {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ETIMEDOUT}
)


def failure(doing: str, error: OSError, code: int, cause: Cause = Cause.OTHER) -> SiteError:
    """The error for a failed file operation. A full disk or a file server's hiccup is transient, and holds no job."""
    text = f"{doing}: {error.strerror or error}"
    if error.errno in _TRANSIENT:
        cure = "free some space, and " if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        return TransientError(f"{text}; {cure}it will be tried again")
    return PermanentError(f"{text}; put that right and release the job", code, error.errno or 0, cause=cause)


def unreadable_input(path: str, error: OSError) -> SiteError:
    return failure(f"can't read the input {path}", error, HoldCode.INPUT_TRANSFER)


def size_limit(job: Job, command: str) -> float | None:
    """The bytes that `max_transfer_input_mb` or `max_transfer_output_mb` allows; None for any number."""
    limit = classads.evaluate(job.ad.value(_SIZE_LIMITS[command]), job.ad)
    return limit * MIB if isinstance(limit, int | float) and limit >= 0 else None


def over_limit(job: Job, command: str, size: int, code: int) -> PermanentError | None:
    if (limit := size_limit(job, command)) is None or size <= limit:
        return None
    cause = f"the job's files have {divide_up(size, MIB)} MiB, and its {command} allows {limit / MIB:g}"
    return PermanentError(f"{cause}; raise {_SIZE_LIMITS[command]} and release it", code)


def local_path(location: str) -> str:
    """The path that a path or a `file://` URL names; empty for any other URL, or a file of another host."""
    scheme = url_scheme(location)
    if not scheme:
        return location
    host, slash, path = location[len("file://") :].partition("/")
    if scheme != "file" or host not in ("", "localhost"):
        return ""
    return unquote(slash + path, errors="surrogateescape")


def stays_inside(name: str) -> bool:
    return "\0" not in name and not posixpath.isabs(name) and ".." not in name.split("/")


def copy_file(source: str, destination: str, mode: int) -> None:
    """Copy into a new file."""
    reader = os.open(source, os.O_RDONLY)
    try:
        writer = os.open(destination, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            os.fchmod(writer, mode)
            while chunk := os.read(reader, CHUNK):
                abandoning.check()
                while chunk:
                    chunk = chunk[os.write(writer, chunk) :]
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def read_file(path: str, limit: int) -> bytes:
    """At most `limit` bytes; none if the file is not there."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    try:
        return os.read(descriptor, min(limit, os.fstat(descriptor).st_size))
    finally:
        os.close(descriptor)


def read_part(path: str, start: int | None, most: int) -> Excerpt | None:
    """As `Visit.read`, for a file of this machine."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe must not hang us
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        start = max(0, status.st_size - most) if start is None else min(start, status.st_size)
        data = os.pread(descriptor, min(most, status.st_size - start), start)
    finally:
        os.close(descriptor)
    return Excerpt(data, start + len(data))
