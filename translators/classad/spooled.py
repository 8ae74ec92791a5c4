"""A job that was submitted with `-spool`: the gateway holds its inputs, and its outputs until they are asked for."""

import posixpath
from collections.abc import Callable

from translators.ad import Ad, Expr, Value
from translators.classad import own_attributes
from translators.classad.jobad import NULL_FILE, is_held, job_from_ad, join_remaps
from translators.classad.universes import LOCAL_UNIVERSES
from translators.errors import InputError
from translators.job import NODE, Description, Status, url_scheme

_HOLD_CODE = 16
_AWAITING: dict[str, Value] = {
    "JobStatus": Status.HELD.value,
    "HoldReason": "Spooling input data files",
    "HoldReasonCode": _HOLD_CODE,
    own_attributes.MAY_RUN_IN_PLACE: None,
}
_TEN_DAYS = Expr(
    "JobStatus == 4 && (CompletionDate is undefined || CompletionDate == 0 || ((time() - CompletionDate) < 864000))"
)


def awaiting_inputs(job: Description) -> Description:
    if is_held(job.ad):
        raise InputError("a spooled job can't be submitted on hold; leave out `hold`, or do not spool")
    job.ad.merge(_AWAITING)
    if not any("leave_in_queue" in command.means for command in job.commands):
        job.ad["LeaveJobInQueue"] = _TEN_DAYS
    return job


def awaits_inputs(ad: Ad) -> bool:
    return is_held(ad) and ad.value("HoldReasonCode") == _HOLD_CODE


def has_unfetched_outputs(ad: Ad) -> bool:
    is_fetched = ad.integer("StageOutFinish") >= ad.integer("CompletionDate")
    return bool(ad.value(own_attributes.SPOOLED)) and ad.value("JobStatus") == Status.COMPLETED and not is_fetched


def moved(ad: Ad, folder: str, copy_of: Callable[[str], str]) -> dict[str, Value]:
    """The changes that make a job read copies of its inputs, and leave its outputs in `folder`."""
    job = job_from_ad(ad)
    if job.shared_filesystem or job.universe in LOCAL_UNIVERSES:
        return {}
    places = {job.iwd: f"{folder}/iwd"}

    def source(name: str) -> str:
        path = job.path(name)
        return path if url_scheme(path) or NODE in path or "$$(" in path else copy_of(path)

    def destination(name: str) -> str:
        if url_scheme(path := job.path(name)) or path == NULL_FILE:
            return path
        return places.setdefault(path, f"{folder}/{len(places)}/{posixpath.basename(path)}")

    changes: dict[str, Value] = {
        "Iwd": places[job.iwd],
        "Cmd": job.path(job.executable) if job.transfer_executable else job.executable,
        "In": source(job.stdin) if job.stdin else NULL_FILE,
        own_attributes.INPUTS: tuple((source(item.source), item.name) for item in job.inputs) or None,
        "TransferOutputRemaps": join_remaps({name: destination(to) for name, to in job.remaps.items()}) or None,
        "OutputDestination": destination(f"{job.output_destination}/") if job.output_destination else None,
        **{name: destination(stream) for name, stream in (("Out", job.stdout), ("Err", job.stderr)) if stream},
        **{name: job.path(ad.text(name)) for name in ("UserLog", "DAGManNodesLog") if ad.text(name)},
    }
    changes = {name: value for name, value in changes.items() if value != ad.value(name)}
    as_submitted = {f"SUBMIT_{name}": ad.value(name) for name in changes if name != own_attributes.INPUTS}
    return changes | as_submitted | {own_attributes.SPOOLED: tuple((there, here) for here, there in places.items())}
