"""Tar streams to and from a site, in constant memory."""

import io
import os
import posixpath
import shutil
import tarfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Self

from backends.base import HoldCode, PermanentError, TransientError
from backends.staging import abandoning
from backends.staging.files import CHUNK, copy_file, failure, stays_inside, unreadable_input
from translators.translation import Document, StagedFile


def add_to_archive(
    tar: tarfile.TarFile, files: Iterable[StagedFile], documents: Iterable[Document] = (), prefix: str = ""
) -> None:
    """Add members under the folder `prefix`. A failure to write the archive is the caller's OSError."""
    now = int(time.time())

    def member(name: str, mode: int, size: int = 0) -> tarfile.TarInfo:
        info = tarfile.TarInfo(posixpath.join(prefix, name))
        # A little in the past, or a site whose clock is behind warns of every file.
        info.mode, info.size, info.mtime = mode, size, now - 60
        return info

    for file in files:
        info = member(file.name, file.mode, file.size)
        if file.is_folder:
            info.type, info.size = tarfile.DIRTYPE, 0
            tar.addfile(info)
            continue
        with _opened(file) as reader:
            tar.addfile(info, abandoning.Checked(reader))
    for document in documents:
        content = document.content
        tar.addfile(member(document.name, 0o600, len(content)), io.BytesIO(content))


def unpack(stream: IO[bytes], folder: Path) -> None:
    """Unpack files and folders, and nothing else. No link is ever made, so no later member can be led outside."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictMember, bufsize=64 * 1024) as tar:
            while member := tar.next():
                _extract(tar, member, folder)
                tar.members.clear()  # type: ignore[attr-defined]
    except (tarfile.TarError, EOFError, ConnectionError, TimeoutError) as error:
        raise TransientError(
            f"the outputs arrived cut short or damaged ({error}); they will be fetched again"
        ) from None
    except OSError as error:
        if not error.errno:  # not the file system's, so the stream's
            raise TransientError("the download of the outputs broke; they will be fetched again") from error
        raise failure(f"can't unpack the outputs in {folder}", error, HoldCode.OUTPUT_TRANSFER) from None


def is_whole(path: str) -> bool:
    try:
        with tarfile.open(path, "r:", tarinfo=_StrictMember) as tar:
            tar.getmembers()
    except tarfile.TarError:
        return False
    return True


@contextmanager
def _opened(file: StagedFile) -> Iterator[IO[bytes]]:
    changed = TransientError(f"the input {file.source} changed while it was being sent; it will be sent again")
    try:
        descriptor = os.open(file.source, os.O_RDONLY)
    except OSError as error:
        raise unreadable_input(file.source, error) from None
    with open(descriptor, "rb") as reader:
        try:
            yield reader
        finally:
            if os.fstat(descriptor).st_size != file.size:
                raise changed


class _StrictMember(tarfile.TarInfo):
    """tarfile takes a stream that stops between two members for a whole one; only a block of zeros ends ours."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    for name in (member.name, member.linkname) if member.islnk() else (member.name,):
        if not stays_inside(name):
            cause = f"the site sent a file named {name!r}, which leads out of the job's folder; tell the site's admin"
            raise PermanentError(cause, HoldCode.OUTPUT_TRANSFER)
    path = folder / member.name
    if member.isdir():
        path.mkdir(parents=True, exist_ok=True)
    elif member.islnk():  # tar's way to send a file that it has met before
        original = folder / member.linkname
        if original != path and original.is_file():
            _make_room(path)
            copy_file(str(original), str(path), original.stat().st_mode & 0o777)
    elif member.isreg() and (reader := tar.extractfile(member)):
        _make_room(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as writer:
            os.fchmod(writer.fileno(), member.mode & 0o777 | 0o600)  # whatever the agent's umask is
            shutil.copyfileobj(abandoning.Checked(reader), writer, CHUNK)


def _make_room(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
