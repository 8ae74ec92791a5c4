"""The Backend for `batch slurm [HOST]`: Slurm through sbatch, squeue and their kin."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from backends.base import CheckStep, PermanentError, Site
from backends.batch.backend import BatchBackend
from backends.batch.capacity import NodeKind
from backends.batch.commands import NOT_FOUND, CommandDialect
from backends.batch.slurm import states
from backends.batch.slurm.formats import array_option, expand_indexes, gpus_in, memory_of, slurm_id, submit_error
from backends.batch.slurm.kind import SLURM
from backends.batch.tasks import Task, TaskStatus
from translators.batch.script import shell_path, tag_in
from translators.batch.slurm import managed
from translators.batch.slurm.facts import SlurmFacts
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
    prelude = _UNSET
    ending = staticmethod(states.ending)

    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        super().__init__(site, login, gateway_id)
        self._facts = SlurmFacts.from_settings(site.settings)
        self.default_queues = self._facts.partitions
        self._has_accounting = True

    def write(self, orders: Sequence[Order], max_array_size: int) -> Sequence[Translation]:
        return managed.write(orders, self._facts, workdir=self.access.workdir, max_array_size=max_array_size)

    def submit(self, translation: Translation, indexes: Sequence[range]) -> tuple[str, str]:
        reply = self.submit_script(translation, f"{_SBATCH} --array={array_option(indexes)}" if indexes else _SBATCH)
        if submitted := _SUBMITTED.findall(reply.out):
            number, slurm_cluster = submitted[-1]
            return number, slurm_cluster
        if reply.status == NOT_FOUND:
            raise self.failure("sbatch", reply)
        raise submit_error(reply.complaint, refused=reply.status in (1, 255) and bool(_REFUSAL.search(reply.err)))

    def queue(self, server: str, job_id: str = "") -> dict[Task, TaskStatus]:
        listing = self.output_of(f"squeue{_on(server)} --me -a -h -r -t all -o '%i|%T|%r|%j'")
        return {task: states.status(state, reason) for task, state, reason in _rows(listing, server)}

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

    def max_array_size(self) -> int | None:
        limits = re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)(\d+)", self.output_of("scontrol show config"))
        return min(map(int, limits), default=None)

    def user_id(self) -> int | None:
        match = re.search(r"^users *= *(\d+)$", self.output_of("squeue --me -v -h -n none"), re.MULTILINE)
        return int(match[1]) if match else None

    def node_kinds(self) -> list[NodeKind]:
        rows = _NODES.findall(self.output_of("sinfo -h -e -o '%P|%a|%l|%D|%c|%m|%f|%G|%C|%N'"))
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
            )
            for partition, default, state, limit, nodes, cpus, memory, features, gres, idle, hosts in rows
        ]

    def check_settings(self, plain_job: Translation) -> Iterator[CheckStep]:
        if not self._facts.extra_args:
            return
        reply = self.pipe_script(plain_job, f"{_SBATCH} --test-only")
        if not reply.status:
            yield CheckStep("options", True, "sbatch takes `extra_args`")
            return
        if not isinstance(error := submit_error(reply.complaint, refused=True), PermanentError):
            raise error
        cure = "Correct the site's `extra_args`, unless your jobs themselves ask for what Slurm misses."
        yield CheckStep("options", False, f"sbatch refuses a plain job: {reply.complaint}", cure)

    def enter(self, token: str, task: Task | None, command: Sequence[str], terminal: bool) -> int:
        script = self.path_to("srun") + _SRUN.format(
            folder=shell_path(self.access.folder),
            token=token,
            on_cluster=_on(task.server) if task else "",
            pty="--pty" if terminal else "--unbuffered",
            command=shlex.join(command),
        )
        return self.access.attend(script, terminal, hidden=("SLURM_", "SRUN_", "SQUEUE_"))  # they would steer srun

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
