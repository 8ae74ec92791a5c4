"""Runs failed jobs again, as they were or with a change."""

import functools
import itertools
import os
import time
from collections.abc import Mapping, Sequence

from gateway import formatting
from gateway.lifecycle import inputs, policy, usage
from gateway.lifecycle.states import JobId, Status
from gateway.operations import control, dag_nodes, editing, query
from gateway.operations.editing import Edit, Editor
from gateway.operations.readmission import Readmission
from gateway.operations.records import Changes
from gateway.sites import config
from gateway.store import spool
from gateway.store.database import Foreseen, Store, open_store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from translators.ad import Ad, Expr, Value
from translators.classad import known, own_attributes
from translators.classad.jobad import is_dag, job_from_ad
from translators.errors import InputError
from translators.reading import ReadContext
from translators.reasons import Cause, Reason

_UNCHANGED = Edit({})


def retry(
    home: Home, ids: Sequence[str | int], constraint: str, *, fresh: bool, site: str, commands: Mapping[str, str]
) -> Changes:
    """If `submit` would refuse one of the jobs for the change, it raises InputError, and none is retried."""
    selection, reason = query.chosen(ids, constraint), control.by_user("retry")
    done: list[JobId] = []
    refused: dict[str, str] = {}
    unfit: dict[str, str] = {}  # those that have failed, and are refused all the same
    with open_store(home) as store:
        planner, plans = _Planner(store, fresh, site, commands), {}
        for job in query.find(store.jobs.every, selection, constraint):
            if isinstance(plan := planner.plan(job), str):
                refused[str(job.id)] = unfit[str(job.id)] = plan
            else:
                plans[job.id] = plan, editing.foresee(store, job, plan, inputs.Retry(reason, plan.changes))
        remaining = iter(plans)
        while batch := list(itertools.islice(remaining, control.JOBS_PER_TRANSACTION)):
            with store.transaction():
                before = len(done)
                for job in filter(None, map(store.jobs.get, batch)):
                    if refusal := _apply(store, job, reason, *plans[job.id]):
                        refused[str(job.id)] = refusal
                        if policy.failed(job.ad):
                            unfit[str(job.id)] = refusal
                    else:
                        done.append(job.id)
                store.listeners.listen_again({job.cluster for job in done[before:]})
        for cluster in {job.cluster for job in done}:
            store.spool.reopen(cluster)
        problems = control.announce(store)
    warnings = (*problems, *(formatting.refusal(job, why) for job, why in unfit.items()), *planner.editor.warnings)
    return Changes(tuple(map(str, done)), refused, warnings)


def retry_nodes(home: Home, dag: str | int, names: Sequence[str]) -> None:
    """Have a living DAG run these failed nodes again."""
    with open_store(home) as store:
        job = dag_nodes.required_dag(store, dag)
        with store.transaction():
            if refusal := dag_nodes.retry_nodes(store, job.id.cluster, names):
                raise InputError(f"job {job.id} {refusal}; see `gridgate why {job.id.cluster}`")
        control.announce(store)


def _apply(store: Store, job: StoredJob, reason: str, plan: Edit, foreseen: Foreseen | None) -> str:
    """Gives the refusal, if any."""
    status, by_dag = job.ad.integer("JobStatus"), dag_nodes.retry(store, job)
    if by_dag is not None and not (status == Status.HELD and policy.failed(job.ad)):
        return by_dag
    refusal = editing.apply(store, job, plan, inputs.Retry(reason, plan.changes), foreseen)
    if not refusal and status == Status.COMPLETED:
        dag_nodes.reopen(store, job.ad)
    return refusal


