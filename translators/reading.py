"""What a reader of job files is given besides the text: the folder, the environment, limits and callbacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from translators.ad import Value
from translators.job import CLUSTER, Description
from translators.reasons import Cause, Reason

MAX_JOBS = 1_000_000

# Where the submitter's variables are not read, these stand for them, so that each line meets the fate that it would.
ANY_VARIABLE, ANY_VALUE = "ANY_VARIABLE", "<from your shell>"


class DagNode(NamedTuple):
    """What a DAG adds to the submit description of one of its nodes, which needs no queue statement."""

    macros: Mapping[str, str]  # by name in lower case
    defaults: Mapping[str, Value]  # attributes that the description may overrule
    attributes: Mapping[str, Value]
    first_line: int = 1  # of a description that is inside the DAG's file

    def around(self, job: Description) -> Description:
        job.ad.merge({name: value for name, value in self.defaults.items() if not job.ad.value(name)})
        job.ad.merge(self.attributes)
        return job


@dataclass(frozen=True, kw_only=True)
class ReadContext:
    file: str  # the name that messages and fates give
    cwd: str  # absolute
    cluster: int = 1
    first_proc: int = 0  # for jobs that join a cluster
    repeat: int | None = None  # in place of each queue statement's count
    keeps_cluster: bool = False  # for a translation: `$(Cluster)` and `%j` become job.CLUSTER, and not the number
    arguments: tuple[str, ...] = ()  # for a batch script
    limits: Mapping[str, int] = field(default_factory=dict)  # the submitter's soft ones, by resource
    templates: Mapping[str, str] = field(default_factory=dict)  # for `use template`, by name in lower case
    find_credential: Callable[[str], str] = lambda kind: ""  # the submitter's usual `proxy` or `token` file
    host: str = "localhost"
    environ: Mapping[str, str] = field(default_factory=dict)
    read_variables: bool = True  # False: `environ` is empty, and says nothing of what the submitter has set
    now: int = 0
    seed: int | None = None  # for the macros that draw random numbers
    warn: Callable[[Reason], None] = lambda warning: None
    read_files: bool = True  # False: open and list nothing, as for text that someone else sent
    run_command: Callable[[str], str] | None = None  # None: a command named in a file is never run
    max_jobs: int = MAX_JOBS
    skim_after: int = MAX_JOBS  # once a submit file has made so many jobs, each queue statement makes only its first
    node: DagNode | None = None

    @property
    def cluster_text(self) -> str:
        return CLUSTER if self.keeps_cluster else str(self.cluster)

    def lacking(self, variables: str) -> str:
        """Why `environ` has no value for these."""
        if self.read_variables:
            return f"{variables} is not set in this shell"
        return f"the shell that submits gives {variables}, and no variable is read here"

    def warn_at(self, line: int | None, text: str) -> None:
        """Warn of something doubtful in this file that still takes effect."""
        self.warn(Reason(Cause.OTHER, text, file=self.file, line=line))
