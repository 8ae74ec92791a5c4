"""The Job: what every reader produces and every writer consumes. Sizes are bytes and times are seconds."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Literal, NamedTuple

from translators.ad import Ad

KIB = 1024
MIB = 1024 * KIB
MASK = "***"  # shown in place of a secret or an inherited value
NODE = "#pArAlLeLnOdE#"  # stands for `$(Node)` until each node of a parallel job starts
SCRATCH = "#CoNdOrScRaTcHdIr#"  # stands for `$$(CondorScratchDir)` until the job has a sandbox
CLUSTER = "1974683520"  # stands for `$(Cluster)` in a translation; a number, so that expressions can hold it

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_URL_SECRET = re.compile(
    r"""(://[^/\s:@]{0,200}+:)[^/\s@]{1,2000}+(?=@)"""
    r"""|((?:\?|&amp;|&)(?:authz|[\w-]{0,30}(?:token|signature)|sig)\\?=)[^\s&'"<>,;)]++""",
    re.IGNORECASE,
)
_WITH_SERVICE = re.compile(r"(?!s3\+).+(\+(?:osdf|pelican|stash|https?|davs?|box|gdrive|onedrive))")


class Status(IntEnum):
    """HTCondor's JobStatus."""

    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    SUSPENDED = 7


def status_of(ad: Ad) -> Status:
    """A suspended job keeps its place at its site, so for most purposes it counts as running."""
    status = Status(ad.integer("JobStatus", Status.IDLE))
    return Status.RUNNING if status is Status.SUSPENDED else status


class FateKind(StrEnum):
    """What became of a command, from the most faithful to the least."""

    EXACT = "exact"
    EMULATED = "emulated"
    APPROXIMATE = "approximate"
    DROPPED = "dropped"

    @property
    def severity(self) -> int:
        return list(FateKind).index(self)


class Command(NamedTuple):
    """One line of a job file, in whichever language.

    Writers know only the canonical submit commands (`request_cpus`, `batch_runtime`, `+attr`), so `means` names
    those that this line sets: `("batch_runtime",)` for xRSL's `walltime`. A reader that already knows a line's
    fate (a macro, a retired command, a lossy import) says so in `fate` and `reason`.
    """

    name: str  # as written, in lower case
    value: str  # as written, before macros are expanded, so that a cluster's jobs share it
    file: str
    line: int
    means: tuple[str, ...] = ()
    fate: FateKind | None = None
    reason: str = ""


class Description(NamedTuple):
    """A job as it is read and stored. Jobs of one `queue` statement share one `commands` tuple."""

    ad: Ad
    commands: tuple[Command, ...]


class Input(NamedTuple):
    source: str  # a URL, or a path from the job's iwd
    name: str  # its path in the sandbox; empty for `folder/`, whose contents go to the top


