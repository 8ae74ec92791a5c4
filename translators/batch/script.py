"""What the gateway sends to any batch system: one script for each array of like jobs, and the runner's documents.

A system's writer adds its own options and header. The script's body is the same for all.
"""

import hashlib
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from shlex import quote
from typing import ClassVar, NamedTuple

from translators import runner
from translators.classad import own_attributes
from translators.classad.jobad import is_script
from translators.job import Job
from translators.ledger import Ledger
from translators.runner import parallel, sharing, surroundings
from translators.translation import Document, Order, Translation

DEFAULT_WORKDIR = "~/.gridgate/work"
SHARED = f"{runner.FOLDER}/shared"  # links to inputs that other sandboxes may have too

_TAG = re.compile(r"(?:^|\.)([0-9a-f]{24})$")
_BODY = """\
# Only the first batch job to make the token's marker runs the payload.
set -C
if ! {{ echo "{task}/{tag} {job_id}" >"marks/$1"; }} 2>/dev/null; then
    [ -e "marks/$1" ] || echo "the node can't write in $PWD/marks" >&2
    [ -d "jobs/$1" ] || rm -f "logs/{element}"
    {unless_requeued}exit 1
fi
cd "jobs/$1" || exit 1
[ ! -d {shared} ] || cp -Rpf {shared}/. . || exit 1
{command}
"""
# That job may come again, if it is requeued. The log is then emptied, since it tells of the last run.
_UNLESS_REQUEUED = """[ "$(cat "marks/$1")" = "{task}/{tag} {job_id}" ] && true >|"logs/{element}" || """

Options = Mapping[str, str | None]


@dataclass(frozen=True)
class JobArray:
    """The jobs of one script, in the order of their array indexes. It is the `group` of their translations."""

    tokens: tuple[str, ...] = field(repr=False)
    first_index: int = 0
    servers: str = ""  # those that it may be queued at, with commas; empty for the site's usual one
    before_submit: str = ""  # shell commands that give the submitting process what the jobs are to inherit from it

    def __hash__(self) -> int:
        return hash(self.tag)

    @property
    def is_array(self) -> bool:
        return len(self.tokens) > 1

    @property
    def indexes(self) -> range:
        return range(self.first_index, self.first_index + len(self.tokens))

    @cached_property
    def tag(self) -> str:
        """What marks its batch jobs as ours: a lone job's token, or a digest of the tokens in the same form."""
        first = self.tokens[0]
        return first[:8] + hashlib.sha256(" ".join(self.tokens).encode()).hexdigest()[:16] if self.is_array else first

    def log(self, index: str) -> str:
        """Where the batch system must write its own messages, given its way to spell the array index."""
        return f"logs/{self.tag}_{index}" if self.is_array else f"logs/{self.tag}"


class Launch(NamedTuple):
    """How a script starts its job, once it is in the sandbox."""

    command: str = f"exec /bin/sh {runner.SCRIPT}"
    documents: tuple[Document, ...] = ()  # what the command needs besides the runner
    refusal: str = ""
    names_at_node: Mapping[str, str] = {}  # these two are for `runner.documents`
    setup: str = ""


class _Likeness(NamedTuple):
    """Jobs that agree in this share an array."""

    command: str
    options: tuple[tuple[str, str | None], ...]
    script_cluster: int  # a script may act on its own job's id, which can be the id of its whole array; else 0
    may_be_requeued: bool
    before_submit: str


