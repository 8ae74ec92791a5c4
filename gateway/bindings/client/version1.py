"""`htcondor`, version 1, with its transactions and its raw ClassAds."""

import os
import threading
import weakref
from types import ModuleType
from typing import Any, Callable, Iterable, Iterator, List, Optional, Set, Tuple

from . import daemons, schedd
from .overlay import Wheel, host, is_local, warn
from .schedd import Json

# The queue sets these itself.
_NOT_FROM_AN_AD = {"clusterid", "procid", "owner", "user", "qdate", "jobstatus", "enteredcurrentstatus", "cmd", "iwd"}
_HELD = 5


class SubmitResult:
    def __init__(self, added: Json, ad: Any) -> None:
        self._added = added
        self._ad = ad

    def cluster(self) -> int:
        return int(self._added["cluster"])

    def clusterad(self) -> Any:
        return self._ad

    def first_proc(self) -> int:
        return int(self._added["first_proc"])

    def num_procs(self) -> int:
        return int(self._added["size"])

    def __int__(self) -> int:
        return self.cluster()

    def __str__(self) -> str:
        where = f"{self.cluster()},{self.first_proc()}"
        return f"Submitted {self.num_procs()} jobs into cluster {where} :\n{self._ad.printOld()}"


class EditResult:
    def __init__(self, count: int) -> None:
        self._count = count

    def __int__(self) -> int:
        return self._count

    def __str__(self) -> str:
        return f"edited {self._count} jobs"


class QueryIterator:
    def __init__(self, ads: List[Any], tag: str = "") -> None:
        self._left = ads[::-1]
        self._tag = tag

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if not self._left:
            raise StopIteration
        return self._left.pop()

    def nextAdsNonBlocking(self) -> List[Any]:
        return list(self)

    def tag(self) -> str:
        return self._tag

    def done(self) -> bool:
        return not self._left

    def watch(self) -> int:
        return -1


class Transaction:
    """Its jobs are queued when it ends. Its edits follow them at once."""

    def __init__(self, wheel: Wheel, on_end: Callable[[], None]) -> None:
        self._wheel = wheel
        self._on_end = on_end
        self._name = ""
        self._depth = 0
        self._last: Any = None  # the description whose cluster further jobs may join
        self.edits: List[Callable[[], object]] = []
        self.clusters: List[int] = []
        name = os.urandom(8).hex()
        wheel.call("begin", transaction=name)
        self._name, self._owner = name, os.getpid()

    def __enter__(self) -> "Transaction":
        self._depth += 1
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._depth -= 1
        if error or not self._depth:
            self.end(commit=not error)

    def __del__(self) -> None:
        if self._name and self._owner == os.getpid():
            self.end(commit=not self._depth)

    def add(self, jobs: Json, joins: Any = None) -> Json:
        if not self._name:
            raise self._wheel.value_error("Job queue attempt without active transaction")
        same_cluster = joins is not None and joins is self._last
        added: Json = self._wheel.call(
            "add", self._wheel.submit_error, transaction=self._name, same_cluster=same_cluster, **jobs
        )
        self._last = joins
        self.clusters.append(added["cluster"])
        warn(added["warnings"])
        return added

    def end(self, commit: bool) -> None:
        name, self._name = self._name, ""
        if not name:
            return
        self._on_end()
        warn(self._wheel.call("commit" if commit else "abort", transaction=name) or ())
        for edit in self.edits if commit else ():
            edit()


