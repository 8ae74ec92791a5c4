"""The mistakes in a DAG that can be seen before it runs, besides those of its own files."""

import itertools
import os
import time
from collections.abc import Iterator
from functools import cached_property

from gateway.operations.admission import Admission, Warnings
from gateway.operations.dags.workflow import Turn, Workflow
from gateway.operations.submit import new_jobs
from gateway.sites.config import Config
from gateway.sites.router import Router
from translators.errors import InputError
from translators.htcondor.dag import script_macros
from translators.htcondor.dag.graph import Kind, Node
from translators.htcondor.dag.sources import MAX_DEPTH
from translators.reasons import Cause, Reason

_MOST_READ = 500  # submit files and sub-DAGs; of the others it is only checked that they exist
_MOST_VARIANTS = 100
_MOST_HELD = 5  # nodes that are warned of


class Checks:
    def __init__(self, config: Config, workflow: Workflow, warnings: Warnings) -> None:
        self.errors: list[InputError] = []
        self._config = config
        self._top = workflow
        self._warnings = warnings
        self._read = self._held = 0

    @cached_property
    def _router(self) -> Router:
        return Router(self._config, self._top.environ, site=self._top.options.site)

    def run(self, workflow: Workflow, *, is_late: bool = False, above: tuple[str, ...] = ()) -> None:
        """With `is_late`, an earlier node may yet write the DAG anew, so its mistakes are only warnings."""
        dag = workflow.dag
        for error in [*dag.errors, *macro_faults(workflow), *_unfit_scripts(workflow), *_missing_folders(workflow)]:
            self._tell(error, is_late)
        for warning in dag.warnings:
            self._warnings.add(warning)
        for category in (name for name, limit in dag.limits.items() if not limit):
            text = f"`MAXJOBS {category} 0` keeps that category's nodes waiting for ever; raise it, or remove the line"
            self._warnings.add(Reason(Cause.OTHER, text, file=dag.files[0]))
        is_late |= bool(dag.of_kind(Kind.PROVISIONER))
        firsts, faulty = _one_for_each_file(workflow), set[object]()
        for node in [*firsts, *_with_other_variables(workflow, firsts)]:
            if (node.folder, node.submit) in faulty:
                continue
            try:
                self._check_node(workflow, node, is_late or _is_late(node), (*above, workflow.file))
            except InputError as error:
                if not _is_late(node):
                    faulty.add((node.folder, node.submit))
                is_forgiven = "POST" in node.scripts or node.kind is Kind.SERVICE  # the DAG may yet succeed
                self._tell(node.error(f"node {node.name}: {error}"), is_late or _is_late(node), is_forgiven)

    def _check_node(self, workflow: Workflow, node: Node, is_late: bool, above: tuple[str, ...]) -> None:
        folder = workflow.path(node.folder)
        if not os.path.isdir(folder):
            raise InputError(f"there is no folder {node.folder}")
        if node.is_noop:
            return
        if isinstance(node.submit, str) and not os.path.exists(os.path.join(folder, node.submit)):
            raise InputError(f"there is no file {os.path.join(node.folder, node.submit)}")
        self._read += 1
        if self._read > _MOST_READ:
            return
        if node.kind is not Kind.SUBDAG:
            self._admit(workflow, node, is_late)
            return
        inner = workflow.subdag(node)
        if inner.file in above or len(above) > MAX_DEPTH:
            raise InputError(f"{node.submit} is a sub-DAG of itself")
        self.run(inner, is_late=is_late, above=above)

    def _admit(self, workflow: Workflow, node: Node, is_late: bool) -> None:
        """Check its first job. The commands that a file names are not run, so it may have none yet."""
        file, now = workflow.job_file(node, Turn()), int(time.time())
        warn = self._warnings.add
        jobs = file.read(lambda reason: None if _is_noise(reason) else warn(reason), now, config=self._config)
        if not (job := next(new_jobs(jobs, now), None)):
            return
        Admission(self._router, self._warnings).admit(job)
        if not is_late and self._held < _MOST_HELD:  # a node's missing input holds its job, and is no error
            del job.ad["DAGManJobId"]
            try:
                Admission(self._router, Warnings()).admit(job)
            except InputError as error:
                self._held += 1
                warn(Reason(Cause.OTHER, f"node {node.name} would be held: {error}", file=node.file, line=node.line))

    def _tell(self, error: InputError, is_late: bool, is_forgiven: bool = False) -> None:
        if not (is_late or is_forgiven):
            self.errors.append(error)
            return
        remark = " (no matter if an earlier step makes or mends it)" * is_late
        self._warnings.add(Reason(Cause.OTHER, error.cause + remark, file=error.file or "", line=error.line))


