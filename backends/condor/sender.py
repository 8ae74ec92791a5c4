"""Getting jobs into a remote queue and their input into its spool, so that no token runs twice.

A job can't run until it is spooled, and only the process that submitted it can spool it. When that process is gone,
the job is removed on condition that it is still unspooled, and submitted again. From its first submit until it is
cancelled or cleaned, a token always has a job in the queue, so that a missing job is never taken for an unsent one.
"""

import os
import re
import shutil
import tarfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backends import staging
from backends.base import (
    CredentialError,
    FullError,
    HoldCode,
    Parcel,
    PermanentError,
    SiteError,
    TransientError,
    UnsureError,
)
from backends.condor.client import PoolClient, UnreachableError, WorkerProcess
from backends.condor.queue import Queue, RemoteJob
from backends.staging import abandoning
from translators.classad import systems
from translators.htcondor import pool, windows
from translators.translation import Manifest, StagedFile

MAX_CLUSTER_JOBS = 500
MAX_CLUSTER_BYTES = 1 << 30  # a failed upload is repeated for its whole cluster
SECONDS_PER_JOB = 0.5  # a few round trips, over a long way

# Anything else may be a broken connection, after which the job is looked for.
_REFUSAL = re.compile(r"Failed to create (job|a cluster) ad|Unable to commit transaction\W+\w|parse_up_to_q_line")
# Inside a cluster, the wheel gives the schedd's code for a limit as an unexpected job number.
_LIMITS = {"-2": "MAX_JOBS_SUBMITTED", "-3": "MAX_JOBS_PER_OWNER", "-4": "MAX_JOBS_PER_SUBMISSION"}
_LIMIT = re.compile(r"ProcId to be (\d+), but Schedd says (-[234])\b|(MAX_JOBS_\w+)")
_BUSY = re.compile(r"too many|timed? ?out", re.IGNORECASE)


class _Cluster(NamedTuple):
    """Submitted by the present worker, and not yet spooled."""

    id: int
    tokens: tuple[str, ...]
    size: int


