"""The audit of a DAG: each of its submit descriptions, as every node that uses it would submit it."""

import os
from collections.abc import Iterator
from dataclasses import replace

from gateway.operations.audit_sites import Chooser
from gateway.operations.dags.workflow import Turn, Workflow
from gateway.operations.job_file import JobFile
from gateway.operations.translate import audit_job_file, audit_text
from gateway.store.home import Home
from translators import formats
from translators.audit.jobs import merged
from translators.audit.records import Audit, FileAudit
from translators.errors import InputError
from translators.htcondor.dag.graph import Inline, Kind, Node, refusal
from translators.htcondor.dag.options import Options


def audit_any(source: JobFile, to: str = "", *, site: str = "", home: Home | None = None) -> Audit:
    """Of a job file, or of a DAG. A node's description that can't be read is listed with its error."""
    if not (formats.is_dag(source.name, source.text) and os.path.isfile(os.path.join(source.cwd, source.name))):
        return audit_text(source, to, site=site, home=home)
    workflow = Workflow.read(Options(files=(source.name,), pack=source.pack), source.cwd, source.environ)
    chooser = Chooser(to, site, home)
    if workflow.dag.errors:
        raise refusal(workflow.dag.errors)
    return Audit(files=tuple(_files(workflow, chooser, workflow.cwd, "", {workflow.file})))


def _files(workflow: Workflow, chooser: Chooser, top: str, prefix: str, seen: set[str]) -> Iterator[FileAudit]:
    """The nodes of a sub-DAG are named after it, as in `outer/inner`."""
    groups: dict[tuple[str, str | Inline], list[Node]] = {}
    jobless = []
    for node in workflow.dag.nodes.values():
        if not (node.is_noop or node.is_done or node.kind is Kind.SUBDAG):
            groups.setdefault((node.folder, node.submit), []).append(node)
        elif node.kind is not Kind.JOIN:
            jobless.append(node)
    warnings, names = tuple(map(str, workflow.dag.warnings)), tuple(prefix + node.name for node in jobless)
    if warnings or names:
        yield FileAudit(file=os.path.relpath(workflow.path(workflow.dag.files[0]), top), warnings=warnings, nodes=names)
    for nodes in groups.values():
        yield replace(_description(workflow, nodes, chooser, top), nodes=tuple(prefix + node.name for node in nodes))
    for node in (node for node in jobless if not (node.is_noop or node.is_done)):
        inner = workflow.subdag(node)
        if inner.dag.errors:
            yield FileAudit(file=str(node.submit), error=str(refusal(inner.dag.errors)), nodes=(prefix + node.name,))
        elif inner.file not in seen:
            seen.add(inner.file)
            yield from _files(inner, chooser, top, f"{prefix}{node.name}/", seen)


def _description(workflow: Workflow, nodes: list[Node], chooser: Chooser, top: str) -> FileAudit:
    """Nodes with the same variables fare alike, so the first stands for them."""
    alike: dict[object, list[Node]] = {}
    for node in nodes:
        alike.setdefault(tuple(node.variables or ()), []).append(node)
    source = nodes[0].submit
    name = os.path.relpath(
        workflow.path(*([source.file] if isinstance(source, Inline) else [nodes[0].folder, source])), top
    )

    def audited(group: list[Node]) -> tuple[FileAudit, int]:
        node = group[0]
        try:
            file = workflow.job_file(node, Turn())
            if isinstance(source, Inline):  # reports show the text by its lines' numbers
                assert file.node
                file = replace(
                    file, text="\n" * (source.first_line - 1) + file.text, node=file.node._replace(first_line=1)
                )
            audit = audit_job_file(replace(file, name=name), chooser)
        except InputError as error:
            return FileAudit(file=name, error=f"node {node.name}: {error}"), 0
        return replace(audit, jobs=tuple(replace(job, job=node.name) for job in audit.jobs)), len(group)

    return merged(map(audited, alike.values()))
