"""Bringing finished jobs' outputs from a remote spool, and saying how each job ended."""

import dataclasses
import posixpath
import shutil
from collections.abc import Sequence
from pathlib import Path

from backends import staging
from backends.base import Attempt, CredentialError, HoldCode, Outcome, PermanentError, SiteError, TransientError
from backends.condor import no_runner
from backends.condor.client import PoolClient, UnreachableError
from backends.condor.queue import Queue, RemoteJob
from backends.halving import by_halves
from backends.staging import abandoning
from translators import runner
from translators.classad.jobad import split_list
from translators.htcondor import pool
from translators.job import Status
from translators.runner import parallel

BATCH_JOBS = 100
BATCH_BYTES = 1 << 30  # how much may wait here, packed, before it lands
SECONDS_PER_JOB = 0.5

_ARCHIVES = (pool.OUTPUT_ARCHIVE, posixpath.basename(runner.OUTPUT_ARCHIVE))  # version 0.1.0 used the second
_NODES = "nodes"  # and sent parallel jobs, whose archives are 0.tar, 1.tar, ... in this folder


class Receiver:
    def __init__(self, client: PoolClient, queue: Queue, site_schemes: frozenset[str]) -> None:
        self._client = client
        self._queue = queue
        self._site_schemes = site_schemes

    def collect(self, attempts: Sequence[Attempt]) -> dict[str, Outcome | SiteError]:
        jobs = self._queue.ended([attempt.token for attempt in attempts])
        results: dict[str, Outcome | SiteError] = {}
        batches: list[list[Attempt]] = []
        size = 0
        for attempt in attempts:
            job = jobs.get(attempt.token)
            if not job or not job.completed:
                results[attempt.token] = _without_outputs(job)
                continue
            if not batches or len(batches[-1]) == BATCH_JOBS or size > BATCH_BYTES:
                batches.append([])
                size = 0
            batches[-1].append(attempt)
            size += job.output_size
        try:
            for batch in batches:
                for fetched in by_halves(lambda part: self._fetch(part, jobs), batch):
                    results |= fetched
        except (UnreachableError, CredentialError) as error:
            return {attempt.token: results.get(attempt.token, error) for attempt in attempts}
        return results

    def _fetch(self, batch: Sequence[Attempt], jobs: dict[str, RemoteJob]) -> dict[str, Outcome | SiteError] | None:
        """Retrieve and land the outputs. None if a transfer for several jobs fails, as one bad job stops it for all."""
        tokens = [attempt.token for attempt in batch]
        (constraint,) = self._queue.constraints(tokens)
        size = sum(jobs[token].output_size for token in tokens)
        self._discard(tokens)
        try:
            self._make_folders(tokens)
            with abandoning.moving(*(attempt.job for attempt in batch)):
                abandoning.check()
                extra = len(batch) * SECONDS_PER_JOB
                self._client.call("retrieve", constraint=constraint, transfer=size, extra_seconds=extra)
        except (UnreachableError, CredentialError):
            raise
        except PermanentError as stopped:
            return None if len(batch) > 1 else {tokens[0]: Outcome(failure=stopped)}
        except TransientError as error:
            if len(batch) > 1:
                return None
            gone = "reading from file" in str(error)
            return {tokens[0]: Outcome(failure=PermanentError(str(error), HoldCode.OUTPUT_TRANSFER)) if gone else error}
        else:
            return {each.token: self._land(each, jobs[each.token]) for each in batch}
        finally:
            self._discard(tokens)

    def _land(self, attempt: Attempt, remote: RemoteJob) -> Outcome | SiteError:
        folder, job = self._client.jobs / attempt.token, attempt.job
        try:
            if not remote.has_runner:
                return no_runner.land(job, remote, folder)
            with staging.landing_folder(attempt, folder) as sandbox, abandoning.moving(job):
                if (folder / _NODES).is_dir():
                    job = dataclasses.replace(job, universe="parallel")  # here it may be a grid job
                    _unpack(folder / _NODES / "0.tar", sandbox)
                    for node in range(1, job.nodes):
                        _unpack(folder / _NODES / f"{node}.tar", sandbox / parallel.SANDBOXES / str(node))
                else:
                    for name in _ARCHIVES:
                        _unpack(folder / name, sandbox)
                return _checked(staging.land(job, sandbox, site_schemes=self._site_schemes), remote)
        except PermanentError as error:
            return Outcome(failure=error)
        except SiteError as error:
            return error
        except OSError as error:
            return TransientError(f"can't read the outputs in {folder}: {error.strerror}")

    def _make_folders(self, tokens: Sequence[str]) -> None:
        """Make each job's folder, which `retrieve` does not do when the output is itself a folder."""
        try:
            for token in tokens:
                (self._client.jobs / token).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TransientError(f"can't make a folder in {self._client.jobs}: {error.strerror}") from None

    def _discard(self, tokens: Sequence[str]) -> None:
        for token in tokens:
            shutil.rmtree(self._client.jobs / token, ignore_errors=True)


def _unpack(archive: Path, sandbox: Path) -> None:
    """Unpack a node's archive if there is one. A node that the pool stopped has none, and so has no record."""
    sandbox.mkdir(parents=True, exist_ok=True)
    if archive.exists():
        with archive.open("rb") as stream:
            staging.unpack(stream, sandbox)


def _checked(result: Outcome, job: RemoteJob) -> Outcome:
    """Fail an outcome whose URL outputs are still in the spool: a pool that can't upload them does not say so."""
    unsent = [name for name in split_list(job.ad.text("SpooledOutputFiles")) if name not in (*_ARCHIVES, _NODES)]
    if not unsent or result.failure:
        return result
    cause = f"the pool did not upload {', '.join(unsent)}; send it to a path or an http(s) URL instead"
    return dataclasses.replace(result, failure=PermanentError(cause, HoldCode.OUTPUT_TRANSFER))


def _without_outputs(job: RemoteJob | None) -> Outcome | SiteError:
    if job is None:
        return Outcome(
            failure=PermanentError("the job was lost: the pool no longer has it; release it to run it again")
        )
    if job.status != Status.REMOVED:
        return TransientError(f"job {job.id} has not ended at the pool")
    if not job.spooled:
        return Outcome(failure=PermanentError("the job's input never reached the pool"), evicted=True, ran=False)
    said = job.ad.text("RemoveReason") or "no reason was given"
    # A CE tells of these two only by removing the job.
    if "disabled job retries" in said:
        return Outcome(failure=PermanentError(f"job {job.id} was evicted behind the CE: {said}"), evicted=True)
    if "exceeded allowed walltime" in said:
        reason = f"job {job.id} ran out of time at the CE: {said.rstrip('.')}. Ask for more with `batch_runtime`."
        return Outcome(failure=PermanentError(reason, HoldCode.EXECUTE_DURATION))
    return Outcome(failure=PermanentError(f"job {job.id} was removed at the pool: {said}"))
