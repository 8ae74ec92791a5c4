"""The DAG's process from its start to its exit status, whatever goes wrong in between."""

import errno
import gc
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress

from gateway import GridgateError, StoreError
from gateway.api.dag_link import (
    Changes,
    DagLink,
    DagState,
    DagStatus,
    DatabaseError,
    Stage,
    Workflow,
    linked,
    macro_faults,
)
from gateway.dag.journal import Journal
from gateway.dag.runner import Runner
from translators.ad import Ad
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.htcondor.dag.graph import refusal
from translators.htcondor.dag.manager_job import FOR_SCRIPTS
from translators.htcondor.dag.options import Options
from translators.runner import SCRATCH_VARIABLES

_GO_ON_LATER = 75  # any code above 2 has the job started again
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ENOMEM, errno.EMFILE)
# What the built-in pool tells the DAG's job of its own slot. Nodes with `getenv` must not inherit it.
_OF_THE_SLOT = (
    *SCRATCH_VARIABLES,
    *("BATCH_SYSTEM", "CUDA_VISIBLE_DEVICES"),
    *(f"_CONDOR_{name}" for name in ("SLOT", "JOB_IWD", "MACHINE_AD", "AssignedGPUs")),
)


class _RivalError(GridgateError):
    """Another job runs this DAG. Its logs are left alone."""


def run(options: Options) -> int:
    stop, bell = threading.Event(), os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)

    def on_signal(*_: object) -> None:
        stop.set()
        os.eventfd_write(bell, 1)

    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, on_signal)
    journal = Journal(options.debug_log)
    try:
        # That variable marks the processes that end with the job. Scripts, and an agent that it starts, are not such.
        with linked(os.environ.pop("_CONDOR_JOB_AD", "")) as link:
            name = f"condor_scheduniv_exec.{link.dag}.0 (condor_DAGMAN)"
            journal.say(f"** {name} STARTING UP, as gridgate's process {os.getpid()}")
            code = _guarded(link, options, journal, stop, bell)
    except (StoreError, OSError, ImportError):  # a full disk, say, or an upgrade
        traceback.print_exc()
        return _GO_ON_LATER
    journal.say(
        f"**** {name} pid {os.getpid()} " + ("stops for now" if code is None else f"EXITING WITH STATUS {code}")
    )
    with suppress(OSError):
        journal.flush()
    return _GO_ON_LATER if code is None else code


def _guarded(link: DagLink, options: Options, journal: Journal, stop: threading.Event, bell: int) -> int | None:
    """None if the DAG is to go on later. It is held for a fault that starting again would only repeat."""
    try:
        return _run(link, options, journal, stop, bell)
    except (StoreError, ImportError, DatabaseError, _RivalError):
        raise
    except InputError as error:
        reason = f"The DAG can't go on: {error}"
    except OSError as error:
        if error.errno in _PASSING:
            raise
        reason = f"The DAG can't use {error.filename}: {error.strerror}"
    except Exception as error:
        traceback.print_exc()
        reason = f"gridgate failed on this DAG: {error!r}; {options.beside('.lib.err')} has the details"
    journal.say(f"ERROR: {reason}")
    link.hold(f"{reason}. Release it to go on")
    return None


def _run(link: DagLink, options: Options, journal: Journal, stop: threading.Event, bell: int) -> int | None:
    _leave_slot(link.ad)
    gc.disable()  # a large graph is many objects, and all of them stay
    workflow = Workflow.read(options, os.getcwd(), _variables())
    gc.freeze()
    gc.enable()
    try:
        state = link.begin(workflow.file)
    except InputError as error:
        raise _RivalError(str(error)) from None
    if state.stage is Stage.NEW:
        state.rescued_from = workflow.rescue_to_read()
    if state.rescued_from and (state.stage is Stage.NEW or os.path.exists(state.rescued_from)):
        journal.say(f"Running rescue DAG {state.rescued_from}")
        workflow.apply_rescue(state.rescued_from)
    for warning in workflow.dag.warnings:
        journal.say(f"Warning: {warning}")
    if errors := [*workflow.dag.errors, *macro_faults(workflow)]:
        return _refuse(link, state, refusal(errors), journal)
    journal.state_log = workflow.dag.state_log
    return state.exit_code if Runner(link, workflow, state, journal, bell).run(stop.is_set) else None


def _refuse(link: DagLink, state: DagState, error: InputError, journal: Journal) -> int:
    if state.stage in (Stage.RUNNING, Stage.CLOSING, Stage.FINAL):
        raise error  # its files were changed meanwhile, and its nodes are still out
    journal.say(f"ERROR: {error}")
    print(f"ERROR: {error}", file=sys.stderr)  # where a DAG above this one looks
    state.stage, state.status, state.exit_code, state.cause = Stage.OVER, DagStatus.ERROR, 1, str(error)
    link.save(state, Changes({}, {"DAG_Status": int(state.status)}, (), ()), "", durable=False)
    return 1


def _variables() -> dict[str, str]:
    """Those for scripts and nodes."""
    names = sorted(os.environ, key=lambda name: name.startswith(FOR_SCRIPTS))
    return {name.removeprefix(FOR_SCRIPTS): os.environ[name] for name in names}


def _leave_slot(ad: Ad) -> None:
    declared = job_from_ad(ad).environment
    for name in set(_OF_THE_SLOT).difference(declared):
        os.environ.pop(name, None)
