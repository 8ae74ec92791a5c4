"""The three ways to reach a site: from a resource and its settings to a scheduler and a shell for the files."""

import os
import pwd
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from backends.base import CheckStep, Site
from backends.batch.slurm.commands import Commands
from backends.batch.slurm.scheduler import Scheduler
from backends.credentials.files import absolute
from backends.credentials.tokens import check_token_file
from backends.transport.shell import LocalShell, Reply, Shell, Stream
from backends.transport.ssh import SshShell
from translators.batch.slurm.managed import DEFAULT_WORKDIR, gateway_folder
from translators.errors import InputError

_FORMS = "write `batch slurm`, `batch slurm [USER@]HOST` or `slurmrest URL`"
_HOST = re.compile(r"((?:\w[\w.@+-]*@)?\w[\w.-]*)(?::(\d{1,5}))?", re.ASCII)
_FINDS_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER")
_NO_GROUP = 65534


class Resource(NamedTuple):
    """Neither a host nor a URL is this machine."""

    host: str = ""
    port: str = ""
    url: str = ""

    @classmethod
    def parse(cls, text: str) -> "Resource":
        words = text.split()
        kinds = [word.lower() for word in words[:2]]
        if kinds[:1] == ["slurmrest"] and len(words) == 2:
            return cls(url=_checked_url(words[1]))
        if kinds == ["batch", "slurm"] or kinds[:1] == ["slurm"]:
            rest = " ".join(words[kinds.index("slurm") + 1 :])
            rest = re.sub(r"(^| )--rgahp-.*", "", rest)  # for a helper program that we have no need of
            if not rest:
                return cls()
            if match := _HOST.fullmatch(rest):
                return cls(match[1], match[2] or "")
        raise InputError(f"`{text}` is not a Slurm resource; {_FORMS}")

    @property
    def machine(self) -> str:
        return urlsplit(self.url).hostname or self.host.rpartition("@")[2] or os.uname().nodename


class Access(NamedTuple):
    scheduler: Scheduler
    files: Shell
    workdir: str


def find_login(site: Site, environ: Mapping[str, str]) -> dict[str, str]:
    resource = Resource.parse(site.resource)
    _workdir(site, resource)
    _local_file(site, "ca_file" if resource.url else "ssh_config")
    if resource.url:
        token_file = absolute(_token_file(site), environ)
        check_token_file(token_file)
        return {"token_file": token_file}
    if resource.host:
        return {"ssh_auth_sock": environ["SSH_AUTH_SOCK"]} if environ.get("SSH_AUTH_SOCK") else {}
    login = {name.lower(): environ[name] for name in _FINDS_SLURM if environ.get(name)}
    if site.settings.get("slurm_bin"):
        return login
    if not (sbatch := shutil.which("sbatch", path=environ.get("PATH", os.defpath))):
        raise InputError(
            "sbatch is not on the PATH. Load Slurm's module, set the site's `slurm_bin`, "
            "or name a login node as in `batch slurm HOST`."
        )
    return login | {"slurm_bin": os.path.dirname(os.path.abspath(sbatch))}


def open_access(site: Site, login: Mapping[str, str], gateway_id: str) -> Access:
    resource = Resource.parse(site.resource)
    workdir = _workdir(site, resource)
    folder = gateway_folder(workdir, gateway_id)
    programs = site.settings.get("slurm_bin") or login.get("slurm_bin", "")
    if resource.host:
        config = _local_file(site, "ssh_config")
        ssh = SshShell(site.name, resource.host, resource.port, config, login.get("ssh_auth_sock", ""))
        return Access(Commands(ssh, folder, programs), ssh, workdir)
    # Jobs inherit these, so the agent's other variables stay out.
    environ = {name: os.environ[name] for name in ("HOME", "USER", "LOGNAME", "SHELL", "LANG") if name in os.environ}
    environ["PATH"] = "/usr/local/bin:/usr/bin:/bin"
    environ |= {name: login[name.lower()] for name in _FINDS_SLURM if name.lower() in login}
    scheduler: Scheduler
    if resource.url:
        from backends.batch.slurm.rest import Rest

        token_file = login.get("token_file") or os.path.expanduser(_token_file(site))
        scheduler = Rest(resource.url, token_file, _local_file(site, "ca_file"))
    else:
        scheduler = Commands(LocalShell(environ), folder, programs)
    files = _JobOwnersShell(scheduler, environ, folder) if os.geteuid() == 0 else LocalShell(environ)
    return Access(scheduler, files, workdir)


class _JobOwnersShell:
    """For root, whose jobs may run as somebody else: their files are then handled as that user, and stay private."""

    def __init__(self, scheduler: Scheduler, environ: Mapping[str, str], folder: str) -> None:
        self._scheduler = scheduler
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
        if not (user := self._scheduler.user_id()):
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


def _checked_url(url: str) -> str:
    if "@" in url:
        raise InputError("a slurmrest URL takes no user or password; the site's `token_file` says who you are")
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query:
            return url
    raise InputError(f"`{url}` is not the URL of a slurmrestd; write it as https://HOST:PORT")


def _token_file(site: Site) -> str:
    if not site.settings.get("token_file"):
        raise InputError(
            f"`{site.resource}` needs a site table with `token_file` and a shared `workdir`; "
            f"make one with `gridgate sites add NAME {site.resource} token_file=FILE workdir=FOLDER`"
        )
    return str(site.settings["token_file"])


def _local_file(site: Site, key: str) -> str:
    """The agent has a working folder of its own, so a relative path would pass `sites check` and then fail."""
    path: str = os.path.expanduser(site.settings.get(key, ""))
    if path and not os.path.isabs(path):
        raise InputError(f"the site setting `{key}` is the relative path {path}; start it with / or ~/")
    return path


def _workdir(site: Site, resource: Resource) -> str:
    workdir: str = site.settings.get("workdir") or DEFAULT_WORKDIR
    if re.search(r"[\\\x00-\x1f]|^~[^/]", workdir):
        raise InputError("the site setting `workdir` can't hold a backslash, a control character or ~USER; change it")
    if resource.host or workdir.startswith("/"):
        return workdir
    return os.path.join(os.path.expanduser("~"), workdir.removeprefix("~").lstrip("/"))
