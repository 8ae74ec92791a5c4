"""A DAG's running scripts. Each has a keeper and a record, so one that an earlier process began is taken up."""

import fcntl
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backends.local.locks import try_lock
from gateway.api.dag_link import dag_scripts
from gateway.dag import keeper
from translators.htcondor.dag.graph import Node
from translators.text import last_lines

_MOST_LOSSES = 3  # of its keeper, after which a script counts as killed
_STREAMS = {"STDOUT": (".out",), "STDERR": (".err",), "ALL": (".out", ".err")}


class Run(NamedTuple):
    name: str  # the same for any process of this DAG
    node: Node
    kind: str
    words: list[str]
    folder: str


class Result(NamedTuple):
    run: Run
    code: int  # negative for a signal
    output: list[str]


class Scripts:
    def __init__(self, folder: Path, environ: Mapping[str, str], wake: Callable[[], None]) -> None:
        self._folder = folder
        self._environ = environ
        self._wake = wake
        self._ended: queue.SimpleQueue[Run] = queue.SimpleQueue()
        self._spent: list[Result] = []
        self._losses: Counter[str] = Counter()
        self._wanted: set[str] = set()
        self.running: Counter[str] = Counter()  # by kind

    def start(self, run: Run) -> bool:
        """False if it was started earlier, and is only waited for."""
        path, process = self._record(run.name), None
        with open(path, "ab", buffering=0) as record:
            if try_lock(record.fileno(), fcntl.LOCK_EX) and len(path.read_bytes().split()) < 2:
                record.truncate(0)
                command = [sys.executable, "-I", "-S", keeper.__file__, str(record.fileno()), run.folder, *run.words]
                with open(f"{path}.out", "wb") as out, open(f"{path}.err", "wb") as err:
                    process = subprocess.Popen(
                        command,
                        env=self._environ,
                        stdin=subprocess.DEVNULL,
                        stdout=out,
                        stderr=err,
                        pass_fds=[record.fileno()],
                    )
        self.running[run.kind] += 1
        self._wanted.add(run.name)
        threading.Thread(target=self._await, args=(run, process), daemon=True).start()
        return process is not None

    def results(self) -> Iterator[Result]:
        for run in [self._ended.get() for _ in range(self._ended.qsize())]:
            if run.name not in self._wanted:
                continue
            self._wanted.remove(run.name)
            self.running[run.kind] -= 1
            path = self._record(run.name)
            if not (codes := path.read_bytes().split()[1:]) and self._losses[run.name] < _MOST_LOSSES:
                self._losses[run.name] += 1
                self.start(run)
                continue
            output = [*last_lines(f"{path}.out"), *last_lines(f"{path}.err")][-5:]
            self._spent.append(Result(run, int(codes[0]) if codes else -signal.SIGKILL, output))
            yield self._spent[-1]

    def tidy(self, complain: Callable[[str], None]) -> None:
        """Call once the results are stored."""
        for result in self._spent:
            path = self._record(result.run.name)
            try:
                _debug(result, path)
            except OSError as error:
                complain(f"Warning: can't write {error.filename}: {error.strerror}")
            for suffix in ("", ".out", ".err"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
        self._spent = []

    def kill_all(self) -> None:
        """Those of earlier processes too."""
        self._wanted.clear()
        self.running.clear()
        dag_scripts.kill_scripts(self._folder)

    def _record(self, name: str) -> Path:
        return self._folder / f"{name}{dag_scripts.SUFFIX}"

    def _await(self, run: Run, process: "subprocess.Popen[bytes] | None") -> None:
        if process:
            process.wait()
        with suppress(OSError), open(self._record(run.name), "rb") as record:
            fcntl.flock(record, fcntl.LOCK_SH)
        self._ended.put(run)
        self._wake()


def _debug(result: Result, record: Path) -> None:
    run = result.run
    if not (script := run.node.scripts[run.kind]).debug_file:
        return
    facts = f"Node={run.node.name} Type={run.kind} Status={result.code} Completion={int(time.time())}"
    with open(os.path.join(run.folder, script.debug_file), "ab") as file:
        file.write(os.fsencode(f"*** {facts} Cmd='{' '.join(run.words)}'\n"))
        for suffix in _STREAMS[script.debug_streams]:
            with open(f"{record}{suffix}", "rb") as stream:
                shutil.copyfileobj(stream, file)
