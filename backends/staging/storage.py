"""One try at a transfer with XRootD's, S3's or Pelican's own client.

Each runs in a process of its own, since these clients take credentials from the environment, are large, and can't be
stopped from outside. storage_clients.py is that process.
"""

import json
import os
import select
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

from backends.base import PermanentError, TransientError
from backends.interpreter import python_command
from backends.staging import trust, web
from backends.staging.access import Access, Credential
from translators.job import without_secrets

SILENCE = 120  # seconds

_NOT_THE_JOBS = ("BEARER_TOKEN", "X509_USER_", "SCITOKEN", "_CONDOR_CREDS", "TOKEN")


def transfer(
    direction: str, url: str, path: Path, credential: Credential, access: Access, on_progress: Callable[[], None]
) -> None:
    request = {"direction": direction, "url": url, "path": str(path), **access._asdict(), **credential._asdict()}
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_THE_JOBS)}
    with tempfile.TemporaryDirectory() as folder:
        trust.write_bundle(bundle := Path(folder, "cas.pem"))
        request |= {"bundle": str(bundle), "ca_folder": trust.grid_folder() or folder}
        command = [*python_command(), "-m", "backends.staging.storage_clients"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=environment, bufsize=0, **pipes) as process:
            try:
                answer = _converse(process, json.dumps(request).encode() + b"\n", on_progress)
            finally:
                process.kill()
    _raise_for(answer)


def _converse(process: "subprocess.Popen[Any]", request: bytes, on_progress: Callable[[], None]) -> dict[str, Any]:
    """It prints a dot as bytes move, and then its answer."""
    assert process.stdin and process.stdout
    process.stdin.write(request)
    pipe, said, heard_at = select.poll(), b"", monotonic()
    pipe.register(process.stdout, select.POLLIN)
    while monotonic() - heard_at < SILENCE:
        on_progress()
        if pipe.poll(500):
            if not (part := process.stdout.read(1 << 16)):
                raise TransientError("its client ended without a word")
            said, heard_at = (said + part).lstrip(b"."), monotonic()
            if b"\n" in said:
                return dict(json.loads(said.partition(b"\n")[0]))
    raise TransientError("the server fell silent")


def _raise_for(answer: dict[str, Any]) -> None:
    text = without_secrets(" ".join(str(answer.get("text", "")).split()))[:300]
    match answer["kind"]:
        case "status":
            raise web.error_for(answer["number"], text)
        case "disk":
            raise OSError(answer["number"], os.strerror(answer["number"]))
        case "untrusted":
            raise PermanentError(trust.NOT_TRUSTED)
        case "passing":
            raise TransientError(text)
        case "lasting":
            raise PermanentError(text, subcode=answer["number"])
