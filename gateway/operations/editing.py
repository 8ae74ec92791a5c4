"""Changing the attributes of queued jobs. An idle or held job is translated afresh, so the change takes effect."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gateway.lifecycle import inputs
from gateway.operations import control, query
from gateway.operations.admission import Verdict, Warnings
from gateway.operations.readmission import Readmission
from gateway.operations.records import Changes
from gateway.placement.prepare import addressing
from gateway.sites import config
from gateway.sites.router import Candidates
from gateway.store.database import Foreseen, Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators.ad import Ad, Value
from translators.classad import known, own_attributes
from translators.classad.jobad import job_from_ad
from translators.classad.standard import has_expressions
from translators.errors import InputError
from translators.htcondor.read import payload, values
from translators.reasons import Cause, Reason

_FIXED = {"clusterid", "procid", "owner", "qdate", "jobstatus", "jobuniverse", "gridjobid"}
_ROUTING = {"gridresource", "x509userproxy", "scitokensfile"}
# An edited attribute must not be outranked by its twin.
_TWINS = {
    "cmd": own_attributes.EXECUTABLE_COPY,
    "args": "Arguments",
    "arguments": "Args",
    "env": "Environment",
    "environment": "Env",
    "transferinput": own_attributes.INPUTS,
    "transferoutput": own_attributes.OUTPUTS,
    **{stream.lower(): pattern for stream, pattern in own_attributes.PATTERNS.items()},
}
_CREDENTIALS = {"x509userproxy": own_attributes.PROXY_FILE, "ScitokensFile": own_attributes.TOKEN_FILE}
_BROKERS_NOTES = (
    own_attributes.SITES,
    own_attributes.PASSED_OVER,
    own_attributes.ROUTED_BY,
    own_attributes.OVERFLOW,
    own_attributes.ONLY_SITE,
    own_attributes.ACCEPTED_LOSSES,
    own_attributes.UNSUITED,
    own_attributes.RULED_OUT,
    own_attributes.CHOICE,
    own_attributes.REFUSED_BY,
)


class Edit(NamedTuple):
    changes: dict[str, Value]
    candidates: Candidates | None = None  # if the job goes elsewhere now
    refusal: InputError | None = None  # why `submit` would refuse the job, with the change as without it


def edit(
    home: Home,
    ids: Sequence[str | int],
    constraint: str,
    attributes: Mapping[str, Value],
    *,
    strict: bool = False,
    dry_run: bool = False,
) -> Changes:
    """All the chosen jobs are changed, or, if `submit` would refuse one of them for the change, none."""
    changes, refusals = checked(attributes), {}
    with open_store(home) as store:
        editor = Editor(store, strict=strict)
        edits, foreseen = {}, {}
        for job in query.find(store.jobs.queued, query.chosen(ids, constraint), constraint):
            edits[job.id] = planned = editor.plan(job, changes)
            foreseen[job.id] = foresee(store, job, planned, inputs.Edit(planned.changes))
            if planned.refusal:
                editor.warnings.add(Reason(Cause.OTHER, f"the change does not mend this: {planned.refusal.cause}"))
        if dry_run:
            return Changes(tuple(map(str, edits)), {}, tuple(editor.warnings))
        with store.transaction():
            store.overview.note_edit(changes)
            for job in filter(None, map(store.jobs.get, edits)):
                planned = edits[job.id]
                refusals[job.id] = apply(store, job, planned, inputs.Edit(planned.changes), foreseen[job.id])
        return control.changes_of(refusals, [*control.announce(store), *editor.warnings])


def set_priority(home: Home, ids: Sequence[str | int], constraint: str, priority: int, *, relative: bool) -> Changes:
    """With `relative`, `priority` is added to each job's own."""

    def change(job: StoredJob) -> inputs.Edit:
        return inputs.Edit({"JobPrio": priority + job.ad.integer("JobPrio") * relative})

    refusals = {}
    with open_store(home) as store:
        chosen = query.find(store.jobs.queued, query.chosen(ids, constraint), constraint)
        foreseen = {job.id: foresee(store, job, Edit({}), change(job)) for job in chosen}
        with store.transaction():
            for job in filter(None, map(store.jobs.get, foreseen)):
                refusals[job.id] = store.apply_foreseen(job, change(job), foreseen[job.id]).refusal
        return control.changes_of(refusals, control.announce(store))


