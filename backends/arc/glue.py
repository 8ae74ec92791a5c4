"""What a CE says of itself in GLUE2."""

import re
import threading
import time
from typing import NamedTuple

from backends.arc.rest import Element, Rest, text
from translators.ad import Ad, Value
from translators.classad.architectures import condor_arch

_KEPT_FOR = 60  # seconds; a CE renews its information no faster
_UNKNOWN = 999_999_999  # how GLUE2 says so


class CeInfo(NamedTuple):
    queues: dict[str, Ad]  # a machine ad for each
    runtime_environments: tuple[str, ...]
    closed: frozenset[str]  # queues that take no new jobs
    version: tuple[int, ...] = ()  # of ARC

    def wall_limit(self, queue: str) -> int | None:
        return self.queues.get(queue, Ad()).integer("MaxWallTime") or None


class Information:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._lock = threading.Lock()
        self._latest: tuple[float, CeInfo] | None = None

    def fresh(self) -> CeInfo:
        info = read_info(self._rest.info(), self._rest.host)
        self._latest = (time.monotonic(), info)
        return info

    def recent(self) -> CeInfo:
        with self._lock:
            if self._latest and time.monotonic() - self._latest[0] < _KEPT_FOR:
                return self._latest[1]
            return self.fresh()


def read_info(root: Element, host: str) -> CeInfo:
    rtes = tuple(
        sorted(
            "-".join(filter(None, (text(each, "AppName"), text(each, "AppVersion"))))
            for each in root.iterfind(".//{*}ApplicationEnvironment")
        )
    )
    nodes = {text(each, "ID"): each for each in root.iterfind(".//{*}ExecutionEnvironment")}
    slots = _most(root.findall(".//{*}ComputingManager"), "TotalSlots")
    # A queue has a share of its own, and one more for each VO; the queue's own has its name, so it comes first.
    shares: dict[str, Element] = {}
    for share in sorted(root.iterfind(".//{*}ComputingShare"), key=lambda share: text(share, "Name")):
        shares.setdefault(text(share, "MappingQueue") or text(share, "Name"), share)

    queues = {}
    for queue, share in shares.items():
        own = [nodes[id.text] for id in share.iterfind(".//{*}ExecutionEnvironmentID") if id.text in nodes]
        own = own or list(nodes.values())
        platform = text(own[0], "Platform") if own else ""
        cores = sum((_most([node], "TotalInstances") or 0) * (_most([node], "LogicalCPUs") or 0) for node in own)
        attributes: dict[str, Value] = {
            "Name": f"{queue}@{host}",
            "Machine": host.rsplit(":", 1)[0] if host[-1].isdigit() else host,
            "Queue": queue,
            "Arch": condor_arch(platform) or None,
            "OpSys": (text(own[0], "OSFamily").upper() if own else "") or "LINUX",
            "Cpus": _most(own, "LogicalCPUs") or None,
            "Memory": memory if (memory := _most(own, "MainMemorySize")) and memory != _UNKNOWN else None,
            "Nodes": sum(_most([node], "TotalInstances") or 0 for node in own) or None,
            "TotalCpus": min(filter(None, (cores, slots)), default=None),
            "FreeCpus": _most([share], "FreeSlots"),
            "MaxWallTime": _most([share], "MaxWallTime") or None,
            "RunningJobs": _most([share], "RunningJobs"),
            "WaitingJobs": _most([share], "WaitingJobs"),
            "IsDefaultQueue": len(shares) == 1 or None,  # among several, GLUE2 doesn't mark it
            "RuntimeEnvironments": rtes,
        }
        queues[queue] = Ad({name: value for name, value in attributes.items() if value is not None})
    closed = frozenset(
        queue for queue, share in shares.items() if text(share, "ServingState") in ("draining", "closed")
    )
    version = re.findall(r"\d{1,4}", root.findtext(".//{*}ComputingEndpoint/{*}ImplementationVersion") or "")
    return CeInfo(queues, rtes, closed, tuple(map(int, version[:2])))


def _most(elements: list[Element], name: str) -> int | None:
    values = (text(element, name) for element in elements)
    return max((int(value) for value in values if value.isdecimal() and len(value) < 19), default=None)
