"""Appends a stream to the user's file once, however often its landing is repeated."""

import os
import posixpath
import shutil
from pathlib import Path
from typing import IO

from backends.staging import abandoning
from backends.staging.files import CHUNK, read_file
from translators.job import Job


def append_once(job: Job, source: str, path: str) -> None:
    """A note of where this run's text starts tells it from the same text of an earlier run."""
    note = Path(job.checkpoint_folder, f"appended-{job.ad.integer('NumJobMatches')}-{posixpath.basename(source)}")
    with open(source, "rb") as reader, open(path, "ab") as writer:
        start = read_file(str(note), 20) if job.checkpoint_folder else b""
        if not (start.isdigit() and _skip_landed(reader, path, int(start))):
            reader.seek(0)
            if job.checkpoint_folder:  # else no gateway keeps the job, and none repeats its landing
                note.parent.mkdir(0o700, parents=True, exist_ok=True)
                note.write_text(str(writer.tell()))
        shutil.copyfileobj(abandoning.Checked(reader), writer)


def _skip_landed(reader: IO[bytes], path: str, start: int) -> bool:
    """Read past what the file has from `start` on. False if that is somebody else's text."""
    with open(path, "rb") as landed:
        landed.seek(start)
        while there := landed.read(min(CHUNK, os.fstat(reader.fileno()).st_size - reader.tell())):
            if reader.read(len(there)) != there:
                return False
    return True
