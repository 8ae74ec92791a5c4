"""What proxies and tokens have in common: a small private file that expires."""

import os
import shlex
import stat
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from backends.base import CredentialError

MAX_SIZE = 1 << 20
PROXY_CURE = "Make a new one with `gridgate credentials init`."
TOKEN_CURE = "Write a fresh token to that file."


class BadCredentialError(CredentialError):
    """It keeps the cause apart from the cure, since `sites check` shows them apart."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}. {cure}")
        self.cause = cause
        self.cure = cure


class CredentialInfo(NamedTuple):
    """All that may be shown of a credential."""

    kind: Literal["proxy", "token"]
    path: str
    identity: str  # a proxy's DN or a token's subject; empty for a token that is not a JWT
    attributes: tuple[str, ...]  # VOMS attributes, or a token's groups and scopes
    expires: float | None  # seconds since the epoch; None if it doesn't say

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()

    def require_fresh(self, cure: str) -> None:
        if self.expired:
            raise BadCredentialError(f"the {self.kind} {self.path} expired at {moment(self.expires or 0)}", cure)


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def absolute(path: str, environ: Mapping[str, str], folder: str = "") -> str:
    """A path that means the same to the agent, whose home and working folder may differ."""
    if path.startswith("~/") and environ.get("HOME"):
        path = environ["HOME"] + path[1:]
    return os.path.abspath(os.path.join(folder, os.path.expanduser(path)))


def read_credential(path: str, kind: str, cure: str) -> bytes:
    try:
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            content = file.read(MAX_SIZE + 1) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    except FileNotFoundError:
        raise BadCredentialError(f"the {kind} {path} does not exist", cure) from None
    except (OSError, ValueError) as error:
        raise BadCredentialError(f"can't read the {kind} {path}: {getattr(error, 'strerror', error)}", cure) from None
    if content is None or len(content) > MAX_SIZE:
        raise BadCredentialError(f"{path} is not a {kind}: it is not a plain file of at most 1 MiB", cure)
    return content


def require_private(path: str, kind: str) -> None:
    try:
        status = os.stat(path)
    except OSError as error:
        raise CredentialError(f"can't read the {kind} {path}: {error.strerror}") from None
    if os.getuid() not in (status.st_uid, 0):
        raise CredentialError(f"the {kind} {path} belongs to another user. Use a file of your own.")
    if status.st_mode & 0o077:
        raise CredentialError(
            f"the {kind} {path} is open to others (mode {stat.S_IMODE(status.st_mode):04o}). "
            f"Run `chmod 600 {shlex.quote(path)}`."
        )


def make_private_folder(path: str) -> bool:
    """False if the name is taken by a link, a file, or a folder that is not ours alone, as may happen in /tmp."""
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    status = os.lstat(path)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077


def write_private(path: str, content: bytes) -> None:
    """Replace a file in one step, so that no reader sees half of it. It never has a mode but 0600."""
    descriptor, temporary = tempfile.mkstemp(prefix=".gridgate-draft-", dir=os.path.dirname(path) or ".")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