class Sender:
    def __init__(self, client: PoolClient, queue: Queue) -> None:
        self._client = client
        self._queue = queue
        self._lock = threading.Lock()
        self._worker: WorkerProcess | None = None
        self._cluster_jobs = MAX_CLUSTER_JOBS
        self._unspooled: dict[str, _Cluster] = {}

    def create(self, parcels: Sequence[Parcel]) -> dict[str, str | SiteError]:
        jobs, sendable = self._supersede_unspooled(parcels)
        with self._lock:
            try:
                results = self._submit(sendable, duplicates=jobs.keys())
            finally:
                self._release_worker()
        return {token: job.id for token, job in jobs.items() if job.spooled} | results

    def start(self, parcels: Sequence[Parcel]) -> dict[str, SiteError]:
        failures: dict[str, SiteError] = {}
        with self._lock:
            try:
                if orphans := self._spool(parcels, failures):
                    self._resubmit(orphans, failures)
            finally:
                self._release_worker()
        return failures

    def forget(self, tokens: Iterable[str]) -> None:
        for token in tokens:
            self._unspooled.pop(token, None)

    def close(self) -> None:
        """Let go of the worker. Call this after closing the client."""
        with self._lock:
            self._release_worker()

    def _resubmit(self, parcels: Sequence[Parcel], failures: dict[str, SiteError]) -> None:
        jobs, sendable = self._supersede_unspooled(parcels)
        # A token with no job is left to the next poll: it may have run.
        sendable = [parcel for parcel in sendable if parcel.attempt.token in jobs]
        for token, result in self._submit(sendable, duplicates=jobs.keys()).items():
            if isinstance(result, SiteError):
                is_for_create = isinstance(result, UnsureError | FullError)
                failures[token] = TransientError(str(result)) if is_for_create else result
        for parcel in self._spool([parcel for parcel in sendable if parcel.attempt.token not in failures], failures):
            failures[parcel.attempt.token] = TransientError(f"the connection to {self._client.name} broke")

    def _supersede_unspooled(self, parcels: Sequence[Parcel]) -> tuple[dict[str, RemoteJob], list[Parcel]]:
        """Remove these tokens' unspooled jobs. Returns their jobs, and the parcels that still need submitting."""
        tokens = [parcel.attempt.token for parcel in parcels]
        self.forget(tokens)
        jobs = self._queue.query(tokens)
        if stale := [token for token in tokens if token in jobs and not jobs[token].spooled]:
            self._queue.supersede(stale)
            jobs = self._queue.query(tokens)
        jobs = {token: jobs[token] for token in tokens if token in jobs}
        running = {token for token, job in jobs.items() if job.spooled}
        return jobs, [parcel for parcel in parcels if parcel.attempt.token not in running]

    def _submit(self, parcels: Sequence[Parcel], duplicates: Iterable[str]) -> dict[str, str | SiteError]:
        """Stage and submit the parcels, and return each token's job id or error. One left out was not tried."""
        results: dict[str, str | SiteError] = {}
        for text, group in _clusters(self._stage(parcels, results), self._cluster_jobs):
            tokens = tuple(parcel.attempt.token for parcel in group)
            try:
                worker = self._take_worker()
            except TransientError as error:
                results |= dict.fromkeys(tokens, error)
                break
            try:
                cluster = worker.call(
                    "submit",
                    text=text,
                    items=[{pool.TOKEN_MACRO: token} for token in tokens],
                    wanted=list({cluster.id for cluster in self._unspooled.copy().values()}),
                    extra_seconds=len(tokens) * SECONDS_PER_JOB,
                )
            except TransientError as error:
                results |= dict.fromkeys(tokens, failure := self._limit_in(error) or _submit_failure(error))
                if isinstance(error, UnreachableError | CredentialError) or isinstance(failure, FullError):
                    break
                continue
            size = sum(_size(parcel.manifest) for parcel in group)
            self._unspooled.update(dict.fromkeys(tokens, _Cluster(cluster, tokens, size)))
            results |= {token: f"{cluster}.{proc}" for proc, token in enumerate(tokens)}
        with suppress(TransientError):  # `clean` purges too
            self._queue.purge(token for token in duplicates if isinstance(results.get(token), str))
        return results

    def _limit_in(self, error: TransientError) -> FullError | None:
        if not (met := _LIMIT.search(str(error))):
            return None
        taken, code, name = met.groups("")
        name = name or _LIMITS[code]
        is_size = name == "MAX_JOBS_PER_SUBMISSION" and bool(int(taken or 0))
        if is_size:
            self._cluster_jobs = int(taken)
        reason = f"{self._client.name} takes no more jobs for now, by its {name}. They go as earlier ones end."
        return FullError(reason, of_one_call=is_size)

    def _spool(self, parcels: Sequence[Parcel], failures: dict[str, SiteError]) -> list[Parcel]:
        """Spool the clusters that lie wholly within `parcels`, and return the parcels that are left."""
        left = {parcel.attempt.token: parcel for parcel in parcels}
        for cluster in dict.fromkeys(filter(None, map(self._unspooled.get, left))):
            whole = all(token in left and self._unspooled.get(token) is cluster for token in cluster.tokens)
            self.forget([token for token in cluster.tokens if self._unspooled.get(token) is cluster])
            if not (whole and self._worker and self._worker.alive):
                continue
            try:
                extra = len(cluster.tokens) * SECONDS_PER_JOB
                with abandoning.moving(*(left[token].attempt.job for token in cluster.tokens)):
                    self._worker.call("spool", cluster=cluster.id, transfer=cluster.size, extra_seconds=extra)
            except PermanentError as stopped:
                # The worker is gone, so the cluster's other jobs are submitted again.
                for token in [token for token in cluster.tokens if abandoning.is_abandoned(left[token].attempt.job)]:
                    failures[token] = stopped
                    del left[token]
                continue
            except (UnreachableError, CredentialError) as error:
                failures |= dict.fromkeys(left, error)
                self.forget(left)
                return []
            except TransientError as error:
                unreadable = "reading from file" in str(error)
                failure = PermanentError(str(error), HoldCode.INPUT_TRANSFER) if unreadable else error
                failures |= dict.fromkeys(cluster.tokens, failure)
            for token in cluster.tokens:
                del left[token]
                shutil.rmtree(self._client.jobs / token, ignore_errors=True)
        return list(left.values())

    def _stage(self, parcels: Sequence[Parcel], failures: dict[str, str | SiteError]) -> list[Parcel]:
        """Fill each job's private folder. Jobs with the same inputs share one archive on disk."""
        archives: dict[tuple[StagedFile, ...], Path] = {}
        for parcel in parcels:
            token = parcel.attempt.token
            folder = self._client.jobs / token
            try:
                if parcel.translation.refusal:
                    raise PermanentError(parcel.translation.refusal)
                shutil.rmtree(folder, ignore_errors=True)
                with abandoning.moving(parcel.attempt.job):
                    _fill(folder, parcel, archives)
            except SiteError as error:
                failures[token] = error
            except OSError as error:
                failures[token] = TransientError(f"can't prepare the input in {folder}: {error.strerror}")
        return [parcel for parcel in parcels if parcel.attempt.token not in failures]

    def _take_worker(self) -> WorkerProcess:
        if self._worker and self._worker.tokens != self._client.tokens():
            self._unspooled.clear()
        self._release_worker()
        self._worker = self._worker or self._client.take()
        return self._worker

    def _release_worker(self) -> None:
        """Give the worker back, unless it still has a cluster to spool."""
        if self._worker and not (self._unspooled and self._worker.alive):
            self._client.give_back(self._worker)
            self._worker = None
            self._unspooled.clear()


