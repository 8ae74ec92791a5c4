"""What the gateway keeps for a cluster: executables as they were at submit, and URLs fetched for it."""

import os
import shutil
import time
from pathlib import Path

from gateway.lifecycle import policy
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.selection import Selection

_UNCLAIMED_SECONDS = 86400  # a folder with no cluster belongs to a submit in progress, or to one that was killed
_KEPT_FOR_RETRY = "kept-for-retry"


class Spool:
    def __init__(self, home: Home, cluster: int) -> None:
        self.folder = home.spool / str(cluster)
        self._copies: dict[str, str] = {}

    @property
    def url_cache(self) -> Path:
        return self.folder / "urls"

    def checkpoint_folder(self, proc: int) -> Path:
        return self.folder / "checkpoints" / str(proc)

    def __contains__(self, executable: str) -> bool:
        return executable in self._copies

    def keep(self, executable: str) -> str:
        if executable not in self._copies:
            copy = self.folder / str(len(self._copies)) / os.path.basename(executable)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(executable, copy)
            copy.chmod(copy.stat().st_mode & 0o777 | 0o500)
            self._copies[executable] = str(copy)
        return self._copies[executable]

    def reopen(self) -> None:
        """The cluster is back in the queue."""
        (self.folder / _KEPT_FOR_RETRY).unlink(missing_ok=True)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def tidy(store: Store) -> None:
    """Drop what finished clusters no longer need. One with a failed job keeps its executables for `retry`."""
    for folder in store.home.spool.glob("[0-9]*"):
        if not folder.name.isdigit() or (folder / _KEPT_FOR_RETRY).exists():
            continue
        cluster = Selection(clusters=(int(folder.name),))
        spool = Spool(store.home, int(folder.name))
        if not store.jobs.cluster_size(int(folder.name)):
            if time.time() - folder.stat().st_mtime > _UNCLAIMED_SECONDS:
                spool.discard()
        elif not store.jobs.any_queued(cluster):
            if any(policy.failed(job.ad) for job in store.jobs.every(cluster)):
                shutil.rmtree(spool.url_cache, ignore_errors=True)
                (folder / _KEPT_FOR_RETRY).touch()
            else:
                spool.discard()
