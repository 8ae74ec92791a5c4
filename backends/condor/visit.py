"""A running job's stdout and stderr, read from the machine that runs it."""

import base64
import shlex
import time
from collections.abc import Sequence

from backends.base import Attempt, CredentialError, Excerpt, PermanentError, TransientError
from backends.condor.client import PoolClient
from backends.condor.queue import Queue
from translators import runner
from translators.job import Status

_TRIES = 3
_PAUSE = 2  # seconds, for the schedd to hear that a job has ended
_CONNECT_SECONDS = 10


class PoolVisit:
    def __init__(self, client: PoolClient, queue: Queue, attempt: Attempt) -> None:
        self._client = client
        self._queue = queue
        self._attempt = attempt

    def read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        if name not in (runner.STDOUT, runner.STDERR):
            raise PermanentError(f"a remote pool shows only a running job's stdout and stderr. {self._other_way()}")
        token, trouble = self._attempt.token, ""
        for _ in range(_TRIES):
            time.sleep(_PAUSE if trouble else 0)
            job = self._queue.query([token]).get(token)
            if not job or job.status not in (Status.RUNNING, Status.SUSPENDED):
                return None
            if job.ad.text("RoutedToJobId"):
                raise PermanentError("an HTCondor-CE shows nothing of a running job; its output comes home at its end")
            stream = {"stderr": name == runner.STDERR, "start": start, "most": most}
            try:
                found = self._client.call("peek", job=job.id, seconds=_CONNECT_SECONDS, transfer=most, **stream)
            except CredentialError:
                raise
            except TransientError as error:
                trouble = str(error)
                if "read address of starter" in trouble:  # the job is only just starting
                    return Excerpt(b"", start or 0)
            else:
                # The file is emptied as the job ends.
                return Excerpt(base64.b64decode(found[0]), found[1]) if found and found[1] >= (start or 0) else None
        raise PermanentError(
            f"the job's machine shows nothing ({trouble}). It must be reachable from here, and allow condor_tail; "
            "the output comes home when the job ends"
        )

    def enter(self, command: Sequence[str], terminal: bool) -> int:
        raise PermanentError(f"gridgate opens no shell at a remote pool; `gridgate tail` works. {self._other_way()}")

    def _other_way(self) -> str:
        address = self._client.address
        command = ["condor_ssh_to_job", "-pool", address.collector, "-name", address.schedd, self._attempt.remote_id]
        return f"With HTCondor's own tools, use `{shlex.join(command)}`"
