"""Files as people save them, as plain text."""

import codecs
from pathlib import Path

from translators.errors import InputError

MAX_FILE_SIZE = 64 * 1024 * 1024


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
    """UTF-8, UTF-16 with its byte order mark, or else Windows' Latin-1. Every line ends in a plain line feed."""
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError("this is not a text file: it has NUL bytes; if it should be, save it as UTF-8", file)
    return text.replace("\r\n", "\n").replace("\r", "\n")
