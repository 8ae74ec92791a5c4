"""Which of a job's files are uploaded one by one, and which travel in the runner's archive."""

import re
import tarfile
from collections.abc import Iterable

from translators.job import MIB
from translators.translation import Order, StagedFile

SMALL = MIB
MAX_SMALL_UPLOADS = 8  # each upload costs a round trip

# Names pass through ARC's control files and its batch script, which change much else.
_SAFE_NAME = re.compile(r"[A-Za-z0-9_.][A-Za-z0-9_.+/-]{0,199}")
_TAKEN = "log"  # a CE in front of HTCondor appends that job's events to it


def plan(order: Order) -> tuple[tuple[StagedFile, ...], tuple[StagedFile, ...]]:
    """The direct files, and the archived ones. Folders are in neither: the runner makes the empty ones."""
    files = [file for file in order.manifest.files if not file.is_folder]
    many = sum(file.size < SMALL for file in files) > MAX_SMALL_UPLOADS

    def is_direct(file: StagedFile) -> bool:
        is_safe = _SAFE_NAME.fullmatch(file.name) and file.name != _TAKEN
        return bool(is_safe) and not (many and file.size < SMALL)

    return tuple(filter(is_direct, files)), tuple(file for file in files if not is_direct(file))


def archive_size(archived: Iterable[StagedFile]) -> int:
    """The exact size of the tar that staging makes of these files."""
    size = 2 * tarfile.BLOCKSIZE
    for file in archived:
        member = tarfile.TarInfo(file.name)
        member.size = file.size
        size += len(member.tobuf()) + _padded(file.size, tarfile.BLOCKSIZE)
    return _padded(size, tarfile.RECORDSIZE)


def _padded(size: int, unit: int) -> int:
    return size + -size % unit