def macro_faults(workflow: Workflow) -> Iterator[InputError]:
    """DAGMan ends the DAG when such a script is due, unless it is told not to be strict."""
    nodes = workflow.dag.nodes.values() if workflow.settings.use_strict else ()
    for kind, script in dict.fromkeys(pair for node in nodes if not node.is_done for pair in node.scripts.items()):
        yield from map(script.line.error, script_macros.faults(kind, script))


def _unfit_scripts(workflow: Workflow) -> Iterator[InputError]:
    nodes = (node for node in workflow.dag.nodes.values() if not node.is_done)
    first = {(node.folder, script.words[0]): script.line for node in [*nodes][::-1] for script in node.scripts.values()}
    for (folder, program), line in sorted(first.items(), key=lambda item: item[1]):
        path, name = workflow.path(folder, program), os.path.join(folder, program)
        if not os.path.isfile(path):
            cure = "give its path, since the PATH is not searched; if a node makes it, put an empty one there first"
            yield line.error(f"there is no script {name}; {cure}")
        elif not os.access(path, os.X_OK):
            yield line.error(f"the script {name} is not executable; run `chmod +x` on it")
        elif os.access(path, os.R_OK):
            with open(path, "rb") as script:
                start = script.readline(256)
            if start.startswith(b"#!") and start.endswith(b"\r\n"):
                yield line.error(f"the script {name} has Windows line endings; save it with Unix ones")
            elif start and not start.startswith((b"#!", b"\x7fELF")):
                yield line.error(f"the script {name} can't be started; make `#!/bin/sh` its very first characters")


def _missing_folders(workflow: Workflow) -> Iterator[InputError]:
    """Of the files that the DAG can't run without. A folder for the others may be made by a node."""
    options, dag = workflow.options, workflow.dag
    for name in filter(None, (options.debug_log, options.lock, dag.state_log, workflow.nodes_log)):
        if not (os.path.isdir(os.path.dirname(workflow.path(name))) or dag.errors):
            yield InputError(f"there is no folder for {name}; make it", dag.files[0])


def _is_late(node: Node) -> bool:
    """Whether something of the DAG runs before the node's files are read."""
    return bool(node.parents) or "PRE" in node.scripts or node.kind is Kind.FINAL


def _one_for_each_file(workflow: Workflow) -> list[Node]:
    """Of the nodes that share a description, one that needs it at once, if there is one."""
    chosen: dict[object, Node] = {}
    for node in workflow.dag.nodes.values():
        if not node.is_done and (node.scripts or not node.is_noop):
            key = node.folder, node.submit, node.is_noop
            if key not in chosen or (_is_late(chosen[key]) and not _is_late(node)):
                chosen[key] = node
    return list(chosen.values())


def _with_other_variables(workflow: Workflow, checked: list[Node]) -> Iterator[Node]:
    """Some more of the nodes that are due at once. A later one's files may not be there yet, and each would warn."""
    known = set(checked)
    nodes = (node for node in workflow.dag.nodes.values() if node.variables and node not in known)
    due = (node for node in nodes if not (_is_late(node) or node.is_done or node.is_noop or node.kind is Kind.SUBDAG))
    return itertools.islice(due, _MOST_VARIANTS)


def _is_noise(warning: Reason) -> bool:
    """Programs that write DAGs give each node all the variables that any might need."""
    return warning.file == "VARS" and warning.code is Cause.DROPPED
