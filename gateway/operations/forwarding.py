"""Runs a command on the host that has the gateway, as when several login nodes share one home folder.

The command, its folder and its variables travel in a private file there, so none of them is on a command line.
"""

import contextlib
import json
import os
import select
import shlex
import signal
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from backends.base import SiteError
from backends.interpreter import python_command
from backends.transport.ssh import LoginError, SshShell
from gateway.errors import StoreError
from gateway.store.home import Home

_REFUSAL_KEPT = 600  # seconds; no `sites login` stands for this connection
# These describe a login on one host, so the other host's own are kept.
_OF_THE_LOGIN = ("SSH_", "KRB5CCNAME", "DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_SESSION_", "DBUS_", "HOSTNAME")


class Forwarded(NamedTuple):
    argv: list[str]
    host: str  # where it was typed
    lost_folder: str  # its working folder, if this host does not have it


def forward(home: Home, host: str, argv: list[str], entry: str, *, stdin: bool) -> int:
    """Have the module `entry` run the command on `host`, and return its status. StoreError if it did not start."""
    file = home.folder / f"forwarded.{os.urandom(8).hex()}"
    os.umask(umask := os.umask(0o077))
    folder, inode = "a deleted folder", 0
    with contextlib.suppress(OSError):
        folder, inode = os.getcwd(), os.stat(".").st_ino
    request = [argv, os.uname().nodename, folder, inode, umask, dict(os.environ)]
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as writer:
        json.dump(request, writer)
    script = "exec " + shlex.join([*python_command(), "-m", entry, str(file)])
    shell = SshShell(host, host, refusal_seconds=_REFUSAL_KEPT)
    try:
        status = shell.attend(script, terminal=all(map(os.isatty, (0, 1, 2))), stdin=stdin)
        cause = f"{host} could not start {sys.executable}"
    except SiteError as error:
        status, cause = 1, error.step.detail if isinstance(error, LoginError) else str(error)
    finally:
        is_taken = not _remove(file)
    if is_taken:
        return status
    raise StoreError(f"{home.in_use_on(host)}. The command could not be passed on: {cause}")


def receive(file: str) -> Forwarded:
    """Take on the folder, variables and umask of a forwarded command."""
    argv, host, folder, inode, umask, variables = json.loads(Path(file).read_bytes())
    os.unlink(file)
    threading.Thread(target=_end_with_the_session, daemon=True).start()
    return Forwarded(argv, host, "" if take_on(folder, inode, umask, variables, from_host=host) else folder)


def take_on(folder: str, inode: int, umask: int, variables: Mapping[str, str], *, from_host: str) -> bool:
    """Stand in for another process. Gives False, and goes to `/`, if this host does not see its folder."""
    os.umask(umask)
    kept = () if from_host == os.uname().nodename else _OF_THE_LOGIN
    own = {name: value for name, value in os.environ.items() if name.startswith(kept)}
    os.environ.clear()
    os.environ.update({name: value for name, value in variables.items() if not name.startswith(kept)} | own)
    with contextlib.suppress(OSError):
        if os.stat(folder).st_ino == inode:  # each host has a /tmp of its own
            os.chdir(folder)
            return True
    os.chdir("/")
    return False


def _end_with_the_session() -> None:
    """Without a terminal, no signal tells of an interrupted ssh; its pipes just close."""
    poller = select.poll()
    for stream in (1, 2):  # a shared connection closes only the first
        poller.register(stream, 0)
    poller.poll()
    os.kill(os.getpid(), signal.SIGINT)


def _remove(file: Path) -> bool:
    try:
        file.unlink()
    except FileNotFoundError:
        return False
    return True
