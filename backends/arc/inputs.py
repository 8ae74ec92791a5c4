"""Uploads a job's files to the CE. The runner's spec goes last: the CE starts the job once that is whole."""

import io
import os
import tarfile
import tempfile
from pathlib import Path

from backends import staging
from backends.arc.session import JobGone, Session, changed
from backends.base import HoldCode, Parcel
from backends.staging.files import failure, unreadable_input
from translators import runner
from translators.arc import uploads
from translators.runner import top_level
from translators.translation import Order, StagedFile

_AWAITING_INPUTS = ("ACCEPTING", "ACCEPTED", "PREPARING", "UNDEFINED")
_SPEC = top_level.name(runner.SPEC)
_IN_MEMORY = 1 << 20


def was_started(session: Session, parcel: Parcel) -> bool:
    """Whether the CE has all the inputs. Sending them again could overwrite what the job has made of them."""
    spec = next(document for document in parcel.translation.documents if document.name == _SPEC)
    if (session.size(_SPEC) or 0) >= len(spec.content):
        return True
    if (state := session.rest.diagnose(session.id, "status")) is None:  # the runner moves the spec as it starts
        raise JobGone(f"{session.rest.host} no longer knows job {session.id}")
    return state.strip().removeprefix("PENDING:") not in _AWAITING_INPUTS


def send(session: Session, parcel: Parcel, scratch: Path) -> None:
    direct, archived = uploads.plan(Order(parcel.attempt.job, parcel.manifest, parcel.attempt.token))
    for file in direct:
        _send_file(session, file)
    if archived:
        try:
            with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(scratch)) as archive:
                with tarfile.open(fileobj=archive, mode="w") as tar:
                    staging.add_to_archive(tar, archived)
                session.upload(top_level.name(runner.INPUT_ARCHIVE), archive, archive.tell())
        except OSError as error:
            raise failure(f"can't pack the inputs in {scratch}", error, HoldCode.INPUT_TRANSFER) from None
    for document in sorted(parcel.translation.documents[1:], key=lambda document: document.name == _SPEC):
        session.upload(document.name, io.BytesIO(document.content), len(document.content))


def _send_file(session: Session, file: StagedFile) -> None:
    try:
        with open(file.source, "rb") as reader:
            session.upload(file.name, reader, file.size)
            if os.fstat(reader.fileno()).st_size != file.size:
                raise changed(file.source)
    except OSError as error:
        raise unreadable_input(file.source, error) from None
