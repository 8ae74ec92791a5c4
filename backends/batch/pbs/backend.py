"""The Backend for `batch pbs [HOST]`: PBS through qsub, qstat and their kin."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from backends.base import Site
from backends.batch.backend import BatchBackend
from backends.batch.capacity import NodeKind
from backends.batch.commands import CommandDialect
from backends.batch.pbs import replies
from backends.batch.pbs.kind import PBS
from backends.batch.profile import NOT_FOUND
from backends.batch.tasks import JOB_ID, Task, TaskStatus
from translators.batch.pbs.syntax import seconds, size
from translators.batch.pbs.writer import PbsWriter
from translators.batch.qsub.writer import DEFAULT_ARRAY_SIZE
from translators.job import MIB
from translators.translation import Order, Translation

_GONE = re.compile(r"Unknown Job Id|Job has finished|invalid for state of job|^\s*$")
# A job's full record is long, so all but our fields stay at the site.
_LIST = f"xargs -r qstat -f -w -t {{}} | grep -E '^Job Id|^ +({replies.JOB_FIELDS}) = ' || :"


class PbsCommands(CommandDialect):
    """It has no `signal`: PBS takes a job that SIGSTOP has stopped for ended, and lets only operators suspend one."""

    system = "PBS"
    default_array_size = DEFAULT_ARRAY_SIZE
    kind = PBS
    submit_program = "qsub"
    bin_setting = "pbs_bin"
    config_variables = ("PBS_CONF_FILE", "PBS_SERVER", "PBS_DEFAULT")
    unconfigured = "pbsconf error"
    ending = staticmethod(replies.ending)

    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        super().__init__(site, login, gateway_id)
        self._writer = PbsWriter(site.settings, self.access.workdir)
        self.default_queues = self._writer.facts.queues.partition("@")[0]

    def write(self, orders: Sequence[Order], max_array_size: int) -> Sequence[Translation]:
        return self._writer.write(orders, max_array_size)

    def submit(self, translation: Translation, indexes: Sequence[range]) -> tuple[str, str]:
        # -f leaves no helper process behind. A range must end above its start, so a lone index takes a long step.
        ranges = (f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}-{run[0] + 1}:2" for run in indexes)
        reply = self.submit_script(translation, "qsub -f -C '#PBS'" + "".join(f" -J {each}" for each in ranges))
        if submitted := re.findall(rf"^(?=\d+(?:\[\])?\.){JOB_ID}$", reply.out, re.MULTILINE):
            return submitted[-1], ""
        if reply.status == NOT_FOUND or re.search(self.unconfigured, reply.err):
            raise self.failure("qsub", reply)
        raise replies.submit_error(" ".join(reply.err.split())[:500] or reply.complaint)

    def queue(self, server: str, job_id: str = "") -> dict[Task, TaskStatus]:
        ours = 'ids=$(qselect -u "$(id -un)") || exit\nprintf %s "$ids" | '
        return replies.tasks(self._about_jobs("qstat", ours + _LIST.format("")))

    def history(self, tasks: Sequence[Task]) -> dict[Task, TaskStatus]:
        ids = shlex.join(map(_pbs_id, tasks))
        return replies.tasks(self.run(f"printf '%s\\n' {ids} | {_LIST.format('-x')}").out) if tasks else {}

    def cancel(self, tasks: Sequence[Task]) -> None:
        self._about_jobs("qdel", f"qdel {shlex.join(map(_pbs_id, tasks))}")

    def max_array_size(self) -> int | None:
        limit = self._server().get("max_array_size")
        return int(limit) if limit else None

    def node_kinds(self) -> list[NodeKind]:
        """A queue that no node names has all the nodes that name none."""
        default = self._server().get("default_queue")
        reply = self.run("pbsnodes -av")
        if reply.status and "no node" not in reply.err:
            raise self.failure("pbsnodes", reply)
        nodes = [
            node for node in replies.records(reply.out).values() if not re.search("down|offline|unknown", node["state"])
        ]
        kinds: list[NodeKind] = []
        for name, queue in replies.records(self.output_of("qstat -Q -f -w")).items():
            own = [node for node in nodes if node.get("queue") == name] or [
                node for node in nodes if "queue" not in node
            ]
            is_up = queue.get("enabled") == queue.get("started") == "True"
            kinds += (_node_kind(name, name == default, is_up, queue, node) for node in own)
        return [kind for kind in kinds if kind.cpus]

    def _server(self) -> dict[str, str]:
        return next(iter(replies.records(self.output_of("qstat -B -f -w")).values()), {})

    def _about_jobs(self, program: str, command: str) -> str:
        """A job that has just ended is no failure. Any other complaint is, since a short list would lose jobs."""
        reply = self.run(command)
        is_explained = reply.status in (0, 35, 153) or reply.err.strip()
        if not is_explained or not all(map(_GONE.search, _complaints(reply.err, reply.status))):
            raise self.failure(program, reply)
        return reply.out


class PbsBackend(BatchBackend):
    dialect = PbsCommands


def _complaints(said: str, status: int) -> Iterable[str]:
    """After a success, only PBS's own lines count: a login may print others."""
    return (
        line for line in said.splitlines() if status or re.match(r"q(stat|select|del):|xargs:|.*qstat: not found", line)
    )


def _pbs_id(task: Task) -> str:
    return task.job_id.replace("[]", f"[{task.array_index}]")


def _node_kind(name: str, is_default: bool, is_up: bool, queue: Mapping[str, str], node: Mapping[str, str]) -> NodeKind:
    cpus, limit = int(node.get("resources_available.ncpus", 0)), queue.get("resources_max.walltime")
    return NodeKind(
        name,
        is_default,
        is_up,
        max_seconds=seconds(limit) if limit else None,
        cpus=cpus,
        memory=size(node.get("resources_available.mem", "0")) // MIB or None,
        features=(),
        gpus=int(node.get("resources_available.ngpus", 0)),
        free_cpus=max(0, cpus - int(node.get("resources_assigned.ncpus", 0))),
        is_exclusive=node.get("sharing", "").startswith("force_excl"),
    )
