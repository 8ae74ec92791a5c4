"""How a batch site is reached: a shell on its login node, which is this machine or one reached by SSH."""

import os
import pwd
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from backends.base import CheckStep, Site
from backends.transport.shell import LocalShell, Reply, Shell, Stream
from backends.transport.ssh import SshShell
from translators.batch.script import DEFAULT_WORKDIR, gateway_folder
from translators.errors import InputError

LOCAL_PATH = "/usr/local/bin:/usr/bin:/bin"  # for commands on this machine, and so for their jobs

_HOST = re.compile(r"(?:((?:\w[\w.@+-]*@)?\w[\w.-]*)(?::(\d{1,5}))?)?", re.ASCII)
_NO_GROUP = 65534


class LoginNode(NamedTuple):
    host: str = ""  # `[USER@]HOST`; empty for this machine
    port: str = ""

    @classmethod
    def parse(cls, address: str) -> Self | None:
        """Read `[[USER@]HOST[:PORT]]`. HTCondor's options for its own helper program are ignored."""
        match = _HOST.fullmatch(re.sub(r"(^| )--rgahp-.*", "", address))
        return cls(*match.groups("")) if match else None


class Access:
    """The shell for a site's commands, and the gateway's folder there. Making one contacts nobody."""

    def __init__(
        self, site: Site, node: LoginNode, gateway_id: str, agent_socket: str = "", variables: Mapping[str, str] = {}
    ) -> None:
        """`variables` are what the batch system's commands need on this machine."""
        self.node = node
        self.machine = node.host.rpartition("@")[2] or os.uname().nodename  # the site's name in machine ads
        self.workdir = workdir_of(site, node)
        self.folder = gateway_folder(self.workdir, gateway_id)
        self._variables = variables
        # Jobs inherit these, so the agent's other variables stay out.
        inherited = ("HOME", "USER", "LOGNAME", "SHELL", "LANG")
        self._environ = {name: os.environ[name] for name in inherited if name in os.environ}
        self._environ |= {"PATH": LOCAL_PATH, **variables}
        self._ssh = None
        if node.host:
            self._ssh = SshShell(site.name, node.host, node.port, local_file(site, "ssh_config"), agent_socket)
        self.shell: Shell = self._ssh or LocalShell(self._environ)

    def shell_for_files(self, user_id: Callable[[], int | None]) -> Shell:
        """A shell that runs as the user whose jobs they are."""
        return self.shell if self._ssh or os.geteuid() else _JobOwnersShell(user_id, self._environ, self.folder)

    def attend(self, script: str, terminal: bool, hidden: tuple[str, ...]) -> int:
        """Run a script with the user's own streams, less their variables that start with one of `hidden`."""
        if self._ssh:
            return self._ssh.attend(script, terminal)
        environ = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        return subprocess.call(["/bin/sh", "-c", script], env={**environ, **self._variables})

    def interactive_login(self) -> int:
        if not self._ssh:
            raise InputError("this site is not reached over SSH, so there is nothing to log in to")
        return self._ssh.interactive_login()


class _JobOwnersShell:
    """For root, whose jobs may run as somebody else: their files are then handled as that user, and stay private."""

    def __init__(self, user_id: Callable[[], int | None], environ: Mapping[str, str], folder: str) -> None:
        self._user_id = user_id
        self._environ = environ
        self._folder = folder
        self._shell: Shell | None = None
        self._choosing = threading.Lock()

    def run(self, script: str, send: Stream | None = None, receive: Stream | None = None) -> Reply:
        with self._choosing:
            self._shell = self._shell or LocalShell(self._environ, self._owner())
        return self._shell.run(script, send, receive)

    def check(self) -> Iterator[CheckStep]:
        yield from ()

    def close(self) -> None:
        pass

    def _owner(self) -> tuple[int, int] | None:
        if not (user := self._user_id()):
            return None
        group = _NO_GROUP
        with suppress(KeyError):
            group = pwd.getpwuid(user).pw_gid
        with suppress(OSError):  # the shell then tries for itself, and says why it can't
            folder = Path(self._folder)
            for path in (*reversed(folder.parents), folder):
                if not os.path.lexists(path):
                    path.mkdir(0o700)
                    os.lchown(path, user, group)
        return user, group


def local_file(site: Site, key: str) -> str:
    """The file that a setting names. A relative path is refused, since the agent has a working folder of its own."""
    path: str = os.path.expanduser(site.settings.get(key, ""))
    if path and not os.path.isabs(path):
        raise InputError(f"the site setting `{key}` is the relative path {path}; start it with / or ~/")
    return path


def workdir_of(site: Site, node: LoginNode) -> str:
    """The site's `workdir`, checked, and made absolute if it is on this machine."""
    workdir: str = site.settings.get("workdir") or DEFAULT_WORKDIR
    if re.search(r"[\\\x00-\x1f]|^~[^/]", workdir):
        raise InputError("the site setting `workdir` can't hold a backslash, a control character or ~USER; change it")
    if node.host or workdir.startswith("/"):
        return workdir
    return os.path.join(os.path.expanduser("~"), workdir.removeprefix("~").lstrip("/"))
