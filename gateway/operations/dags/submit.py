"""Submitting a DAG: it is checked, the submit file of its own job is written, and that job is queued."""

import itertools
import os
import sys
from contextlib import suppress
from pathlib import Path

from gateway.lifecycle.nodes import Stage
from gateway.operations import submit
from gateway.operations.admission import Warnings
from gateway.operations.dags.checks import Checks
from gateway.operations.dags.workflow import Workflow
from gateway.operations.job_file import JobFile
from gateway.operations.records import Submission
from gateway.sites import config
from gateway.store.database import Store, open_store
from gateway.store.home import Home
from gateway.store.listeners import Listener
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.errors import InputError
from translators.htcondor.dag import manager_job
from translators.htcondor.dag.graph import Kind, refusal
from translators.reasons import Cause, Reason
from translators.text import read_text

_COMMAND = ("-P", "-m", "gateway.cli", "dagman")
_OF_ITS_JOB = (".condor.sub", ".lib.out", ".lib.err", ".dagman.log")


def submit_dag(
    home: Home,
    workflow: Workflow,
    warnings: Warnings,
    *,
    queues: bool = True,
    key: str = "",
    listener: Listener | None = None,
) -> Submission:
    """Raises one InputError for all the mistakes, and then has changed no file. Without `queues`, the cluster is 0."""
    options, loaded = workflow.options, config.load(home)
    if options.site not in ("", "auto"):
        loaded.site(options.site)
    is_chosen = options.save_file or options.rescue_file or options.rescue_from
    if rescue := "" if options.force and not is_chosen else workflow.rescue_to_read():
        workflow.apply_rescue(rescue)
    checks = Checks(loaded, workflow, warnings)
    checks.run(workflow)
    if checks.errors:
        raise refusal(
            sorted(
                checks.errors, key=lambda error: (error.file not in options.files, error.file or "", error.line or 0)
            )
        )
    with open_store(home) as store:
        if live := live_run(store, workflow.file):
            raise InputError(
                f"it is running already, as job {live}; wait for that, or `gridgate rm {live}`", options.files[0]
            )
        earlier = 0 if options.force else unfinished_run(store, workflow)
    if rescue or earlier:
        done = f"job {earlier}, which was cut off" if earlier else rescue
        text = f"it goes on from {done}" + "; -force would start afresh" * (not is_chosen)
        warnings.add(Reason(Cause.OTHER, text, file=options.files[0]))
    elif options.recover:
        cause = "no run of it here was cut off, and DAGMan's logs are not read; name what is done in a rescue file"
        raise InputError(cause, options.files[0])
    elif not (options.force or options.update_submit):
        _refuse_leftovers(workflow)
    name = options.beside(".condor.sub")
    file = JobFile(name, _description(home, workflow), workflow.cwd, workflow.environ)
    if len(list(itertools.islice(submit.dry_run(home, file, Warnings()), 2))) != 1:
        raise InputError("a DAG has one job of its own; take the `queue` out of -append or -insert_sub_file")
    write_files(home, workflow)
    for node in workflow.dag.of_kind(Kind.SUBDAG) if options.recurse else ():
        _write_below(home, workflow.subdag(node, force=options.force), {workflow.file})
    if not queues:
        return Submission(0, 0, tuple(warnings))
    submitted = submit.submit(home, file, key=key, listener=listener)
    return Submission(submitted.cluster, submitted.size, (*warnings, *submitted.warnings))


def write_files(home: Home, workflow: Workflow) -> str:
    """Make the DAG's folder ready for a run. Gives the name of its job's submit file."""
    options, text = workflow.options, _description(home, workflow)
    stale = [options.beside(".halt")]
    if options.force:
        stale += [*map(options.beside, _OF_ITS_JOB), options.lock]
    if options.force and not options.rescue_file:
        workflow.retire_rescues(after=options.rescue_from or 0)
    for name in stale:
        Path(workflow.path(name)).unlink(missing_ok=True)
    Path(workflow.path(options.beside(".condor.sub"))).write_bytes(os.fsencode(text))
    return options.beside(".condor.sub")


def live_run(store: Store, file: str, besides: int = 0) -> int:
    """The DAG from this file that is at work, or held, if there is one."""
    for dag in store.dags.of_file(file):
        state = store.dags.state(dag)
        if dag != besides and state and state.stage is not Stage.OVER and store.jobs.any_queued(Selection((dag,))):
            return dag
    return 0


def unfinished_run(store: Store, workflow: Workflow, besides: int = 0) -> int:
    """The last run, if it left the queue before it could write a rescue file. Removing its lock file disowns it."""
    runs = ((dag, store.dags.state(dag)) for dag in store.dags.of_file(workflow.file) if dag != besides)
    last, state = next(((dag, state) for dag, state in runs if state and state.started), (0, None))
    is_cut_off = state and state.stage in (Stage.RUNNING, Stage.CLOSING)
    return last if is_cut_off and os.path.exists(workflow.path(workflow.options.lock)) else 0


def _refuse_leftovers(workflow: Workflow) -> None:
    if found := [name for name in map(workflow.options.beside, _OF_ITS_JOB) if os.path.exists(workflow.path(name))]:
        cure = "use -force to run the DAG afresh, or -update_submit to write over them"
        raise InputError(f"files of an earlier run already exist: {', '.join(found)}; {cure}")


def _description(home: Home, workflow: Workflow) -> str:
    from backends.credentials import tokens

    is_named = home.config_file.parent == home.folder  # else the XDG variables, which the job inherits, lead to it
    variables = {"GRIDGATE_HOME": str(home.folder)} if is_named else {}
    if workflow.environ.get("BEARER_TOKEN"):  # the token itself is never stored
        with suppress(InputError):
            variables["BEARER_TOKEN_FILE"] = tokens.find_token_file({}, Ad(), workflow.environ) or ""
    name = workflow.options.insert_sub_file or workflow.settings.insert_sub_file
    inserted = read_text(workflow.path(name)) if name else ""
    command = [sys.executable, *_COMMAND]
    return manager_job.text(workflow.dag, workflow.options, workflow.settings, command, variables, inserted)


def _write_below(home: Home, workflow: Workflow, seen: set[str]) -> None:
    if workflow.file not in seen and os.path.exists(workflow.file):
        seen.add(workflow.file)
        write_files(home, workflow)
        for node in workflow.dag.of_kind(Kind.SUBDAG):
            _write_below(home, workflow.subdag(node, force=workflow.options.force), seen)