class _Planner:
    def __init__(self, store: Store, fresh: bool, site: str, commands: Mapping[str, str]) -> None:
        self._store = store
        self._fresh_at = time.time_ns() // 1_000_000 if fresh else None
        self._commands = _Commands(commands) if commands else None
        self._has_change = bool(site or commands)
        self._checks = Readmission(store, config.load(store.home), site=site)
        self._keep = functools.cache(functools.partial(_keep, store, {}))
        self._has_changed = functools.cache(spool.has_changed)
        self.editor = Editor(store, site=site)

    def plan(self, job: StoredJob) -> Edit | str:
        """A text says why a job that has failed is left as it is."""
        ad, has_failed = job.ad, policy.failed(job.ad)
        dag = ad.integer("DAGManJobId")
        is_resubmitted = ad.integer("JobStatus") != Status.HELD and has_failed and dag_nodes.is_alive(self._store, dag)
        if self._has_change and (is_dag(ad) or is_resubmitted):
            cure = "make the change in the nodes' submit files, and retry with none"
            raise InputError(
                f"job {job.id} is {'a node of ' * (not is_dag(ad))}a DAG, which submits nodes anew; {cure}"
            )
        if not has_failed or is_resubmitted:
            return _UNCHANGED
        if self._fresh_at and own_attributes.pairs(ad, own_attributes.SPOOLED):
            return "has only the copies of its files that were spooled; submit it again"
        changes = self._commands.changes(job, self._store) if self._commands else {}
        if self._fresh_at:
            try:
                changes |= self._afresh(job)
            except (OSError, InputError) as error:
                return f"can't take {_source(ad)} afresh: {getattr(error, 'strerror', error)}"
        elif (copy := ad.text(own_attributes.EXECUTABLE_COPY)) and self._has_changed(copy, source := _source(ad)):
            text = f"{source} has changed since the submit, and the jobs run the copy from then; --fresh takes it anew"
            self.editor.warnings.add(Reason(Cause.OTHER, text))
        if self._has_change or changes:
            plan = self.editor.plan(job, changes)
        else:
            plan = Edit({}, refusal=self._checks.judge(job).refusal)
        # A job that `submit` would refuse now would only fail again.
        return f"can't run as it is: {plan.refusal.cause}" if plan.refusal else plan

    def _afresh(self, job: StoredJob) -> dict[str, Value]:
        """Local inputs are read at each attempt anyway."""
        changes: dict[str, Value] = {own_attributes.FRESH_AT: self._fresh_at}
        if job.ad.value(own_attributes.EXECUTABLE_COPY):
            changes[own_attributes.EXECUTABLE_COPY] = self._keep(job.id.cluster, _source(job.ad))
        return changes


def _keep(store: Store, digests: dict[str, str], cluster: int, executable: str) -> str:
    return store.spool.keep(cluster, digests, executable)


def _source(ad: Ad) -> str:
    job = job_from_ad(Ad({name: ad.value(name) for name in ("Cmd", "Iwd")}))
    return job.path(job.executable)


class _Commands:
    """Submit commands, which act on a stored job as a rule's `set` does on a new one."""

    def __init__(self, commands: Mapping[str, str]) -> None:
        from translators import rules  # slow to import

        self._commands = [rules.RuleCommand(name, value, 0, overrides=True) for name, value in commands.items()]
        self._changes = rules.Changes(ReadContext(file="", cwd=os.getcwd(), environ=os.environ))
        for command in self._commands:
            try:
                if command.key.startswith("my."):
                    editing.check_name(command.attribute)
                elif known.canonical(command.key) not in known.COMMANDS and (likely := known.likely(command.key)):
                    raise InputError(f"did you mean {likely}?")  # it could pass for a request of a site's own resource
                rules.check_command(command, "a retry")
            except InputError as error:
                raise InputError(f"{command.name}: {error.cause}") from None

    def changes(self, job: StoredJob, store: Store) -> dict[str, Value]:
        meanings = {meaning for command in store.jobs.commands(job) for meaning in command.means}
        changes: dict[str, Value] = {}
        for command in self._commands:
            try:
                changes |= self._changes.of(command, job.ad | changes, meanings)
            except InputError as error:
                raise InputError(f"{command.name}, for job {job.id}: {error.cause}") from None
        for name, value in changes.items():
            if name.startswith("Request") and isinstance(value, Expr) and not usage.request(job.ad | changes, name):
                raise InputError(f"{name} would be `{value.text}`, which is no number for job {job.id}")
        notes = {name: value for name, value in changes.items() if name.startswith("Gridgate")}
        return editing.checked({name: value for name, value in changes.items() if name not in notes}) | notes
