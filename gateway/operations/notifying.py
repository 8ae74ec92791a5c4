"""Whom a submit names to be told of its cluster, and how they are reached."""

import os
import re
import shutil
from collections.abc import Mapping

from gateway.store.listeners import Listener
from translators.errors import InputError

_ADDRESS = re.compile(r"\w[\w.+%='-]*(@[\w.-]+)?", re.ASCII)


def listener(mail: str, command: str, cwd: str, environ: Mapping[str, str]) -> Listener | None:
    """Raises InputError if a mail could not be sent."""
    wanted = Listener(mail, command, cwd, environ.get("PATH", os.defpath))
    if mail and not _ADDRESS.fullmatch(mail):
        raise InputError(f"`{mail}` is not a mail address; write one, such as me@example.org")
    if mail and not sendmail(wanted):
        raise InputError("this machine has no `sendmail`, so it can't send mail; name a command with --notify instead")
    return wanted if mail or command else None


def sendmail(wanted: Listener) -> str | None:
    return shutil.which("sendmail", path=f"{wanted.path}:/usr/sbin:/usr/lib")
