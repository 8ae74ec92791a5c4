"""The process that calls the htcondor wheel: a request and a reply are one JSON line each.

The wheel holds the GIL while it waits, has no time limit on some calls, and keeps its login for the whole process.
This file is run as a script, and loads nothing of gridgate but peek.py.
"""

import base64
import contextlib
import fcntl
import functools
import importlib.util
import json
import os
import select
import signal
import sys
from typing import Any

Json = dict[str, Any]


class UnknownScheddError(Exception):
    pass


class Session:
    def __init__(self, schedd: str, collector: str, parameters: dict[str, str]) -> None:
        # The module that `gridgate shims` writes would take a pool on this host for the gateway itself.
        sys.path[:] = [folder for folder in sys.path if not os.path.isfile(f"{folder}/htcondor2.py")]
        import htcondor2

        self._htcondor = htcondor2
        for name, value in parameters.items():
            htcondor2.param[name] = value
        self._name = schedd
        self._collector = htcondor2.Collector(collector)
        self._unspooled: dict[int, Any] = {}
        self._starters: dict[str, Any] = {}
        self.location: Any = None

    def locate(self) -> str:
        if self.location is None and self._name.startswith("<"):
            address = {"MyType": "Scheduler", "MyAddress": self._name, "CondorVersion": self._htcondor.version()}
            self.location = self._htcondor.classad.ClassAd(address)
        if self.location is None:
            self.location = self._collector.locate(self._htcondor.DaemonType.Schedd, self._name)
        if self.location is None:
            raise UnknownScheddError(f"the collector knows no schedd named {self._name}")
        return str(self.location["MyAddress"])

    def schedds(self) -> list[str]:
        return sorted(ad["Name"] for ad in self._collector.locateAll(self._htcondor.DaemonType.Schedd))

    def slots(self) -> list[Json]:
        found = self._collector.query(self._htcondor.AdType.Startd, 'SlotType =!= "Dynamic"')
        return [_literals(ad) for ad in found]

    def whoami(self) -> str:
        self.locate()
        return str(self._htcondor.ping(self.location, "WRITE")["MyRemoteUserName"])

    def login_log(self) -> str:
        """What the library logs of a login. Its errors don't say why one failed."""
        with open(os.memfd_create("log"), "w+", errors="replace") as log, open(os.dup(2)) as usual:
            os.dup2(log.fileno(), 2)
            self._htcondor.param["TOOL_DEBUG"] = "D_SECURITY"
            self._htcondor.enable_debug()
            with contextlib.suppress(Exception):
                self.whoami()
            os.dup2(usual.fileno(), 2)
            log.seek(0)
            return log.read()

    def query(self, constraint: str, attributes: list[str]) -> list[Json]:
        return [_literals(ad) for ad in self._schedd().query(constraint, attributes)]

    def submit(self, text: str, items: list[dict[str, str]], wanted: list[int]) -> int:
        """Submit a cluster and return its number. `wanted` are the earlier clusters that may still be spooled."""
        self._unspooled = {cluster: self._unspooled[cluster] for cluster in wanted}
        result = self._schedd().submit(self._htcondor.Submit(text), spool=True, itemdata=iter(items))
        self._unspooled[result.cluster()] = result
        return int(result.cluster())

    def spool(self, cluster: int) -> None:
        self._schedd().spool(self._unspooled.pop(cluster))

    def retrieve(self, constraint: str) -> None:
        self._schedd().retrieve(constraint)

    def act(self, action: str, constraint: str, reason: str) -> int:
        """Apply a job action, and return how many jobs we were not allowed to touch."""
        result = self._schedd().act(self._htcondor.JobAction[action], constraint, reason=(reason, 0))
        return int(result["TotalPermissionDenied"]) if result else 0

    def edit(self, constraint: str, attribute: str, value: str) -> None:
        self._schedd().edit(constraint, attribute, value)

    def peek(self, job: str, stderr: bool, start: int | None, most: int, seconds: int) -> tuple[str, int] | None:
        """A part of a running job's stream in base 64, and the position after it. Only a login that worked is kept."""
        starter = self._starters.pop(job, None) or _peek().Starter(self.locate(), *map(int, job.split(".")), seconds)
        found = starter.read(stderr, start, most)
        self._starters[job] = starter
        return found and (base64.b64encode(found[0]).decode(), found[1])

    def _schedd(self) -> Any:
        self.locate()
        return self._htcondor.Schedd(self.location)


@functools.cache
def _peek() -> Any:
    spec = importlib.util.spec_from_file_location("peek", os.path.join(os.path.dirname(__file__), "peek.py"))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _literals(ad: Any) -> Json:
    """The attributes that are plain numbers, strings or booleans."""
    values = json.loads(ad.printJson(), strict=False)
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, int | float) or (isinstance(value, str) and not value.startswith("/Expr("))
    }


def _die_with_parent(lifeline: int) -> None:
    """The kernel kills us when the pipe's other end closes. PR_SET_PDEATHSIG would tie us to a thread instead."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        sys.exit()


def _hold_tokens(tokens: list[str], descriptor: int) -> None:
    """Keep the tokens in a file that exists only in this process's memory, at a descriptor that the parent named."""
    memory = os.memfd_create("tokens")
    os.fchmod(memory, 0o600)
    os.write(memory, "".join(f"{token}\n" for token in tokens).encode())
    os.dup2(memory, descriptor)


def main() -> None:
    _die_with_parent(int(sys.argv[1]))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the library prints warnings
    login = json.loads(sys.stdin.readline())
    _hold_tokens(login.pop("tokens"), login.pop("descriptor"))
    if bearer := login.pop("bearer"):
        os.environ["BEARER_TOKEN"] = bearer  # HTCondor opens no SCITOKENS_FILE through a link
    session = Session(**login)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = {"result": getattr(session, request.pop("call"))(**request)}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
            session.location = None  # a schedd has a new address after a restart
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
