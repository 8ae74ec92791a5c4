"""The errors that have ended the agent since it last worked. They are in a file, as the store may be what fails."""

import contextlib
from pathlib import Path

from gateway.store.home import Home


def note(home: Home, error: BaseException) -> None:
    with contextlib.suppress(OSError):
        lines = [*_read(home)[-1:], " ".join((str(error) or type(error).__name__).split())]
        _file(home).write_text("".join(f"{line}\n" for line in lines), errors="backslashreplace")


def clear(home: Home) -> None:
    _file(home).unlink(missing_ok=True)


def repeated(home: Home) -> str:
    """The last error, if there was more than one."""
    return "".join(_read(home)[1:])


def _read(home: Home) -> list[str]:
    try:
        return _file(home).read_text(errors="replace").splitlines()
    except OSError:
        return []


def _file(home: Home) -> Path:
    return home.folder / "agent.failures"
