"""A site's `refresh_command`, which renews its credential before that expires."""

import os
import signal
import subprocess
from collections.abc import Iterable

from backends.base import CredentialError
from translators.errors import GridgateError

_TIME_LIMIT = 60
_MARGIN = 600  # seconds before expiry, or a third of a short credential's life


def is_due(credential_files: Iterable[str], now: float) -> bool:
    from backends import credentials

    for path in credential_files:
        try:
            expires, written = credentials.inspect(path).expires, os.stat(path).st_mtime
        except (GridgateError, OSError):
            return True
        if expires is not None and expires - now < max(0, min(_MARGIN, (expires - written) / 3)):
            return True
    return False


def run(command: str, site: str) -> None:
    """Its output is thrown away, since such commands often print the token."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, shell=True, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    ) as shell:
        try:
            status = shell.wait(_TIME_LIMIT)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            raise CredentialError(f"the refresh_command of {site} did not end in {_TIME_LIMIT} s") from None
    if status:
        raise CredentialError(f"the refresh_command of {site} exited with {status}; run it by hand to see why")