def _fill(folder: Path, parcel: Parcel, archives: dict[tuple[StagedFile, ...], Path]) -> None:
    """`archives` has those that were made so far, by their contents."""
    job, manifest = parcel.attempt.job, parcel.manifest
    if systems.requires_windows(job):
        staging.place(Manifest(windows.files_to_send(manifest)), (), folder)
        return
    image = pool.image_files(job, manifest)
    loose = set(image)
    files = tuple(file for file in manifest.files if file not in loose)
    staging.place(Manifest(image), parcel.translation.documents[1:], folder)
    _archive(files, folder / pool.INPUT_ARCHIVE, archives.get(files))
    archives[files] = folder / pool.INPUT_ARCHIVE


def _archive(files: Sequence[StagedFile], path: Path, same: Path | None) -> None:
    if same:
        with suppress(OSError):  # not every file system has hard links
            os.link(same, path)
            return
    with tarfile.open(path, "w") as tar:
        staging.add_to_archive(tar, files)


def _clusters(parcels: Sequence[Parcel], most: int) -> Iterator[tuple[str, list[Parcel]]]:
    """Group like jobs into clusters for the pool, each with its submit commands."""
    alike: dict[str, list[Parcel]] = {}
    for parcel in parcels:
        assert isinstance(parcel.translation.group, str)
        alike.setdefault(parcel.translation.group, []).append(parcel)
    for text, members in alike.items():
        group: list[Parcel] = []
        size = 0
        for parcel in members:
            if len(group) == most or size > MAX_CLUSTER_BYTES:
                yield text, group
                group, size = [], 0
            group.append(parcel)
            size += _size(parcel.manifest)
        yield text, group


def _size(manifest: Manifest) -> int:
    return sum(file.size for file in manifest.files)


def _submit_failure(error: TransientError) -> SiteError:
    if isinstance(error, CredentialError):
        return error
    if _REFUSAL.search(str(error)) and not _BUSY.search(str(error)):
        return PermanentError(str(error))
    return UnsureError(str(error))
