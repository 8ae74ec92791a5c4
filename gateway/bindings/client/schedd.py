"""What the Schedd of both versions has in common."""

import re
from typing import Any, Callable, Dict, Iterable, List, Optional

from .overlay import Wheel, warn

Json = Dict[str, Any]

_ID = re.compile(r"[0-9]+(\.[0-9]+)?")
_GROUP_BY, _MY_JOBS, _SUMMARY = 0x02, 0x04, 0x08  # QueryOpts


class Schedd:
    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel

    def query(
        self,
        constraint: Any = "true",
        projection: Any = (),
        callback: Optional[Callable[[Any], Any]] = None,
        limit: int = -1,
        opts: int = 0,
    ) -> List[Any]:
        wheel, options = self._wheel, int(opts) & ~_MY_JOBS
        wanted = {"constraint": self._constraint(constraint), "projection": self._names(projection)}
        if options == _SUMMARY:
            texts = [wheel.call("summary", self._wheel.parse_error, constraint=wanted["constraint"])]
        elif options in (0, _GROUP_BY):
            call = "groups" if options else "query"
            texts = wheel.call(call, self._wheel.parse_error, limit=self._limit(limit), **wanted)
        else:
            raise wheel.unserved("a query with these QueryOpts", "it has no autoclusters, cluster ads or job sets")
        ads = wheel.ads(texts)
        return ads if callback is None else [result for result in map(callback, ads) if result is not None]

    def act(self, action: Any, job_spec: Any, reason: Any = None) -> Any:
        if not isinstance(action, self._wheel.htcondor.JobAction):
            raise TypeError("action must be a JobAction")
        text, subcode = reason if isinstance(reason, tuple) else (reason, 0)
        totals = self._wheel.call(
            "act",
            self._wheel.value_error,
            action=action.name,
            reason=text or "Python-initiated action",
            subcode=int(subcode or 0),
            **self._jobs(job_spec),
        )
        return self._wheel.classad.ClassAd(totals)

    def retrieve(self, job_spec: Any) -> None:
        self._wheel.call("retrieve", **self._jobs(job_spec))

    def refreshGSIProxy(self, cluster: int, proc: int, proxy_filename: str, lifetime: int = -1) -> int:
        return int(self._wheel.call("refresh_proxy", job=f"{cluster:d}.{proc:d}", file=str(proxy_filename)))

    def reschedule(self) -> None:
        """There is no negotiation cycle to wait for."""

    def _history(self, constraint: Any, projection: Any, match: int, since: Any, *, runs: bool) -> List[Any]:
        wanted = {"constraint": self._constraint(constraint), "projection": self._names(projection)}
        mark = "" if since is None else self._expression(since)
        found = self._wheel.call(
            "history", self._wheel.parse_error, limit=self._limit(match), since=mark, runs=runs, **wanted
        )
        return self._wheel.ads(found)

    def _edit(self, job_spec: Any, attributes: Json, dry_run: bool = False) -> int:
        texts = {name: self._expression(value) for name, value in attributes.items()}
        jobs = self._jobs(job_spec)
        done = self._wheel.call("edit", attributes=texts, dry_run=dry_run, **jobs)
        if not (done["count"] or jobs["ids"]):  # in HTCondor a named job that has left is no error
            raise self._wheel.io_error("Unable to edit jobs matching constraint: no such job is in the queue")
        warn(done["warnings"] if not dry_run else ())
        return int(done["count"])

    def _jobs(self, job_spec: Any) -> Json:
        if isinstance(job_spec, list):
            if not all(isinstance(job, str) for job in job_spec):
                raise TypeError("All elements of the job_spec list must be strings.")
            if not all(map(_ID.fullmatch, job_spec)):
                raise self._wheel.value_error("Each element of the job_spec list must be clusterID[.procID].")
            return {"ids": job_spec, "constraint": "" if job_spec else "false"}
        if not isinstance(job_spec, (str, int, self._wheel.classad.ExprTree)):
            raise TypeError("The job_spec must be list of strings, a string, an int, or an ExprTree.")
        text = self._expression(job_spec).strip()
        if not text:  # as from joining no ids; it must not stand for every job
            raise self._wheel.value_error("The job_spec is empty. Give clusterID[.procID] or an expression.")
        return {"ids": [text], "constraint": ""} if _ID.fullmatch(text) else {"ids": [], "constraint": text}

    def _constraint(self, constraint: Any) -> str:
        return "" if constraint is None else self._expression(constraint).strip()

    def _expression(self, value: Any) -> str:
        """As a command line has it, where a backslash in a string is no escape."""
        if not isinstance(value, (self._wheel.classad.ExprTree, self._wheel.classad.ClassAd)):
            return as_text(value)
        holder = self._wheel.classad.ClassAd()
        holder["x"] = value
        return str(holder.printOld().partition("=")[2].strip())

    def _limit(self, limit: int) -> Optional[int]:
        return None if int(limit) < 0 else int(limit)

    def _names(self, projection: Any) -> List[str]:
        if isinstance(projection, str) or not all(isinstance(name, str) for name in projection):
            raise TypeError("projection must be a list of strings")
        return list(projection)


def as_text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def commands_of(description: Any) -> str:
    """A Submit's commands as the text of a submit file, with no queue statement."""
    lines = [command(name, value) for name, value in description.items()]
    if hasattr(description, "getSubmitMethod") and description.getSubmitMethod() >= 0:
        lines.append(f"MY.JobSubmitMethod = {description.getSubmitMethod():d}\n")
    return "".join(lines)


def command(name: str, value: str) -> str:
    value = re.sub(r"(?m)\\(?=\s*$)", r"\\$(no_text:)", value)  # or it would join two lines
    if "\n" not in value:
        return f"{name} = {value}\n"
    tag = "end"
    while f"@{tag}" in value:
        tag += "_"
    return f"{name} @={tag}\n{value}\n@{tag}\n"


def own_queue(description: Any, statement: str = "") -> Json:
    """The description with its queue statement, or with this one. The wheel keeps a list of several lines apart."""
    arguments = (statement or description.getQArgs()).strip()
    text = f"{commands_of(description)}queue {arguments}\n"
    if not arguments.endswith("("):
        return {"text": text}
    return {"text": f"{text})\n", "items": items_of(description.itemdata() or ())}


def with_items(description: Any, itemdata: Optional[Iterable[Any]]) -> Json:
    return {"text": commands_of(description) + "queue\n", "items": None if itemdata is None else items_of(itemdata)}


def items_of(itemdata: Iterable[Any]) -> List[Dict[str, str]]:
    """Only the first item's keys count."""
    rows = [_row(item) for item in itemdata]
    return [{name: row.get(name, "") for name in rows[0]} for row in rows]


def _row(item: Any) -> Dict[str, str]:
    if isinstance(item, list):
        item = {f"Item{index or ''}": value for index, value in enumerate(item)}
    elif not isinstance(item, dict):
        item = {"Item": item}
    if not all(isinstance(name, str) and isinstance(value, (str, bytes)) for name, value in item.items()):
        raise TypeError("itemdata must have strings, or dictionaries of strings")
    if any("\n" in as_text(value) for value in item.values()):
        raise ValueError("itemdata values must not contain newlines")
    return {re.sub(r"^\+", "MY.", name): as_text(value).strip() for name, value in item.items()}