class Editor:
    """Judges each job as it would be after a change. Only what the change brings about counts against it.

    With a `site`, the jobs go there as well.
    """

    def __init__(self, store: Store, *, strict: bool = False, site: str = "") -> None:
        self._store = store
        self._strict = strict
        self._site = site
        self._config_fault: InputError | None = None
        self.warnings = Warnings()

    @functools.cached_property
    def _checks(self) -> tuple[Readmission, Readmission]:
        """For jobs before the change, and after."""
        try:
            loaded = config.load(self._store.home)
        except InputError as error:
            if self._site:
                raise
            loaded, self._config_fault = config.Config(), error  # a job must stay editable while the config is broken
        return Readmission(self._store, loaded), Readmission(self._store, loaded, site=self._site)

    def plan(self, job: StoredJob, changes: Mapping[str, Value]) -> Edit:
        """Raises InputError if `submit` would refuse the job for the change."""
        names = {name.lower(): value for name, value in changes.items()}
        if names.keys() == {"jobprio"} and not self._site:
            return Edit(dict(changes))  # it orders the gateway's own queue, wherever the job goes
        before, after = self._checks
        is_routed = self._site or _ROUTING & names.keys()
        if is_routed and self._config_fault:
            raise self._config_fault
        edited = {*map(str, own_attributes.listed(job.ad, own_attributes.EDITED)), *names}
        kept = sorted(name for name in edited if names.get(name, True) is not None and not name.startswith("gridgate"))
        planned = {**changes, own_attributes.EDITED: tuple(kept) or None}
        changed, candidates = job._replace(ad=job.ad | planned), None
        try:
            if "containerimage" in names:
                _check_image_travels(changed.ad)
            if is_routed:
                candidates = after.route(changed)
                planned |= dict.fromkeys(_BROKERS_NOTES) | dict(candidates.brokered)
                if self._site and not candidates.brokered:
                    planned |= addressing(changed.ad, candidates.options[0].site)
            verdict = after.judge(changed, candidates)
            if verdict.refusal or verdict.losses or verdict.remarks:
                self._tell(verdict, before.judge(job))
        except InputError as error:
            raise InputError(f"job {job.id} is left as it was, and so are the others: {error.cause}") from None
        return Edit(planned | dict(verdict.notes), candidates, verdict.refusal)

    def _tell(self, verdict: Verdict, before: Verdict) -> None:
        if verdict.refusal and (not before.refusal or before.refusal.cause != verdict.refusal.cause):
            raise verdict.refusal
        earlier = [line for line, loss in before.losses.items() if verdict.losses.get(line) == loss]
        if self._strict and (refusal := verdict.strict_refusal(earlier)):
            raise refusal
        self.warnings.add_losses({line: loss for line, loss in verdict.losses.items() if line not in earlier})
        for remark in verdict.remarks:
            self.warnings.add(remark)


def foresee(store: Store, job: StoredJob, edit: Edit, action: inputs.Action) -> Foreseen | None:
    """The step of a job with expressions, which are evaluated before the store is locked."""
    return store.foresee(job, action) if has_expressions(job.ad | edit.changes) else None


def apply(store: Store, job: StoredJob, edit: Edit, action: inputs.Action, foreseen: Foreseen | None) -> str:
    """`action` carries the edit's changes. Call inside a transaction. Gives the refusal, if any."""
    if edit.candidates:
        job = job._replace(demand=edit.candidates.add_demand(store.endpoints, job.ad | edit.changes))
    return store.apply_foreseen(job, action, foreseen).refusal


def checked(attributes: Mapping[str, Value]) -> dict[str, Value]:
    """A user's changes, with those that follow from them. Raises InputError."""
    for name in attributes:
        check_name(name)
        if name.lower() == "jobprio" and type(attributes[name]) is not int:
            raise InputError(f"{name} must be a whole number, as in `gridgate prio -p 5 12.0`")
        if isinstance(value := attributes[name], str):
            _check_word(name, value)
    cleared = Ad({_TWINS[name.lower()]: None for name in attributes if name.lower() in _TWINS})
    return dict(cleared | attributes | _consequences(Ad(attributes)))


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(f"`{name}` is not an attribute's name; use letters, digits and _")
    if name.lower() in _FIXED or name.lower().startswith("gridgate"):
        raise InputError(f"{name} can't be edited; it is the gateway's own, or fixed at submit")


def _consequences(edited: Ad) -> dict[str, Value]:
    """What the reader would have noted, had the file said so."""
    notes = {note: edited[name] for name, note in _CREDENTIALS.items() if name in edited}
    if "ShouldTransferFiles" in edited or edited.has_any(("transferinput", "transferoutput")):
        notes[own_attributes.MAY_RUN_IN_PLACE] = edited.text("ShouldTransferFiles").upper() == "IF_NEEDED" or None
    return notes


def _check_word(name: str, text: str) -> None:
    """Some attributes take only certain words. At a submit, the reader of the file sees to that."""
    command = known.COMMANDS.get(known.command_for(name.lower()))
    try:
        if command and command.kind == "signal":
            values.signal_name(text)
        elif words := payload.TRANSFER_WORDS.get(name.lower()):
            values.choice(text, words)
    except InputError as error:
        raise InputError(f"no attributes were set; the value of {name}: {error.cause}") from None


def _check_image_travels(ad: Ad) -> None:
    """At a submit, an image that is a file joins the inputs by itself."""
    job, image = job_from_ad(ad), ad.text("ContainerImage").removeprefix("./")
    if not image or job.shared_filesystem or ":" in image or image.startswith(("/", "../")):
        return
    if not any(item.name in ("", image, image.partition("/")[0]) for item in job.inputs):
        raise InputError(f"the image {image} would not reach the node; add it to TransferInput in the same edit")
