"""Changing the attributes of queued jobs. An idle or held job is translated afresh, so the change takes effect."""

import os
import re
from collections.abc import Mapping, Sequence

from gateway.lifecycle import inputs
from gateway.operations import control, query
from gateway.operations.records import Changes
from gateway.sites import config
from gateway.sites.router import Router
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators.ad import Ad, Value
from translators.classad import own_attributes
from translators.classad.jobad import job_from_ad
from translators.errors import InputError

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
}


def edit(home: Home, ids: Sequence[str | int], constraint: str, attributes: Mapping[str, Value]) -> Changes:
    """All the chosen jobs are changed, or, if one of them could not run so, none."""
    changes = _with_twins_cleared(attributes)
    router = Router(config.load(home), os.environ) if _ROUTING & {name.lower() for name in changes} else None
    done, refused = [], {}
    with open_store(home) as store:
        with store.transaction():
            chosen = [job.id for job in query.matching(store.jobs.queued(query.chosen(ids, constraint)), constraint)]
            for job in filter(None, map(store.jobs.get, chosen)):
                try:
                    job_from_ad(job.ad | changes)
                    refusal = _apply(store, job, changes, router)
                except InputError as error:
                    raise InputError(f"job {job.id} is left as it was, and so are the others: {error}") from None
                if refusal:
                    refused[str(job.id)] = refusal
                else:
                    done.append(str(job.id))
        control.announce(store)
    return Changes(tuple(done), refused)


def _apply(store: Store, job: StoredJob, changes: dict[str, Value], router: Router | None) -> str:
    if router:
        routing = router.route(job.ad | changes)
        changes = {
            **dict.fromkeys((own_attributes.SITES, own_attributes.PASSED_OVER, own_attributes.OVERFLOW)),
            **changes,
            **routing.brokered,
        }
        job = job._replace(demand=store.endpoints.add_routing(routing, job.ad | changes))
    return store.apply(job, inputs.Edit(changes)).refusal


def _with_twins_cleared(attributes: Mapping[str, Value]) -> dict[str, Value]:
    for name in attributes:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError(f"`{name}` is not an attribute's name; use letters, digits and _")
        if name.lower() in _FIXED or name.lower().startswith("gridgate"):
            raise InputError(f"{name} can't be edited; it is the gateway's own, or fixed at submit")
        if name.lower() == "jobprio" and type(attributes[name]) is not int:
            raise InputError(f"{name} must be a whole number, as in `gridgate prio -p 5 12.0`")
    cleared = Ad({_TWINS[name.lower()]: None for name in attributes if name.lower() in _TWINS})
    return dict(cleared | attributes)
