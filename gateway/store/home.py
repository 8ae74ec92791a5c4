"""The folder that holds one gateway's state, and the lease that keeps it to one host at a time."""

import os
import pwd
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gateway.errors import StoreError

LEASE_SECONDS = 60
DAG_FOLDER = "dag"


def _system_files(environ: Mapping[str, str] = os.environ) -> tuple[Path, ...]:
    """The least important first. As XDG says, a folder that is not absolute is ignored."""
    folders = filter(os.path.isabs, (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))
    return tuple(dict.fromkeys(Path(folder, "gridgate", "config.toml") for folder in folders))[::-1]


@dataclass(frozen=True)
class Home:
    folder: Path
    config_file: Path
    system_files: tuple[Path, ...] = field(default_factory=_system_files, compare=False)

    @classmethod
    def find(cls, folder: str | os.PathLike[str] | None = None, environ: Mapping[str, str] = os.environ) -> "Home":
        if chosen := folder or environ.get("GRIDGATE_HOME"):
            path = Path(chosen).expanduser().absolute()
            return cls(path, path / "config.toml", _system_files(environ))
        state = Path(environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
        config = Path(environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
        return cls(state / "gridgate", config / "gridgate" / "config.toml", _system_files(environ))

    @classmethod
    def around(cls, path: str) -> "Home | None":
        """The home that has this file in one of its sandboxes. A job's own variables may name another, or none."""
        if not (folder := next((each for each in Path(path).parents if (each / "store.sqlite").exists()), None)):
            return None
        if (named := cls.find()).folder == folder:
            return named
        usual = cls.find(environ={})
        return usual if usual.folder == folder and not (folder / "config.toml").exists() else cls.find(folder)

    @property
    def config_files(self) -> tuple[Path, ...]:
        """Each is laid over those before it. None need exist."""
        return *(path for path in self.system_files if path != self.config_file), self.config_file

    @property
    def database(self) -> Path:
        return self.folder / "store.sqlite"

    @property
    def spool(self) -> Path:
        """A folder for each cluster: its executables as they were at submit, and its fetched URLs."""
        return self.folder / "spool"

    @property
    def agent_log(self) -> Path:
        return self.folder / "agent.log"

    @property
    def busy_marker(self) -> Path:
        """There from an agent's start until it leaves with nothing to do. While it is, the lease does not lapse."""
        return self.folder / "busy"

    def dag_folder(self, dag: int) -> Path:
        """What a DAG's process keeps beside the store. It goes with the rest of its cluster's spool."""
        return self.spool / str(dag) / DAG_FOLDER

    def dag_pipe(self, dag: int) -> Path:
        return self.dag_folder(dag) / "wake"

    @property
    def site_folders(self) -> Path:
        return self.folder / "sites"

    def site_folder(self, endpoint: int) -> Path:
        folder = self.site_folders / str(endpoint)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def create(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.database.exists():
                self.folder.chmod(0o700)
        except OSError as error:
            raise StoreError(
                f"can't use {self.folder}: {error.strerror}; set GRIDGATE_HOME to a folder of your own"
            ) from None

    def other_host(self) -> str:
        """The host that has the lease, unless that is this one or the lease has lapsed."""
        holder, age = self._lease_holder()
        is_held = age < LEASE_SECONDS or self.busy_marker.exists()
        return holder if holder != os.uname().nodename and is_held else ""

    def in_use_on(self, host: str) -> str:
        return (
            f"{self.folder} is in use on the host {host}. Run gridgate there, or, if that host is down "
            "or its agent is stopped, run `gridgate agent start --take-over` here"
        )

    def lease(self, *, take_over: bool = False) -> None:
        """Take or renew the lease. SQLite's WAL is safe on one host only, and homes are often on NFS."""
        try:
            self._lease(take_over)
        except OSError as error:
            cure = "Every command writes in that folder: make it writable, or copy it and set GRIDGATE_HOME to the copy"
            raise StoreError(f"can't write {self.folder / 'host'}: {error.strerror}. {cure}") from error

    def _lease(self, take_over: bool) -> None:
        file, host = self.folder / "host", os.uname().nodename
        holder, age = self._lease_holder()
        if holder == host:
            if age > LEASE_SECONDS / 6:
                file.touch()
            return
        if not take_over and (other := self.other_host()):
            raise StoreError(self.in_use_on(other))
        draft = file.with_name(f"host.{host}.{os.getpid()}.{time.monotonic_ns()}")
        draft.write_text(host + "\n")
        draft.replace(file)

    def _lease_holder(self) -> tuple[str, float]:
        """The host, and the seconds since it last renewed the lease."""
        file = self.folder / "host"
        try:
            return file.read_text().strip(), time.time() - file.stat().st_mtime
        except (FileNotFoundError, NotADirectoryError):
            return "", 0


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
