"""A running job's files, and a command beside it."""

import os
import subprocess
import time
from collections.abc import Sequence

from backends.base import Excerpt, TransientError
from backends.local import layout, processes
from backends.local.endings import fields_of
from backends.local.planning import own_file
from backends.staging.files import read_part
from translators import runner
from translators.job import Job
from translators.local import runs_in_place
from translators.runner import sharing

_PATIENCE = 600  # seconds for which a job's inputs may still be on their way


class LocalVisit:
    def __init__(self, job: Job, sandbox: str) -> None:
        self._job = job
        self._sandbox = sandbox
        self._directory = sharing.directory_of(job) if runs_in_place(job) else sandbox

    def read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        job = self._job
        streams = {runner.STDOUT: (job.stdout, layout.STDOUT), runner.STDERR: (job.stderr, layout.STDERR)}
        if name == runner.RECORD:
            return read_part(self._sandbox + layout.RECORD, start, most)
        if name not in streams:
            folder = self._sandbox if name.startswith(f"{runner.FOLDER}/") else self._directory
            return read_part(os.path.join(folder, name), start, most)
        stream, ending = streams[name]
        return read_part(own_file(job, stream) or self._sandbox + ending, start, most)

    def enter(self, command: Sequence[str], terminal: bool) -> int:
        return subprocess.call(command, cwd=self._directory, env=self._environment())

    def _environment(self) -> dict[bytes, bytes]:
        """The environment of the job's first process, read from /proc."""
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            fields = fields_of(self._sandbox)
            starter = int(fields.get("starter", 0))
            if not fields or "end" in fields or (starter and not os.path.exists(f"/proc/{starter}")):
                break
            for pid in processes.descendants(starter) if starter else ():
                entries = processes.read(f"/proc/{pid}/environ").split(b"\0")
                variables = dict(entry.partition(b"=")[::2] for entry in entries if entry.find(b"=") > 0)
                if variables and entries != processes.read(f"/proc/{starter}/environ").split(b"\0"):
                    return variables
            time.sleep(0.05)
        raise TransientError("none of the job's processes is running; `gridgate q` shows its state")
