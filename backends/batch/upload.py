"""Many sandboxes as one tar, in which an input that they have in common appears once."""

import hashlib
import os
import tarfile
from collections.abc import Collection, Sequence

from backends import staging
from backends.base import Parcel, SiteError
from backends.staging import abandoning
from backends.staging.files import unreadable_input
from backends.transport.shell import CutShortError
from translators import runner
from translators.batch.script import SHARED
from translators.runner import credentials
from translators.translation import Document, StagedFile

COMPLETE = "complete"  # the last member; tar takes a stream cut between two members for a whole one
SMALL = 1024  # bytes; sharing such a file would save nothing


class Upload:
    """`failures` has the parcels that are left out, and also the one that broke `write`."""

    def __init__(self, parcels: Sequence[Parcel]) -> None:
        self.failures: dict[str, SiteError] = {}
        self._parcels: list[Parcel] = []
        self._keys: dict[StagedFile, str] = {}
        for parcel in parcels:
            try:
                self._add(parcel)
            except SiteError as error:
                self.failures[parcel.attempt.token] = error

    @property
    def keys(self) -> set[str]:
        return set(self._keys.values()) - {""}

    def write(self, tar: tarfile.TarFile, present: Collection[str] | None) -> None:
        """`present` are the keys that the site has already; None where it can share nothing."""
        sent = None if present is None else set(present)
        for parcel in self._parcels:
            try:
                with abandoning.moving(parcel.attempt.job):
                    self._write_sandbox(tar, parcel, sent)
            except CutShortError:
                raise
            except SiteError as error:
                self.failures[parcel.attempt.token] = error
                raise
            tar.members.clear()  # type: ignore[attr-defined]
        staging.add_to_archive(tar, (), [Document(COMPLETE, "")])

    def _add(self, parcel: Parcel) -> None:
        private = credentials.files_of(parcel.attempt.job)  # each job's own is renewed, so none is shared
        for file in parcel.manifest.files:
            if not file.is_folder and file not in self._keys:
                self._keys[file] = "" if file.name in private else _key(file)
        self._parcels.append(parcel)

    def _write_sandbox(self, tar: tarfile.TarFile, parcel: Parcel, sent: set[str] | None) -> None:
        token = parcel.attempt.token
        for file in parcel.manifest.files:
            if file.is_folder:  # open until the shared inputs are copied in; the runner restores its mode
                staging.add_to_archive(tar, [file._replace(mode=file.mode | 0o700)], prefix=token)
            elif sent is None or not (key := self._keys[file]):
                staging.add_to_archive(tar, [file], prefix=token)
            else:
                if key not in sent:
                    staging.add_to_archive(tar, [file._replace(name=key)], prefix="inputs")
                    sent.add(key)
                link = tarfile.TarInfo(f"{token}/{SHARED}/{file.name}")
                link.type, link.linkname = tarfile.LNKTYPE, f"inputs/{key}"
                tar.addfile(link)
        travelling = [each for each in parcel.translation.documents if each.name.startswith(runner.FOLDER)]
        staging.add_to_archive(tar, (), travelling, token)


def _key(file: StagedFile) -> str:
    """The name under which the site keeps a shared input. It changes with the file, and is empty for a small one."""
    try:
        with open(file.source, "rb", buffering=0) as reader:
            status = os.fstat(reader.fileno())
    except OSError as error:
        raise unreadable_input(file.source, error) from None
    path = os.path.realpath(file.source)
    identity = (path, file.mode, file.size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32] if file.size > SMALL else ""
