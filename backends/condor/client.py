"""How to reach a pool: through worker processes, each killed when the pool falls silent."""

import json
import os
import re
import selectors
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from backends.base import CredentialError, TransientError
from backends.condor import login
from backends.condor.refusals import Refusal, diagnose
from backends.interpreter import python_command
from backends.staging import abandoning
from translators.errors import InputError

SLOWEST_TRANSFER = 20_000  # bytes a second

_TOKEN_DESCRIPTOR = 100  # in a worker
_REQUEUE = """Queued jobs take up another file or folder after `gridgate qedit ID GridResource '"site NAME"'`."""
_NAME = r"[\w.@+-]+"
_HOST = r"[\w.:\[\]?=&-]+"
_ADDRESS = r"<[\w.:\[\]?=&%+#,-]+>"
_RESOURCE = re.compile(rf"condor\s+({_NAME}|{_ADDRESS})\s+({_HOST}(?:,{_HOST})*|{_ADDRESS})", re.IGNORECASE | re.ASCII)
_REFUSED = re.compile(r"AUTHENTICATE:100[34]|SECMAN:2010|Failed to authenticate|\bDENIED\b")
_VAGUE = re.compile(r"Failed to start command|Error when performing action")  # a refusal, among other causes
_UNREACHED = re.compile(
    r"to connect|SECMAN:20(07|11)|communication with collector|collector host|locate collector|knows no schedd"
)


class UnreachableError(TransientError):
    """The pool did not answer, so asking about another job would not help."""


class RefusedError(CredentialError):
    def __init__(self, refusal: Refusal, sequel: str = "") -> None:
        super().__init__(f"{refusal.cause}. {refusal.cure}{sequel}")
        self.refusal = refusal


class Address(NamedTuple):
    schedd: str  # its name, or its address in angle brackets
    collector: str

    @classmethod
    def parse(cls, resource: str) -> "Address":
        if not (match := _RESOURCE.fullmatch(resource.strip())):
            raise InputError(
                f"`{resource}` does not name a remote pool; write `condor SCHEDD COLLECTOR`, "
                "as in `condor ap.example.edu cm.example.edu` or `condor ce.example.edu ce.example.edu:9619`"
            )
        return cls(match[1], match[2])