class ScriptWriter(ABC):
    """Writes jobs for one batch system. Jobs with the same options share a script, whatever their clusters."""

    target: ClassVar[str]
    # The variables in which the system tells a job its id, its array's id, and its index in the array.
    job_id_variable: ClassVar[str]
    array_id_variable: ClassVar[str]
    index_variable: ClassVar[str]
    first_index: ClassVar[int] = 0
    checkpoint_loss: ClassVar[str] = ""  # when a job that is stopped gets no time to save its work

    def __init__(self, workdir: str) -> None:
        self._workdir = workdir

    @abstractmethod
    def options(self, order: Order, ledger: Ledger) -> Options:
        """What the job asks of the batch system. Each command that this uses is claimed in the ledger."""

    @abstractmethod
    def describe(self, array: JobArray, options: Options, folder: str, body: str) -> tuple[Document, ...]:
        """The script, which is a header and `body`, followed by anything else that submitting it takes.

        The header must put `array.tag` where the system's job list shows it whole, send the system's messages to
        `array.log` in `folder`, and forbid a rerun that the options don't ask for. A `folder` that is not absolute
        is where the job is submitted.
        """

    def launch(self, order: Order, ledger: Ledger) -> Launch:
        """A system that can start a job on several nodes overrides this."""
        if parallel.node_count(order.job) > 1:
            return Launch(refusal="gridgate can't start a job on several nodes at this site; set machine_count = 1")
        return Launch()

    def servers(self, options: Options) -> str:
        """The value of `JobArray.servers`."""
        return ""

    def write(self, orders: Sequence[Order], max_array_size: int) -> list[Translation]:
        ledgers = [Ledger(order, self.target) for order in orders]
        launches = []
        alike: dict[_Likeness, list[int]] = {}
        for position, (order, ledger) in enumerate(zip(orders, ledgers, strict=True)):
            options = self.options(order, ledger)
            runner.claim(ledger, order, self.checkpoint_loss)
            launches.append(self.launch(order, ledger))
            job, limits = order.job, surroundings.ulimit_commands(surroundings.inherited_limits(order.job))
            own = job.cluster * is_script(job), may_be_requeued(job), limits
            alike.setdefault(_Likeness(launches[-1].command, tuple(options.items()), *own), []).append(position)

        translations: dict[int, Translation] = {}
        size = max(1, max_array_size)
        for likeness, positions in alike.items():
            options = dict(likeness.options)
            for start in range(0, len(positions), size):
                members = positions[start : start + size]
                tokens = tuple(orders[n].token for n in members)
                array = JobArray(tokens, self.first_index, self.servers(options), likeness.before_submit)
                folder = gateway_folder(self._workdir, array.tag[:8])
                described = self.describe(array, options, folder, self._body(array, folder, likeness))
                for n in members:
                    documents = (*described, *launches[n].documents, *_runner_documents(orders[n], launches[n]))
                    translations[n] = Translation(
                        self.target, documents, ledgers[n].fates(), launches[n].refusal, array
                    )
        return [translations[position] for position in range(len(orders))]

    def _body(self, array: JobArray, folder: str, likeness: _Likeness) -> str:
        job_id, index = f"${self.job_id_variable}", f"${self.index_variable}"
        position = f"$(({index} - {self.first_index}))" if self.first_index else index
        names = {
            "task": f"${{{self.array_id_variable}}}_{index}" if array.is_array else job_id,
            "tag": array.tag,
            "job_id": job_id,
            "element": f"{array.tag}_{index}" if array.is_array else array.tag,
        }
        unless_requeued = _UNLESS_REQUEUED.format(**names) if likeness.may_be_requeued else ""
        return "".join(
            (
                f"cd {shell_path(folder)} || exit 1\n",
                f"set -- {' '.join(array.tokens)}\n",
                f'shift "{position}"\n' if array.is_array else "",
                _BODY.format(**names, shared=SHARED, command=likeness.command, unless_requeued=unless_requeued),
            )
        )


def may_be_requeued(job: Job) -> bool:
    """A batch script may, as it could without the gateway. Any other job is run again only by the gateway."""
    return is_script(job) and not job.ad.value(own_attributes.NO_REQUEUE)


def tag_in(job_name: str) -> str:
    """The tag that ends a name of the form `NAME.TAG`; empty if there is none."""
    match = _TAG.search(job_name)
    return match[1] if match else ""


def gateway_folder(workdir: str, gateway_id: str) -> str:
    """Each gateway has a private folder of its own in `workdir`."""
    return posixpath.join(workdir, gateway_id)


def shell_path(path: str) -> str:
    """A path as one shell word. One that is not absolute starts at the home folder of the shell's user."""
    return quote(path) if path.startswith("/") else f'"$HOME"/{quote(path.removeprefix("~/"))}'


def _runner_documents(order: Order, launch: Launch) -> tuple[Document, ...]:
    directory = sharing.directory_of(order.job) if order.job.shared_filesystem else ""
    return runner.documents(
        order, pack=False, directory=directory, names_at_node=launch.names_at_node, setup=launch.setup, keeps_modes=True
    )
