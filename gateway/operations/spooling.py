"""Copies the inputs of `-spool` jobs into the spool, and their outputs out of it."""

import functools
import os
import posixpath
import tempfile
from collections.abc import Sequence
from pathlib import Path

from backends.base import PermanentError
from backends.staging import inputs as staging
from backends.staging.landing import Landing
from gateway.lifecycle import inputs
from gateway.lifecycle.states import Status
from gateway.operations import control, query
from gateway.operations.records import Changes
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from translators.classad import own_attributes, spooled
from translators.errors import InputError
from translators.job import Input, Job


def spool(home: Home, ids: Sequence[str | int]) -> None:
    """Free those of these jobs that wait for their inputs. After an error they still wait."""
    with open_store(home) as store:
        copy_of = functools.cache(lambda cluster, path: _copy(path, store.spool.spooled_files(cluster)))
        changes = {}
        for job in store.jobs.queued(Selection.of(ids), Status.HELD):
            if spooled.awaits_inputs(job.ad):
                folder = f"{store.spool.spooled_files(job.id.cluster)}/{job.id.proc}"
                changes[job.id] = spooled.moved(job.ad, folder, functools.partial(copy_of, job.id.cluster))
                for there in own_attributes.pairs(job.ad | changes[job.id], own_attributes.SPOOLED):
                    os.makedirs(there if there == f"{folder}/iwd" else posixpath.dirname(there), exist_ok=True)
        with store.transaction():
            for job in filter(None, map(store.jobs.get, changes)):
                if spooled.awaits_inputs(job.ad):
                    store.apply(job, inputs.Spooled(changes[job.id]))
        control.announce(store)


def _copy(path: str, folder: Path) -> str:
    """The path of a copy of a file or folder, with the same last part."""
    folder.mkdir(parents=True, exist_ok=True)
    own, name = tempfile.mkdtemp(prefix="input-", dir=folder), posixpath.basename(path.rstrip("/.")) or "input"
    only = Job(executable="", iwd="/", inputs=(Input(path, name),))
    try:
        staging.place(staging.gather(only, frozenset(), folder), (), Path(own))
    except PermanentError as error:
        raise InputError(f"the inputs can't be spooled: {error}") from None
    return f"{own}/{name}{'/' * os.path.isdir(path) * path.endswith(('/', '.'))}"


def retrieve(home: Home, ids: Sequence[str | int], constraint: str) -> Changes:
    """Put the outputs that the spool has for these jobs where their files want them. It can be repeated."""
    selection = query.chosen(ids, constraint)
    with open_store(home) as store:
        refusals = {job.id: _retrieve(store, job) for job in query.find(store.jobs.every, selection, constraint)}
        return control.changes_of(refusals, control.announce(store))


def _retrieve(store: Store, job: StoredJob) -> str:
    places = own_attributes.pairs(job.ad, own_attributes.SPOOLED)
    if not places:
        return ""  # its outputs come home by themselves
    # No file counts as the sandbox's own, so each is copied, and the spool keeps its version.
    landing = Landing(Job(executable="", iwd=job.ad.text("SUBMIT_Iwd")), os.devnull, (), {})
    for there, here in places.items():
        if os.path.exists(there):
            landing.land_copy(there.rstrip("/"), here)
    if landing.failure:
        return str(landing.failure)
    with store.transaction():
        if current := store.jobs.get(job.id):
            store.apply(current, inputs.Retrieved())
    return ""
