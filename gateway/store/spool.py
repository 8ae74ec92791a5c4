"""Files that the gateway keeps for jobs: executables as they were at submit, fetched URLs, and checkpoints.

Executables are in `files/DIGEST/`, once for all clusters. A cluster that has anything here has a folder of its number.
"""

import contextlib
import filecmp
import hashlib
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from gateway.lifecycle import policy
from gateway.lifecycle.states import JobId
from gateway.store.home import DAG_FOLDER
from gateway.store.jobs import Jobs
from gateway.store.selection import Selection
from translators.classad.spooled import has_unfetched_outputs
from translators.errors import InputError

_UNCLAIMED_SECONDS = 86400  # a folder with no cluster belongs to a submit in progress, or to one that was killed
_KEPT_FOR_RETRY = "kept-for-retry"


class Spool:
    def __init__(
        self,
        folder: Path,
        connection: sqlite3.Connection,
        jobs: Jobs,
        transaction: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._folder = folder
        self._sql = connection.execute
        self._jobs = jobs
        self._transaction = transaction

    def checkpoint_folder(self, job: JobId) -> Path:
        return self._folder / str(job.cluster) / "checkpoints" / str(job.proc)

    def spooled_files(self, cluster: int) -> Path:
        """For the inputs and outputs of jobs that were submitted with `-spool`."""
        return self._folder / str(cluster) / "spooled"

    def url_cache(self, cluster: int) -> Path:
        """Where the cluster's URLs are fetched to. Clusters share a copy that was fetched after all were submitted.

        So a folder bears the number of the last cluster that it may serve.
        """
        last = next((last for last in _numbers(self._folder / "urls") if last >= cluster), 0)
        folder = self._folder / "urls" / str(last or self._jobs.last_cluster())
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def keep(self, cluster: int, digests: dict[str, str], executable: str) -> str:
        """The path of a copy that lasts as long as the cluster needs it. Those of one batch share `digests`."""
        own = self._folder / str(cluster)
        own.mkdir(parents=True, exist_ok=True)
        mode = os.stat(executable).st_mode & 0o777 | 0o500
        digest = digests[executable] = digests.get(executable) or _digest(executable, mode)
        with self._transaction():  # before we look for the copy, so that nobody removes it after we have seen it
            self._sql("INSERT OR IGNORE INTO spool_uses VALUES (?, ?)", (cluster, digest))
        copy = self._folder / "files" / digest / os.path.basename(executable)
        if not copy.exists():
            draft = own / "draft"
            shutil.copy2(executable, draft)
            draft.chmod(mode)
            if _digest(draft, mode, sync=True) != digest:
                raise InputError(f"{executable} changed while it was being copied; submit again once it is finished")
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(copy)
        return str(copy)

    def reopen(self, cluster: int) -> None:
        """The cluster is back in the queue."""
        (self._folder / str(cluster) / _KEPT_FOR_RETRY).unlink(missing_ok=True)

    def discard(self, cluster: int) -> None:
        """Remove what only this cluster needs."""
        if not (own := self._folder / str(cluster)).exists():
            return
        with self._transaction():
            for (digest,) in self._sql(
                "DELETE FROM spool_uses WHERE cluster = ? RETURNING digest", (cluster,)
            ).fetchall():
                if not self._sql("SELECT 1 FROM spool_uses WHERE digest = ?", (digest,)).fetchone():
                    shutil.rmtree(self._folder / "files" / digest, ignore_errors=True)
        shutil.rmtree(own, ignore_errors=True)

    def tidy(self, only: Iterable[int] | None = None) -> None:
        """Drop what finished clusters no longer need. One with a failed job, or unfetched outputs, keeps all."""
        for cluster in set(_numbers(self._folder)).difference(self._jobs.queued_clusters()) if only is None else only:
            own = self._folder / str(cluster)
            if not (own / _KEPT_FOR_RETRY).exists():
                self._tidy_cluster(cluster, own)
        caches = _numbers(self._folder / "urls")
        for before, last in zip([0, *caches], caches, strict=False):
            if not self._jobs.any_queued_between(before + 1, last):
                shutil.rmtree(self._folder / "urls" / str(last), ignore_errors=True)

    def _tidy_cluster(self, cluster: int, own: Path) -> None:
        jobs = Selection((cluster,))
        with contextlib.suppress(FileNotFoundError):  # another command tidies too
            if not self._jobs.cluster_size(cluster):
                if time.time() - own.stat().st_mtime > _UNCLAIMED_SECONDS:
                    self.discard(cluster)
            elif not self._jobs.any_queued(jobs):
                if os.path.exists(scripts := own / DAG_FOLDER):  # it may have been removed while it had no process
                    from gateway.store.dag_scripts import kill_scripts

                    kill_scripts(scripts)
                if any(policy.failed(job.ad) or has_unfetched_outputs(job.ad) for job in self._jobs.every(jobs)):
                    (own / _KEPT_FOR_RETRY).touch()
                else:
                    self.discard(cluster)


def has_changed(copy: str, executable: str) -> bool:
    """Whether an executable is no longer what `keep` made the copy of. One that has gone has not changed."""
    try:
        return not filecmp.cmp(copy, executable, shallow=False)
    except OSError:
        return False


def _numbers(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("[0-9]*") if path.name.isdecimal())


def _digest(file: str | Path, mode: int, *, sync: bool = False) -> str:
    with open(file, "rb") as stream:
        if sync:
            os.fsync(stream.fileno())  # later submits trust the copy, also after a power cut
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()[:32]}-{mode:o}"
