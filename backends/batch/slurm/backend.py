"""The Backend for `batch slurm [HOST]`: Slurm through sbatch, squeue and their kin."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from backends.base import CheckStep, Site
from backends.batch.backend import BatchBackend
from backends.batch.capacity import NodeKind
from backends.batch.commands import CommandDialect
from backends.batch.profile import NOT_FOUND
from backends.batch.slurm import states
from backends.batch.slurm.formats import array_option, gpus_in, memory_of, slurm_id, submit_error
from backends.batch.slurm.kind import SLURM
from backends.batch.slurm.partitions import Limits, PartitionCheck, Request
from backends.batch.slurm.rehearsal import rehearse
from backends.batch.tasks import Task, TaskStatus, expand_indexes
from translators.batch.script import JobArray, shell_path, tag_in
from translators.batch.slurm import managed, patterns
from translators.batch.slurm.facts import SlurmFacts
from translators.job import Job
from translators.translation import Order, Translation

# Variables would outrank directives and filter lists in silence.
_UNSET = r"""
unset $(env | sed -nE 's/^((SBATCH|SQUEUE|SCANCEL|SINFO|SACCT)_[A-Z_]+|SLURM_CLUSTERS)=.*/\1/p') SLURM_TIME_FORMAT
"""
_SBATCH = "sbatch --parsable --ignore-pbs"
_ROW = re.compile(r"^ *(\d+)(?:_(\d+|\[.*?\]))?\|([^|\n]+)\|([^|\n]*)\|(.*?) *$", re.MULTILINE)
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )([\w.-]+))?\s*$", re.MULTILINE)
_REFUSAL = re.compile(r"sbatch: (error|fatal|unrecognized|invalid|option)", re.IGNORECASE)
_NODES = re.compile(
    r"^([^|\n*]+)(\*?)\|(\w+)\|(.*)\|(\d+)\|(\d+)\+?\|(\d+)\+?\|(.*)\|(.*)\|\d+/(\d+)/\d+/\d+\|(.*)", re.MULTILINE
)
_ARCH = re.compile(r"^NodeName=(\S+) Arch=(\S+)", re.MULTILINE)
_MAX_NODES_ASKED = 200

# A job counts as running before its script has made the marker. Slurm reuses numbers, so the job must still have
# the tag that the marker names.
_SRUN = r"""
cd {folder} || exit
tries=0
until [ -s marks/{token} ] || [ $((tries += 1)) -gt 120 ]; do sleep 1; done
read -r owner number <marks/{token} && row=$(squeue{on_cluster} -h -t R -j "$number" -o '%B %j' </dev/null)
case $row in
*."${{owner#*/}}") row=$(printf '%s\n' "$row" | tail -n 1) ;;
*) echo 'ERROR: Slurm is not running the job any more' >&2; exit 1 ;;
esac
exec srun{on_cluster} --jobid="$number" --nodelist="${{row%% *}}" --overlap -N1 -n1 --mpi=none --quiet {pty} \
    --chdir="$PWD/jobs/{token}" {command}
