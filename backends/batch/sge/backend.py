"""The Backend for `batch sge [HOST]`: Grid Engine through qsub, qstat and their kin."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from xml.etree import ElementTree

from backends.base import CheckStep, PermanentError, Site, TransientError
from backends.batch.backend import BatchBackend
from backends.batch.capacity import NodeKind
from backends.batch.checks import PLAIN_JOB
from backends.batch.commands import CommandDialect
from backends.batch.profile import NOT_FOUND
from backends.batch.sge import replies
from backends.batch.sge.checks import check_names
from backends.batch.sge.kind import GRID_ENGINE
from backends.batch.tasks import Task, TaskStatus, expand_indexes
from translators.batch.qsub.writer import DEFAULT_ARRAY_SIZE
from translators.batch.script import tag_in
from translators.batch.sge.syntax import seconds, size
from translators.batch.sge.writer import SgeWriter
from translators.job import MIB, Job
from translators.translation import Order, Translation

_QSUB = "qsub -terse -b n -sync n -C '#$'"  # whatever the user's .sge_request says
_MOST_JOBS_SEARCHED = 3  # each qacct reads the site's whole history


class SgeCommands(CommandDialect):
    system = "Grid Engine"
    default_array_size = DEFAULT_ARRAY_SIZE
    history_delay = 20  # by default, accounting is written every 15 s
    kind = GRID_ENGINE
    submit_program = "qsub"
    bin_setting = "sge_bin"
    config_variables = ("SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_CLUSTER_NAME")
    unconfigured = "SGE_ROOT|cell directory"
    ending = staticmethod(replies.ending)

    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        super().__init__(site, login, gateway_id)
        self._settings = site.settings
        self._writer = SgeWriter(site.settings, self.access.workdir)
        self.default_queues = ",".join(re.findall(r"(?:^|,)([\w.-]+)(?=[@,]|$)", self._writer.facts.queues))

    def write(self, orders: Sequence[Order], max_array_size: int) -> Sequence[Translation]:
        return self._writer.write(orders, max_array_size)

    def submit(self, translation: Translation, indexes: Sequence[range]) -> tuple[str, str]:
        """Without `-w e`, a job that fits no queue is taken, and waits for ever."""
        command = _QSUB + "".join(f" -t {run[0]}-{run[-1]}" for run in indexes)
        reply = self.submit_script(translation, f"{command} -w e")
        if "no suitable queues" in reply.err:
            self._require_room(translation)
            reply = self.submit_script(translation, f"{command} -w n")
        if submitted := re.findall(r"^(\d+)(?:\.[\d:-]+)?$", reply.out, re.MULTILINE):
            return submitted[-1], ""
        if reply.status == NOT_FOUND:
            raise self.failure("qsub", reply)
        raise replies.submit_error(reply.complaint)

    def queue(self, server: str, job_id: str = "") -> dict[Task, TaskStatus]:
        states = self._states()
        # Asked for together, these kinds of hold bring in the jobs that only wait for another job or for a time.
        holds = ("hu", "ho", "hs") if any("h" in state for state in states.values()) else ()
        held = {task: state for hold in holds for task, state in self._states(f"-s {hold}").items()}
        states |= held  # a hold may have come since the first list
        errors = {number: self._error(number) for number in {task.job_id for task in states if "E" in states[task]}}
        return {
            task: replies.status(state, is_held=task in held, error=errors.get(task.job_id, ""))
            for task, state in states.items()
        }

    def history(self, tasks: Sequence[Task]) -> dict[Task, TaskStatus]:
        wanted = sorted({task.job_id for task in tasks})
        if len(wanted) > _MOST_JOBS_SEARCHED:
            wanted = [f"*.{tasks[0].tag[:8]}*"]  # all of this gateway's
        listing = self.run("; ".join(f"qacct -j {shlex.quote(each)}" for each in wanted)).out if wanted else ""
        runs = dict(replies.accounted(listing))
        return {task: runs[task] for task in tasks if task in runs}

    def cancel(self, tasks: Sequence[Task]) -> None:
        names = (f"{task.job_id}.{task.array_index}".rstrip(".") for task in tasks)
        reply = self.run(f"qdel {shlex.join(names)}")
        if reply.status and not re.search("does not exist|already in deletion", reply.out + reply.err):
            raise self.failure("qdel", reply)

    def signal(self, task: Task, name: str) -> None:
        self.output_of(f"qmod {'-sj' if name == 'STOP' else '-usj'} {task.job_id}.{task.array_index or 1}")

    def max_array_size(self) -> int | None:
        limit = re.search(r"^max_aj_tasks +([1-9]\d*)", self.output_of("qconf -sconf"), re.MULTILINE)
        return int(limit[1]) if limit else None

    def node_kinds(self) -> list[NodeKind]:
        gpus = self._writer.names.gpu_resource
        kinds = []
        for queue in self._xml(f"qstat -xml -f -s z -F {shlex.quote(f'h_rt,mem_total,{gpus}')}").iter("Queue-List"):
            has = {each.get("name"): each.text or "" for each in queue.iter("resource")}
            slots, used = (int(queue.findtext(name) or 0) for name in ("slots_total", "slots_used"))
            kinds.append(
                NodeKind(
                    queue.findtext("name", "").partition("@")[0],
                    is_default=None,
                    is_up=not re.search("[dDuEco]", queue.findtext("state", "")),
                    max_seconds=_seconds(has.get("h_rt", "infinity")),
                    cpus=slots,
                    memory=size(has.get("mem_total", "0")) // MIB or None,
                    features=(),
                    gpus=int(has[gpus].partition(".")[0]) if has.get(gpus, "")[:1].isdecimal() else 0,
                    arch=queue.findtext("arch", "").rpartition("-")[2],
                    free_cpus=max(0, slots - used),
                )
            )
        return kinds

    def check_settings(self, write: Callable[[Job], Translation]) -> Iterator[CheckStep]:
        yield from check_names(self.output_of, self._settings)
        try:
            self._require_room(write(PLAIN_JOB))
        except PermanentError as error:
            yield CheckStep("options", False, str(error), "Correct the site's `queue`, `project` or `extra_args`.")
        else:
            yield CheckStep("options", True, "qsub takes a plain job")

    def _require_room(self, translation: Translation) -> None:
        """A dry run. It knows no measured values, such as `mem_free`, so a job that asks for one passes."""
        reply = self.pipe_script(translation, f"{_QSUB} -w v")
        said = " ".join((reply.out + reply.err).split())
        if not re.search(r"found (suitable|possible)|requests unknown resource \(", said):
            raise replies.submit_error(said[:500] + " ... no suitable queues" * (len(said) > 500))

    def _states(self, selection: str = "") -> dict[Task, str]:
        states = {}
        for row in self._xml(f"qstat -xml -u '$user' {selection}").iter("job_list"):
            if tag := tag_in(row.findtext("JB_name", "")):
                for index in list(expand_indexes(row.findtext("tasks", ""))) or [""]:
                    states[Task(row.findtext("JB_job_number", ""), index, tag)] = row.findtext("state", "")
        return states

    def _error(self, job_id: str) -> str:
        said = self.run(f"qstat -j {shlex.quote(job_id)}").out
        reason = re.search(r"^error reason +\d+: +(?:.*?\]: )?(?:error: )?(.*)", said, re.MULTILINE)
        return reason[1] if reason else "it gives no reason"

    def _xml(self, command: str) -> ElementTree.Element:
        listing = self.output_of(command)
        try:
            root = ElementTree.fromstring(listing.encode(errors="replace"))
        except ElementTree.ParseError:
            root = None
        if root is None or root.tag != "job_info":
            raise TransientError(f"qstat's answer is not a list of jobs: {' '.join(listing.split())[:200]}")
        return root


class SgeBackend(BatchBackend):
    dialect = SgeCommands


def _seconds(limit: str) -> int | None:
    """qstat may put days first."""
    *days, clock = limit.split(":", max(0, limit.count(":") - 2))
    return seconds(clock) + 86400 * sum(map(int, days)) or None