class UrlWays(NamedTuple):
    """What a site's settings say of who moves a URL."""

    paths: Mapping[str, str] = {}  # the start of a URL, to the folder where the node sees it
    commands: Mapping[str, str] = {}  # a scheme, to the command that moves it on the node
    gateway_prefixes: tuple[str, ...] = ()  # the starts of URLs that the site is not given
    needed_first: str = ""  # a URL that the site needs before the runner starts


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    cluster: int = 1
    proc: int = 0
    name: str = ""
    universe: str = "vanilla"
    grid_resource: str = ""
    priority: int = 0

    executable: str  # a path here or a URL if `transfer_executable`, else as the execute node knows it
    transfer_executable: bool = True
    executable_copy: str = ""  # the copy made at submit, which is sent in place of `executable`
    arguments: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    inherited: frozenset[str] = frozenset()  # the names in `environment` that came from `getenv`

    iwd: str  # absolute
    shared_filesystem: bool = False  # run in `iwd` and copy nothing
    shared_paths: tuple[str, ...] = ()  # the folders of this machine that the site's nodes are known to see
    sandbox_reason: str = ""  # why a job that may run in place does not
    stdin: str = ""  # these three are paths from `iwd`; empty means none
    stdout: str = ""
    stderr: str = ""
    inputs: tuple[Input, ...] = ()
    executable_inputs: frozenset[str] = frozenset()  # sandbox names to make executable whatever their mode here
    outputs: tuple[str, ...] | None = None  # sandbox paths; None means every new or changed top-level file
    remaps: Mapping[str, str] = field(default_factory=dict)
    output_destination: str = ""
    preserve_relative_paths: bool = False
    gateway_urls: frozenset[str] = frozenset()  # the gateway transfers these, though the site knows their scheme
    url_ways: UrlWays = field(default=UrlWays(), hash=False)
    checkpoint_folder: str = ""  # where the gateway keeps this job's checkpoint; it may not exist yet

    cpus: int = 1  # cpus, memory, disk and gpus are for each node
    memory: int | None = None
    disk: int | None = None
    gpus: int = 0
    nodes: int = 1  # the parallel universe starts the executable on each node; all others start it once
    tasks_per_node: int | None = None  # how `cpus` divides into MPI ranks; None is one task
    wall_time: int | None = None
    cpu_time: int | None = None
    requirements: str = ""  # the user's own expression, in new ClassAd syntax

    queue: str = ""
    project: str = ""
    notification: Literal["never", "always", "complete", "error"] = "never"
    notify_user: str = ""
    runtime_environments: tuple[str, ...] = ()  # as in `arc_rte`: a name, then its arguments after spaces
    extra_xrsl: str = ""
    extra_sbatch: str = ""
    dmtcp: str = ""  # the folder of DMTCP's commands on the node, if the site's settings name one
    prologue: str = ""  # the site's shell text, which runs first

    ad: Ad = field(default_factory=Ad, compare=False, repr=False)  # every attribute, those above included
    commands: tuple[Command, ...] = field(default=(), compare=False, repr=False)

    @property
    def id(self) -> str:
        return f"{self.cluster}.{self.proc}"

    @property
    def declared_environment(self) -> dict[str, str]:
        """The variables that the job file itself sets."""
        return {name: value for name, value in self.environment.items() if name not in self.inherited}

    def path(self, name: str) -> str:
        """Where a name from the job file is on this machine. A URL stays as it is."""
        return name if url_scheme(name) else posixpath.join(self.iwd, name)

    def is_shared(self, name: str) -> bool:
        """Whether the node is known to see the very file that a name from the job file stands for."""
        path = posixpath.normpath(self.path(name)) + "/"
        return any(path.startswith(folder.rstrip("/") + "/") for folder in self.shared_paths)

    def landing_name(self, output: str) -> str:
        """The path from `iwd` where a sandbox path lands unless it is remapped. Empty for the contents of `folder/`."""
        path = posixpath.normpath(output)
        if self.preserve_relative_paths and not posixpath.isabs(path):
            return path
        return "" if output.endswith("/") else posixpath.basename(path)

    def destination(self, output: str) -> str:
        """The path or URL where a sandbox path lands. For `folder/`, the folder that receives its contents."""
        name = self.landing_name(output)
        remapped = self.remaps.get(posixpath.normpath(output)) or self.remaps.get(name)
        if remapped:
            return self.path(remapped)
        return self.path(posixpath.join(self.output_destination, name))

    def stream_destination(self, stream: str) -> str:
        """The path or URL where `stdout` or `stderr`, passed as `stream`, lands."""
        if self.output_destination and not url_scheme(stream):
            return self.path(posixpath.join(self.output_destination, posixpath.basename(stream)))
        return self.path(stream)


def divide_up(amount: int, unit: int) -> int:
    return -(-amount // unit)


def without_secrets(text: str) -> str:
    """The text with the passwords, tokens and signatures in its URLs masked."""
    if "://" not in text:
        return text
    return _URL_SECRET.sub(lambda secret: (secret[1] or secret[2]) + MASK, text)


def url_scheme(name: str) -> str:
    """The scheme of a URL, in lower case; empty for a path. Whatever its service, `SERVICE+osdf://` has `+osdf`."""
    if not (match := _URL.match(name)):
        return ""
    scheme = match[1].lower()
    return own[1] if "+" in scheme and (own := _WITH_SERVICE.fullmatch(scheme)) else scheme
