"""The collector, the credd and the settings, which are the same in both versions."""

import functools
import os
from typing import Any, List, NamedTuple, Optional

from .overlay import ADDRESS, Wheel, host, is_local, is_our_address

_AD_TYPES = {
    **dict.fromkeys(("Startd", "Slot"), "Machine"),
    "Schedd": "Scheduler",
    "Submitter": "Submitter",
    "Collector": "Collector",
    "Any": "Any",
}
_DAEMON_TYPES = {"Startd": "Machine", "Schedd": "Scheduler", "Credd": "Scheduler", "Collector": "Collector"}
_LOCATION = ["MyAddress", "CondorVersion", "CondorPlatform", "Name", "Machine"]
_DAGMAN = {"dagman", "dagmanpath"}  # the option that names its program
_HOSTS = ("COLLECTOR_HOST", "CONDOR_HOST", "SCHEDD_NAME")
_NO_CREDD = "it stores no credentials, and reads a job's proxy or token from its file; see `gridgate credentials info`"


class DaemonLocation(NamedTuple):
    type: object
    address: str
    version: str


class Collector:
    def __init__(self, wheel: Wheel, *, raises: bool) -> None:
        self._wheel = wheel
        self._raises = raises  # for a name that it does not know

    def location(self) -> None:
        return None

    def query(self, ad_type: Any = None, constraint: Any = None, projection: Any = None, statistics: Any = "") -> Any:
        if ad_type is not None and not isinstance(ad_type, self._wheel.htcondor.AdTypes):
            raise TypeError("ad_type must be one of htcondor.AdTypes")
        kind = "Any" if ad_type is None else _AD_TYPES.get(ad_type.name, "")
        return self._ads(kind, "" if constraint is None else str(constraint), projection)

    def locateAll(self, daemon_type: Any) -> List[Any]:
        return self._ads(_DAEMON_TYPES.get(daemon_type.name, ""), "", _LOCATION)

    def locate(self, daemon_type: Any, name: Optional[str] = None) -> Any:
        return self._one(daemon_type, name, _LOCATION)

    def directQuery(self, daemon_type: Any, name: Any = None, projection: Any = None, statistics: Any = "") -> Any:
        return self._one(daemon_type, name, projection)

    def _one(self, daemon_type: Any, name: Optional[str], projection: Optional[List[str]]) -> Any:
        named = "Name == {0} || Machine == {0}".format(self._wheel.classad.quote(name)) if name else ""
        found = self._ads(_DAEMON_TYPES.get(daemon_type.name, ""), named, projection)
        if found or (name and not self._raises):
            return found[0] if found else None
        which = f"{daemon_type.name} named {name}" if name else daemon_type.name
        cure = "to reach a real pool, give Collector its host"
        raise self._wheel.locate_error(f"Unable to locate daemon: gridgate has no {which}; {cure}")

    def _ads(self, kind: str, constraint: str, projection: Optional[List[str]]) -> List[Any]:
        wheel = self._wheel
        return wheel.ads(wheel.call("collector", kind=kind, constraint=constraint, projection=list(projection or ())))


class Credd:
    """It has nothing, and says so."""

    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel

    def location(self) -> DaemonLocation:
        return location(self._wheel, "Credd")

    def query_password(self, user: object = None) -> bool:
        return False

    def query_user_cred(self, credtype: object, user: object = None) -> None:
        return None

    def query_user_service_cred(
        self, credtype: object, service: object, handle: object = None, user: object = None
    ) -> None:
        return None


def location(wheel: Wheel, daemon: str) -> DaemonLocation:
    return DaemonLocation(getattr(wheel.htcondor.DaemonTypes, daemon), ADDRESS, wheel.htcondor.version())


def lay_over(wheel: Wheel, shims: str, *, locate_raises: bool) -> None:
    htcondor = wheel.htcondor

    def is_our_pool(pool: Any = None, *_: object) -> bool:
        if pool is None or (isinstance(pool, str) and not pool):
            pool = htcondor.param.get("COLLECTOR_HOST") or host()
        names = pool if type(pool) in (list, tuple) else [pool]
        return all(is_our_address(name) or (isinstance(name, str) and name == host()) for name in names)

    wheel.take_over(htcondor.Collector, is_our_pool, Collector(wheel, raises=locate_raises))
    wheel.take_over(htcondor.Credd, is_local, Credd(wheel), _NO_CREDD)
    for name in ("Negotiator", "Startd", "Placementd", "RemoteParam"):
        if hasattr(htcondor, name):
            wheel.refuse(getattr(htcondor, name), "__init__", is_local, name)
    for name in ("ping", "send_command"):
        if hasattr(htcondor, name):
            wheel.refuse(htcondor, name, is_our_address, name)
    if hasattr(htcondor.Submit, "issue_credentials"):
        htcondor.Submit.issue_credentials = lambda description: None
    _keep_settings(htcondor)
    _run_dags_here(wheel, shims)


def _keep_settings(htcondor: Any) -> None:
    """This machine's HTCondor config may name a pool. Only a variable, or the client itself, can overrule us."""
    reload_config = htcondor.reload_config

    def set_hosts() -> None:
        given = {name.upper() for name in os.environ}
        for name in _HOSTS:
            if f"_CONDOR_{name}" not in given:
                htcondor.param[name] = host()

    @functools.wraps(reload_config)
    def reloading(*arguments: Any, **named: Any) -> None:
        reload_config(*arguments, **named)
        set_hosts()

    htcondor.reload_config = reloading
    set_hosts()


def _run_dags_here(wheel: Wheel, shims: str) -> None:
    """The wheel writes the DAG's submit file itself, for the first condor_dagman on the PATH."""
    real = wheel.htcondor.Submit.from_dag

    def from_dag(filename: str, options: Any = None) -> Any:
        options = {} if options is None else options
        if shims and isinstance(options, dict) and _DAGMAN.isdisjoint(str(name).lower() for name in options):
            options = dict(options, dagman=os.path.join(shims, "condor_dagman"))
        description = real(filename, options)
        if description.get("getenv", "").lower() != "true":
            wanted = [*description.get("getenv", "").split(","), *wheel.call("dag_variables")]
            description["getenv"] = ",".join(sorted({name.strip() for name in wanted} - {""}))
        return description

    from_dag.__doc__ = real.__doc__
    wheel.htcondor.Submit.from_dag = staticmethod(from_dag)
