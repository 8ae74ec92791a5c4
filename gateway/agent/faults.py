"""Keeps a fault in handling one job from ending the agent, and so from stalling every other job."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from backends.base import HoldCode
from gateway.lifecycle import inputs
from gateway.lifecycle.states import JobId
from gateway.store.database import Store
from gateway.store.upgrade import FAULT_REASON


@contextmanager
def held_on_fault(store: Store, job_id: JobId, *besides: type[Exception]) -> Iterator[None]:
    """Call inside a transaction. A failing store or disk is nobody's job's fault, and is let through."""
    let_through: tuple[type[Exception], ...] = (sqlite3.Error, OSError, *besides)
    try:
        yield
    except let_through:
        raise
    except Exception:
        reason = f"{FAULT_REASON}; please report it, with {store.home.agent_log}"
        job = store.jobs.get(job_id)
        if job and not store.apply(job, inputs.Hold(reason, HoldCode.POLICY_UNDEFINED)).refusal:
            logging.exception("job %s is held", job_id)