class WorkerProcess:
    """A process that runs the htcondor wheel, for one call at a time."""

    def __init__(self, client: "PoolClient", tokens: login.Tokens) -> None:
        self.tokens = tokens
        self._client = client
        environment = {
            name: value for name, value in os.environ.items() if not name.upper().startswith(("_CONDOR_", "BEARER_"))
        }
        lifeline, self._lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                [*python_command(), Path(__file__).with_name("worker.py"), str(lifeline)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[lifeline],
                cwd=client.jobs,
                env=environment | {"CONDOR_CONFIG": "ONLY_ENV"},
            )
        except OSError:
            os.close(self._lifeline)
            raise
        finally:
            os.close(lifeline)
        parameters = login.parameters(tokens, client.token_link, client.ca_folder)
        offered = {"tokens": tokens.pools, "descriptor": _TOKEN_DESCRIPTOR, "bearer": tokens.bearer}
        self._send({**client.address._asdict(), "parameters": parameters, **offered})

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, name: str, *, extra_seconds: float = 0, transfer: int | None = None, **arguments: Any) -> Any:
        """Make one call and return its result. One that moves `transfer` bytes gets time for them while they move."""
        try:
            self._send({"call": name, **arguments})
            reply = json.loads(self._receive(extra_seconds, transfer))
        except BaseException:
            self.kill()
            raise
        if "error" in reply:
            raise self._error(" ".join(reply["error"].split()))
        return reply["result"]

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        os.close(self._lifeline)
        with suppress(BrokenPipeError), self._process:
            pass

    def _send(self, message: Mapping[str, Any]) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `_receive` reports the death
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def _receive(self, extra_seconds: float, transfer: int | None) -> bytearray:
        assert self._process.stdout
        patience = self._client.timeout + extra_seconds
        began = moved = time.monotonic()
        deadline = began + patience + (transfer or 0) / SLOWEST_TRANSFER
        reply, progress = bytearray(), self._progress()
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            while not reply.endswith(b"\n"):
                if selector.select(min(1, patience / 4)):
                    if not (chunk := os.read(self._process.stdout.fileno(), 1 << 20)):
                        raise UnreachableError(f"the HTCondor client ended with status {self._process.wait()}")
                    reply += chunk
                    continue
                abandoning.check()
                now, before, progress = time.monotonic(), progress, self._progress()
                if progress is None or progress != before:
                    moved = now
                if now > min(deadline, moved + patience):
                    raise UnreachableError(f"{self._client.name} did not answer for {now - began:.0f} s")
        return reply

    def _progress(self) -> str | None:
        """Counters that move as the worker reads or writes a file; None where the kernel keeps none."""
        try:
            return Path(f"/proc/{self._process.pid}/io").read_text()
        except OSError:
            return None

    def _diagnose(self) -> Refusal | None:
        """Find why the bearer token is refused. That costs a login, so the answer is kept for each token."""
        client, token = self._client, self.tokens.bearer
        if token and token not in client.refusals:
            self._send({"call": "login_log"})
            try:
                log = json.loads(self._receive(0, None)).get("result", "")
            finally:
                self.kill()  # it would go on logging
            if refusal := diagnose(log, token, client.address.collector, client.ca_folder):
                client.refusals = {token: refusal}
        return client.refusals.get(token)

    def _error(self, text: str) -> TransientError:
        client, sequel = self._client, f" {_REQUEUE}"
        if (_REFUSED.search(text) or _VAGUE.search(text)) and (refusal := self._diagnose()):
            return RefusedError(refusal._replace(cause=f"no login to {client.name}: {refusal.cause}"), sequel)
        if _REFUSED.search(text):
            cause = f"{client.name} refused the token in {client.token_file} ({text})"
            return RefusedError(Refusal(cause, login.CURE), sequel)
        if _UNREACHED.search(text):
            return UnreachableError(f"can't reach {self._client.name}: {text}")
        return TransientError(f"{self._client.name} says: {text}")


class PoolClient:
    """Calls a pool. Each thread gets a worker to itself, so a long transfer or a silent pool blocks no other."""

    def __init__(self, address: Address, credentials: Mapping[str, str], folder: Path, timeout: float) -> None:
        self.address = address
        self.name = f"the schedd {address.schedd} of {address.collector}"
        self.token_file = credentials.get("token_file", "")
        self.ca_folder = credentials.get("ca_folder", "/etc/grid-security/certificates")
        self.refusals: dict[str, Refusal] = {}  # by bearer token
        self._bearer_file = credentials.get("bearer_file", "")
        self.timeout = timeout
        self.jobs = folder.absolute() / "jobs"
        self.token_link = folder.absolute() / "tokens" / "in-memory"
        self._lock = threading.Lock()
        self._idle: list[WorkerProcess] = []
        self._busy: set[WorkerProcess] = set()

    def call(self, name: str, **arguments: Any) -> Any:
        worker = self.take()
        try:
            return worker.call(name, **arguments)
        finally:
            self.give_back(worker)

    def tokens(self) -> login.Tokens:
        return login.read(self.token_file, self._bearer_file)

    def take(self) -> WorkerProcess:
        """A worker with the token as it is now; a session outlives its token, so a new token needs a new process."""
        tokens = self.tokens()
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if worker.alive and worker.tokens == tokens:
                    break
                worker.close()
            else:
                worker = self._start(tokens)
            self._busy.add(worker)
        return worker

    def give_back(self, worker: WorkerProcess) -> None:
        with self._lock:
            self._busy.discard(worker)
            if worker.alive:
                self._idle.append(worker)
            else:
                worker.close()

    def close(self) -> None:
        with self._lock:
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()

    def _start(self, tokens: login.Tokens) -> WorkerProcess:
        try:
            for folder in (self.jobs, self.token_link.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self.token_link.symlink_to(f"/proc/self/fd/{_TOKEN_DESCRIPTOR}")
            return WorkerProcess(self, tokens)
        except OSError as error:
            raise TransientError(f"can't start the HTCondor client: {error}") from None