"""


class SlurmCommands(CommandDialect):
    system = "Slurm"
    queue_word = "partition"
    default_array_size = managed.DEFAULT_ARRAY_SIZE
    takes_several_ranges = True
    kind = SLURM
    submit_program = "sbatch"
    bin_setting = "slurm_bin"
    config_variables = ("SLURM_CONF", "SLURM_CONF_SERVER")
    unconfigured = r"Could not establish a configuration source|Unable to process configuration file"
    prelude = _UNSET
    ending = staticmethod(states.ending)
    streams_as_named = staticmethod(patterns.as_run)

    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        super().__init__(site, login, gateway_id)
        self._facts = SlurmFacts.from_settings(site.settings)
        self.default_queues = self._facts.partitions
        self._has_accounting = True
        self._is_federated = False
        self._partition_check = PartitionCheck(self._requests, self._partition_limits)

    def write(self, orders: Sequence[Order], max_array_size: int) -> Sequence[Translation]:
        return managed.write(orders, self._facts, workdir=self.access.workdir, max_array_size=max_array_size)

    def submit(self, translation: Translation, indexes: Sequence[range]) -> tuple[str, str]:
        assert isinstance(translation.group, JobArray)
        command = f"{_SBATCH} --array={array_option(indexes)}" if indexes else _SBATCH
        reply = self.submit_script(translation, f"{{ {translation.group.before_submit}{command}; }}")
        if submitted := _SUBMITTED.findall(reply.out):
            number, slurm_cluster = submitted[-1]
            return number, slurm_cluster
        if reply.status == NOT_FOUND or re.search(self.unconfigured, reply.err):
            raise self.failure("sbatch", reply)
        raise submit_error(reply.complaint, refused=reply.status in (1, 255) and bool(_REFUSAL.search(reply.err)))

    def queue(self, server: str, job_id: str = "") -> dict[Task, TaskStatus]:
        scope = _on(server) or " --federation" * self._is_federated
        rows = list(_rows(self.output_of(f"squeue{scope} --me -a -h -r -t all -o '%i|%T|%r|%j'"), server))
        # A federation leaves such a row at the origin while a sibling cluster has the job.
        if not scope and any(state == "REVOKED" for _, state, _ in rows):
            self._is_federated = True
            return self.queue(server)
        rows.sort(key=lambda row: row[1] != "REVOKED")
        return self._partition_check.revise({task: states.status(state, reason) for task, state, reason in rows})

    def has_jobs(self) -> bool:
        return bool(self.output_of("squeue --me -a -h -o %i").strip())

    def history(self, tasks: Sequence[Task]) -> dict[Task, TaskStatus]:
        found: dict[Task, TaskStatus] = {}
        for server in {task.server for task in tasks} if self._has_accounting else ():
            numbers = shlex.quote(",".join(sorted({task.job_id for task in tasks if task.server == server})))
            reply = self.run(f"sacct{_on(server)} -n -P -X -D -j {numbers} -o JobID,State,ExitCode,JobName")
            self._has_accounting = reply.status != NOT_FOUND and "storage is disabled" not in reply.err
            found |= {task: states.status(state) for task, state, _ in _rows(reply.out, server)}
        return found

    def cancel(self, tasks: Sequence[Task]) -> None:
        for server in {task.server for task in tasks}:
            reply = self.run(f"scancel{_on(server)} {shlex.join(slurm_id(t) for t in tasks if t.server == server)}")
            if reply.status and not re.search("Invalid job id|already completing or completed", reply.err):
                raise self.failure("scancel", reply)

    def signal(self, task: Task, name: str) -> None:
        self.output_of(f"scancel{_on(task.server)} --full --signal={name} {shlex.quote(slurm_id(task))}")

    def max_array_size(self) -> int | None:
        limits = re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)(\d+)", self.output_of("scontrol show config"))
        return min(map(int, limits), default=None)

    def user_id(self) -> int | None:
        match = re.search(r"^users *= *(\d+)$", self.output_of("squeue --me -v -h -n none"), re.MULTILINE)
        return int(match[1]) if match else None

    def node_kinds(self) -> list[NodeKind]:
        rows = _NODES.findall(self.output_of("sinfo -h -e -o '%P|%a|%l|%D|%c|%m|%f|%G|%C|%N'"))
        sharing = self.output_of("sinfo -h -o '%R %h'").splitlines()
        architectures = self._architectures(hosts for *_, hosts in rows)
        return [
            NodeKind(
                partition,
                bool(default),
                state == "up",
                _seconds(limit),
                int(cpus),
                memory_of(int(memory)),
                () if features == "(null)" else tuple(features.split(",")),
                gpus_in(gres),
                architectures[hosts],
                nodes=int(nodes),
                free_cpus=int(idle),
                is_exclusive=f"{partition} EXCLUSIVE" in sharing,
            )
            for partition, default, state, limit, nodes, cpus, memory, features, gres, idle, hosts in rows
        ]

    def check_settings(self, write: Callable[[Job], Translation]) -> Iterator[CheckStep]:
        return rehearse(
            lambda job: self.pipe_script(write(job), f"{_SBATCH} --test-only"), self.has_jobs, self._accounts
        )

    def enter(self, folder: str, token: str, task: Task | None, command: Sequence[str], terminal: bool) -> int:
        script = self.setup_for("srun") + _SRUN.format(
            folder=shell_path(folder),
            token=token,
            on_cluster=_on(task.server) if task else "",
            pty="--pty" if terminal else "--unbuffered",
            command=shlex.join(command),
        )
        return self.access.attend(script, terminal, hidden=("SLURM_", "SRUN_", "SQUEUE_"))  # they would steer srun

    def _accounts(self) -> str:
        """Those of the user's accounts that may submit, if the site tells."""
        listing = self.run('sacctmgr -nP show assoc user="$(id -un)" format=account,maxsubmit,grpsubmit').out
        rows = [line.split("|") for line in listing.splitlines() if "|" in line]
        return ", ".join(dict.fromkeys(account for account, *limits in rows if "0" not in limits))

    def _requests(self, tasks: list[Task]) -> dict[str, Request]:
        numbers = shlex.quote(",".join(task.job_id for task in tasks))
        listing = self.output_of(f"squeue{_on(tasks[0].server)} -a -h -j {numbers} -t PD -o '%F|%P|%l|%D'")
        rows = re.findall(r"^(\d+)\|(.*)\|(.*)\|(\d+)$", listing, re.MULTILINE)
        return {n: Request(tuple(names.split(",")), _seconds(limit), int(nodes)) for n, names, limit, nodes in rows}

    def _partition_limits(self) -> dict[str, Limits]:
        listing = self.output_of("sinfo -a -h -o '%R|%l|%s|%D'")
        rows = re.findall(r"^(.+)\|(.*)\|(\d+)-?(\w*)\|(\d+)$", listing, re.MULTILINE)
        return {
            name: Limits(
                _seconds(limit), range(int(least), min(int(n) for n in (most or least, nodes) if n.isdigit()) + 1)
            )
            for name, limit, least, most, nodes in rows
        }

    def _architectures(self, host_lists: Iterable[str]) -> dict[str, str]:
        """The architecture of each list's first and last node, which sinfo can't tell. Empty if they disagree."""
        samples = {hosts: _first_and_last(hosts) for hosts in host_lists}
        names = list(dict.fromkeys(name for pair in samples.values() for name in pair if name))[:_MAX_NODES_ASKED]
        command = f"scontrol -o show node {shlex.quote(','.join(names))}"
        said = dict(_ARCH.findall(self.run(command).out)) if names else {}
        found = {hosts: {said[name] for name in pair if name in said} for hosts, pair in samples.items()}
        return {hosts: kinds.pop() if len(kinds) == 1 else "" for hosts, kinds in found.items()}


class SlurmBackend(BatchBackend):
    dialect = SlurmCommands


def _on(slurm_cluster: str) -> str:
    return f" -M {shlex.quote(slurm_cluster)}" if slurm_cluster else ""


def _rows(listing: str, server: str) -> Iterator[tuple[Task, str, str]]:
    """Our tasks in what squeue or sacct printed, each with its second and third columns."""
    for number, indexes, state, third, name in _ROW.findall(listing):
        if tag := tag_in(name):
            for index in expand_indexes(indexes) if indexes else [""]:
                yield Task(number, index, tag, server), state, third


def _first_and_last(hosts: str) -> tuple[str, str]:
    """`a01` and `b9` for `a[01-04,07],b[8-9]`."""
    firsts = re.sub(r"\[(\d+).*?\]", r"\1", hosts.strip())
    lasts = re.sub(r"\[.*?(\d+)\]", r"\1", hosts.strip())
    return firsts.split(",")[0], lasts.split(",")[-1]


def _seconds(limit: str) -> int | None:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", limit)
    if not match:
        return None
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
