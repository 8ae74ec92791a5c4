"""A DAG with its settings and its rescue files, and the job file of each of its nodes."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gateway.operations.job_file import JobFile
from translators.ad import Value
from translators.errors import InputError
from translators.htcondor.dag import reader, rescue
from translators.htcondor.dag import settings as settings_file
from translators.htcondor.dag.graph import Dag, Inline, Node, Variable
from translators.htcondor.dag.options import Options
from translators.htcondor.dag.settings import Settings
from translators.reading import MAX_JOBS, DagNode
from translators.text import read_text

_LONGEST_PARENTS = 2000  # characters; as in DAGMan, a longer list is left empty
_LONGEST_CONFIG = 1 << 20
_LOOSE_END = re.compile(r"^(?=[ \t=])|(?<=[ \t\\])$")


class Turn(NamedTuple):
    """What a node's job is told of its DAG as it is submitted."""

    dag: int = 1
    retry: int = 0
    status: int = 0
    failed: int = 0
    batch_name: str = ""
    batch_id: str = ""


@dataclass(frozen=True)
class Workflow:
    dag: Dag
    options: Options
    settings: Settings
    cwd: str  # absolute
    environ: Mapping[str, str]

    @classmethod
    def read(cls, options: Options, cwd: str, environ: Mapping[str, str]) -> "Workflow":
        """Its mistakes are in `dag.errors`."""
        text_of = functools.partial(_text, cwd)
        dag = reader.read(options.files, text_of, in_own_folders=options.use_dag_dir)
        settings = _settings(dag, options, cwd, environ)
        if len(options.files) > 1 and not (settings.munge_node_names or dag.errors):
            dag = reader.read(options.files, text_of, in_own_folders=options.use_dag_dir, numbered=False)
        return cls(dag, options, options.over(settings), cwd, environ)

    def path(self, *names: str) -> str:
        return os.path.join(self.cwd, *filter(None, names))

    @property
    def file(self) -> str:
        """What tells it from other DAGs."""
        folder, name = os.path.split(self.path(self.options.files[0]))
        return os.path.join(os.path.realpath(folder), name)

    @functools.cached_property
    def nodes_log(self) -> str:
        folder, name = os.path.split(self.options.files[0])
        pattern = self.settings.default_node_log.replace("@(DAG_DIR)", folder or ".").replace("@(DAG_FILE)", name)
        return os.path.normpath(self.path(pattern))

    def rescue_name(self, number: int) -> str:
        return f"{self.options.rescue_stem}{number:03}"

    def rescue_numbers(self) -> list[int]:
        numbers = range(1, min(self.settings.max_rescue_num, 999) + 1)
        return [number for number in numbers if os.path.exists(self.path(self.rescue_name(number)))]

    def rescue_to_read(self) -> str:
        options = self.options
        if options.save_file or options.rescue_file:
            return options.rescue_file or options.save_path(options.save_file)
        number = options.rescue_from or (self.settings.auto_rescue and max(self.rescue_numbers(), default=0))
        return self.rescue_name(number) if number else ""

    def apply_rescue(self, name: str) -> None:
        try:
            rescue.apply(self.dag, _text(self.cwd, name), name, is_strict=bool(self.settings.use_strict))
        except InputError as error:
            self.dag.errors.append(error)

    def retire_rescues(self, after: int) -> None:
        for name in (self.path(self.rescue_name(number)) for number in self.rescue_numbers() if number > after):
            os.replace(name, f"{name}.old")

    def priority_of(self, node: Node) -> int:
        return node.priority + self.settings.default_priority

    def subdag(self, node: Node, *, force: bool = False) -> "Workflow":
        options = self.options.for_subdag(str(node.submit), self.priority_of(node), force=force)
        return Workflow.read(options, self.path(node.folder), self.environ)

    def job_file(self, node: Node, turn: Turn, file: str = "", most_jobs: int = 0) -> JobFile:
        """The node's description as it is now. A sub-DAG's is in the `file` that was written for it."""
        cwd, source = self.path(node.folder), file or node.submit
        if isinstance(source, Inline):
            name, text, first_line = source.file, source.text, source.first_line
        else:
            name, text, first_line = source, _text(self.cwd, os.path.join(node.folder, source)), 1
        variables = {variable.name.lower(): variable for variable in node.variables or ()}.values()
        appends = self.settings.default_append_vars
        late = [each for each in variables if each.is_appended or (appends and each.is_appended is None)]
        return JobFile(
            name,
            text,
            cwd,
            self.environ,
            definitions=[_definition(each) for each in variables if each not in late],
            append=list(map(_definition, late)),
            pack=self.options.pack,
            max_jobs=most_jobs or MAX_JOBS,
            node=self._surroundings(node, turn, is_subdag=bool(file))._replace(first_line=first_line),
        )

    def _surroundings(self, node: Node, turn: Turn, *, is_subdag: bool) -> DagNode:
        parents = ",".join(node.parent_names)
        parents *= len(parents) <= _LONGEST_PARENTS
        macros = {
            **dict.fromkeys(("job", "dag_node_name"), node.name),
            "retry": str(turn.retry),
            "dag_status": str(turn.status),
            "failed_count": str(turn.failed),
            "dagmanjobid": str(turn.dag),
            "dag_parent_names": parents,
        }
        batch: dict[str, Value] = (
            {"JobBatchName": turn.batch_name, "JobBatchId": turn.batch_id} if turn.batch_id else {}
        )
        attributes: dict[str, Value] = {
            "DAGManJobId": turn.dag,
            "DAGNodeName": node.name,
            "DAGParentNodeNames": parents,
            "DAGManNodesLog": self.nodes_log,
            "SubmitEventNotes": f"DAG Node: {node.name}",
            **(batch if is_subdag else {}),
            **({"DAGManNodeRetry": turn.retry} if "retry" in self.settings.node_record_info.lower() else {}),
            **({"UserLog": None} if self.settings.suppress_job_logs and not is_subdag else {}),
            **({"JobNotification": 0} if self.settings.suppress_notification else {}),
        }
        return DagNode(macros, batch | {"JobPrio": self.priority_of(node)}, attributes)


def _text(cwd: str, name: str) -> str:
    """An error names the file as the user did."""
    try:
        return read_text(os.path.join(cwd, name))
    except InputError as error:
        raise InputError(error.cause, name) from None


def _settings(dag: Dag, options: Options, cwd: str, environ: Mapping[str, str]) -> Settings:
    named, line = dag.config or ("", None)
    name, text = options.config or named, ""
    try:
        if named and os.path.realpath(os.path.join(cwd, named)) != os.path.realpath(os.path.join(cwd, name)):
            raise InputError("a DAG has one config file, and -config names another")
        text = read_text(os.path.join(cwd, name), _LONGEST_CONFIG) if name else ""
    except InputError as error:
        dag.errors.append(line.error(f"{named}: {error.cause}") if line else error)
    settings, errors, warnings = settings_file.read(text, name, environ)
    dag.errors += errors
    dag.warnings += warnings
    return settings


def _definition(variable: Variable) -> str:
    """A macro that is empty keeps the blanks and the backslash that a line would lose at its ends."""
    return f"{variable.name} = {_LOOSE_END.sub('$(.)', variable.value)}"
