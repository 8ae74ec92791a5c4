"""A short mark of what a file holds, which tells later whether another job has written over it.

The built-in pool's starter imports this, so it must stay light.
"""

import os
import stat
import zlib

# The job attribute that has each stream's, as its latest run left it. Stored jobs have them, so the names can't change.
ATTRIBUTES = {"stdout": "GridgateOutFingerprint", "stderr": "GridgateErrFingerprint"}

_SAMPLE = 16 * 1024


def of_file(path: str, size: int | None = None) -> str:
    """Return `SIZE:CHECKSUM` for a file, or for its first `size` bytes. It is empty if there is no such plain file."""
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            return ""
        size = status.st_size if size is None else min(size, status.st_size)
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            end = os.pread(descriptor, min(size, _SAMPLE), max(0, size - _SAMPLE))
        finally:
            os.close(descriptor)
    except OSError:
        return ""
    return f"{size}:{zlib.crc32(end):x}"


def size_in(fingerprint: str) -> int:
    size = fingerprint.partition(":")[0]
    return int(size) if size.isdecimal() and len(size) < 19 else 0
