"""Reads a user's file as text, whatever its encoding and line endings."""

import os
import re
from pathlib import Path

from translators.errors import InputError

MAX_FILE_SIZE = 64 * 1024 * 1024
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # UTF-16 needs its byte order mark; any bytes are Latin-1
END_READ = 4096  # bytes, in search of a file's last lines
_LONGEST_LINE = 300
_COLOUR = re.compile("\x1b\\[[0-9;]*m")
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\udc80-\udc9f]")  # the last are such bytes in a file's name


def read_text(path: str | Path, limit: int = MAX_FILE_SIZE) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"can't read the file: {getattr(error, 'strerror', error)}", str(path)) from None
    if len(data) > limit:
        raise InputError(f"the file is larger than the limit of {limit:,} bytes", str(path))
    return decode(data, str(path))


def decode(data: bytes, file: str) -> str:
    """Decode with the first of ENCODINGS that fits, and turn every line ending into a line feed."""
    from charset_normalizer import from_bytes  # here, so that a command that reads no file doesn't load it

    # An empty sample turns off the scoring of how natural the text looks, which can take UTF-8's "€" for cp1252.
    match = from_bytes(data, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("this is not a text file: it has NUL bytes; if it should be, save it as UTF-8", file)
    return with_line_feeds(text)


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """Text that a job or a site chose, with each character that a terminal would obey spelt out."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def last_lines(path: str | Path, count: int = 5) -> list[str]:
    """The end of a file that a job or a script wrote. Empty if there is none to read."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - END_READ))
            return last_lines_of(file.read(END_READ), count)
    except (OSError, ValueError):
        return []


def last_lines_of(data: bytes, count: int) -> list[str]:
    """Colours are left out."""
    lines = _COLOUR.sub("", data.decode(errors="replace")).splitlines()
    return [line[-_LONGEST_LINE:] for line in lines if line.strip()][-count:]