class Schedd(schedd.Schedd):
    def __init__(self, wheel: Wheel) -> None:
        super().__init__(wheel)
        self._thread = threading.local()
        # The wheel's own classes can't be made from Python, but a subclass that never calls on them can.
        self._types: Any = {
            name: type(name, (ours, getattr(wheel.htcondor, name, object)), {"__module__": "htcondor"})
            for name, ours in (
                *((ours.__name__, ours) for ours in (SubmitResult, EditResult, QueryIterator, Transaction)),
                ("HistoryIterator", QueryIterator),
            )
        }

    def location(self) -> daemons.DaemonLocation:
        return daemons.location(self._wheel, "Schedd")

    def transaction(self, flags: int = 0, continue_txn: bool = False) -> Any:
        if self._open_transaction() is None:
            made = self._types["Transaction"](self._wheel, vars(self._thread).clear)
            self._thread.transaction = weakref.ref(made)
            return made
        if not continue_txn:
            raise self._wheel.io_error("Transaction already in progress for schedd.")
        return self._open_transaction()

    def submit(
        self, description: Any, count: int = 0, spool: bool = False, ad_results: Any = None, itemdata: Any = None
    ) -> Any:
        wheel = self._wheel
        if isinstance(description, wheel.classad.ClassAd):
            if itemdata is not None:
                raise wheel.value_error("itemdata cannot be used when submitting raw ClassAds")
            return self.submitMany(description, [({}, count or 1)], spool, ad_results)
        if not isinstance(description, wheel.htcondor.Submit):
            raise wheel.value_error("Not a Submit object")
        jobs = schedd.with_items(description, itemdata)
        return self._result(self._submit(dict(jobs, repeat=count or 1, spool=bool(spool))))

    def submitMany(
        self, cluster_ad: Any, proc_ads: Iterable[Tuple[Any, int]], spool: bool = False, ad_results: Any = None
    ) -> int:
        text = ""
        earlier: Set[str] = set()
        for proc_ad, count in proc_ads:
            ad = self._wheel.classad.ClassAd()
            ad.update(cluster_ad)
            ad.update(proc_ad)
            commands = self._as_commands(ad)
            text += "".join(schedd.command(name, commands.get(name, "")) for name in sorted({*earlier, *commands}))
            text, earlier = f"{text}queue {count:d}\n", set(commands)
        added = self._submit({"text": text, "spool": bool(spool)})
        self._give_ads(added, ad_results)
        return int(added["cluster"])

    def spool(self, ad_list: Iterable[Any]) -> None:
        self._wheel.call("spool", ids=[f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ad_list] or ["0"])

    def query(
        self, constraint: Any = "true", projection: Any = (), callback: Any = None, limit: int = -1, opts: int = 0
    ) -> List[Any]:
        """Whatever its reference says, this version's callback only chooses ads."""
        ads = super().query(constraint, projection, None, limit, opts)
        return [ad for ad in ads if callback is None or callback(ad) is not None]

    def xquery(
        self,
        constraint: Any = "true",
        projection: Any = (),
        limit: int = -1,
        opts: int = 0,
        name: Optional[str] = None,
        requirements: Any = None,
    ) -> Any:
        ads = self.query(constraint if requirements is None else requirements, projection, None, limit, opts)
        return self._types["QueryIterator"](ads, name or host())

    def history(
        self, constraint: Any = None, projection: Any = (), match: int = -1, since: Any = None, requirements: Any = None
    ) -> Any:
        constraint = constraint if requirements is None else requirements
        return self._types["HistoryIterator"](self._history(constraint, projection, match, since, runs=False))

    def jobEpochHistory(
        self, constraint: Any = None, projection: Any = (), match: int = -1, since: Any = None, ad_type: Any = None
    ) -> Any:
        return self._types["HistoryIterator"](self._history(constraint, projection, match, since, runs=True))

    def edit(self, job_spec: Any, attr: Any = None, value: Any = None, flags: int = 0, ad: Any = None) -> Any:
        ad = attr if ad is None else ad
        attributes = {ad: value} if isinstance(ad, str) else {name: ad.lookup(name) for name in ad}
        transaction = self._open_transaction()
        if transaction is None:
            return self._types["EditResult"](self._edit(job_spec, attributes))
        is_new = bool(transaction.clusters)  # its own jobs can't be counted before they are queued
        count = len(self._jobs(job_spec)["ids"]) if is_new else self._edit(job_spec, attributes, dry_run=True)
        transaction.edits.append(lambda: self._edit(job_spec, attributes))
        return self._types["EditResult"](count)

    def queue(self, description: Any, txn: Transaction, count: int = 0, ad_results: Any = None) -> int:
        has_statement = bool(description.getQArgs().strip())
        jobs = dict(schedd.own_queue(description), repeat=count or None)
        added = txn.add(jobs, joins=None if has_statement else description)
        self._give_ads(added, ad_results)
        return int(added["cluster"])

    def queue_with_itemdata(
        self, description: Any, txn: Transaction, count: int = 1, itemdata: Any = None, spool: bool = False
    ) -> Any:
        return self._result(
            txn.add(dict(schedd.with_items(description, itemdata), repeat=count or 1, spool=bool(spool)))
        )

    def _open_transaction(self) -> Any:
        return getattr(self._thread, "transaction", lambda: None)()

    def _submit(self, jobs: Json) -> Json:
        added: Json = self._wheel.call("submit", self._wheel.submit_error, **jobs)
        warn(added["warnings"])
        return added

    def _result(self, added: Json) -> Any:
        return self._types["SubmitResult"](added, self._wheel.classad.ClassAd(added["ad"]))

    def _give_ads(self, added: Json, ad_results: Any) -> None:
        """Each has the first job's attributes under its own id, which is all that `spool` needs."""
        for index in range(added["size"]) if isinstance(ad_results, list) else ():
            ad_results.append(self._wheel.classad.ClassAd(added["ad"]))
            ad_results[-1]["ProcId"] = added["first_proc"] + index

    def _as_commands(self, ad: Any) -> Json:
        commands = {
            f"MY.{name}": self._expression(ad.lookup(name)) for name in ad if name.lower() not in _NOT_FROM_AN_AD
        }
        commands.update(
            {command: ad.eval(name) for command, name in (("executable", "Cmd"), ("initialdir", "Iwd")) if name in ad}
        )
        commands.update({"hold": "true"} if ad.get("JobStatus") == _HELD else {})
        return {name: value.replace("$(", "$(DOLLAR)(") for name, value in commands.items()}


def lay_over(htcondor: ModuleType, shims: str) -> None:
    import classad

    wheel = Wheel(htcondor, classad)
    ours = Schedd(wheel)
    wheel.take_over(htcondor.Schedd, is_local, ours)
    daemons.lay_over(wheel, shims, locate_raises=True)
    for name in ("queue", "queue_with_itemdata"):
        setattr(htcondor.Submit, name, _by_transaction(getattr(htcondor.Submit, name), getattr(ours, name)))
    htcondor.poll = _polling(htcondor.poll)  # type: ignore[attr-defined]


def _by_transaction(theirs: Any, ours: Any) -> Callable[..., Any]:
    def method(description: Any, txn: Any, *arguments: Any, **named: Any) -> Any:
        return (ours if isinstance(txn, Transaction) else theirs)(description, txn, *arguments, **named)

    method.__doc__ = theirs.__doc__
    return method


def _polling(theirs: Any) -> Callable[..., Iterator[Any]]:
    def poll(queries: Iterable[Any], *arguments: Any, **named: Any) -> Iterator[Any]:
        listed = list(queries)
        yield from (query for query in listed if isinstance(query, QueryIterator))
        others = [query for query in listed if not isinstance(query, QueryIterator)]
        yield from theirs(others, *arguments, **named) if others else ()

    return poll
