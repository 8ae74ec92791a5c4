"""The calls that the helper serves. Ads travel as ClassAd text, which the client's own wheel reads."""

import functools
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gateway import Changes, Gateway, InputError, Status
from gateway.api import front_end, validation
from gateway.api.ids import constraint_for, is_id
from gateway.api.queue_view import JobFilter
from gateway.formatting import WrongState, job_id
from translators.ad import Ad
from translators.classad import classads
from translators.classad.likeness import reachable

Json = dict[str, Any]

_REPEATS: dict[str, str] = {"Hold": WrongState.HELD, "Remove": WrongState.REMOVED}


class Session:
    def __init__(self) -> None:
        self._gate = Gateway()
        self._lost_folder = ""
        self._transactions: dict[str, front_end.Transaction] = {}

    def move(self, folder: str, inode: int, umask: int, variables: Mapping[str, str], host: str) -> None:
        """The client's folder, variables or umask have changed."""
        self._lost_folder = "" if front_end.take_on(folder, inode, umask, variables, host) else folder
        self._gate = Gateway()

    def has_lost_home(self) -> bool:
        return bool(self._gate._front.home.other_host())

    def begin(self, transaction: str) -> None:
        self._transactions[transaction] = self._gate._front.transaction()

    def add(self, transaction: str, text: str, same_cluster: bool = False, **how: Any) -> Json:
        if self._lost_folder:
            raise InputError(f"the gateway, on {os.uname().nodename}, does not see the folder {self._lost_folder}")
        for value in (text, *(value for item in how.get("items") or () for value in item.values())):
            validation.text("the submit description", value)
        opened = self._opened(transaction)
        # Unlike condor_submit, the bindings take a job whose files are yet to be made.
        job_file = self._gate._front.job_file("<Submit>", text, definitions=["skip_filechecks = true"], **how)
        added = opened.add(job_file, same_cluster=same_cluster)
        return added._asdict() | {"ad": _text(added.ad | {"ProcId": None}), "warnings": opened.new_warnings()}

    def commit(self, transaction: str) -> list[str]:
        opened = self._opened(transaction)
        try:
            opened.commit()
            stopped = ["the agent is stopped, so the jobs wait for `gridgate agent start`"] * self._gate.agent().stopped
            return opened.new_warnings() + stopped
        finally:
            self.abort(transaction)

    def abort(self, transaction: str) -> None:
        if opened := self._transactions.pop(transaction, None):
            opened.close()

    def submit(self, **description: Any) -> Json:
        self.begin("")
        try:
            added = self.add("", **description)
            return added | {"warnings": added["warnings"] + self.commit("")}
        finally:
            self.abort("")

    def spool(self, ids: list[str]) -> None:
        self._gate._front.spool(ids)

    def retrieve(self, ids: list[str], constraint: str) -> None:
        for job, cause in self._gate._front.retrieve(*ids, constraint=constraint).refused.items():
            raise InputError(f"job {job}: {cause}")

    def query(self, constraint: str, projection: list[str], limit: int | None) -> list[str]:
        now = {"ServerTime": int(time.time())}
        with self._gate._front.queue() as queue:
            return [
                _text(_projected(ad, projection) | now) for ad in queue.queued(JobFilter((), constraint, limit=limit))
            ]

    def summary(self, constraint: str) -> str:
        with self._gate._front.queue() as queue:
            counts, everyone = (
                Counter(ad.integer("JobStatus") for ad in queue.queued(JobFilter((), constraint))),
                queue.tally(),
            )
        ad = Ad({"MyType": "Summary", "ServerTime": int(time.time())})
        for prefix, tally in (("", counts), ("Allusers", everyone)):
            ad.merge({f"{prefix}Jobs": tally.total(), **{prefix + each.name.title(): tally[each] for each in Status}})
        return _text(ad)

    def groups(self, constraint: str, projection: list[str], limit: int | None) -> list[str]:
        """An ad for each distinct set of values, with the jobs that have it."""
        groups: dict[str, tuple[Ad, list[str]]] = {}
        with self._gate._front.queue() as queue:
            for ad in queue.queued(JobFilter((), constraint)):
                shown = _projected(ad, projection)
                groups.setdefault(_text(shown), (shown, []))[1].append(job_id(ad))
        return [
            _text(ad | {"Id": number, "JobCount": len(jobs), "JobIds": " ".join(jobs)})
            for number, (ad, jobs) in enumerate(itertools.islice(groups.values(), limit), 1)
        ]

    def history(self, constraint: str, projection: list[str], limit: int | None, since: str, runs: bool) -> list[str]:
        mark = constraint_for([since]) if is_id(since) else since or None
        with self._gate._front.queue() as queue:
            if runs:
                ads = queue.runs((), constraint, oldest_first=False, since=mark)
            else:
                ads = queue.history((), constraint, oldest_first=False, since=mark, scan_limit=None)
            return [_text(_projected(ad, projection)) for ad in itertools.islice(ads, limit)]

    def act(self, action: str, ids: list[str], constraint: str, reason: str, subcode: int) -> dict[str, int]:
        gate = self._gate
        changes: dict[str, Callable[..., Changes]] = {
            "Hold": functools.partial(gate.hold, reason=reason, subcode=subcode),
            "Release": functools.partial(gate.release, reason=reason),
            "Remove": functools.partial(gate.remove, reason=reason),
            "RemoveX": functools.partial(gate.remove, reason=reason, force=True),
            "Vacate": gate.vacate,
            "VacateFast": gate.vacate,
            "Suspend": functools.partial(gate._front.suspend, stopped=True),
            "Continue": functools.partial(gate._front.suspend, stopped=False),
        }
        with gate._front.queue() as queue:
            queued = queue.counts().total()
            present = {job for job in ids if "." in job and any(queue.queued(JobFilter([job])))}
        if action == "RemoveX":  # as in HTCondor, only a job that is being removed can be forced out
            constraint = f"({constraint or 'true'}) && JobStatus == {Status.REMOVED:d}"
        done = changes[action](*ids, constraint=constraint)
        # Unless a job was named, or was held already, HTCondor does not tell what kept it from that job.
        refusals = dict.fromkeys(present.difference(done.done), "") | dict(done.refused)
        told = [refusal for job, refusal in refusals.items() if job in present or refusal == WrongState.HELD]
        repeats = told.count(_REPEATS.get(action, "-"))
        return {
            "TotalError": 0,
            "TotalSuccess": len(done.done),
            "TotalNotFound": sum("." in job and job not in present for job in ids),
            "TotalBadStatus": len(told) - repeats,
            "TotalAlreadyDone": repeats,
            "TotalPermissionDenied": 0,
            "TotalJobAds": queued,
            "TotalChangedAds": int(bool(done.done)),
        }

    def edit(self, ids: list[str], constraint: str, attributes: dict[str, str], dry_run: bool = False) -> Json:
        values = Ad({name: classads.parse(text) for name, text in attributes.items()})
        if dry_run:
            changes = self._gate._front.try_edit(ids, constraint, values, strict=False)
        else:
            changes = self._gate.edit(*ids, attributes=values, constraint=constraint)
        return {"count": len(changes.done), "warnings": changes.warnings}

    def refresh_proxy(self, job: str, file: str) -> int:
        """Gives the seconds that it has left. The agent sends a proxy on by itself whenever its file changes."""
        from backends.credentials.proxies import proxy_info

        path = os.path.abspath(file)
        expires = proxy_info(path).expires or 0
        current = next(self._gate.query(job), None)
        if current is None or current.ad.get("x509userproxy") != path:
            raise InputError(
                f"{path} is not the proxy of a queued job {job}; write the new proxy over the job's own file"
            )
        return int(expires - time.time())

    def collector(self, kind: str, constraint: str, projection: list[str]) -> list[str]:
        matches = classads.matcher(classads.parse(constraint or "true"))
        return [_text(_projected(ad, projection)) for ad in filter(matches, self._gate._front.collector_ads(kind))]

    def dag_variables(self) -> Iterable[str]:
        from translators.htcondor.dag.manager_job import VARIABLES

        return VARIABLES

    def close(self) -> None:
        for transaction in list(self._transactions):
            self.abort(transaction)

    def _opened(self, transaction: str) -> "front_end.Transaction":
        if transaction not in self._transactions:
            raise InputError("the transaction was cut off, and none of its jobs is queued; start a new one")
        return self._transactions[transaction]


def _projected(ad: Ad, names: list[str]) -> Ad:
    """With all that their expressions read, so that the client can evaluate them."""
    if not names:
        return ad
    wanted = reachable(ad, names)
    return Ad(pair for pair in ad.pairs() if pair[0].lower() in wanted)


def _text(ad: Ad) -> str:
    text = "; ".join(f"{name} = {classads.unparse(value)}" for name, value in ad.pairs() if value is not None)
    return f"[{text}]".encode(errors="replace").decode()  # the wheel can't take an undecodable file name
