"""`gridgate run`."""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from gateway import Gateway, JobInfo, Status
from gateway.cli import printing
from gateway.cli.flags import Arguments, Flag, Verb
from translators.classad import classads
from translators.errors import InputError


def _run(arguments: Arguments) -> int:
    if not arguments.words:
        raise InputError("give a command, as in `gridgate run 'sort data'`")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # In the working folder, which the job must share anyway.
    with tempfile.TemporaryDirectory(prefix=".condor_run.", dir=".") as name:
        folder = Path(name)
        (folder / "run").write_bytes(os.fsencode(f"#!/bin/sh\n{' '.join(arguments.words)}\n"))
        (folder / "run").chmod(0o700)
        job = _run_job(folder.name, arguments)
        for file, stream in ((folder / "out", sys.stdout), (folder / "err", sys.stderr)):
            if file.exists():
                with file.open("rb") as reader:
                    shutil.copyfileobj(reader, stream.buffer)
    if job.status is not Status.COMPLETED:
        raise InputError(f"job {job.id} did not run to its end: {job.hold_reason or job.ad.get('RemoveReason')}")
    return 128 + int(str(job.ad["ExitSignal"])) if job.exit_code is None else job.exit_code


def _run_job(folder: str, arguments: Arguments) -> JobInfo:
    gate = Gateway()
    commands = {"executable": f"{folder}/run", "output": f"{folder}/out", "error": f"{folder}/err", "getenv": "true"}
    commands |= {"universe": arguments.value("-u", "vanilla"), **_requirements()}
    submitted = gate.submit(commands=commands, append=[use.values[0] for use in arguments.all("-a")])
    try:
        printing.warn(*submitted.warnings)
        return gate.wait(submitted.cluster)[0]
    finally:
        gate.remove(submitted.cluster, reason="its `gridgate run` has ended")


def _requirements() -> dict[str, str]:
    asked = {name: os.environ.get(f"CONDOR_{name.upper()}") for name in ("Arch", "OpSys")}
    clauses = [f"{name} == {classads.unparse_old(value)}" for name, value in asked.items() if value]
    clauses += [f"({own})" for own in [os.environ.get("CONDOR_REQUIREMENTS")] if own]
    return {"requirements": " && ".join(clauses)} if clauses else {}


RUN = Verb(
    "run [FLAGS] COMMAND",
    "gridgate run 'sort data'",
    _run,
    [Flag("-u", "the job's universe", "UNIVERSE"), Flag("-a", "add this submit command", "LINE")],
    words_before_command=1,
)
